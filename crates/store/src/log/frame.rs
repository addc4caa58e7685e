//! A log entry in a file: its sequence number (8 bytes), its length (8), a CRC-32 (4), then the entry.

use super::Sequence;

const HEADER_BYTES: usize = 20;

pub(super) struct Frame<'a> {
    pub(super) sequence: Sequence,
    pub(super) entry: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Follows the last entry once that is synced, until the next one overwrites it. So damage to the last entry is not
    /// taken for an append that a crash cut short.
    pub(super) fn seal(last: Sequence) -> Frame<'static> {
        Frame { sequence: last.next(), entry: &[] }
    }

    pub(super) fn is_seal(&self) -> bool {
        self.entry.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        HEADER_BYTES + self.entry.len()
    }

    /// The bytes to write at `offset`.
    pub(super) fn encode(&self, offset: usize) -> Vec<u8> {
        let length = self.entry.len() as u64;
        let checksum = self.checksum(offset);
        [&self.sequence.0.to_le_bytes()[..], &length.to_le_bytes(), &checksum.to_le_bytes(), self.entry].concat()
    }

    /// The intact frame at `offset` of `segment`, if there is one and its sequence number is `wanted`.
    pub(super) fn decode(segment: &'a [u8], offset: usize, wanted: impl Fn(Sequence) -> bool) -> Option<Self> {
        let (sequence, rest) = segment.get(offset..)?.split_first_chunk()?;
        let sequence = Some(Sequence(u64::from_le_bytes(*sequence))).filter(|&sequence| wanted(sequence))?;
        let (length, rest) = rest.split_first_chunk()?;
        let (checksum, rest) = rest.split_first_chunk()?;
        let frame = Self { sequence, entry: rest.get(..usize::try_from(u64::from_le_bytes(*length)).ok()?)? };
        (frame.checksum(offset) == u32::from_le_bytes(*checksum)).then_some(frame)
    }

    /// Whether a frame later than `missing` is intact anywhere after `offset`. Each append is synced before the next
    /// starts, so that proves that `missing` was once whole.
    pub(super) fn any_after(segment: &'a [u8], offset: usize, missing: Sequence) -> bool {
        (offset..segment.len()).any(|start| {
            let most_skipped = ((start - offset) / HEADER_BYTES) as u64;
            Self::decode(segment, start, |found| missing < found && found.0 - missing.0 <= most_skipped).is_some()
        })
    }

    /// Covers the offset too, so that a copy of a frame inside a user's row is not taken for one.
    fn checksum(&self, offset: usize) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for number in [offset as u64, self.sequence.0, self.entry.len() as u64] {
            hasher.update(&number.to_le_bytes());
        }
        hasher.update(self.entry);
        hasher.finalize()
    }
}
