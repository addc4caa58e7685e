//! Where replicas run.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use freshet_compute::frame;
use freshet_compute::protocol::ReplicaConfig;
use freshet_store::BlobLocation;
use freshet_value::{Error, Id, Result};

use crate::Size;

#[derive(Clone, Debug)]
pub struct ReplicaSpec {
    pub id: Id,
    pub size: Size,
    pub blobs: BlobLocation,
}

pub trait Orchestrator: Send + Sync {
    /// Starts one life of a replica, and returns once it listens. It does not outlive the calling thread.
    fn start(&self, spec: &ReplicaSpec, writer_name: &str, token: &str) -> Result<Box<dyn Instance>>;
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
    Allocator,
}

impl Enforcement {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allocator => "allocator",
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
    /// Run with the one argument `replica`.
    pub program: PathBuf,
}

struct Process {
    child: Child,
    address: SocketAddr,
}

impl Orchestrator for Processes {
    fn start(&self, spec: &ReplicaSpec, writer_name: &str, token: &str) -> Result<Box<dyn Instance>> {
        let config = ReplicaConfig {
            workers: spec.size.workers(std::thread::available_parallelism().map_or(1, usize::from)),
            blobs: spec.blobs.clone(),
            writer_name: writer_name.to_owned(),
            token: token.to_owned(),
            memory_limit_bytes: spec.size.memory_bytes,
        };
        let mut command = Command::new(&self.program);
        // In a group of its own, a terminal's Ctrl-C reaches the server alone, which then stops it.
        command.arg0("freshet").arg("replica").process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        match configure(&mut child, &config) {
            Ok(address) => Ok(Box::new(Process { child, address })),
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

/// Returns the exit code, if the process chose one.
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
        Enforcement::Allocator
    }

    fn stop(mut self: Box<Self>) -> Exit {
        match end(&mut self.child) {
            Some(137) => Exit::OutOfMemory,
            _ => Exit::Crashed,
        }
    }
}
