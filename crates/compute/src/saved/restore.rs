//! From saved state to one worker's batches, however many workers saved it.

use freshet_store::{BlobStore, SavedPart};
use freshet_value::{Error, Result};

use super::{Background, Root};
use crate::accounting::Errors;
use crate::arrangement::{Batch, Packed, SavedFile};
use crate::dataflow::owner;

/// Which worker has to have an update of a trace.
#[derive(Clone, Copy)]
pub enum Partition {
    /// The owner of its key, without so many bytes at the end.
    ByKey {
        suffix_bytes: usize,
    },
    Any,
    First,
}

impl Partition {
    pub const BY_KEY: Self = Self::ByKey { suffix_bytes: 0 };
}

pub struct Restore {
    worker: usize,
    workers: usize,
    /// Each with the number of the worker that saved it.
    roots: Vec<(usize, Root)>,
    former_workers: usize,
    /// The workers are as they were, so this one has its own root and no other.
    is_unchanged: bool,
    blobs: BlobStore,
    background: Background,
}

impl Restore {
    /// For `worker` of `workers`, in processes of `per_process`. It does not return if the state is damaged.
    pub fn open(parts: &[SavedPart], place: [usize; 3], blobs: &BlobStore, background: &Background) -> Self {
        let [worker, workers, per_process] = place;
        let read = |former: usize| {
            let SavedPart { root, root_checksum, .. } = &parts[former];
            let bytes = root.read(blobs, 0..root.size(), *root_checksum);
            (
                former,
                sound(
                    bytes.and_then(|bytes| postcard::from_bytes::<Root>(&bytes).map_err(Error::internal)),
                    background,
                ),
            )
        };
        let own = (parts.len() == workers).then(|| read(worker));
        let own = own.filter(|(_, root)| root.workers_per_process == per_process);
        let is_unchanged = own.is_some();
        let roots = own.map_or_else(|| (0..parts.len()).map(read).collect(), |own| vec![own]);
        let (blobs, background) = (blobs.clone(), background.clone());
        Self { worker, workers, roots, former_workers: parts.len(), is_unchanged, blobs, background }
    }

    /// Those that this worker's process is to count.
    pub fn errors(&self) -> impl Iterator<Item = &Errors> {
        self.roots.iter().filter(|_| self.is_unchanged || self.worker == 0).map(|(_, root)| &root.errors)
    }

    /// The batches of the trace with that number.
    pub fn batches(&self, trace: usize, partition: Partition) -> Vec<Batch> {
        let Self { worker, workers, former_workers, .. } = *self;
        // Each worker owns one stretch of the hashes of keys.
        let has_part = |former: usize| match partition {
            _ if self.is_unchanged => true,
            Partition::ByKey { .. } => {
                former * workers < (worker + 1) * former_workers && worker * former_workers < (former + 1) * workers
            }
            Partition::Any => former % workers == worker,
            Partition::First => worker == 0,
        };
        let is_own = |key: &[u8]| match partition {
            Partition::ByKey { suffix_bytes } => owner(&key[..key.len() - suffix_bytes], workers) == worker,
            Partition::Any | Partition::First => true,
        };
        let roots = self.roots.iter().filter(|(former, _)| has_part(*former));
        let restore = |packed: &Packed<SavedFile>| {
            let batch = sound(packed.restore(&self.blobs, &self.background.on_damage), &self.background);
            if !self.is_unchanged {
                return batch.filtered(is_own);
            }
            if batch.saved.get().is_some() {
                self.background.fetch_later(&batch);
            }
            batch
        };
        roots.flat_map(|(_, root)| &root.traces[trace]).map(restore).collect()
    }
}

fn sound<T>(read: Result<T>, background: &Background) -> T {
    read.unwrap_or_else(|error| background.on_damage.report(error))
}
