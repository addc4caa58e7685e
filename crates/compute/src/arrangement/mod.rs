//! Arrangements: collections kept in key order, as a few immutable batches.
//!
//! A [`Batch`] is a handful of contiguous buffers behind an `Arc`. A [`Trace`] holds the batches of one collection on
//! one worker, and merges them. A list of batches is a snapshot, which any thread reads with a [`Lookup`] or a
//! [`Scan`] while the trace moves on. When memory is short, a new batch is built on the scratch disk, which makes no
//! difference to its readers.

mod batch;
mod cursor;
mod file;
mod merge;
mod numbers;
mod order;
mod probes;
mod sort;
mod tier;
mod trace;

#[cfg(test)]
mod tests;

pub use batch::{Batch, Batches, WeakBatch};
pub use cursor::{Lookup, Scan, Values};
pub use file::{OnDamage, Packed, SavedFile};
pub use order::compare;
pub use trace::{Chores, Trace, WeakTrace};
