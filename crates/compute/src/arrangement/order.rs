//! Byte order, decided by integers where it can be. Most keys are short, and a call to `memcmp` costs more than they.

use std::cmp::Ordering;

/// The first eight bytes as a big-endian number, padded with zeros.
#[inline(always)]
pub fn prefix(bytes: &[u8]) -> u64 {
    if let Some(first) = bytes.first_chunk() {
        return u64::from_be_bytes(*first);
    }
    let len = bytes.len();
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        return u64::from(u32::from_be_bytes(*first)) << 32 | u64::from(u32::from_be_bytes(*last)) << (64 - 8 * len);
    }
    let placed = |index: usize| u64::from(bytes[index]) << (56 - 8 * index);
    if len == 0 { 0 } else { placed(0) | placed(len / 2) | placed(len - 1) }
}

/// The same as `left.cmp(right)`.
#[inline(always)]
pub fn compare(left: &[u8], right: &[u8]) -> Ordering {
    prefix(left).cmp(&prefix(right)).then_with(|| compare_past_prefix(left, right))
}

/// Requires equal prefixes.
#[inline(always)]
fn compare_past_prefix(left: &[u8], right: &[u8]) -> Ordering {
    if left.len().min(right.len()) <= 8 {
        return left.len().cmp(&right.len());
    }
    let (left, right) = (&left[8..], &right[8..]);
    prefix(left).cmp(&prefix(right)).then_with(|| left.cmp(right))
}

/// A string with what follows it in its buffer, so that it is read and copied in whole words, whatever its length.
#[derive(Clone, Copy, Default)]
pub struct Slice<'a> {
    pub onwards: &'a [u8],
    pub len: usize,
}

impl<'a> Slice<'a> {
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.onwards[..self.len]
    }

    #[inline(always)]
    pub fn split_at(self, middle: usize) -> (Self, Self) {
        (Self { len: middle, ..self }, Self { onwards: &self.onwards[middle..], len: self.len - middle })
    }

    /// The first eight bytes as a big-endian number, padded with zeros.
    #[inline(always)]
    pub fn prefix(self) -> u64 {
        let Some(word) = self.onwards.first_chunk() else { return prefix(self.bytes()) };
        u64::from_be_bytes(*word) & !u64::MAX.unbounded_shr(8 * self.len.min(8) as u32)
    }
}

impl PartialEq for Slice<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let starts_alike = (self.prefix() == other.prefix()) & (self.len == other.len);
        if self.len <= 8 { starts_alike } else { starts_alike && self.bytes() == other.bytes() }
    }
}

impl PartialOrd for Slice<'_> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.prefix().cmp(&other.prefix()).then_with(|| compare_past_prefix(self.bytes(), other.bytes())))
    }
}

/// A string that is compared with many.
#[derive(Clone, Copy)]
pub struct Sought<'a> {
    bytes: &'a [u8],
    pub prefix: u64,
}

impl<'a> Sought<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, prefix: prefix(bytes) }
    }

    #[inline(always)]
    pub fn is_above(self, other: Slice) -> bool {
        match other.prefix() {
            prefix if prefix != self.prefix => prefix < self.prefix,
            _ => compare_past_prefix(other.bytes(), self.bytes).is_lt(),
        }
    }
}
