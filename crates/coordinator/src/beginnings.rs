//! A sink without a snapshot tells of every change after its creation, so that time is held for its driver.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_catalog::Entry;
use freshet_cluster::HoldId;
use freshet_plan::Source;
use freshet_store::Snapshot;
use freshet_value::{Id, Result, Timestamp};

use crate::{Coordinator, Hold, ReadRequest, State, Waiter};

/// By sink.
pub type Beginnings = HashMap<Id, (Timestamp, HoldId)>;

impl State {
    /// To be called before the entry's own collections are added, which is how a new one is known.
    pub(crate) fn hold_beginning(&mut self, entry: &Entry, time: Timestamp) {
        if let Some(sink) = entry.as_sink().filter(|it| !it.spec.snapshot && !self.controller.contains(it.progress)) {
            self.beginnings.insert(entry.id, (time, self.controller.hold(time, Some(vec![sink.from]))));
        }
    }

    /// The sinks that a server starts with are not new, though their collections are new to it.
    pub(crate) fn forget_beginnings(&mut self) {
        Vec::from_iter(self.beginnings.keys().copied()).into_iter().for_each(|sink| self.forget_beginning(sink));
    }

    pub(crate) fn forget_beginning(&mut self, sink: Id) {
        if let Some((_, hold)) = self.beginnings.remove(&sink) {
            self.controller.holds.remove(hold);
        }
    }
}

/// Keeps the time of a sink's creation readable, until it is dropped.
pub struct Beginning(Hold);

impl Beginning {
    /// Nothing unless the sink has been created since the server started, and no one has taken it.
    pub fn take(coordinator: &Arc<Coordinator>, sink: Id) -> Option<Self> {
        let (time, id) = coordinator.lock().beginnings.remove(&sink)?;
        Some(Self(Hold { time, id, coordinator: coordinator.clone() }))
    }

    pub fn time(&self) -> Timestamp {
        self.0.time
    }

    /// A stored collection, once it is known at that time. Nothing if it never will be.
    pub fn read(&self, from: Id, waiter: &mut dyn Waiter) -> Result<Option<Snapshot>> {
        let coordinator = &self.0.coordinator;
        let request = ReadRequest {
            sources: &[Source::Stored(from)],
            when: self.0.when(),
            for_transaction: false,
            reads_clock: false,
            tracks_tables: false,
            catalog: &coordinator.catalog(),
        };
        let mut state = coordinator.lock();
        coordinator.close_latest(&mut state, waiter)?;
        let read = coordinator.read_at(&mut state, &request, self.0.time, waiter)?;
        Ok(read.and_then(|mut read| read.stored.remove(&from)).map(|seen| seen.snapshot))
    }
}
