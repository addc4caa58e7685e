//! Integers of a fixed number of bits, of which any one can be read without the others.

use freshet_batch::Selection;

const WORD_BYTES: usize = size_of::<u64>();
/// Eight numbers start on a byte, and end within so many bytes and a word.
const GROUP_BYTES: usize = 64;

/// The bits that each number takes, where `greatest` is the greatest. One load must reach them, wherever they start.
pub(super) fn width(greatest: u64) -> usize {
    match (u64::BITS - greatest.leading_zeros()) as usize {
        57.. => 64,
        bits => bits,
    }
}

/// The size of `count` numbers, with the padding that lets the last be loaded as a word.
pub(super) fn packed_bytes(count: usize, width: usize) -> usize {
    (count * width).div_ceil(8) + WORD_BYTES
}

pub(super) fn pack(numbers: impl ExactSizeIterator<Item = u64>, width: usize, out: &mut Vec<u8>) {
    let end = out.len() + packed_bytes(numbers.len(), width);
    let (mut pending, mut bits) = (0_u128, 0);
    for number in numbers {
        pending |= u128::from(number) << bits;
        bits += width;
        if bits >= 64 {
            out.extend_from_slice(&(pending as u64).to_le_bytes());
            (pending, bits) = (pending >> 64, bits - 64);
        }
    }
    out.extend_from_slice(&(pending as u64).to_le_bytes());
    out.resize(end, 0);
}

#[inline(always)]
fn load(bytes: &[u8], start: usize) -> u64 {
    bytes[start..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}

/// What `convert` makes of the numbers at `rows`, which `bytes` must have. `width` is not zero.
#[inline(always)]
pub(super) fn unpack<T: Copy>(bytes: &[u8], width: usize, rows: &Selection, convert: impl Fn(u64) -> T) -> Vec<T> {
    let mask = u64::MAX >> (64 - width);
    let get = |row: usize| convert(load(bytes, row * width / 8) >> (row * width % 8) & mask);
    let Selection::Range(range) = rows else { return rows.map(get) };
    let mut numbers = Vec::with_capacity(range.len());
    numbers.extend((range.start..range.end.min(range.start.next_multiple_of(8))).map(get));
    let places: [_; 8] = std::array::from_fn(|place| (place * width / 8 % GROUP_BYTES, place * width % 8));
    while range.len() - numbers.len() >= 8
        && let Some(group) =
            bytes[(range.start + numbers.len()) / 8 * width..].first_chunk::<{ GROUP_BYTES + WORD_BYTES }>()
    {
        numbers.extend(places.iter().map(|&(start, shift)| convert(load(group, start % GROUP_BYTES) >> shift & mask)));
    }
    numbers.extend((range.start + numbers.len()..range.end).map(get));
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_come_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in 1..=64 {
            let greatest = u64::MAX >> (64 - bits);
            let numbers = Vec::from_iter((0..700).map(|_| random.u64(..=greatest)).chain([greatest]));
            let mut bytes = Vec::new();
            pack(numbers.iter().copied(), width(greatest), &mut bytes);
            assert_eq!(bytes.len(), packed_bytes(numbers.len(), width(greatest)));
            for rows in [Selection::all(701), Selection::Range(3..6), Selection::Range(13..700), vec![700, 0, 9].into()]
            {
                assert_eq!(
                    unpack(&bytes, width(greatest), &rows, |it| it),
                    rows.map(|row| numbers[row]),
                    "{bits} bits"
                );
            }
        }
    }
}
