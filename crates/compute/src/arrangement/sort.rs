//! From chunks to a batch. It sorts integers that stand for the changes, and then fetches the changes in that order.

use freshet_value::{Diff, Timestamp};

use super::batch::{Batch, Builder};
use super::order::Slice;
use crate::chunk::Chunk;

/// So many changes are fetched at once, for their cache misses to overlap.
const FETCHED_TOGETHER: usize = 128;

#[derive(Clone, Copy, Default)]
struct Fetched<'a> {
    key: Slice<'a>,
    value: Slice<'a>,
    diff: Diff,
}

/// A handle is a change's first bytes, with the number of its chunk and its position there in the lowest bits.
struct Handles<'a> {
    chunks: &'a [Chunk],
    position_bits: u32,
    place_bits: u32,
}

impl<'a> Handles<'a> {
    fn new(chunks: &'a [Chunk]) -> Self {
        let bits = |count: usize| count.next_power_of_two().ilog2();
        let position_bits = bits(chunks.iter().map(Chunk::len).max().unwrap_or(0));
        Self { chunks, position_bits, place_bits: position_bits + bits(chunks.len()) }
    }

    #[inline(always)]
    fn place(&self, handle: u128) -> (&'a Chunk, usize) {
        let place = handle as usize & ((1 << self.place_bits) - 1);
        (&self.chunks[place >> self.position_bits], place & ((1 << self.position_bits) - 1))
    }

    #[inline(always)]
    fn fetch(&self, handle: u128) -> Fetched<'a> {
        let (chunk, position) = self.place(handle);
        let (change, onwards) = chunk.get_with_rest(position);
        let (key, value) = Slice { onwards, len: change.bytes.len() }.split_at(change.key_len);
        Fetched { key, value, diff: change.diff }
    }

    /// The handles in the order of their changes, and the total length of the keys.
    fn sorted(&self) -> (Vec<u128>, usize) {
        let (mut handles, mut key_bytes) = (Vec::with_capacity(self.chunks.iter().map(Chunk::len).sum()), 0);
        let leading = u128::MAX << self.place_bits;
        for (number, chunk) in self.chunks.iter().enumerate() {
            handles.extend((0..chunk.len()).map(|position| {
                let (change, onwards) = chunk.get_with_rest(position);
                key_bytes += change.key_len;
                let place = number << self.position_bits | position;
                Slice { onwards, len: change.bytes.len() }.long_prefix() & leading | place as u128
            }));
        }
        handles.sort_unstable();
        let mut tied = Vec::new();
        for ties in handles.chunk_by_mut(|one, other| (one ^ other) & leading == 0).filter(|ties| ties.len() > 1) {
            let places = ties.iter().map(|&handle| (self.place(handle), handle));
            tied.extend(places.map(|((chunk, position), handle)| (chunk.get(position).bytes, handle)));
            tied.sort_unstable_by(|one, other| one.0.cmp(other.0));
            ties.iter_mut().zip(tied.drain(..)).for_each(|(tie, (_, handle))| *tie = handle);
        }
        (handles, key_bytes)
    }
}

impl Batch {
    /// Sorts and consolidates changes that happen at `time`. No key may be a proper prefix of another.
    pub fn sort(chunks: &[Chunk], time: Timestamp) -> Self {
        let handles = Handles::new(chunks);
        let (sorted, key_bytes) = handles.sorted();
        let value_bytes = chunks.iter().map(Chunk::payload_bytes).sum::<usize>() - key_bytes;
        let mut builder = Builder::with_capacity(sorted.len(), key_bytes, value_bytes);
        let (mut fetched, mut last) = (Vec::with_capacity(sorted.len().min(FETCHED_TOGETHER)), Fetched::default());
        for block in sorted.chunks(FETCHED_TOGETHER) {
            fetched.clear();
            fetched.extend(block.iter().map(|&handle| handles.fetch(handle)));
            std::hint::black_box(
                fetched.iter().filter_map(|next| next.key.onwards.first()).fold(0, |all, it| all | it),
            );
            for next in &fetched {
                let has_same_key = next.key == last.key;
                if has_same_key && next.value == last.value {
                    last.diff = last.diff.wrapping_add(next.diff);
                    continue;
                }
                builder.push(last.value, time, last.diff);
                if !has_same_key {
                    builder.finish_key(last.key);
                }
                last = *next;
            }
        }
        builder.push(last.value, time, last.diff);
        builder.finish_key(last.key);
        builder.finish()
    }
}
