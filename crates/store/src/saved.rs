//! The saved state of dataflows, as the store keeps it: some blobs, and a *mark* on each collection that it read.
//!
//! No merge crosses a mark. So what a collection has gained since a dataflow was saved is simply its later runs, however
//! far its since has moved, and a row that changes all the time still costs a read only a few updates.

use std::collections::{BTreeMap, BTreeSet};

use freshet_value::{Id, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Blob;

/// The state that a dataflow had once it had finished a time. It is a cache: losing it costs only time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedState {
    pub mark: Mark,
    /// Of the plan, and of the code that ran it.
    pub fingerprint: [u8; 32],
    pub premises: Premises,
    /// One for each worker.
    pub parts: Vec<SavedPart>,
}

/// A time that no merge of some collections crosses. None of their runs is later when it is made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub time: Timestamp,
    pub collections: Vec<Id>,
}

/// What a plan was chosen by, besides the catalog. Given the same, the planner chooses it again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Premises {
    pub estimated_rows: BTreeMap<Id, u64>,
    /// Those that it was offered.
    pub indexes: BTreeSet<Id>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedPart {
    /// Says what is in `files`.
    pub root: Blob,
    pub root_checksum: u32,
    pub files: Vec<Blob>,
}

impl SavedPart {
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.files.iter().chain([&self.root])
    }

    pub(crate) fn blobs_mut(&mut self) -> impl Iterator<Item = &mut Blob> {
        self.files.iter_mut().chain([&mut self.root])
    }
}

impl SavedState {
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.parts.iter().flat_map(SavedPart::blobs)
    }
}

/// The marks on one collection.
#[derive(Clone, Default)]
pub(crate) struct Marks {
    /// In order, each with how often it is made.
    times: Vec<(Timestamp, usize)>,
}

impl Marks {
    pub(crate) fn add(&mut self, time: Timestamp) {
        match self.times.binary_search_by_key(&time, |(time, _)| *time) {
            Ok(place) => self.times[place].1 += 1,
            Err(place) => self.times.insert(place, (time, 1)),
        }
    }

    pub(crate) fn remove(&mut self, time: Timestamp) {
        self.times.iter_mut().filter(|(marked, _)| *marked == time).for_each(|(_, count)| *count -= 1);
        self.times.retain(|(_, count)| *count > 0);
    }

    /// The marks cut time into so many *stripes*.
    pub(crate) fn stripes(&self) -> usize {
        self.times.len() + 1
    }

    pub(crate) fn stripe_of(&self, run: &crate::Run) -> usize {
        self.times.partition_point(|(time, _)| time < run.times().end())
    }
}
