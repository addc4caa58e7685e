//! Named, immutable byte strings: all that the store asks of a disk or an object store, apart from the log.

mod local;

use std::ops::Range;
use std::path::PathBuf;

use freshet_value::Result;
use serde::{Deserialize, Serialize};

pub use local::LocalBlobs;

pub trait Blobs: Send + Sync {
    /// Starts to write a blob. It appears, replacing any of that name, only when the upload is finished.
    fn put(&self, name: &str) -> Result<Box<dyn Upload>>;

    /// Exactly the bytes in `range`. A blob that is missing or too short is damaged (XX001).
    fn read(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>>;

    /// The blob's length, or `None` if there is none.
    fn size(&self, name: &str) -> Result<Option<u64>>;

    /// Succeeds if the blob is already gone. Need not be durable.
    fn delete(&self, name: &str) -> Result<()>;

    /// The names that start with `prefix`, in any order, with what unfinished uploads have left behind.
    fn list(&self, prefix: &str) -> Result<Vec<String>>;

    /// Where an operator finds the blob, for messages.
    fn address(&self, name: &str) -> String;
}

/// A blob being written. Dropping it abandons the blob.
pub trait Upload: Send {
    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    /// On `Ok` the whole blob is visible and survives power loss. On `Err` it is either whole or absent.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// Where the blobs are: all that another process needs to read and write them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlobLocation {
    Directory(PathBuf),
}

impl BlobLocation {
    pub(crate) fn open(&self) -> Result<Box<dyn Blobs>> {
        match self {
            Self::Directory(path) => Ok(Box::new(LocalBlobs::open(path)?)),
        }
    }
}
