//! Another order for the rows of columns that are too large for the processor's cache.

use arrow_buffer::OffsetBuffer;

use crate::{ABSENT, Packed, Selection};

pub struct Permutation {
    pub(crate) sources: Selection,
    /// For each row, its new position or [`ABSENT`].
    destinations: Vec<u32>,
}

impl Permutation {
    /// Takes the rows at `sources`, of so many. None may be taken twice.
    pub fn new(sources: Vec<u32>, rows: usize) -> Self {
        let mut destinations = vec![ABSENT; rows];
        sources.iter().enumerate().for_each(|(position, source)| destinations[*source as usize] = position as u32);
        Self { sources: sources.into(), destinations }
    }

    /// Reads in sequence and writes at random: the processor waits for a load that misses the cache, but not for a store.
    pub(crate) fn scatter(&self, parts: &[&Packed]) -> Packed {
        let (mut offsets, mut destinations) = (vec![0; self.sources.len() + 1], &self.destinations[..]);
        let parts = Vec::from_iter(parts.iter().map(|part| {
            let own = destinations.split_off(..part.value_offsets().len() - 1).expect("each row has a destination");
            (part.value_data(), part.value_offsets().windows(2).zip(own).filter(|(_, to)| **to != ABSENT))
        }));
        for (_, values) in &parts {
            values.clone().for_each(|(from, to)| offsets[*to as usize + 1] = from[1] - from[0]);
        }
        let mut end = 0;
        for offset in &mut offsets {
            end += *offset;
            *offset = end;
        }
        let mut data = vec![0; end as usize];
        for (bytes, values) in parts {
            for (from, to) in values {
                let value = &bytes[from[0] as usize..from[1] as usize];
                data[offsets[*to as usize] as usize..][..value.len()].copy_from_slice(value);
            }
        }
        Packed::new(OffsetBuffer::new(offsets.into()), data.into(), None)
    }
}
