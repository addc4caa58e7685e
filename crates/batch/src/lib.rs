//! Rows in bulk.
//!
//! A [`Batch`] is what travels from the store to operators, between them, and on to a client. Many rows are
//! [`Columns`], so that an operator is dispatched once for thousands of values. A few, and those on their way into
//! something that is ordered by key, stay packed [`Rows`].
//!
//! Like a datum, a [`Column`] says itself what it holds, so nothing here needs a type. A [`KeyTable`] numbers the
//! distinct rows of some columns, for joins and groups.

mod batch;
mod builder;
mod column;
mod columns;
mod key_set;
mod key_table;
mod permutation;
mod rows;
mod selection;
mod staging;
#[cfg(test)]
mod tests;
mod word_table;

pub use batch::Batch;
pub use builder::{ColumnBuilder, Unpacker};
pub use column::{Column, Packed};
pub use columns::{ColumnSource, Columns, Diffs, WordBounds};
pub use key_set::KeySet;
pub use key_table::{KeyTable, Sameness};
pub use permutation::Permutation;
pub use rows::{Change, Rows};
pub use selection::Selection;
pub use staging::{Part, STAGED_ROWS, Staged, stage};

/// How many rows a batch has at most. A column of so many stays in the processor's cache.
pub const BATCH_ROWS: usize = 8192;
/// The size at which a batch of packed rows is full.
pub const BATCH_BYTES: usize = 64 << 10;
/// Among positions of rows, that there is none.
pub const ABSENT: u32 = u32::MAX;
