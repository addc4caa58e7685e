//! The values of one column, in one of four forms.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int64Array, LargeBinaryArray, UInt32Array};
use arrow_buffer::NullBuffer;
use freshet_value::{Datum, Order, Word, key, row};

use crate::rows::append;
use crate::{ABSENT, ColumnBuilder, Permutation, Selection};

/// Each element is one packed datum, which may be NULL. The array itself has no nulls.
pub type Packed = LargeBinaryArray;

/// Its form follows from its values, so two batches of one relation may differ in it. Cheap to clone.
#[derive(Clone, Debug)]
pub enum Column {
    Words(Word, Int64Array),
    Packed(Packed),
    /// For each row, a position among the values.
    Dictionary(UInt32Array, Packed),
    /// One packed datum, so many times.
    Constant(Arc<[u8]>, usize),
}

fn take(values: &dyn Array, positions: &UInt32Array) -> ArrayRef {
    arrow_select::take::take(values, positions, None).expect("a column's arrays can be gathered")
}

impl Column {
    pub fn constant(value: Datum, len: usize) -> Self {
        Self::Constant(row::pack([value]).into(), len)
    }

    pub fn words(word: Word, values: Vec<i64>, nulls: Option<NullBuffer>) -> Self {
        Self::Words(word, Int64Array::new(values.into(), nulls))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Words(_, values) => values.len(),
            Self::Packed(values) => values.len(),
            Self::Dictionary(codes, _) => codes.len(),
            Self::Constant(_, len) => *len,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The packed value of a row, or nothing in a column of words.
    #[inline(always)]
    pub fn packed(&self, row: usize) -> &[u8] {
        match self {
            Self::Words(..) => &[],
            Self::Packed(values) => values.value(row),
            Self::Dictionary(codes, values) => values.value(codes.values()[row] as usize),
            Self::Constant(value, _) => value,
        }
    }

    #[inline(always)]
    pub fn datum(&self, row: usize) -> Datum<'_> {
        match self {
            Self::Words(_, values) if values.is_null(row) => Datum::Null,
            Self::Words(word, values) => word.datum(values.values()[row]),
            _ => row::iter(self.packed(row)).next().unwrap_or_default(),
        }
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        if let Self::Words(_, values) = self { values.is_null(row) } else { self.packed(row) == row::ONE_NULL }
    }

    /// Appends a row's value to a packed row.
    #[inline(always)]
    pub fn push_value(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Words(_, values) if values.is_null(row) => out.extend_from_slice(row::ONE_NULL),
            Self::Words(word, values) => word.push(out, values.values()[row]),
            _ => append(out, self.packed(row)),
        }
    }

    /// Appends a row's value to a key.
    #[inline(always)]
    pub fn push_key(&self, row: usize, order: Order, out: &mut Vec<u8>) {
        match self {
            Self::Words(Word::Int, values) if values.is_valid(row) => {
                key::push(out, Datum::Int(values.values()[row]), order);
            }
            _ => self.push_any_key(row, order, out),
        }
    }

    fn push_any_key(&self, row: usize, order: Order, out: &mut Vec<u8>) {
        key::push(out, self.datum(row), order);
    }

    /// The values of `rows`.
    pub fn select(&self, rows: &Selection) -> Self {
        match (self, rows) {
            (Self::Constant(value, _), _) => Self::Constant(value.clone(), rows.len()),
            (Self::Words(word, values), Selection::Range(at)) => Self::Words(*word, values.slice(at.start, at.len())),
            (Self::Words(word, values), Selection::Listed(at)) => {
                Self::Words(*word, take(values, at).as_primitive().clone())
            }
            (Self::Packed(values), Selection::Range(at)) => Self::Packed(values.slice(at.start, at.len())),
            (Self::Packed(values), Selection::Listed(at)) => Self::Dictionary(at.clone(), values.clone()),
            (Self::Dictionary(codes, values), Selection::Range(at)) => {
                Self::Dictionary(codes.slice(at.start, at.len()), values.clone())
            }
            (Self::Dictionary(codes, values), Selection::Listed(at)) => {
                Self::Dictionary(take(codes, at).as_primitive().clone(), values.clone())
            }
        }
    }

    /// As [`Self::select`], with NULL where a position is [`ABSENT`].
    pub fn select_or_null(&self, rows: &Selection) -> Self {
        let Selection::Listed(positions) = rows else { return self.select(rows) };
        if !positions.values().contains(&ABSENT) {
            return self.select(rows);
        }
        if let Self::Words(word, values) = self {
            let present = NullBuffer::from_iter(positions.values().iter().map(|&at| at != ABSENT));
            let positions = UInt32Array::new(positions.values().clone(), Some(present));
            return Self::Words(*word, take(values, &positions).as_primitive().clone());
        }
        let mut builder = ColumnBuilder::new(rows.len());
        for &at in positions.values() {
            builder.push_packed(if at == ABSENT { row::ONE_NULL } else { self.packed(at as usize) });
        }
        builder.finish()
    }

    /// One after another, sharing no memory with them unless there is only one.
    pub fn concat(parts: &[&Self]) -> Self {
        if let [only @ (Self::Words(..) | Self::Constant(..))] = parts {
            return (*only).clone();
        }
        if let Some(Self::Words(word, _)) = parts.first() {
            let arrays = parts.iter().map(|part| match part {
                Self::Words(same, values) if same == word => Some(values as &dyn Array),
                _ => None,
            });
            if let Some(Ok(all)) = arrays.collect::<Option<Vec<_>>>().map(|it| arrow_select::concat::concat(&it)) {
                return Self::Words(*word, all.as_primitive().clone());
            }
        }
        let mut builder = ColumnBuilder::new(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| builder.extend(part));
        builder.finish()
    }

    /// The values of the parts, taken as one column, in another order.
    pub fn reorder(parts: &[&Self], order: &Permutation) -> Self {
        let packed = parts.iter().map(|part| if let Self::Packed(values) = part { Some(values) } else { None });
        match packed.collect::<Option<Vec<_>>>() {
            Some(parts) => Self::Packed(order.scatter(&parts)),
            None => match Self::concat(parts) {
                Self::Packed(values) => Self::Packed(order.scatter(&[&values])),
                whole => whole.select(&order.sources),
            },
        }
    }

    /// The same values as words, if they all are of one kind or NULL.
    pub fn as_words(&self) -> Option<(Word, Int64Array)> {
        match self {
            Self::Words(word, values) => Some((*word, values.clone())),
            Self::Constant(value, len) => {
                Word::split(value).map(|(word, value, _)| (word, Int64Array::from_value(value, *len)))
            }
            _ => {
                Word::split(self.packed((0..self.len()).find(|&row| !self.is_null(row))?))?;
                if let Self::Words(word, values) = Self::concat(&[self]) { Some((word, values)) } else { None }
            }
        }
    }

    /// The memory that the values would take if none were shared.
    pub fn bytes(&self) -> usize {
        let sizes = match self {
            Self::Words(..) => 0,
            Self::Packed(values) => (values.value_offsets()[values.len()] - values.value_offsets()[0]) as usize,
            Self::Dictionary(codes, values) => {
                let offsets = values.value_offsets();
                // A few short values are all counted as the longest, which spares a look at each row.
                let longest = (values.len() < codes.len()).then(|| offsets.windows(2).map(|it| it[1] - it[0]).max());
                if let Some(longest @ ..32) = longest.flatten() {
                    return self.len() * (longest as usize + size_of::<i64>());
                }
                codes.values().iter().map(|&code| (offsets[code as usize + 1] - offsets[code as usize]) as usize).sum()
            }
            Self::Constant(value, len) => value.len() * len,
        };
        sizes + self.len() * size_of::<i64>()
    }
}
