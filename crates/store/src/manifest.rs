//! The manifest: every collection's runs as of one entry of the log. With the later entries, it is the durable state.

use std::ops::Range;

use freshet_value::{Id, Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::codec::{self, BAD_CHECKSUM, MISSING};
use crate::collection::Key;
use crate::pin::Pin;
use crate::{Aging, Document, Log, Run, SavedState, Sequence};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The last entry of the log that is included.
    pub(crate) through: Sequence,
    pub(crate) last_time: Timestamp,
    pub(crate) collections: Vec<(Id, Vec<Run>)>,
    pub(crate) written_through: Vec<(Id, Timestamp)>,
    /// Stored after the rest.
    #[serde(skip)]
    pub(crate) past: Past,
}

/// What the manifest has of earlier times.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Past {
    pub(crate) details: Vec<(Id, Details)>,
    pub(crate) histories: Vec<(Id, Vec<Run>)>,
    pub(crate) saved: Vec<(Id, SavedState)>,
    /// Merges begin before the catalog is read, and must not mix eras meanwhile.
    pub(crate) aging: Vec<(Id, Aging)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Details {
    pub(crate) since: Timestamp,
    pub(crate) history_since: Option<Timestamp>,
    pub(crate) gaps: Vec<Range<Timestamp>>,
    pub(crate) appends: u64,
}

impl Manifest {
    pub(crate) fn read(log: &dyn Log) -> Result<Self> {
        let damaged = |how| codec::damaged(log.address(Some(Document::Manifest)), how);
        let bytes = log.read(Document::Manifest)?.ok_or_else(|| damaged(MISSING))?;
        let (manifest, past) = codec::payload(&bytes).and_then(codec::extended).ok_or_else(|| damaged(BAD_CHECKSUM))?;
        Ok(Self { past, ..manifest })
    }

    /// Replaces the manifest atomically. On `Err` either this one or the old one is in place.
    pub(crate) fn write(&self, log: &dyn Log) -> Result<()> {
        log.write(Document::Manifest, Some(&codec::encode(&(self, &self.past))?))
    }

    pub(crate) fn add(&mut self, key: Key, runs: Vec<Run>) {
        match key {
            Key::Present(id) => self.collections.push((id, runs)),
            Key::History(id) => self.past.histories.push((id, runs)),
        }
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.collections.iter().chain(&self.past.histories).flat_map(|(_, runs)| runs)
    }

    pub(crate) fn runs_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        self.collections.iter_mut().chain(&mut self.past.histories).flat_map(|(_, runs)| runs)
    }

    pub(crate) fn pins(&self) -> impl Iterator<Item = Pin> {
        let saved = self.past.saved.iter().flat_map(|(_, state)| state.blobs());
        self.runs().filter_map(Pin::new).chain(saved.map(Pin::of_blob))
    }
}
