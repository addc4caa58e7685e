//! The first steps of a binary search in a large batch, remembered.
//!
//! Each step reads a key and its offset, on pages far from those of the step before. Those misses of the caches and the
//! TLB would be the largest part of a lookup. Here the same steps lie together, as the levels of a heap do.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::order::{Slice, Sought};

/// So many keys lie close enough together to be searched where they are.
const KEYS_PER_PROBE: usize = 64;
/// A smaller batch stays in the caches.
const FEWEST_KEYS: usize = 1 << 12;

/// The prefix of the key at each step, or zero until a search has come there.
#[derive(Default)]
pub(super) struct Probes(OnceLock<Box<[AtomicU64]>>);

impl Probes {
    /// A few of the `count` keys. The first that is not below `sought` is among them, or the next after them.
    #[inline]
    pub fn narrow<'a>(&self, count: usize, sought: Sought, key: impl Fn(usize) -> Slice<'a>) -> Range<usize> {
        if count < FEWEST_KEYS {
            return 0..count;
        }
        let prefixes = self.0.get_or_init(|| (0..count / KEYS_PER_PROBE).map(|_| AtomicU64::new(0)).collect());
        let (mut start, mut end, mut step) = (0, count, 1);
        while let Some(known) = prefixes.get(step) {
            let middle = start + (end - start) / 2;
            let mut prefix = known.load(Relaxed);
            if prefix == 0 {
                prefix = key(middle).prefix();
                known.store(prefix, Relaxed);
            }
            let is_above = if prefix == sought.prefix { sought.is_above(key(middle)) } else { prefix < sought.prefix };
            (start, end) = if is_above { (middle + 1, end) } else { (start, middle) };
            step = 2 * step + usize::from(is_above);
        }
        start..end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_range_holds_the_place_of_any_key() {
        let key = |number: u32| [&(number / 700).to_be_bytes()[..], &[0; 4], &number.to_be_bytes()].concat();
        let (keys, probes) = (Vec::from_iter((0..10_000).map(|half| key(2 * half + 1))), Probes::default());
        for number in (0..=20_000).chain(0..=20_000) {
            let slice = |at: usize| Slice { onwards: &keys[at], len: keys[at].len() };
            let range = probes.narrow(keys.len(), Sought::new(&key(number)), slice);
            assert!((range.start..=range.end).contains(&(number as usize / 2)) && range.len() <= 2 * KEYS_PER_PROBE);
        }
    }
}
