//! A blob that is not a run: bytes that only their writer understands, owned and deleted as a run's are.

use std::ops::Range;
use std::sync::Arc;

use freshet_value::{Error, Result, SqlState};
use serde::{Deserialize, Serialize};

use crate::blob_store::{BlobName, Lease};
use crate::codec::{self, BAD_CHECKSUM};
use crate::{BlobLocation, BlobStore};

/// What is only a cache leaves a tenth of the disk to the data, or this much.
const RESERVED_BYTES: u64 = 1 << 30;
const WRITTEN_AT_ONCE: usize = 1 << 20;

/// Cheap to clone. One that this process wrote or adopted keeps its bytes alive; a deserialized one holds nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blob {
    pub(crate) name: BlobName,
    size: u64,
    #[serde(skip)]
    pub(crate) lease: Option<Arc<Lease>>,
}

impl Blob {
    /// Durably writes the `parts`, one after another. Refuses to fill the disk.
    pub fn write(blobs: &BlobStore, parts: &[&[u8]]) -> Result<Self> {
        let (name, size) = (blobs.new_name(), parts.iter().map(|part| part.len() as u64).sum());
        if let BlobLocation::Directory(path) = blobs.location()
            && let Ok(disk) = rustix::fs::statvfs(path)
            && disk.f_bavail * disk.f_frsize < size + RESERVED_BYTES.min(disk.f_blocks * disk.f_frsize / 10)
        {
            return Err(Error::new(SqlState::DISK_FULL, format!("the disk of \"{}\" is nearly full", path.display())));
        }
        let (mut upload, lease) = (blobs.raw().put(&name)?, Some(blobs.lease(&name)));
        upload.expect(size, blobs.limits().parallel_uploads);
        parts.iter().flat_map(|part| part.chunks(WRITTEN_AT_ONCE)).try_for_each(|chunk| upload.write(chunk))?;
        upload.finish().map(|()| Self { name, size, lease })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The bytes in `range`, which are damaged (XX001) unless they have that CRC-32.
    pub fn read(&self, blobs: &BlobStore, range: Range<u64>, checksum: u32) -> Result<Vec<u8>> {
        let bytes = blobs.raw().read(&self.name, range)?;
        let damaged = || codec::damaged(blobs.raw().address(&self.name), BAD_CHECKSUM);
        (crc32fast::hash(&bytes) == checksum).then_some(bytes).ok_or_else(damaged)
    }

    /// As [`crate::Run::hand_over`].
    pub fn hand_over(&self) {
        self.lease.iter().for_each(|lease| lease.waive());
    }

    pub(crate) fn own(&mut self, owner: &BlobStore) {
        self.lease = Some(owner.lease(&self.name));
    }
}
