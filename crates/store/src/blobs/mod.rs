//! Named, immutable byte strings: all that the store asks of a disk or an object store, apart from the log.

mod cache;
mod local;
mod s3;
mod s3_url;

use std::ops::Range;
use std::path::PathBuf;

use freshet_value::Result;
use serde::{Deserialize, Serialize};

pub(crate) use self::cache::CachedBlobs;
pub(crate) use self::local::LocalBlobs;
pub(crate) use self::s3::S3Blobs;
pub use self::s3_url::S3Url;
use crate::Limits;
use crate::files::Files;

pub trait Blobs: Send + Sync {
    /// Starts to write a blob, under a name that none has had. It appears only when the upload is finished.
    fn put(&self, name: &str) -> Result<Box<dyn Upload>>;

    fn put_whole(&self, name: &str, contents: &[u8]) -> Result<()> {
        let mut upload = self.put(name)?;
        upload.write(contents)?;
        upload.finish()
    }

    /// Exactly the bytes in `range`. A blob that is missing or too short is damaged (XX001).
    fn read(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>>;

    /// The blob's length, or `None` if there is none.
    fn size(&self, name: &str) -> Result<Option<u64>>;

    /// Succeeds if the blob is already gone. Waits for no network, so the blob may go only later; a crash may keep it.
    fn delete(&self, name: &str) -> Result<()>;

    /// The names that start with `prefix`, in any order, with any that unfinished uploads have left behind.
    fn list(&self, prefix: &str) -> Result<Vec<String>>;

    /// Where that can be done, keeps the blob readable through `self` even if another process deletes it.
    fn hold(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// Where an operator finds the blob, for messages.
    fn address(&self, name: &str) -> String;
}

/// A blob being written. Dropping it abandons the blob.
pub trait Upload: Send {
    /// Says about how large the blob will be, before its first write. Without this it may be limited to 78 GiB.
    /// So many parts of it may then be under way at once.
    fn expect(&mut self, _bytes: u64, _parts_at_once: usize) {}

    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    /// On `Ok` the whole blob is visible and survives power loss. On `Err` it is either whole or absent.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// Where the blobs are: all that another process needs to read and write them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlobLocation {
    Directory(PathBuf),
    /// With a directory of the process that opens it, for a cache.
    S3 {
        url: S3Url,
        cache_directory: PathBuf,
    },
}

impl BlobLocation {
    pub(crate) fn open(&self, limits: &Limits) -> Result<Box<dyn Blobs>> {
        Ok(match self {
            Self::Directory(path) => Box::new(LocalBlobs::new(Files::system(), path.clone())),
            Self::S3 { url, cache_directory } => {
                Box::new(CachedBlobs::new(S3Blobs::open(url)?, cache_directory, limits.disk_cache_bytes)?)
            }
        })
    }
}
