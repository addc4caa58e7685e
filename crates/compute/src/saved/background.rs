//! The thread that writes saved state, and reads in the pages of restored state that no one has needed yet.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use freshet_protocol::{Report, Saved};
use freshet_store::{Blob, BlobStore, SavedPart};
use freshet_value::{Error, Result, Timestamp};

use super::Root;
use crate::accounting::Errors;
use crate::arrangement::{Batch, Batches, OnDamage, Packed, WeakBatch};
use crate::ledger::{Ledger, Reporter};

/// The first answers come before the pages that they do not need.
const PAGING_DELAY: Duration = Duration::from_secs(1);

/// One worker's state, once it has finished `time`.
pub struct Capture {
    pub ledger: Arc<Ledger>,
    pub time: Timestamp,
    pub worker: usize,
    pub workers: usize,
    pub traces: Vec<Batches>,
    pub errors: Errors,
    /// For how long the worker stopped.
    pub pause: Duration,
}

enum Job {
    Save(Capture),
    Fetch(WeakBatch, Instant),
}

/// The thread ends soon after the last clone is dropped.
#[derive(Clone)]
pub struct Background {
    jobs: Sender<Job>,
    pub(super) on_damage: OnDamage,
}

impl Background {
    pub fn start(blobs: BlobStore, reporter: Reporter) -> Result<Self> {
        let (jobs, queue) = channel();
        thread::Builder::new().name("saved-state".into()).spawn(move || {
            for job in queue {
                match job {
                    Job::Save(capture) => capture.save(&blobs),
                    Job::Fetch(batch, due) => {
                        thread::sleep(due.saturating_duration_since(Instant::now()));
                        batch.upgrade().inspect(|batch| batch.fetch_all());
                    }
                }
            }
        })?;
        Ok(Self { jobs, on_damage: OnDamage(Arc::new(move |error| reporter(Report::Damaged(error)))) })
    }

    pub fn save(&self, capture: Capture) {
        // The thread outlives every sender.
        let _ = self.jobs.send(Job::Save(capture));
    }

    pub(super) fn fetch_later(&self, batch: &Batch) {
        let _ = self.jobs.send(Job::Fetch(batch.downgrade(), Instant::now() + PAGING_DELAY));
    }
}

impl Capture {
    fn save(self, blobs: &BlobStore) {
        let (began, Self { time, worker, workers, .. }) = (Instant::now(), &self);
        let written = self.write(blobs);
        self.ledger.report_with(|dataflow| {
            let part = written.map(|(part, root)| {
                part.blobs().for_each(Blob::hand_over);
                for (batch, packed) in self.traces.iter().flat_map(|it| it.iter()).zip(root.traces.iter().flatten()) {
                    if let Packed::File(_, file) = packed {
                        batch.saved.get_or_init(|| file.clone());
                    }
                }
                part
            });
            let took = self.pause + began.elapsed();
            Report::Saved(Saved { dataflow, time: *time, worker: *worker, workers: *workers, part, took })
        });
    }

    /// The new blobs are deleted if they are dropped before they are handed over.
    fn write(&self, blobs: &BlobStore) -> Result<(SavedPart, Root)> {
        let save = |batch: &Batch| match self.ledger.is_open() {
            true => batch.save(blobs),
            false => Err(Error::internal("the dataflow has ended")),
        };
        let traces = self.traces.iter().map(|batches| batches.iter().map(save).collect()).collect::<Result<_>>()?;
        let root = Root { workers_per_process: self.ledger.workers, traces, errors: self.errors.clone() };
        let files = root.traces.iter().flatten().filter_map(|packed| match packed {
            Packed::File(_, file) => Some(file.blob.clone()),
            Packed::Inline(..) => None,
        });
        let bytes = postcard::to_stdvec(&root).map_err(Error::internal)?;
        let (root_checksum, files) = (crc32fast::hash(&bytes), files.collect());
        Ok((SavedPart { root: Blob::write(blobs, &[&bytes])?, root_checksum, files }, root))
    }
}
