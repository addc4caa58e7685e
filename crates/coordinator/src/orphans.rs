//! Removes what replicas leave behind: the blobs of an incarnation that has ended, and whatever the orchestrator keeps
//! for a replica that has been dropped.

use std::time::{Duration, Instant};

use freshet_store::Store;
use freshet_value::Result;
use parking_lot::Mutex;

use crate::{Alarm, Coordinator};

const RETRY: Duration = Duration::from_secs(5);
/// A process that was cut off may finish an upload before it ends.
const SECOND_LOOK: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Orphans {
    due: Alarm,
    /// The names of writers, each with when to look for its blobs.
    writers: Mutex<Vec<(Instant, String)>>,
}

impl Orphans {
    pub fn expect_of(&self, writer_name: &str) {
        self.writers.lock().extend([Duration::ZERO, SECOND_LOOK].map(|it| (Instant::now() + it, writer_name.into())));
        self.due.ring();
    }

    pub fn look_now(&self) {
        self.due.ring();
    }

    pub fn keep_removing(&self, coordinator: &Coordinator) {
        // A server that has been replaced does not know the replicas that its successor has created.
        let exists = |id| coordinator.store.confirm_writer().map(|()| coordinator.catalog().contains(id));
        loop {
            match coordinator.orchestrator.remove_orphans(&exists).and(self.remove_blobs(&coordinator.store)) {
                _ if coordinator.is_stopping() => return,
                Ok(()) => self.writers.lock().iter().for_each(|(due, _)| self.due.ring_at(*due)),
                Err(error) => {
                    tracing::warn!("cannot remove orphaned replicas and blobs, will retry: {error}");
                    self.due.ring_at(Instant::now() + RETRY);
                }
            }
            self.due.wait();
        }
    }

    fn remove_blobs(&self, store: &Store) -> Result<()> {
        let (now, writers) = (Instant::now(), self.writers.lock().clone());
        for writer in writers.iter().filter(|(due, _)| *due <= now) {
            store.remove_orphans(&writer.1)?;
            self.writers.lock().retain(|other| other != writer);
        }
        Ok(())
    }
}
