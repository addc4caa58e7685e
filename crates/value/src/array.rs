//! The elements of an array, or the fields of a record: a packed row inside a value.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use crate::datum::compare_by_ord;
use crate::{Arena, Datum, Error, Result, SqlState, allowance, row};

/// The size of the largest array or `jsonb` that input makes. A few characters, such as `1e100000`, can take much room.
const MAX_INPUT_BYTES: usize = 256 << 20;

pub(crate) fn check_input_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_INPUT_BYTES {
        return allowance::check_bytes(bytes);
    }
    Err(Error::new(
        SqlState::PROGRAM_LIMIT_EXCEEDED,
        format!("value exceeds the limit of {} MB", MAX_INPUT_BYTES >> 20),
    ))
}

/// A sequence of values. As an SQL array it has one dimension, and starts at 1.
#[derive(Clone, Copy, Default)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Array<'a> {
    pub const EMPTY: Self = Self(&[]);

    pub fn new<'d>(elements: impl IntoIterator<Item = Datum<'d>>, arena: &'a Arena) -> Self {
        Self(arena.alloc_slice_copy(&row::pack(elements)))
    }

    /// The array whose elements are the datums of a packed row.
    #[inline]
    pub const fn from_packed(row: &'a [u8]) -> Self {
        Self(row)
    }

    /// The elements as a packed row.
    #[inline]
    pub const fn packed(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn iter(self) -> row::Iter<'a> {
        row::iter(self.0)
    }

    /// Takes time in proportion to the length.
    pub fn len(self) -> usize {
        self.iter().count()
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The element at `index`, counted from 0.
    pub fn get(self, index: usize) -> Option<Datum<'a>> {
        self.iter().nth(index)
    }
}

impl<'a> IntoIterator for Array<'a> {
    type Item = Datum<'a>;
    type IntoIter = row::Iter<'a>;

    fn into_iter(self) -> row::Iter<'a> {
        self.iter()
    }
}

impl Ord for Array<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.iter().cmp(other.iter())
    }
}

compare_by_ord!(Array<'_>);

impl Hash for Array<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.iter().for_each(|element| element.hash(state));
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
