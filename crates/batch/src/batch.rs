//! Some rows with their diffs, in whichever form their maker had them.

use freshet_value::{Diff, row};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::rows::append;
use crate::{Columns, Rows};

/// All the rows have the same columns, and none is an error.
#[derive(Clone, Debug)]
pub enum Batch {
    Rows(Rows),
    Columns(Columns),
}

impl Default for Batch {
    fn default() -> Self {
        Self::Rows(Rows::new())
    }
}

impl Batch {
    /// The number of rows, whatever their diffs.
    pub fn len(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.len(),
            Self::Columns(columns) => columns.len,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.bytes(),
            Self::Columns(columns) => columns.bytes(),
        }
    }

    pub fn into_rows(self) -> Rows {
        match self {
            Self::Rows(rows) => rows,
            Self::Columns(columns) => columns.to_rows(),
        }
    }

    /// With the opposite diffs.
    pub fn negated(mut self) -> Self {
        match &mut self {
            Self::Rows(rows) => rows.negate(),
            Self::Columns(it) => {
                it.diffs = Vec::from_iter((0..it.len).map(|row| it.diffs.get(row).wrapping_neg())).into()
            }
        }
        self
    }

    /// An empty batch may come to have no columns.
    pub fn into_columns(self) -> Columns {
        match self {
            Self::Rows(rows) => {
                let arity = rows.iter().next().map_or(0, |(first, _)| row::iter(first).count());
                Columns::unpack(&rows, std::iter::repeat_n(true, arity))
            }
            Self::Columns(columns) => columns,
        }
    }

    #[inline]
    pub fn diff(&self, row: usize) -> Diff {
        match self {
            Self::Rows(rows) => rows.get(row).1,
            Self::Columns(columns) => columns.diffs.get(row),
        }
    }

    /// Appends a row, packed. With an `arity`, only so many of its columns.
    #[inline(always)]
    pub fn push_row(&self, row: usize, arity: Option<usize>, out: &mut Vec<u8>) {
        match self {
            Self::Rows(rows) => {
                append(out, arity.map_or(rows.get(row).0, |arity| row::split_at(rows.get(row).0, arity).0))
            }
            Self::Columns(Columns { columns, .. }) => {
                columns.iter().take(arity.unwrap_or(usize::MAX)).for_each(|column| column.push_value(row, out));
            }
        }
    }

    /// Visits each row, packed.
    #[inline]
    pub fn try_for_each<E>(&self, mut visit: impl FnMut(&[u8], Diff) -> Result<(), E>) -> Result<(), E> {
        let mut buffer = Vec::new();
        (0..self.len()).try_for_each(|index| {
            let (row, diff) = match self {
                Self::Rows(rows) => rows.get(index),
                Self::Columns(columns) => {
                    buffer.clear();
                    columns.push_row(index, &mut buffer);
                    (&buffer[..], columns.diffs.get(index))
                }
            };
            visit(row, diff)
        })
    }
}

/// It travels between processes as packed rows.
impl Serialize for Batch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Rows(rows) => rows.serialize(serializer),
            Self::Columns(columns) => columns.to_rows().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Rows::deserialize(deserializer).map(Self::Rows)
    }
}
