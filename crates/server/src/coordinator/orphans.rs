//! Removes what replicas leave behind: the blobs of a life that has ended, and whatever the orchestrator keeps for a
//! replica that has been dropped.

use std::time::{Duration, Instant};

use freshet_value::Result;
use parking_lot::Mutex;

use super::{Alarm, Coordinator};

const RETRY: Duration = Duration::from_secs(5);
/// A process that was cut off may finish an upload before it ends.
const SECOND_LOOK: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Orphans {
    pub due: Alarm,
    /// The names of writers, each with when to look for its blobs.
    writers: Mutex<Vec<(Instant, String)>>,
}

impl Orphans {
    pub fn expect_of(&self, writer_name: &str) {
        self.writers.lock().extend([Duration::ZERO, SECOND_LOOK].map(|it| (Instant::now() + it, writer_name.into())));
        self.due.ring();
    }
}

impl Coordinator {
    pub(super) fn keep_removing_orphans(&self) {
        // A server that has been replaced does not know the replicas that its successor has created.
        let exists = |id| self.store.confirm_writer().map(|()| self.catalog().contains(id));
        loop {
            match self.orchestrator.remove_orphans(&exists).and(self.remove_orphaned_blobs()) {
                _ if self.is_stopping() => return,
                Ok(()) => self.orphans.writers.lock().iter().for_each(|(due, _)| self.orphans.due.ring_at(*due)),
                Err(error) => {
                    tracing::warn!("what replicas have left behind is not yet removed: {error}");
                    self.orphans.due.ring_at(Instant::now() + RETRY);
                }
            }
            self.orphans.due.wait();
        }
    }

    fn remove_orphaned_blobs(&self) -> Result<()> {
        let (now, writers) = (Instant::now(), self.orphans.writers.lock().clone());
        for writer in writers.iter().filter(|(due, _)| *due <= now) {
            self.store.remove_orphans(&writer.1)?;
            self.orphans.writers.lock().retain(|other| other != writer);
        }
        Ok(())
    }
}
