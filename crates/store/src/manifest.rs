//! The manifest: every collection's runs as of one entry of the log. With the later entries, it is the durable state.

use freshet_value::{Id, Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::codec::{self, damaged};
use crate::pin::Pin;
use crate::{Blobs, Run, Sequence};

const NAME: &str = "manifest";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The last entry of the log that is included.
    pub(crate) through: Sequence,
    pub(crate) last_time: Timestamp,
    pub(crate) collections: Vec<(Id, Vec<Run>)>,
    pub(crate) written_through: Vec<(Id, Timestamp)>,
}

impl Manifest {
    /// Writes an empty manifest, unless there is one.
    pub(crate) fn initialize(blobs: &dyn Blobs) -> Result<()> {
        if blobs.size(NAME)?.is_some() { Ok(()) } else { Self::default().write(blobs) }
    }

    pub(crate) fn read(blobs: &dyn Blobs) -> Result<Self> {
        let size = blobs.size(NAME)?.ok_or_else(|| damaged(blobs.address(NAME), "it is missing"))?;
        codec::decode(&blobs.read(NAME, 0..size)?).ok_or_else(|| damaged(blobs.address(NAME), "it fails its checksum"))
    }

    /// Replaces the manifest atomically. On `Err` either this one or the old one is in place.
    pub(crate) fn write(&self, blobs: &dyn Blobs) -> Result<()> {
        let mut upload = blobs.put(NAME)?;
        upload.write(&codec::encode(self)?)?;
        upload.finish()
    }

    pub(crate) fn pins(&self) -> impl Iterator<Item = Pin> {
        self.collections.iter().flat_map(|(_, runs)| runs).filter_map(Pin::new)
    }
}
