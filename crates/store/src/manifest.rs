//! The manifest: every collection's runs as of one entry of the log. With the later entries, it is the durable state.

use freshet_value::{Id, Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::pin::Pin;
use crate::{Document, Log, Run, Sequence, codec};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The last entry of the log that is included.
    pub(crate) through: Sequence,
    pub(crate) last_time: Timestamp,
    pub(crate) collections: Vec<(Id, Vec<Run>)>,
    pub(crate) written_through: Vec<(Id, Timestamp)>,
}

impl Manifest {
    /// Replaces the manifest atomically. On `Err` either this one or the old one is in place.
    pub(crate) fn write(&self, log: &dyn Log) -> Result<()> {
        log.write(Document::Manifest, Some(&codec::encode(self)?))
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.collections.iter().flat_map(|(_, runs)| runs)
    }

    pub(crate) fn pins(&self) -> impl Iterator<Item = Pin> {
        self.runs().filter_map(Pin::new)
    }
}
