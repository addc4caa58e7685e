//! Moving bytes from the heap to a file in memory, which another process can map, without changing their address.
//!
//! The file is sealed, so nobody can change it, and it lasts until the last process has unmapped it. Its owner's
//! allocation stays in place, and with it the count of the bytes against the owner's limit.

#![expect(unsafe_code, reason = "a mapping is a pointer")]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_POPULATE, MAP_PRIVATE, PROT_READ, PROT_WRITE, c_int};
use memmap2::Mmap;
use rustix::fs::{MemfdFlags, Mode, OFlags, SealFlags};
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

use super::ACCOUNT;

/// Each takes a descriptor and two mappings, and a process has only so many.
const MAX_FILES: u64 = 8192;
const SEALS: SealFlags = SealFlags::WRITE.union(SealFlags::SHRINK).union(SealFlags::GROW);

static FILES: AtomicUsize = AtomicUsize::new(0);
static REPLACED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The part of the heap that is in shared files, and that the kernel therefore does not count as anonymous memory.
pub fn shared_bytes() -> usize {
    REPLACED_BYTES.load(Relaxed)
}

pub struct SharedFile {
    file: File,
    name: SharedName,
    /// The addresses at which it stands in for the heap.
    replaced: Range<usize>,
}

/// How another process finds a [`SharedFile`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SharedName {
    process: u32,
    descriptor: RawFd,
    /// With the device. It tells the file from a later one with the same descriptor.
    inode: (u64, u64),
    /// Where the bytes start: as far into a page as they do on the heap.
    offset: usize,
}

impl SharedFile {
    pub fn copy_of(bytes: &[u8]) -> io::Result<Self> {
        let max_files = getrlimit(Resource::Nofile).current.map_or(MAX_FILES, |limit| MAX_FILES.min(limit / 4));
        if FILES.load(Relaxed) as u64 >= max_files || bytes.len() > ACCOUNT.free_bytes() / 2 {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let file = File::from(rustix::fs::memfd_create("index", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        let offset = bytes.as_ptr().addr() % page_bytes();
        file.write_all_at(bytes, offset as u64)?;
        rustix::fs::fcntl_add_seals(&file, SEALS)?;
        let name =
            SharedName { process: std::process::id(), descriptor: file.as_raw_fd(), inode: inode(&file)?, offset };
        FILES.fetch_add(1, Relaxed);
        Ok(Self { file, name, replaced: 0..0 })
    }

    /// Frees the pages that `bytes` fill, and puts the file's in their place. Their readers notice nothing.
    ///
    /// # Safety
    ///
    /// The file is a copy of `bytes`, which are on the heap. They must be neither written nor freed until the result
    /// is dropped, and not read afterwards.
    pub unsafe fn replace(mut self, bytes: &[u8]) -> Self {
        let (start, page) = (bytes.as_ptr().addr(), page_bytes());
        self.replaced = start.next_multiple_of(page)..(start + bytes.len()) / page * page;
        let offset = self.name.offset.next_multiple_of(page);
        // SAFETY: the pages are the caller's, and read the same afterwards.
        unsafe { remap(&self.replaced, PROT_READ, MAP_POPULATE, self.file.as_raw_fd(), offset) };
        REPLACED_BYTES.fetch_add(self.replaced.len(), Relaxed);
        self
    }

    pub fn name(&self) -> SharedName {
        self.name
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        // SAFETY: nothing reads the pages any more, and the allocator expects them to be ordinary ones.
        unsafe {
            remap(&self.replaced, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1, 0);
            libc::madvise(self.replaced.start as _, self.replaced.len(), libc::MADV_HUGEPAGE);
        }
        REPLACED_BYTES.fetch_sub(self.replaced.len(), Relaxed);
        FILES.fetch_sub(1, Relaxed);
    }
}

impl SharedName {
    /// The file, and where in it the bytes start. Fails once its owner has dropped it.
    pub fn map(self) -> io::Result<(Mmap, usize)> {
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        let file = File::from(rustix::fs::open(path, OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty())?);
        if inode(&file)? != self.inode || !rustix::fs::fcntl_get_seals(&file)?.contains(SEALS) {
            return Err(io::ErrorKind::NotFound.into());
        }
        // SAFETY: the seals keep every process from changing the file.
        let pages = unsafe { Mmap::map(&file) }?;
        let offset = self.offset.min(pages.len());
        Ok((pages, offset))
    }
}

/// # Safety
///
/// Whatever is at `pages` is lost.
unsafe fn remap(pages: &Range<usize>, protection: c_int, flags: c_int, file: RawFd, offset: usize) {
    let flags = flags | MAP_PRIVATE | MAP_FIXED;
    if !pages.is_empty()
        && unsafe { libc::mmap(pages.start as _, pages.len(), protection, flags, file, offset as _) }
            == libc::MAP_FAILED
    {
        // The heap may now have a hole.
        tracing::error!("cannot map a part of the heap: {}", io::Error::last_os_error());
        std::process::abort();
    }
}

fn inode(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn page_bytes() -> usize {
    // SAFETY: it only reads a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
