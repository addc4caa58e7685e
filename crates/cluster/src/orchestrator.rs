//! Where replicas run.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use freshet_compute::memory::OUT_OF_MEMORY_STATUS;
use freshet_compute::protocol::ReplicaConfig;
use freshet_compute::{Tokens, frame};
use freshet_store::BlobLocation;
use freshet_value::{Error, Id, Result};

use crate::Size;
use crate::cgroup::{Cgroup, Delegation};

/// Below this, what huge pages waste is too large a part of a replica's memory.
const HUGE_PAGES_FROM_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct ReplicaSpec {
    pub id: Id,
    pub size: Size,
    pub blobs: BlobLocation,
}

pub trait Orchestrator: Send + Sync {
    /// Starts one life of a replica, and returns once it listens. It does not outlive the calling thread.
    fn start(&self, spec: &ReplicaSpec, writer_name: &str, tokens: &Tokens) -> Result<Box<dyn Instance>>;
}

pub trait Instance {
    fn address(&self) -> SocketAddr;
    fn pid(&self) -> u32;
    fn enforcement(&self) -> Enforcement;
    /// Ends it, if it has not ended by itself, and waits until it is gone.
    fn stop(self: Box<Self>) -> Exit;
}

/// What holds a replica to its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcement {
    /// The replica counts its own memory, and has no more workers than its size has cores.
    Allocator,
    /// The kernel too limits its memory and CPU.
    Cgroup,
}

impl Enforcement {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allocator => "allocator",
            Self::Cgroup => "cgroup",
        }
    }
}

/// Why a replica is no longer running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    OutOfMemory,
    Crashed,
    FellBehind,
    FailedToStart,
}

impl Exit {
    pub fn name(self) -> &'static str {
        match self {
            Self::OutOfMemory => "oom-killed",
            Self::Crashed => "crashed",
            Self::FellBehind => "fell-behind",
            Self::FailedToStart => "failed-to-start",
        }
    }
}

/// Runs each replica as a child process.
pub struct Processes {
    program: PathBuf,
    scratch_directory: PathBuf,
    delegation: Option<Delegation>,
}

impl Processes {
    /// `program` is run with the one argument `replica`. `scratch_directory` is not made before a replica starts.
    pub fn new(program: PathBuf, scratch_directory: PathBuf) -> Self {
        Self { program, scratch_directory, delegation: Delegation::claim() }
    }

    fn confine(&self, child: &Child, name: &str, size: &Size) -> Option<Cgroup> {
        let confined = self.delegation.as_ref()?.confine(name, size, child.id());
        confined.inspect_err(|error| tracing::warn!(%error, "replica {name} runs without a cgroup")).ok()
    }
}

struct Process {
    child: Child,
    address: SocketAddr,
    cgroup: Option<Cgroup>,
}

impl Orchestrator for Processes {
    fn start(&self, spec: &ReplicaSpec, writer_name: &str, tokens: &Tokens) -> Result<Box<dyn Instance>> {
        let config = ReplicaConfig {
            workers: spec.size.workers(std::thread::available_parallelism().map_or(1, usize::from)),
            blobs: spec.blobs.clone(),
            writer_name: writer_name.to_owned(),
            tokens: tokens.clone(),
            memory_limit_bytes: spec.size.memory_bytes,
            disk_limit_bytes: spec.size.disk_bytes,
            scratch_directory: self.scratch_directory.clone(),
            lends_indexes: true,
        };
        std::fs::create_dir_all(&self.scratch_directory)?;
        let mut command = Command::new(&self.program);
        // In a group of its own, a terminal's Ctrl-C reaches the server alone, which then stops it.
        command.arg0("freshet").arg("replica").process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.env_remove("FRESHET_PASSWORD");
        if spec.size.memory_bytes < HUGE_PAGES_FROM_BYTES {
            command.env("MIMALLOC_ALLOW_THP", "0");
        }
        let mut child = command.spawn()?;
        // It does nothing until it has been configured.
        let cgroup = self.confine(&child, writer_name, &spec.size);
        match configure(&mut child, &config) {
            Ok(address) => Ok(Box::new(Process { child, address, cgroup })),
            Err(error) => {
                end(&mut child);
                Err(error)
            }
        }
    }
}

fn configure(child: &mut Child, config: &ReplicaConfig) -> Result<SocketAddr> {
    let (Some(input), Some(output)) = (&mut child.stdin, &mut child.stdout) else {
        return Err(Error::internal("a replica has no pipes"));
    };
    frame::write(input, config)?;
    let mut line = String::new();
    BufReader::new(output).read_line(&mut line)?;
    line.trim().parse().map_err(|_| Error::internal("a replica ended before it listened"))
}

/// Returns the exit code, if the process chose one. That is fixed before its connections close, so the kill cannot
/// replace it.
fn end(child: &mut Child) -> Option<i32> {
    // Fails only if it has ended already.
    let _ = child.kill();
    child.wait().ok()?.code()
}

impl Instance for Process {
    fn address(&self) -> SocketAddr {
        self.address
    }

    fn pid(&self) -> u32 {
        self.child.id()
    }

    fn enforcement(&self) -> Enforcement {
        if self.cgroup.is_some() { Enforcement::Cgroup } else { Enforcement::Allocator }
    }

    fn stop(mut self: Box<Self>) -> Exit {
        match end(&mut self.child) {
            Some(OUT_OF_MEMORY_STATUS) => Exit::OutOfMemory,
            _ if self.cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory) => Exit::OutOfMemory,
            _ => Exit::Crashed,
        }
    }
}
