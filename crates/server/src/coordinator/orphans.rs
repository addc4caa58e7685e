//! Has the orchestrator remove what it keeps for replicas that are gone: at start, and whenever one has been dropped.

use std::time::{Duration, Instant};

use super::Coordinator;

const RETRY: Duration = Duration::from_secs(5);

impl Coordinator {
    pub(super) fn keep_removing_orphans(&self) {
        // A server that has been replaced does not know the replicas that its successor has created.
        let exists = |id| self.store.confirm_writer().map(|()| self.catalog().contains(id));
        while !self.is_stopping() {
            if let Err(error) = self.orchestrator.remove_orphans(&exists) {
                tracing::warn!("what dropped replicas have left is not yet removed: {error}");
                self.replica_dropped.ring_at(Instant::now() + RETRY);
            }
            self.replica_dropped.wait();
        }
    }
}
