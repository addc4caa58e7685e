//! The replica: dataflows, arrangements and the queries that read them.
//!
//! A [`Service`] is the process, and `freshet_protocol` what the server says to it. A [`Replica`] hands commands
//! to its `worker` threads. They build each plan as a timely `dataflow` whose state is in `arrangement`s, and report
//! through the dataflow's `ledger`. An index's batches are also left on a `shelf`, where queries read them from threads
//! of their own, or from where the server gets them on [`loan`]. State is `saved` so that another replica can go on from
//! it. What all this costs is in the `accounting`. All of it is
//! held to the replica's size by [`memory`]. A large replica is several such processes, which are `peers`.

pub mod accounting;
mod arrangement;
mod dataflow;
mod intake;
mod ledger;
pub mod loan;
pub mod memory;
mod overlay;
mod peers;
mod queries;
mod query_host;
mod reading;
mod replica;
mod saved;
mod service;
mod shelf;
mod tasks;
mod throttle;
mod worker;

pub use dataflow::MAX_ROUNDS;
pub use replica::Replica;
pub use saved::fingerprint;
pub use service::{Service, run_child};

/// Plans and expressions are walked recursively, and may be deep. Only the pages that are touched cost memory.
const THREAD_STACK_BYTES: usize = 256 << 20;
