//! What one side of a join tells the scans under the other: the keys that it has, so that they leave out the rest.

use std::sync::OnceLock;

use freshet_batch::{Column, ColumnSource, Selection};
use freshet_expr::{Linear, Scalar};
use freshet_value::{Result, Word};

/// Keys that span no more than this, or than so many times their number, get a bit for each value in the span.
const SMALL_SPAN: u64 = 1 << 21;
const SPAN_PER_KEY: u64 = 256;
/// Other keys are hashed to a bit, of so many for each.
const BITS_PER_HASHED_KEY: usize = 32;

/// The values of one part of a key. NULL always passes, and so may any other value.
pub(crate) struct JoinFilter {
    keys: Vec<Column>,
    /// Made when a scan first asks. Absent unless the keys are plain words.
    bits: OnceLock<Option<Bits>>,
}

struct Bits {
    word: Word,
    least: i64,
    greatest: i64,
    /// A value's bit is its distance from the least, times the first and shifted by the second.
    hashing: (u64, u32),
    bits: Vec<u64>,
}

/// A filter on one column of an operator's output.
#[derive(Clone, Copy)]
pub(crate) struct ColumnFilter<'a> {
    pub column: usize,
    pub filter: &'a JoinFilter,
    /// Something on the way to the join can fail. Rows may still be left out, but none may be changed by that, as
    /// the sum of a group would be: the query could fail on a value that it does not have.
    pub is_fragile: bool,
}

impl<'a> ColumnFilter<'a> {
    /// The filters on the output of `linear`, as filters on its input.
    pub fn through(filters: &[Self], linear: &Linear) -> Vec<Self> {
        let can_fail = !filters.is_empty() && linear.maps.iter().chain(&linear.filters).any(Scalar::can_fail);
        let on_input = |it: &Self| {
            let column = *linear.projection.get(it.column).filter(|column| **column < linear.input_arity)?;
            Some(Self { column, filter: it.filter, is_fragile: it.is_fragile || can_fail })
        };
        filters.iter().filter_map(on_input).collect()
    }
}

impl JoinFilter {
    pub fn new(keys: Vec<Column>) -> Self {
        Self { keys, bits: OnceLock::new() }
    }

    /// Those of `rows` that may have one of the keys in `column`.
    pub fn apply(&self, source: &dyn ColumnSource, column: usize, rows: Selection) -> Result<Selection> {
        let known = self.bits.get_or_init(|| Bits::of(&self.keys)).as_ref().zip(source.bounds(column));
        let Some((bits, bounds)) = known.filter(|(bits, bounds)| bits.word == bounds.word) else { return Ok(rows) };
        if !bounds.has_nulls && (bounds.greatest < bits.least || bits.greatest < bounds.least) {
            return Ok(Selection::all(0));
        }
        let Column::Words(_, values) = source.column(column, &rows)? else { return Ok(rows) };
        Ok(rows.narrowed(&match bounds.has_nulls {
            true => Selection::of(values.iter().map(|value| value.is_none_or(|value| bits.may_have(value)))),
            false => Selection::of(values.values().iter().map(|value| bits.may_have(*value))),
        }))
    }
}

impl Bits {
    fn of(keys: &[Column]) -> Option<Self> {
        let parts = keys.iter().map(Column::as_words).collect::<Option<Vec<_>>>()?;
        let word = parts.first()?.0;
        // What stands in the place of a NULL only lets one more value pass.
        let values = || parts.iter().flat_map(|(_, values)| values.values().iter().copied());
        let (least, greatest) = (values().min()?, values().max()?);
        let (count, span) = (keys.iter().map(Column::len).sum::<usize>(), greatest.abs_diff(least));
        let (hashing, size) = match (count * BITS_PER_HASHED_KEY).next_power_of_two().max(1 << 16) {
            _ if span < SMALL_SPAN.max(SPAN_PER_KEY * count as u64) => ((1, 0), span as usize + 1),
            size => ((0x9e37_79b9_7f4a_7c15, u64::BITS - size.ilog2()), size),
        };
        let mut bits = Self { word, least, greatest, hashing, bits: vec![0; size / 64 + 2] };
        for value in values() {
            let place = bits.place(value);
            bits.bits[place / 64] |= 1 << (place % 64);
        }
        (word.is_plain() && parts.iter().all(|(same, _)| *same == word)).then_some(bits)
    }

    #[inline(always)]
    fn place(&self, value: i64) -> usize {
        ((value.wrapping_sub(self.least) as u64).wrapping_mul(self.hashing.0) >> self.hashing.1) as usize
    }

    /// A value past the span is given the last word, which is empty, since a branch would be mispredicted.
    #[inline(always)]
    fn may_have(&self, value: i64) -> bool {
        let place = self.place(value);
        self.bits[(place / 64).min(self.bits.len() - 1)] >> (place % 64) & 1 == 1
    }
}
