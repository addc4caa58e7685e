//! A vector that is filled once, on the heap or, when memory is short, on the scratch disk.
//!
//! The choice is made when a buffer is created. The largest are the first not to fit, and those hold the oldest data.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use super::{SMALLEST_SPILL_BYTES, ScratchFile, spill};

/// Holds at most the capacity that it was made with.
pub enum Buffer<T> {
    Heap(Vec<T>),
    Spilled(Box<Spilled<T>>),
}

impl<T: Copy> Buffer<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        spill(capacity * size_of::<T>()).map_or_else(|| Self::Heap(Vec::with_capacity(capacity)), Self::in_file)
    }

    fn in_file(file: ScratchFile) -> Self {
        Self::Spilled(Box::new(Spilled { file, len: 0, elements: PhantomData }))
    }

    #[inline(always)]
    pub fn push(&mut self, element: T) {
        match self {
            Self::Heap(elements) => elements.push(element),
            Self::Spilled(spilled) => spilled.append(&[element]),
        }
    }

    #[inline(always)]
    pub fn extend_from_slice(&mut self, more: &[T]) {
        match self {
            Self::Heap(elements) => elements.extend_from_slice(more),
            Self::Spilled(spilled) => spilled.append(more),
        }
    }

    /// Gives back unused room, after which nothing may be added. Returns the bytes still held, wherever they are.
    pub fn shrink(&mut self) -> usize {
        let bytes = size_of_val::<[T]>(self);
        match self {
            Self::Heap(elements) => elements.shrink_to_fit(),
            Self::Spilled(_) if bytes < SMALLEST_SPILL_BYTES => *self = Self::Heap(self.to_vec()),
            Self::Spilled(spilled) => spilled.file.finish(bytes),
        }
        bytes
    }
}

impl<T: Copy> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Heap(elements) => elements,
            Self::Spilled(spilled) => spilled.as_slice(),
        }
    }
}

impl<T: Copy + fmt::Debug> fmt::Debug for Buffer<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(formatter)
    }
}

/// The file starts with `len` elements, and is never cut shorter than they are.
pub struct Spilled<T> {
    file: ScratchFile,
    len: usize,
    elements: PhantomData<T>,
}

#[expect(unsafe_code, reason = "a mapping is a pointer")]
impl<T: Copy> Spilled<T> {
    #[inline(always)]
    fn as_slice(&self) -> &[T] {
        // SAFETY: the mapping is aligned, `append` wrote these elements, and nothing else can reach the file.
        unsafe { std::slice::from_raw_parts(self.file.start().cast(), self.len) }
    }

    #[inline]
    fn append(&mut self, more: &[T]) {
        assert!(self.len + more.len() <= self.file.bytes() / size_of::<T>(), "a buffer outgrew its capacity");
        // SAFETY: the room is there, as just checked, and no reference to it has been given out.
        unsafe { self.file.start().cast::<T>().add(self.len).copy_from_nonoverlapping(more.as_ptr(), more.len()) };
        self.len += more.len();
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
        small.push(7);
        assert_eq!((large.shrink(), small.shrink(), scratch.used_bytes()), (400_000, 8, 400_000));
        assert_eq!((&*large, &*small), (&numbers[..], &[7][..]));
        drop(large);
        assert_eq!(scratch.used_bytes(), 0);
    }

    #[test]
    fn a_disk_that_refuses_is_taken_as_full() {
        let missing = tempfile::tempdir().unwrap().path().join("missing");
        let scratch: &Scratch = Box::leak(Box::new(Scratch::new(missing, MIB)));
        assert!(scratch.create(MIB).is_none());
        assert_eq!(scratch.used_bytes(), 0);
    }
}
