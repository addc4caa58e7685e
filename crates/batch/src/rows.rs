//! A list of rows that costs no allocation a row, in memory or on the wire.

use freshet_value::Diff;
use serde::{Deserialize, Serialize};

/// Packed rows with their counts, in the order in which they were pushed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    #[serde(with = "serde_bytes")]
    data: Vec<u8>,
    /// Where each row ends in `data`, and its count.
    entries: Vec<(usize, Diff)>,
}

impl Rows {
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    pub fn push(&mut self, row: &[u8], count: Diff) {
        self.data.extend_from_slice(row);
        self.entries.push((self.data.len(), count));
    }

    /// Panics unless `index < len()`.
    #[inline]
    pub fn get(&self, index: usize) -> (&[u8], Diff) {
        let start = index.checked_sub(1).map_or(0, |previous| self.entries[previous].0);
        let (end, count) = self.entries[index];
        (&self.data[start..end], count)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], Diff)> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The number of entries, whatever their counts.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The memory that the entries take.
    pub fn bytes(&self) -> usize {
        self.data.len() + size_of_val(self.entries.as_slice())
    }

    pub fn clear(&mut self) {
        self.data.clear();
        self.entries.clear();
    }
}
