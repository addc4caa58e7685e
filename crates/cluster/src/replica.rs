//! What the controller knows of one connected replica.

use std::collections::{BTreeMap, HashMap, VecDeque};

use freshet_protocol::Command;
use freshet_store::{Run, SavedPart};
use freshet_value::{Error, Id, Timestamp};

#[derive(Default)]
pub struct Replica {
    pub running: HashMap<Id, Running>,
    /// By rank: the dataflows that wait for their inputs to become readable.
    pub waiting: BTreeMap<u64, Id>,
    /// It has connected since the last actions were taken.
    pub is_new: bool,
    /// Not yet handed out.
    pub commands: Vec<Command>,
}

#[derive(Default)]
pub struct Running {
    pub as_of: Timestamp,
    /// `MIN` until it has hydrated.
    pub upper: Timestamp,
    pub failure: Option<Error>,
    /// The time of the state that it was restored from, until it is told to compact.
    pub restored: Option<Timestamp>,
    /// By worker, the state that it last saved or was restored from. It may read that yet, or name it again.
    pub saved: BTreeMap<usize, SavedPart>,
    /// Blobs that the replica may still read, each until it has passed a time.
    leases: VecDeque<(Timestamp, Run)>,
}

impl Replica {
    pub fn has_hydrated(&self, id: Id) -> bool {
        self.running.get(&id).is_some_and(|running| running.upper > Timestamp::MIN && running.failure.is_none())
    }
}

impl Running {
    pub fn new(as_of: Timestamp) -> Self {
        Self { as_of, ..Self::default() }
    }

    pub fn lease<'a>(&mut self, at_least_until: Timestamp, runs: impl IntoIterator<Item = &'a Run>) {
        let blobs = runs.into_iter().filter(|run| run.is_blob());
        self.leases.extend(blobs.map(|run| (at_least_until.max(*run.times().end()), run.clone())));
    }

    pub fn reach(&mut self, upper: Timestamp) {
        self.upper = upper;
        self.leases.retain(|(until, _)| *until >= upper);
    }
}
