//! Keeps on a local disk what this process has read from S3 or written to it.
//!
//! A blob is fetched in extents of many blocks, since a request costs far more than its bytes. The extents lie in slots
//! of one sparse file without a name, which goes with the process.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use freshet_value::Result;
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use rustix::fs::{FallocateFlags, fallocate};

use super::{Blobs, S3Blobs, Upload};
use crate::codec::{CUT_SHORT, damaged};
use crate::files::{Files, OnFile};

type Extents = Cache<(String, u64), Arc<Extent>, ExtentWeight>;

const SMALLEST_EXTENT_BYTES: u64 = 64 << 10;
const LARGEST_EXTENT_BYTES: u64 = 4 << 20;
/// A merge needs one for each of its runs.
const LEAST_EXTENTS: u64 = 256;

#[derive(Clone)]
pub(crate) struct CachedBlobs {
    remote: S3Blobs,
    slots: Arc<Slots>,
    /// By blob and number.
    extents: Arc<Mutex<Extents>>,
}

struct Slots {
    file: File,
    slot_bytes: u64,
    /// The offsets that are free, and the first that was never used.
    free: Mutex<(Vec<u64>, u64)>,
}

/// Has its slot until it is dropped.
struct Extent {
    slots: Arc<Slots>,
    offset: u64,
    size: u64,
}

#[derive(Clone)]
struct ExtentWeight;

impl Weighter<(String, u64), Arc<Extent>> for ExtentWeight {
    fn weight(&self, _: &(String, u64), extent: &Arc<Extent>) -> u64 {
        extent.size.max(SMALLEST_EXTENT_BYTES)
    }
}

impl Extent {
    fn new(slots: &Arc<Slots>) -> Self {
        let (free, unused) = &mut *slots.free.lock();
        let offset = free.pop().unwrap_or_else(|| std::mem::replace(unused, *unused + slots.slot_bytes));
        Self { slots: slots.clone(), offset, size: 0 }
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.slots.file.write_all_at(bytes, self.offset + self.size)?;
        self.size += bytes.len() as u64;
        Ok(())
    }

    fn read(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        (range.end <= self.size && self.slots.file.read_exact_at(&mut bytes, self.offset + range.start).is_ok())
            .then_some(bytes)
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        // Where that fails, the space stays with the slot, for its next extent.
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(&self.slots.file, hole, self.offset, self.slots.slot_bytes);
        self.slots.free.lock().0.push(self.offset);
    }
}

impl CachedBlobs {
    pub(crate) fn new(remote: S3Blobs, directory: &Path, capacity_bytes: u64) -> Result<Self> {
        Files::system().create_directory(directory)?;
        let file = tempfile::tempfile_in(directory).on_file("create a cache in", directory)?;
        let slot_bytes = (capacity_bytes / LEAST_EXTENTS).clamp(SMALLEST_EXTENT_BYTES, LARGEST_EXTENT_BYTES);
        let slots = Arc::new(Slots { file, slot_bytes, free: Mutex::default() });
        Ok(Self { remote, slots, extents: Arc::new(Mutex::new(Cache::with_weighter(capacity_bytes, ExtentWeight))) })
    }

    /// A `range` within one extent. A disk that is full or fails costs only speed.
    fn read_extent(&self, name: &str, number: u64, range: Range<u64>) -> Result<Vec<u8>> {
        let key = (name.to_owned(), number);
        let cached = self.extents.lock().get(&key).cloned();
        if let Some(bytes) = cached.and_then(|extent| extent.read(range.clone())) {
            return Ok(bytes);
        }
        let start = number * self.slots.slot_bytes;
        let fetched = self.remote.read_up_to(name, start..start.saturating_add(self.slots.slot_bytes))?;
        let wanted = fetched.get(range.start as usize..range.end as usize);
        let wanted = wanted.ok_or_else(|| damaged(self.address(name), CUT_SHORT))?;
        let mut extent = Extent::new(&self.slots);
        if extent.append(&fetched).is_ok() {
            self.extents.lock().insert(key, Arc::new(extent));
        }
        Ok(wanted.to_vec())
    }

    fn forget(&self, name: &str) {
        self.extents.lock().retain(|(blob, _), _| blob != name);
    }
}

impl Blobs for CachedBlobs {
    fn put(&self, name: &str) -> Result<Box<dyn Upload>> {
        let (remote, extent) = (Some(self.remote.put(name)?), Some((0, Extent::new(&self.slots))));
        Ok(Box::new(CachedUpload { blobs: self.clone(), name: name.into(), remote, extent, is_finished: false }))
    }

    fn read(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let (slot_bytes, mut bytes, mut position) = (self.slots.slot_bytes, Vec::new(), range.start);
        while position < range.end {
            let within = position % slot_bytes;
            let length = (slot_bytes - within).min(range.end - position);
            let part = self.read_extent(name, position / slot_bytes, within..within + length)?;
            if bytes.is_empty() {
                bytes = part
            } else {
                bytes.extend(part)
            }
            position += length;
        }
        Ok(bytes)
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        self.remote.size(name)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.forget(name);
        self.remote.delete(name)
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.remote.list(prefix)
    }

    fn address(&self, name: &str) -> String {
        self.remote.address(name)
    }
}

struct CachedUpload {
    blobs: CachedBlobs,
    name: String,
    remote: Option<Box<dyn Upload>>,
    /// The one being filled, with its number. Absent once the disk has failed.
    extent: Option<(u64, Extent)>,
    is_finished: bool,
}

impl CachedUpload {
    fn keep(&self, number: u64, extent: Extent) {
        self.blobs.extents.lock().insert((self.name.clone(), number), Arc::new(extent));
    }
}

impl Upload for CachedUpload {
    fn expect(&mut self, bytes: u64, parts_at_once: usize) {
        self.remote.iter_mut().for_each(|remote| remote.expect(bytes, parts_at_once));
    }

    fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.remote.iter_mut().try_for_each(|remote| remote.write(bytes))?;
        while let Some((number, mut extent)) = self.extent.take_if(|_| !bytes.is_empty()) {
            let room = (self.blobs.slots.slot_bytes - extent.size) as usize;
            if room == 0 {
                self.keep(number, extent);
                self.extent = Some((number + 1, Extent::new(&self.blobs.slots)));
                continue;
            }
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            (self.extent, bytes) = (extent.append(now).ok().map(|()| (number, extent)), later);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.remote.take().map_or(Ok(()), Upload::finish)?;
        if let Some((number, extent)) = self.extent.take() {
            self.keep(number, extent);
        }
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for CachedUpload {
    fn drop(&mut self) {
        if !self.is_finished {
            self.blobs.forget(&self.name);
        }
    }
}
