//! Replicas as children of the server.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use freshet_protocol::{Launch, OUT_OF_MEMORY_STATUS, Tokens, frame};
use freshet_value::{Error, Result};

use crate::cgroup::{Cgroup, Delegation};
use crate::link::random_hex;
use crate::{Ending, Enforcement, Exit, Instance, Orchestrator, Placement, Process, ReplicaSpec};

/// Below this, what huge pages waste is too large a part of a replica's memory.
const HUGE_PAGES_FROM_BYTES: u64 = 1 << 30;

pub struct Processes {
    program: PathBuf,
    scratch_directory: PathBuf,
    delegation: Option<Delegation>,
}

/// Killed when dropped.
struct Child {
    process: std::process::Child,
    cgroup: Option<Cgroup>,
}

struct Children {
    children: Vec<Child>,
    placement: Arc<Placement>,
}

impl ReplicaSpec {
    /// The variables that each of its processes needs.
    pub fn environment(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        (self.size.memory_bytes < HUGE_PAGES_FROM_BYTES).then_some(("MIMALLOC_ALLOW_THP", "0")).into_iter()
    }
}

impl Processes {
    /// `program` is run with the one argument `replica`. `scratch_directory` is not made before a replica starts.
    pub fn new(program: PathBuf, scratch_directory: PathBuf) -> Self {
        Self { program, scratch_directory, delegation: Delegation::claim() }
    }

    /// It does nothing until it has been launched.
    fn spawn(&self, spec: &ReplicaSpec) -> Result<Child> {
        let mut command = Command::new(&self.program);
        // In a group of its own, a terminal's Ctrl-C reaches the server alone, which then stops it.
        command.arg0("freshet").arg("replica").process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        for variable in ["FRESHET_PASSWORD", "FRESHET_METADATA_URL", "PGPASSWORD"] {
            command.env_remove(variable);
        }
        let process = command.envs(spec.environment()).spawn()?;
        let name = format!("{}-{}", spec.id, process.id());
        let confined = self.delegation.as_ref().map(|delegation| delegation.confine(&name, &spec.size, process.id()));
        let confined = confined.transpose().inspect_err(|error| tracing::warn!(%error, "replica {name} has no cgroup"));
        Ok(Child { process, cgroup: confined.ok().flatten() })
    }

    fn start_children(&self, spec: &ReplicaSpec) -> Result<Children> {
        std::fs::create_dir_all(&self.scratch_directory)?;
        let mut children = (0..spec.size.processes).map(|_| self.spawn(spec)).collect::<Result<Vec<_>>>()?;
        let launch = Launch {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            tokens: Tokens { server: random_hex::<16>(), replica: random_hex::<16>(), encryption_key: None },
            scratch_directory: self.scratch_directory.clone(),
        };
        let start = |child: &mut Child| Ok(Process { address: child.launch(&launch)?, pid: Some(child.process.id()) });
        let processes = children.iter_mut().map(start).collect::<Result<_>>()?;
        let is_confined = children.iter().all(|child| child.cgroup.is_some());
        let placement = Placement {
            processes,
            tokens: launch.tokens,
            workers: spec.size.workers(std::thread::available_parallelism().map_or(1, usize::from)),
            enforcement: if is_confined { Enforcement::Cgroup } else { Enforcement::Allocator },
            is_local: true,
        };
        Ok(Children { children, placement: Arc::new(placement) })
    }
}

impl Orchestrator for Processes {
    fn start(&self, spec: &ReplicaSpec, _: &dyn Fn() -> bool) -> Result<Box<dyn Instance>, (Exit, Error)> {
        Ok(Box::new(self.start_children(spec).map_err(|error| (Exit::FailedToStart, error))?))
    }
}

impl Child {
    fn launch(&mut self, launch: &Launch) -> Result<SocketAddr> {
        let (Some(input), Some(output)) = (&mut self.process.stdin, &mut self.process.stdout) else {
            return Err(Error::internal("a replica has no pipes"));
        };
        frame::write(input, launch)?;
        let mut line = String::new();
        BufReader::new(output).read_line(&mut line)?;
        line.trim().parse().map_err(|_| std::io::Error::other("a replica ended before it listened").into())
    }

    /// Returns the exit code, if the process chose one. That is fixed before its connections close, so the kill cannot
    /// replace it.
    fn end(&mut self) -> Option<i32> {
        // Fails only if it has ended already.
        let _ = self.process.kill();
        self.process.wait().ok()?.code()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end();
    }
}

impl Instance for Children {
    fn placement(&self) -> Arc<Placement> {
        self.placement.clone()
    }

    fn stop(mut self: Box<Self>, _: Ending) -> Exit {
        let ran_out = |child: &mut Child| {
            child.end() == Some(OUT_OF_MEMORY_STATUS) || child.cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory)
        };
        if self.children.iter_mut().any(ran_out) { Exit::OutOfMemory } else { Exit::Crashed }
    }
}
