//! Blobs as the files of one directory.
//!
//! Unless it is held, a file is open only during a read. That costs little beside a block's checksum, bounds the open
//! files by the threads, and means that no process keeps the space of a deleted blob.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use freshet_value::Result;
use parking_lot::RwLock;

use super::{Blobs, Upload};
use crate::DiskFile;
use crate::codec::{CUT_SHORT, MISSING, damaged};
use crate::files::{Files, NewFile, OnFile};

pub(crate) struct LocalBlobs {
    files: Files,
    directory: PathBuf,
    held: RwLock<HashMap<String, Arc<dyn DiskFile>>>,
}

impl LocalBlobs {
    pub(crate) fn new(files: Files, directory: PathBuf) -> Self {
        Self { files, directory, held: RwLock::default() }
    }

    fn open(&self, name: &str) -> Result<Option<Arc<dyn DiskFile>>> {
        let held = self.held.read().get(name).cloned();
        if held.is_some() { Ok(held) } else { Ok(self.files.open(&self.directory.join(name))?.map(Arc::from)) }
    }
}

impl Blobs for LocalBlobs {
    fn put(&self, name: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(NewFile::create(&self.files, self.directory.join(name))?))
    }

    fn read(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        const TRUSTED_BYTES: u64 = 1 << 20;
        let file = self.open(name)?.ok_or_else(|| damaged(self.address(name), MISSING))?;
        let length = range.end.saturating_sub(range.start);
        if length > TRUSTED_BYTES && self.size(name)? < Some(range.end) {
            return Err(damaged(self.address(name), CUT_SHORT));
        }
        let mut bytes = vec![0; length as usize];
        match file.read(&mut bytes, range.start) {
            Ok(()) => Ok(bytes),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(damaged(self.address(name), CUT_SHORT)),
            Err(error) => Err(error).on_file("read file", &self.directory.join(name)),
        }
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        self.open(name)?.map(|file| file.size()).transpose().on_file("inspect file", &self.directory.join(name))
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.files.remove(&self.directory.join(name))
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let mut names = self.files.list(&self.directory)?;
        names.retain(|name| name.starts_with(prefix));
        Ok(names)
    }

    fn hold(&self, name: &str) -> Result<()> {
        let file = self.open(name)?;
        self.held.write().extend(file.map(|file| (name.to_owned(), file)));
        Ok(())
    }

    fn address(&self, name: &str) -> String {
        self.directory.join(name).display().to_string()
    }
}

impl Upload for NewFile {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.append(bytes)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.publish()
    }
}
