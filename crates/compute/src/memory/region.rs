//! Memory outside the heap, which holds the bytes of one batch or buffer.

#![expect(unsafe_code, reason = "a mapping is a pointer")]

use std::fs::File;
use std::io;

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::{ACCOUNT, ScratchFile, spill};

pub enum Region {
    /// Counted with the heap. A page costs nothing until it is written.
    Memory(MmapRaw),
    Scratch(ScratchFile),
    /// Another process's scratch file.
    Borrowed(MmapRaw),
}

impl Region {
    /// Zeros, in memory unless that is short.
    pub fn new(bytes: usize) -> io::Result<Self> {
        if let Some(file) = spill(bytes) {
            return Ok(Self::Scratch(file.closed()));
        }
        let map = MmapRaw::from(MmapOptions::new().len(bytes).map_anon()?);
        // The first write to a huge page would have to clear all of it.
        let _ = map.advise(Advice::NoHugePage);
        ACCOUNT.add(0, bytes.cast_signed());
        Ok(Self::Memory(map))
    }

    /// # Safety
    ///
    /// No process may change the file any more.
    pub unsafe fn of_file(file: &File) -> io::Result<Self> {
        MmapOptions::new().map_raw_read_only(file).map(Self::Borrowed)
    }

    /// Valid for [`Self::bytes`] bytes.
    pub(super) fn start(&self) -> *mut u8 {
        match self {
            Self::Memory(map) | Self::Borrowed(map) => map.as_mut_ptr(),
            Self::Scratch(file) => file.start(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Memory(map) | Self::Borrowed(map) => map.len(),
            Self::Scratch(file) => file.bytes(),
        }
    }

    pub fn is_on_disk(&self) -> bool {
        !matches!(self, Self::Memory(_))
    }

    /// # Safety
    ///
    /// It was made by [`Self::new`], and nothing else reads or writes those bytes meanwhile.
    pub unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.bytes(), "a write is outside its region");
        // SAFETY: the bytes are within the mapping, which is writable, and the caller has them to itself.
        unsafe { self.start().add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// Says that all of it is about to be written.
    pub fn expect_all(&self) {
        if let Self::Memory(map) = self {
            // A kernel that refuses has no huge pages.
            let _ = map.advise(Advice::HugePage);
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Self::Memory(map) = self {
            ACCOUNT.add(0, -map.len().cast_signed());
        }
    }
}
