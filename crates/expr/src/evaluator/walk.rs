//! Finds and copies the columns of packed rows without decoding them.

use std::ops::Range;

use freshet_value::{Arena, Datum, row};

/// A walk along two packed rows, as if they were one.
pub(super) struct Walk<'a> {
    left: &'a [u8],
    right: &'a [u8],
    /// Where each column that has been passed starts, and where the last one ends.
    offsets: &'a mut [usize],
    passed: usize,
}

impl<'a> Walk<'a> {
    /// `offsets` is zeros, one more than the columns that will be passed.
    #[inline]
    pub fn new(left: &'a [u8], right: &'a [u8], offsets: &'a mut [usize]) -> Self {
        Self { left, right, offsets, passed: 0 }
    }

    /// Goes on until `count` columns are behind, or the rows end.
    #[inline]
    pub fn pass(&mut self, count: usize) {
        let (mut passed, mut start) = (self.passed, 0);
        for part in [self.left, self.right] {
            let mut datums = row::iter(part.get(self.offsets[passed].wrapping_sub(start)..).unwrap_or_default());
            start += part.len();
            for offset in &mut self.offsets[passed + 1..=count] {
                if !datums.skip_datum() {
                    break;
                }
                *offset = start - datums.rest().len();
                passed += 1;
            }
            if passed == count {
                break;
            }
        }
        self.passed = passed;
    }

    /// The datums from `column` on; none if the rows lack it.
    #[inline(always)]
    pub fn at(&self, column: usize) -> row::Iter<'a> {
        let offset = self.offsets[column.min(self.passed)];
        row::iter(offset.checked_sub(self.left.len()).map_or_else(|| &self.left[offset..], |at| &self.right[at..]))
    }

    /// The first `count` columns.
    pub fn decode(&self, count: usize, arena: &'a Arena) -> &'a [Datum<'a>] {
        arena.alloc_slice_fill_with(count, |column| self.at(column).next().unwrap_or_default())
    }

    /// Columns that the rows lack are NULL.
    #[inline]
    pub fn copy(&self, columns: &Range<usize>, out: &mut Vec<u8>) {
        let (start, end) = (self.offsets[columns.start.min(self.passed)], self.offsets[columns.end.min(self.passed)]);
        let boundary = self.left.len();
        if start < boundary {
            out.extend_from_slice(&self.left[start..end.min(boundary)]);
        }
        if end > boundary {
            out.extend_from_slice(&self.right[start.saturating_sub(boundary)..end - boundary]);
        }
        for _ in columns.start.max(self.passed)..columns.end {
            row::push(out, Datum::Null);
        }
    }
}
