//! The controller: from desired state to running replicas.
//!
//! [`Controller`] decides and does no I/O. A [`Link`] keeps one replica running through an [`Orchestrator`], and
//! carries the controller's commands to it. Queries go around both, over a replica's [`Endpoint`].

mod cgroup;
mod controller;
mod endpoint;
mod graph;
mod holds;
mod link;
mod orchestrator;
mod outbox;
mod probe;
mod processes;
mod replica;
mod restart;
mod retention;
mod saving;
mod size;
mod skipping;
mod speculation;
mod succession;

pub use cgroup::available_memory_bytes;
pub use controller::{Actions, Controller, Stall, Storage};
pub use endpoint::{Answers, Endpoint, Race};
pub use graph::Role;
pub use holds::{HoldId, Holds};
pub use link::{Link, LinkEvent, Online};
pub use orchestrator::{Ending, Enforcement, Exit, Instance, Orchestrator, Placement, Process, ReplicaSpec};
pub use probe::Probe;
pub use processes::Processes;
pub use restart::Gap;
pub use retention::{Recovered, Retention};
pub use size::{Size, parse_bytes};

#[cfg(test)]
mod simulation;
