//! A vector that is filled once, on the heap or, when memory is short, on the scratch disk.
//!
//! The choice is made when a buffer is created. The largest are the first not to fit, and those hold the oldest data.
//!
//! A finished buffer can be serialized for another process on the same host. A large one is not copied: it moves to a
//! [`SharedFile`], which the other process maps.

#![expect(unsafe_code, reason = "readers follow one pointer, wherever the elements are")]

use std::ops::Deref;
use std::sync::OnceLock;
use std::{fmt, io};

use bytemuck::Pod;
use memmap2::Mmap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_bytes::Bytes;

use super::shared::{SharedFile, SharedName};
use super::{SMALLEST_SPILL_BYTES, ScratchFile, spill};

/// A smaller buffer is copied.
const SMALLEST_SHARED_BYTES: usize = 64 << 10;

/// Holds at most the capacity that it was made with.
pub struct Buffer<T> {
    /// Aligned room in `home` for `capacity` elements, of which the first `len` are written, and never change.
    start: *mut T,
    len: usize,
    capacity: usize,
    home: Home<T>,
}

enum Home<T> {
    /// The file is there only once the buffer is full. It comes first, so that it is dropped first.
    Heap(OnceLock<Box<SharedFile>>, Vec<T>),
    Spilled(Box<ScratchFile>),
    /// Another process's, and full.
    Mapped {
        _pages: Mmap,
    },
}

// SAFETY: a buffer owns its elements as a `Vec` does.
unsafe impl<T: Send> Send for Buffer<T> {}
unsafe impl<T: Send + Sync> Sync for Buffer<T> {}

impl<T: Copy> Buffer<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        spill(capacity * size_of::<T>()).map_or_else(|| Self::on_heap(Vec::with_capacity(capacity)), Self::in_file)
    }

    fn on_heap(mut elements: Vec<T>) -> Self {
        let (start, len, capacity) = (elements.as_mut_ptr(), elements.len(), elements.capacity());
        Self { start, len, capacity, home: Home::Heap(OnceLock::new(), elements) }
    }

    fn in_file(file: ScratchFile) -> Self {
        let (start, capacity) = (file.start().cast(), file.bytes() / size_of::<T>());
        Self { start, len: 0, capacity, home: Home::Spilled(Box::new(file)) }
    }

    #[inline(always)]
    pub fn extend_from_slice(&mut self, more: &[T]) {
        assert!(more.len() <= self.capacity - self.len, "a buffer outgrew its capacity");
        // SAFETY: the room is there, as just checked, and no reference to it has been given out.
        unsafe { self.start.add(self.len).copy_from_nonoverlapping(more.as_ptr(), more.len()) };
        self.len += more.len();
    }

    /// Adds the first `count` of `word`. It needs room for them all, and so copies without regard to `count`.
    #[inline(always)]
    pub fn extend_from_word<const N: usize>(&mut self, word: &[T; N], count: usize) {
        self.extend_from_slice(word);
        self.len -= N - count.min(N);
    }

    /// Gives back unused room, after which nothing may be added. Returns the bytes still held, wherever they are.
    pub fn shrink(&mut self) -> usize {
        let bytes = size_of_val::<[T]>(self);
        match &mut self.home {
            Home::Heap(_, elements) if self.len < self.capacity => {
                // SAFETY: so many elements of its room have been written.
                unsafe { elements.set_len(self.len) };
                elements.shrink_to_fit();
                self.start = elements.as_mut_ptr();
            }
            Home::Spilled(_) if bytes < SMALLEST_SPILL_BYTES => *self = Self::on_heap(self.to_vec()),
            Home::Spilled(file) => file.finish(bytes),
            Home::Heap(..) | Home::Mapped { .. } => {}
        }
        self.capacity = self.len;
        bytes
    }
}

impl<T: Copy> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: see `start`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl<T: Copy + fmt::Debug> fmt::Debug for Buffer<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(formatter)
    }
}

#[derive(Serialize, Deserialize)]
enum Sent<'a> {
    Copied(#[serde(borrow)] &'a Bytes),
    Shared(SharedName),
}

impl<T: Pod> Buffer<T> {
    fn send(&self) -> io::Result<Sent<'_>> {
        let bytes: &[u8] = bytemuck::cast_slice(self);
        match &self.home {
            _ if bytes.len() < SMALLEST_SHARED_BYTES => Ok(Sent::Copied(Bytes::new(bytes))),
            Home::Heap(file, _) if self.len == self.capacity => {
                if let Some(file) = file.get() {
                    return Ok(Sent::Shared(file.name()));
                }
                let copy = SharedFile::copy_of(bytes)?;
                // SAFETY: the elements of a full buffer neither change nor move, and are freed only after the file.
                Ok(Sent::Shared(file.get_or_init(|| Box::new(unsafe { copy.replace(bytes) })).name()))
            }
            _ => Err(io::Error::other("only a finished buffer on the heap can be shared")),
        }
    }

    fn receive(sent: Sent) -> io::Result<Self> {
        let misshapen = |error: bytemuck::PodCastError| io::Error::other(error.to_string());
        match sent {
            Sent::Copied(bytes) => {
                Ok(Self::on_heap(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()))
            }
            Sent::Shared(name) => {
                let (pages, offset) = name.map()?;
                let elements: &[T] = bytemuck::try_cast_slice(&pages[offset..]).map_err(misshapen)?;
                let (start, len) = (elements.as_ptr().cast_mut(), elements.len());
                Ok(Self { start, len, capacity: len, home: Home::Mapped { _pages: pages } })
            }
        }
    }
}

/// The message can be read for as long as the buffer lives.
impl<T: Pod> Serialize for Buffer<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.send().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de, T: Pod> Deserialize<'de> for Buffer<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::receive(Sent::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::super::Scratch;
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_spilled_buffer_reads_back_and_holds_only_the_disk_that_it_needs() {
        let directory = tempfile::tempdir().unwrap();
        let scratch: &Scratch = Box::leak(Box::new(Scratch::new(directory.path().into(), 3 * MIB)));
        let [mut large, mut small] = [2 * MIB, MIB].map(|bytes| Buffer::in_file(scratch.create(bytes).unwrap()));
        assert!(scratch.create(1).is_none());
        assert_eq!(directory.path().read_dir().unwrap().count(), 0);

        let numbers: Vec<i64> = (0..50_000).collect();
        large.extend_from_slice(&numbers);
        small.extend_from_slice(&[7]);
        assert_eq!((large.shrink(), small.shrink(), scratch.used_bytes()), (400_000, 8, 400_000));
        assert_eq!((&*large, &*small), (&numbers[..], &[7][..]));
        drop(large);
        assert_eq!(scratch.used_bytes(), 0);
    }

    fn finished(numbers: &[i64]) -> Buffer<i64> {
        let mut buffer = Buffer::with_capacity(numbers.len() + 10);
        buffer.extend_from_slice(numbers);
        buffer.shrink();
        buffer
    }

    #[test]
    fn a_large_buffer_travels_by_name_and_outlives_its_sender() {
        for (len, is_named) in [(0, false), (100, false), (100_001, true)] {
            let numbers: Vec<i64> = (1..=len).collect();
            let sent = finished(&numbers);
            let message = postcard::to_stdvec(&sent).unwrap();
            assert_eq!(message.len() < size_of_val(&numbers[..]), is_named);
            assert_eq!(postcard::to_stdvec(&sent).unwrap(), message);
            let received: Buffer<i64> = postcard::from_bytes(&message).unwrap();
            assert!(*sent == numbers);
            drop(sent);
            // This is likely to be given the same memory, which must be writable again, and no longer the file's.
            let _next = finished(&vec![0; numbers.len()]);
            assert!(*received == numbers);
            assert_eq!(postcard::from_bytes::<Buffer<i64>>(&message).is_err(), is_named);
        }
    }

    #[test]
    fn a_disk_that_refuses_is_taken_as_full() {
        let missing = tempfile::tempdir().unwrap().path().join("missing");
        let scratch: &Scratch = Box::leak(Box::new(Scratch::new(missing, MIB)));
        assert!(scratch.create(MIB).is_none());
        assert_eq!(scratch.used_bytes(), 0);
    }
}
