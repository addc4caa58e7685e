//! The scratch disk: mapped files without names, which vanish with the process however it ends.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::MmapRaw;
use rustix::fs::{FallocateFlags, fallocate};

pub struct Scratch {
    directory: PathBuf,
    limit_bytes: usize,
    used_bytes: AtomicUsize,
    warning: Once,
}

/// Bytes that only their owner can reach, at first all zero.
pub struct ScratchFile {
    scratch: &'static Scratch,
    map: MmapRaw,
    /// How much of the mapping has a file behind it.
    bytes: usize,
    /// Closed once the size is final, since a process has few descriptors.
    file: Option<File>,
}

impl Scratch {
    pub fn new(directory: PathBuf, limit_bytes: usize) -> Self {
        Self { directory, limit_bytes, used_bytes: AtomicUsize::new(0), warning: Once::new() }
    }

    pub fn limit_bytes(&self) -> usize {
        self.limit_bytes
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }

    fn claim(&self, bytes: usize, limit_bytes: usize) -> bool {
        let within_limit = |used: usize| used.checked_add(bytes).filter(|used| *used <= limit_bytes);
        self.used_bytes.try_update(Relaxed, Relaxed, within_limit).is_ok()
    }

    /// Counts bytes that are written to a [`Self::file`] for a query, if there is room. It leaves some to the
    /// dataflows, which cannot fail as a query can.
    pub fn claim_for_query(&self, bytes: usize) -> bool {
        self.claim(bytes, self.limit_bytes - self.limit_bytes / 4)
    }

    pub fn release(&self, bytes: usize) {
        self.used_bytes.fetch_sub(bytes, Relaxed);
    }

    pub fn file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.directory)
    }

    /// `None` if that would pass the limit, or if the file system refuses.
    pub fn create(&'static self, bytes: usize) -> Option<ScratchFile> {
        self.claim(bytes, self.limit_bytes).then_some(())?;
        let created = self.map(bytes).inspect_err(|error| {
            self.release(bytes);
            self.warning.call_once(|| tracing::warn!(%error, "cannot spill to {}", self.directory.display()));
        });
        created.ok()
    }

    fn map(&'static self, bytes: usize) -> io::Result<ScratchFile> {
        let file = self.file()?;
        // A write through a mapping has no way to report a full disk, so the blocks are claimed now.
        fallocate(&file, FallocateFlags::empty(), 0, bytes as u64)?;
        Ok(ScratchFile { scratch: self, map: MmapRaw::map_raw(&file)?, bytes, file: Some(file) })
    }
}

impl ScratchFile {
    /// Aligned to a page, and valid for [`Self::bytes`] bytes.
    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// With the size that it has.
    pub fn closed(mut self) -> Self {
        self.file = None;
        self
    }

    /// Gives back all but the first `bytes`. Only the first call has an effect.
    pub fn finish(&mut self, bytes: usize) {
        if self.file.take().is_some_and(|file| bytes < self.bytes && file.set_len(bytes as u64).is_ok()) {
            self.scratch.used_bytes.fetch_sub(self.bytes - bytes, Relaxed);
            self.bytes = bytes;
        }
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        self.scratch.used_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
