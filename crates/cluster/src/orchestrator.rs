//! Where replicas run.

use std::net::SocketAddr;
use std::sync::Arc;

use freshet_protocol::Tokens;
use freshet_store::BlobLocation;
use freshet_value::{Error, Id, Result};

use crate::Size;

#[derive(Clone, Debug)]
pub struct ReplicaSpec {
    pub id: Id,
    pub cluster: Id,
    pub size: Size,
    /// Empty for any.
    pub zone: String,
    pub blobs: BlobLocation,
}

pub trait Orchestrator: Send + Sync {
    /// Returns once the replica has processes that listen for an incarnation to begin, or soon after it is no longer
    /// wanted.
    fn start(&self, spec: &ReplicaSpec, is_wanted: &dyn Fn() -> bool) -> Result<Box<dyn Instance>, (Exit, Error)>;

    /// Removes what it keeps for replicas that do not exist. It asks about one only after it has seen what it keeps.
    fn remove_orphans(&self, _exists: &dyn Fn(Id) -> Result<bool>) -> Result<()> {
        Ok(())
    }
}

/// The processes of one incarnation of a replica. Children of the server do not outlive the thread that started them.
pub trait Instance {
    fn placement(&self) -> Arc<Placement>;
    /// To be called once the control connection has ended. Says why the incarnation did.
    fn stop(self: Box<Self>, ending: Ending) -> Exit;
}

pub struct Placement {
    /// At least one. The server talks to the first.
    pub processes: Vec<Process>,
    pub tokens: Tokens,
    /// In each process.
    pub workers: usize,
    pub enforcement: Enforcement,
    /// Whether they are on the server's host.
    pub is_local: bool,
}

pub struct Process {
    pub address: SocketAddr,
    /// Only of one on the server's host.
    pub pid: Option<u32>,
}

/// What the server knows of why a control connection has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The replica was dropped, or the server is stopping.
    Unwanted,
    /// The replica has stopped reading, and may not notice.
    Stuck,
    Lost,
}

/// What holds a replica to its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcement {
    /// The replica counts its own memory, and has no more workers than its size has cores.
    Allocator,
    /// The kernel too limits its memory and CPU.
    Cgroup,
    Kubernetes,
}

impl Enforcement {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allocator => "allocator",
            Self::Cgroup => "cgroup",
            Self::Kubernetes => "kubernetes",
        }
    }
}

/// Why a replica is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    OutOfMemory,
    Crashed,
    FellBehind,
    FailedToStart,
    /// Its processes may be running, out of reach.
    Disconnected,
    /// A pod of its was evicted or deleted.
    Evicted,
    /// No node has room for it in its zone.
    Unschedulable,
    /// It has not ended, but does not answer.
    Unresponsive,
}

impl Exit {
    pub fn name(self) -> &'static str {
        match self {
            Self::OutOfMemory => "oom-killed",
            Self::Crashed => "crashed",
            Self::FellBehind => "fell-behind",
            Self::FailedToStart => "failed-to-start",
            Self::Disconnected => "disconnected",
            Self::Evicted => "evicted",
            Self::Unschedulable => "unschedulable",
            Self::Unresponsive => "unresponsive",
        }
    }
}
