//! Places in (key, row) order, at which reads start and end.

use freshet_value::KeyRange;
use serde::{Deserialize, Serialize};

use crate::Update;

/// How much of a row a bound keeps. Rows may be huge, and bounds are held in memory.
pub(crate) const ROW_PREFIX_BYTES: usize = 64;

pub(crate) fn prefix(row: &[u8]) -> &[u8] {
    &row[..row.len().min(ROW_PREFIX_BYTES)]
}

/// A key, or for the empty key a short prefix of a row.
///
/// An update is below a bound exactly when [`Bound::near`] of it is, so an index of bounds is as good as one of rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Bound {
    #[serde(with = "serde_bytes")]
    pub(crate) key: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub(crate) row: Vec<u8>,
}

impl Bound {
    fn of_key(key: &[u8]) -> Self {
        Self { key: key.to_vec(), row: Vec::new() }
    }

    /// The greatest bound that `update` is not below.
    pub(crate) fn near(update: Update) -> Self {
        Self {
            key: update.key.to_vec(),
            row: if update.key.is_empty() { prefix(update.row).into() } else { Vec::new() },
        }
    }

    #[inline]
    pub(crate) fn is_above(&self, key: &[u8], row: &[u8]) -> bool {
        (key, row) < (&self.key[..], &self.row[..])
    }
}

/// A stretch of a collection in (key, row) order; by default, all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub(crate) start: Bound,
    /// Excluded.
    pub(crate) end: Option<Bound>,
}

impl Part {
    pub(crate) fn of_keys(range: &KeyRange) -> Self {
        Self { start: Bound::of_key(&range.start), end: range.end.as_deref().map(Bound::of_key) }
    }

    /// Where a collection has its errors: without a key, and just after the row that has no column.
    pub fn of_errors() -> Self {
        let bound = |tag| Bound { key: Vec::new(), row: vec![tag] };
        Self { start: bound(0), end: Some(bound(1)) }
    }

    /// Whether an update with a key from `first` to `last` may be inside.
    pub(crate) fn meets_keys(&self, first: &[u8], last: &[u8]) -> bool {
        self.start.key[..] <= *last && self.end.as_ref().is_none_or(|end| end.is_above(first, &[]))
    }
}
