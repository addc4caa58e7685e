//! The messages between a replica and its server.
//!
//! A replica listens. One connection, which opens with [`Purpose::Control`], carries its [`Command`]s and
//! [`Report`]s; the replica ends when that connection does. Each other connection carries one query at a time, and
//! never passes through a worker.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use freshet_expr::{Context, SortKey};
use freshet_plan::{DataflowPlan, QueryPlan};
use freshet_store::{BlobLocation, Premises, Run, SavedPart, Snapshot};
use freshet_value::{Error, Id, KeyRange, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Accounts, Loan};

/// The first message of a control connection, after the greeting. The answer is a `Result<()>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplicaConfig {
    /// Where each process of the replica listens.
    pub addresses: Vec<SocketAddr>,
    /// Which of them this is for. The rest is for each.
    pub process: usize,
    pub workers: usize,
    pub blobs: BlobLocation,
    /// Names this incarnation of the replica, and prefixes the names of the blobs that it writes.
    pub writer_name: String,
    pub memory_limit_bytes: u64,
    pub disk_limit_bytes: u64,
    /// Whether the replica is one process on the server's host, so that the server can map its memory.
    pub lends_indexes: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub token: String,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Purpose {
    Control,
    /// Carries nothing, and ends the incarnation when it ends. The kernel probes only an idle connection: on one with
    /// data, a host that is gone cannot be told from a process that is slow to read.
    Watch,
    Queries,
    /// One connector task: see `freshet_connect::Task`.
    Task,
    /// Timely's, from an earlier process of the replica.
    Exchange {
        incarnation: String,
        process: usize,
    },
    /// Reads of indexes, for queries that run in the first process.
    Scans,
}

/// Commands are sent as a `Vec<Command>`, and take effect in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Starts a dataflow. The indexes that it reads exist, and are not compacted past `as_of`.
    /// It starts as if advanced just past `as_of`.
    Create {
        dataflow: Arc<Dataflow>,
        as_of: Timestamp,
        /// Everything so far of each stored input: complete through `as_of`, and perhaps with later changes.
        inputs: Vec<(Id, Snapshot)>,
        /// What an `Output::Changes` is to report for `as_of` itself.
        initial: Initial,
        /// The state to go on from. Then `inputs` and `initial` have only the updates after its time, and the indexes
        /// were started from state of the same time, and have not been compacted since.
        saved: Option<Start>,
    },
    /// Saves the dataflow's state as it is once it has finished `time`, beyond which it has not been advanced.
    Save { dataflow: Id, time: Timestamp },
    /// The server has spent so much of a core on the replica's loans.
    Charge { cpu: Duration },
    /// Changes to a stored collection, for every dataflow that reads it. Each run holds one time, which no such
    /// dataflow has been advanced past, and they are in order. A time before a dataflow's `as_of` never occurs.
    Feed { collection: Id, runs: Vec<Run> },
    /// Every change to the dataflow's stored inputs before `upper` has been fed. The indexes that it reads are
    /// advanced by commands of their own. A dataflow that gets no command does no work: even one that reads only
    /// indexes stops at `upper`.
    Advance { dataflow: Id, upper: Timestamp },
    /// No query and no new dataflow will read the index before `since`.
    Compact { index: Id, since: Timestamp },
    /// Stops a dataflow at once, even in the middle of hydration. No other dataflow reads it.
    Drop { dataflow: Id },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dataflow {
    pub id: Id,
    pub plan: DataflowPlan,
    pub context: Context,
    pub output: Output,
    /// Whether it reads a built-in relation, however indirectly, so that a report of its costs may change them.
    pub is_echo: bool,
    pub premises: Premises,
}

impl Dataflow {
    /// One that reports its changes, and is never planned again.
    pub fn new(id: Id, plan: DataflowPlan, context: Context) -> Self {
        Self { id, plan, context, output: Output::Changes, is_echo: false, premises: Premises::default() }
    }
}

/// Saved state, of a time that is not after the dataflow's `as_of`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub time: Timestamp,
    pub parts: Vec<SavedPart>,
}

/// One worker's answer to a [`Command::Save`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Saved {
    pub dataflow: Id,
    pub time: Timestamp,
    pub worker: usize,
    pub workers: usize,
    /// Its blobs now belong to the server, which keeps them until the worker's next answer: that may name them again.
    pub part: Result<SavedPart, Error>,
    pub took: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Output {
    /// Kept in the replica, for its queries and its other dataflows.
    Index { key: Vec<SortKey> },
    /// Reported to the server, with empty keys and with errors as rows: a materialized view or a subscription.
    Changes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Initial {
    /// Nothing: the server has it already, or does not want it.
    Skip,
    /// The contents at `as_of`, less what this snapshot holds then.
    DifferenceFrom(Snapshot),
}

/// Reports are sent as a `Vec<Report>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// Every worker has finished the dataflow's times before `upper`, which is past its `as_of`, and has no more need
    /// of the blobs that it was sent for those times.
    Progress {
        dataflow: Id,
        upper: Timestamp,
        /// The output since the previous report, in time order. Each run holds one time; several may share one.
        /// A large output is in blobs, which now belong to the server.
        changes: Vec<Run>,
        /// The first time, at or after `upper`, at which the passing of time alone may change the output.
        /// It takes in the indexes that the dataflow reads. It can be early, and is never late.
        next_expiry: Option<Timestamp>,
    },
    /// The dataflow cannot go on, for a reason outside its data, such as a damaged blob.
    Failed {
        dataflow: Id,
        error: Error,
    },
    /// What the replica and its dataflows cost. They come at most once a second, and only while that changes.
    Accounts(Accounts),
    Loan(Loan),
    Saved(Saved),
    /// Some of the state that it started from cannot be read. It cannot go on.
    Damaged(Error),
}

/// Closing the connection cancels it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    pub plan: Arc<QueryPlan>,
    pub context: Context,
    pub time: Timestamp,
    /// Under an index's id: what the query's own transaction has changed in it, by the index's keys.
    pub stored: Vec<(Id, Snapshot)>,
    /// As in `freshet_query::StoredSources`.
    pub live_keys: BTreeMap<Id, KeyRange>,
    /// Each index is read at `time` as soon as its upper is past the time given here: it has no change between the two.
    /// It may not have been created yet, since commands travel apart.
    pub indexes: Vec<(Id, Timestamp)>,
}

/// A query's answer is any number of `Rows`, then one `Done`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Rows(freshet_batch::Rows),
    /// The last rows, so that a small answer is one message.
    Done(Result<freshet_batch::Rows, Error>),
}
