//! The indexes that replicas have lent to the server.

use std::sync::Arc;

use freshet_compute::loan::BorrowedIndexes;
use freshet_protocol::Command;
use freshet_value::{Id, Timestamp};

use crate::{Coordinator, Target, wall_clock};

impl Target {
    /// The indexes at `time`, if a replica that may answer has lent them. They are as in a remote query.
    pub fn borrow(
        &self,
        coordinator: &Coordinator,
        indexes: &[(Id, Timestamp)],
        time: Timestamp,
    ) -> Option<BorrowedIndexes> {
        let (ids, now) = (|| indexes.iter().map(|(id, _)| *id), wall_clock());
        let mut state = coordinator.lock();
        if !ids().all(|id| state.controller.is_readable_at(id, time)) {
            return None;
        }
        let pinned = state.check_target(self.cluster, self.replica.as_deref()).ok()?;
        let (statistics, borrowed) = state.replicas.iter_mut().find_map(|(id, replica)| {
            let may_answer = replica.cluster == self.cluster && pinned.is_none_or(|pinned| pinned == *id);
            let online = replica.online.as_ref().filter(|_| may_answer)?;
            if let Some(cpu) = replica.borrowed.take_charge() {
                online.send(vec![Command::Charge { cpu }], crate::budget::queue_bytes());
            }
            Some((&mut replica.statistics, replica.borrowed.read(indexes, time)?))
        })?;
        // The replica will not hear of this query, and the advice must not take its indexes for unused.
        if !ids().all(|id| statistics.knows_of_reads(id, now)) {
            Arc::make_mut(statistics).record_query(ids(), now);
            coordinator.status_changed.ring();
        }
        Some(borrowed)
    }
}
