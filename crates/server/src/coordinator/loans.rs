//! The indexes that replicas have lent to the server.

use std::sync::Arc;

use freshet_compute::loan::BorrowedIndexes;
use freshet_value::{Id, Timestamp};

use super::{Coordinator, Target, wall_clock};

impl Coordinator {
    /// The indexes at `time`, if a replica that may answer has lent them. They are as in a remote query.
    pub fn borrow(&self, target: &Target, indexes: &[(Id, Timestamp)], time: Timestamp) -> Option<BorrowedIndexes> {
        let (ids, now) = (|| indexes.iter().map(|(id, _)| *id), wall_clock());
        let mut state = self.lock();
        if !ids().all(|id| state.controller.is_readable_at(id, time)) {
            return None;
        }
        let pinned = state.check_target(target.cluster, target.replica.as_deref()).ok()?;
        let (books, borrowed) = state.replicas.iter_mut().find_map(|(id, replica)| {
            let may_answer = replica.cluster == target.cluster && pinned.is_none_or(|pinned| pinned == *id);
            replica.online.as_ref().filter(|_| may_answer)?;
            Some((&mut replica.books, replica.borrowed.read(indexes, time)?))
        })?;
        // The replica will not hear of this query, and the advice must not take its indexes for unused.
        if !ids().all(|id| books.knows_of_reads(id, now)) {
            Arc::make_mut(books).enter_query(ids(), now);
            self.status_changed.ring();
        }
        Some(borrowed)
    }
}
