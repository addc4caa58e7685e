//! Byte order, decided by integers where it can be. Most keys are short, and a call to `memcmp` costs more than they.

use std::cmp::Ordering;

use crate::chunk::Change;

/// The first eight bytes as a big-endian number, padded with zeros.
#[inline(always)]
fn prefix(bytes: &[u8]) -> u64 {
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
    match prefix(left).cmp(&prefix(right)) {
        Ordering::Equal if left.len().min(right.len()) <= 8 => left.len().cmp(&right.len()),
        Ordering::Equal => left[8..].cmp(&right[8..]),
        decided => decided,
    }
}

/// `changes` by key, then value. No key may be a proper prefix of another, and there are fewer than 2^32 changes.
pub fn sorted<'a, 'b>(changes: &'a [Change<'b>]) -> impl Iterator<Item = &'a Change<'b>> {
    // A handle is a change's first twelve bytes, then its position.
    let handle = |(position, change): (usize, &Change)| {
        let further = change.bytes.get(8..).map_or(0, prefix) >> 32;
        u128::from(prefix(change.bytes)) << 64 | u128::from(further) << 32 | position as u128
    };
    let change = move |handle: u128| &changes[handle as u32 as usize];
    let mut handles: Vec<u128> = changes.iter().enumerate().map(handle).collect();
    handles.sort_unstable();
    for ties in handles.chunk_by_mut(|left, right| left >> 32 == right >> 32).filter(|ties| ties.len() > 1) {
        ties.sort_unstable_by(|left, right| change(*left).bytes.cmp(change(*right).bytes));
    }
    handles.into_iter().map(change)
}
