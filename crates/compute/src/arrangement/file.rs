//! A batch as a file: its buffers, one after another. It is what is saved, and what the server is lent.
//!
//! A batch that is read back from a blob can be used at once. Its [`Pages`] are fetched and checked when a reader first
//! needs them.

#![expect(unsafe_code, reason = "pages are filled while others are read")]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use freshet_store::{Blob, BlobStore};
use freshet_value::{Error, Result, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::batch::{BUFFERS, Batch};
use super::numbers::Form;
use crate::memory::{Buffer, Region};

/// A smaller batch is not worth a file, and is copied into whatever names it.
const SMALLEST_FILE_BYTES: usize = 256 << 10;
/// What is checked at once.
const PAGE_BYTES: usize = 32 << 10;

/// All that a batch has besides the bytes of its buffers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    pub(super) lengths: [usize; BUFFERS],
    pub(super) forms: [Form; 5],
    pub(super) times: (Timestamp, Timestamp),
    pub(super) retractions: usize,
}

/// A batch for another process, with `F` to find its file by.
#[derive(Serialize, Deserialize)]
pub enum Packed<F> {
    Inline(Layout, ByteBuf),
    File(Layout, F),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedFile {
    pub blob: Blob,
    /// The CRC-32 of each page.
    checksums: Arc<[u32]>,
}

/// Told why saved state cannot be read.
#[derive(Clone)]
pub struct OnDamage(pub Arc<dyn Fn(Error) + Send + Sync>);

impl OnDamage {
    /// A reader has no way to fail, so it waits for the process to be ended.
    pub fn report(&self, error: Error) -> ! {
        self.0(error);
        loop {
            std::thread::park();
        }
    }
}

/// The pages of a batch that is being read back.
pub struct Pages {
    region: Arc<Region>,
    /// Where each buffer starts.
    offsets: [usize; BUFFERS],
    file: SavedFile,
    blobs: BlobStore,
    are_present: Vec<AtomicBool>,
    missing: AtomicUsize,
    writing: Mutex<()>,
    on_damage: OnDamage,
}

impl Layout {
    fn ranges(&self) -> [Range<usize>; BUFFERS] {
        let mut end = 0;
        self.lengths.map(|length| {
            end += length;
            end - length..end
        })
    }

    fn in_region(&self, region: &Arc<Region>, pages: Option<Pages>) -> Option<Batch> {
        let buffers: Option<Vec<_>> = self.ranges().into_iter().map(|range| Buffer::within(region, range)).collect();
        Some(Batch::assemble(self, buffers?.try_into().ok()?, pages))
    }
}

impl Batch {
    /// `write` makes the file, if it needs one, of the parts that it is given.
    pub fn pack<F, E>(&self, write: impl FnOnce(&[&[u8]]) -> Result<F, E>) -> Result<Packed<F>, E> {
        let parts = self.buffers().map(Buffer::all);
        Ok(match self.bytes < SMALLEST_FILE_BYTES {
            true => Packed::Inline(self.layout(), parts.concat().into()),
            false => Packed::File(self.layout(), write(&parts)?),
        })
    }

    /// With a blob, which is written only the first time.
    pub fn save(&self, blobs: &BlobStore) -> Result<Packed<SavedFile>> {
        if let Some(file) = self.saved.get() {
            return Ok(Packed::File(self.layout(), file.clone()));
        }
        self.pack(|parts| Ok(SavedFile { blob: Blob::write(blobs, parts)?, checksums: checksums(parts) }))
    }
}

fn checksums(parts: &[&[u8]]) -> Arc<[u32]> {
    let (mut checksums, mut page, mut room) = (Vec::new(), crc32fast::Hasher::new(), PAGE_BYTES);
    for mut part in parts.iter().copied() {
        while let Some((rest_of_page, later)) = part.split_at_checked(room) {
            page.update(rest_of_page);
            checksums.push(std::mem::take(&mut page).finalize());
            (part, room) = (later, PAGE_BYTES);
        }
        page.update(part);
        room -= part.len();
    }
    checksums.into_iter().chain((room < PAGE_BYTES).then(|| page.finalize())).collect()
}

impl<F> Packed<F> {
    /// Nothing if its file, which `map` opens, is gone or too short.
    pub fn unpack(&self, map: impl FnOnce(&F) -> Option<Region>) -> Option<Batch> {
        match self {
            Self::File(layout, file) => layout.in_region(&Arc::new(map(file)?), None),
            Self::Inline(layout, bytes) => {
                let buffer = |range| bytes.get(range).map(|bytes: &[u8]| Buffer::from(bytes.to_vec()));
                let buffers: Option<Vec<_>> = layout.ranges().into_iter().map(buffer).collect();
                Some(Batch::assemble(layout, buffers?.try_into().ok()?, None))
            }
        }
    }
}

impl Packed<SavedFile> {
    /// Reads nothing yet.
    pub fn restore(&self, blobs: &BlobStore, on_damage: &OnDamage) -> Result<Batch> {
        let misshapen = || Error::internal("a saved batch is not as long as it says");
        let Self::File(layout, file) = self else { return self.unpack(|_| None).ok_or_else(misshapen) };
        let region = Arc::new(Region::new(file.blob.size() as usize)?);
        let pages = Pages {
            region: region.clone(),
            offsets: layout.ranges().map(|range| range.start),
            are_present: file.checksums.iter().map(|_| AtomicBool::new(false)).collect(),
            missing: file.checksums.len().into(),
            file: file.clone(),
            blobs: blobs.clone(),
            writing: Mutex::new(()),
            on_damage: on_damage.clone(),
        };
        let batch = layout.in_region(&region, Some(pages)).ok_or_else(misshapen)?;
        batch.saved.get_or_init(|| file.clone());
        Ok(batch)
    }
}

impl Pages {
    #[inline]
    pub(super) fn are_all_present(&self) -> bool {
        self.missing.load(Acquire) == 0
    }

    /// Makes those bytes of a buffer readable.
    pub(super) fn need(&self, buffer: usize, bytes: Range<usize>) {
        let [start, end] = [bytes.start, bytes.end].map(|byte| self.offsets[buffer] + byte);
        (start / PAGE_BYTES..end.div_ceil(PAGE_BYTES).min(self.are_present.len())).for_each(|page| self.fetch(page));
    }

    pub(super) fn need_all(&self) {
        if !self.are_all_present() {
            self.region.expect_all();
            (0..self.are_present.len()).for_each(|page| self.fetch(page));
        }
    }

    fn fetch(&self, page: usize) {
        if self.are_present[page].load(Acquire) {
            return;
        }
        let (start, blob) = (page * PAGE_BYTES, &self.file.blob);
        let range = start as u64..blob.size().min((start + PAGE_BYTES) as u64);
        let bytes = blob.read(&self.blobs, range, self.file.checksums[page]);
        let bytes = bytes.unwrap_or_else(|error| self.on_damage.report(error));
        let _alone = self.writing.lock();
        if !self.are_present[page].load(Acquire) {
            // SAFETY: no one reads a page before it is present, and no one else writes under the lock.
            unsafe { self.region.write(start, &bytes) };
            self.are_present[page].store(true, Release);
            self.missing.fetch_sub(1, Release);
        }
    }
}
