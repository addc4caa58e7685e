//! The container in which changes travel between operators: two buffers, however many rows.

use freshet_value::Diff;
use serde::{Deserialize, Serialize};

/// `diff` copies of a value under a key. Until rows are routed to a stateful operator, the key is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    /// The key, then the value.
    pub bytes: &'a [u8],
    pub key_len: usize,
    pub diff: Diff,
}

impl<'a> Change<'a> {
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        &self.bytes[..self.key_len]
    }

    #[inline]
    pub fn value(&self) -> &'a [u8] {
        &self.bytes[self.key_len..]
    }
}

/// Changes that happen at one time, in no particular order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    key_len: usize,
    end: usize,
    diff: Diff,
}

impl Chunk {
    /// An empty chunk with the room that `self` has.
    pub fn with_same_capacity(&self) -> Self {
        Self { bytes: Vec::with_capacity(self.bytes.len()), entries: Vec::with_capacity(self.entries.len()) }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8], diff: Diff) {
        append(&mut self.bytes, key);
        append(&mut self.bytes, value);
        self.finish_change(key.len(), diff);
    }

    /// Where to append a key and a value in place, before [`Self::finish_change`].
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Makes a change of what was appended to [`Self::buffer`].
    #[inline]
    pub fn finish_change(&mut self, key_len: usize, diff: Diff) {
        self.entries.push(Entry { key_len, end: self.bytes.len(), diff });
    }

    #[inline]
    pub fn get(&self, index: usize) -> Change<'_> {
        self.get_with_rest(index).0
    }

    /// A change, and all the chunk's bytes from its start on.
    #[inline(always)]
    pub fn get_with_rest(&self, index: usize) -> (Change<'_>, &[u8]) {
        let start = index.checked_sub(1).map_or(0, |previous| self.entries[previous].end);
        let Entry { key_len, end, diff } = self.entries[index];
        (Change { bytes: &self.bytes[start..end], key_len, diff }, &self.bytes[start..])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Change<'_>> {
        let mut start = 0;
        self.entries.iter().map(move |&Entry { key_len, end, diff }| {
            let bytes = &self.bytes[std::mem::replace(&mut start, end)..end];
            Change { bytes, key_len, diff }
        })
    }

    /// Each value with its diff.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&[u8], Diff)> {
        self.iter().map(|change| (change.value(), change.diff))
    }

    pub fn negate(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.diff = entry.diff.wrapping_neg());
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The total length of the keys and values.
    pub fn payload_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The memory that the changes take.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(self.entries.as_slice())
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }
}

/// As `extend_from_slice`. A short string is two copies that overlap, which cost less than a call to `memcpy`.
#[inline(always)]
fn append(bytes: &mut Vec<u8>, more: &[u8]) {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &mut Vec<u8>, more: &[u8]) {
        let end = bytes.len() + more.len();
        bytes.extend_from_slice(&more[..N]);
        bytes.truncate(end - N);
        bytes.extend_from_slice(&more[more.len() - N..]);
    }
    match more.len() {
        0 => {}
        2..=4 => ends::<2>(bytes, more),
        5..=8 => ends::<4>(bytes, more),
        9..=16 => ends::<8>(bytes, more),
        _ => bytes.extend_from_slice(more),
    }
}
