//! One collection's runs, in memory and in blobs.
//!
//! A collection whose past is to stay readable has a second such set of runs, its *history*. That starts with the same
//! runs and gets every later one, but has an earlier since, so the present is compacted as if there were no history.

use std::ops::Range;
use std::time::Instant;

use freshet_value::{Id, Timestamp};

use crate::limits::MERGE_WIDTH;
use crate::pile::{Pile, Selected};
use crate::saved::Marks;
use crate::{Aging, Run, Snapshot, merge};

/// Larger runs are few, since a checkpoint soon takes them, and merges them as it does.
const LARGEST_MEMORY_MERGE_BYTES: usize = 2 << 20;

/// Where a run is. Each place has its own background thread, so a long merge of blobs delays no checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Memory,
    Blobs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    Present(Id),
    History(Id),
}

impl Key {
    pub(crate) fn id(self) -> Id {
        let (Self::Present(id) | Self::History(id)) = self;
        id
    }
}

#[derive(Default)]
pub(crate) struct Collection {
    pub(crate) since: Timestamp,
    /// The time of its last commit, or the time through which its derived updates are complete.
    pub(crate) written_through: Timestamp,
    /// A collection that only has a since does not exist yet.
    pub(crate) is_written: bool,
    /// When a write last added a blob.
    pub(crate) loaded_at: Option<Instant>,
    pub(crate) marks: Marks,
    /// The times that a derived collection never computed.
    pub(crate) gaps: Vec<Range<Timestamp>>,
    /// How often derived updates have been appended.
    pub(crate) appends: u64,
    /// Whether that has happened since the store was opened.
    pub(crate) has_new_appends: bool,
    /// By [`Place`].
    piles: [Pile; 2],
}

impl Collection {
    pub(crate) fn pile(&mut self, place: Place) -> &mut Pile {
        &mut self.piles[place as usize]
    }

    pub(crate) fn runs(&self, place: Place) -> impl Iterator<Item = &Run> {
        self.piles[place as usize].runs()
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot { runs: self.piles.iter().flat_map(Pile::runs).cloned().collect() }
    }

    pub(crate) fn add(&mut self, run: Run) {
        self.pile(if run.is_blob() { Place::Blobs } else { Place::Memory }).push(run);
    }

    /// Adds runs that have just been written, and does the merges that are no larger than `limit_bytes`.
    pub(crate) fn append(&mut self, runs: &[Run], limit_bytes: usize) {
        self.is_written = true;
        for run in runs.iter().filter(|run| !run.is_empty()) {
            self.loaded_at = run.is_blob().then(Instant::now).or(self.loaded_at);
            self.add(run.clone());
            let memory = &mut self.piles[Place::Memory as usize];
            while let Some(due) = Some(memory.due_by_size(limit_bytes, &self.marks)).filter(|due| !due.is_empty()) {
                merge::in_memory(&memory.take(due), self.since).into_iter().for_each(|merged| memory.push(merged));
            }
        }
    }

    /// The runs in `place` that are due to be merged.
    pub(crate) fn due(&self, place: Place, aging: Option<&Aging>) -> Selected {
        let pile = &self.piles[place as usize];
        let mut due = match (place, aging) {
            // Retractions in memory mostly cancel rows in blobs, so they are no sign of garbage here.
            (Place::Memory, _) => return pile.due_by_size(LARGEST_MEMORY_MERGE_BYTES, &self.marks),
            (Place::Blobs, Some(aging)) => pile.due_in_eras(self.since, &self.marks, &aging.eras()),
            (Place::Blobs, None) => pile.due(self.since, &self.marks),
        };
        due.truncate(MERGE_WIDTH);
        due
    }

    /// Removes the blobs that no longer make a difference.
    pub(crate) fn take_cancelled(&mut self) -> Vec<Run> {
        self.piles[Place::Blobs as usize].take_cancelled(self.since, &self.marks)
    }
}
