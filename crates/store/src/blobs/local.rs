//! Blobs as the files of one directory.
//!
//! A file is open only during a read. That costs little beside a block's checksum, bounds the open files by the
//! threads, and means that no process keeps the space of a deleted blob.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{self, Path, PathBuf};

use freshet_value::Result;

use super::{Blobs, Upload};
use crate::codec::damaged;
use crate::files::{self, NewFile, OnFile};

#[derive(Debug)]
pub struct LocalBlobs {
    directory: PathBuf,
}

impl LocalBlobs {
    /// Creates the directory if need be.
    pub fn open(directory: &Path) -> Result<Self> {
        let directory = path::absolute(directory).on_file("find directory", directory)?;
        files::create_directory(&directory)?;
        Ok(Self { directory })
    }
}

impl Blobs for LocalBlobs {
    fn put(&self, name: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(NewFile::create(self.directory.join(name))?))
    }

    fn read(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let path = self.directory.join(name);
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        match File::open(&path).and_then(|file| file.read_exact_at(&mut bytes, range.start)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(damaged(path.display(), "it is missing")),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(damaged(path.display(), "it is cut short")),
            result => result.map(|()| bytes).on_file("read file", &path),
        }
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        let path = self.directory.join(name);
        match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(|metadata| Some(metadata.len())).on_file("inspect file", &path),
        }
    }

    fn delete(&self, name: &str) -> Result<()> {
        files::remove(&self.directory.join(name))
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let mut names = files::list(&self.directory)?;
        names.retain(|name| name.starts_with(prefix));
        Ok(names)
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
