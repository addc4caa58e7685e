//! The file by which a large batch is lent: a scratch file without a name, which the server opens through `/proc`.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use crate::memory::{self, Region, Scratch};

/// It counts as the replica's disk until it is dropped.
pub struct LentFile {
    file: File,
    scratch: &'static Scratch,
    bytes: usize,
}

/// How another process finds a [`LentFile`].
#[derive(Serialize, Deserialize)]
pub struct FileName {
    process: u32,
    descriptor: RawFd,
    /// With the device and the time of its last change. It tells the file from a later one with the same descriptor.
    identity: (u64, u64, i64, i64),
}

impl LentFile {
    pub fn write(parts: &[&[u8]]) -> io::Result<Self> {
        let (scratch, bytes) = (memory::scratch(), parts.iter().map(|part| part.len()).sum());
        let scratch = scratch.ok_or(io::ErrorKind::StorageFull)?;
        let file = scratch.file()?;
        if !scratch.claim_for_query(bytes) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut lent = Self { file, scratch, bytes };
        parts.iter().try_for_each(|part| lent.file.write_all(part)).map(|()| lent)
    }

    pub fn name(&self) -> io::Result<FileName> {
        Ok(FileName { process: std::process::id(), descriptor: self.file.as_raw_fd(), identity: identity(&self.file)? })
    }
}

impl Drop for LentFile {
    fn drop(&mut self) {
        self.scratch.release(self.bytes);
    }
}

impl FileName {
    /// Nothing once its owner has dropped it.
    #[expect(unsafe_code, reason = "a mapping trusts its file")]
    pub fn map(&self) -> Option<Region> {
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        let file = File::from(rustix::fs::open(path, OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty()).ok()?);
        // SAFETY: only its writer has the file, and that names it once it has finished with it.
        (identity(&file).ok()? == self.identity).then(|| unsafe { Region::of_file(&file) }.ok())?
    }
}

fn identity(file: &File) -> io::Result<(u64, u64, i64, i64)> {
    file.metadata().map(|it| (it.dev(), it.ino(), it.ctime(), it.ctime_nsec()))
}
