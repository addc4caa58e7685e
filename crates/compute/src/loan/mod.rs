//! Lending an index to the server, so that a session can answer a small query without crossing to the replica.
//!
//! A replica that keeps answering small queries of an index sends the server a [`Loan`]: the batches on the index's
//! shelf. Only the small ones are copied; the others are the same memory in both processes. A loan is never waited for
//! and never brought up to date. It says for which times it is right, and any other query goes to the replica as usual,
//! where it counts towards the next loan.

mod borrowed;
mod lender;

use freshet_value::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use self::borrowed::{Borrowed, BorrowedIndexes};
pub(crate) use self::lender::Lender;

/// The most work that a small query does, as [`crate::reading::QuerySources`] counts it.
pub(crate) const SMALL_QUERY_STEPS: isize = 1000;

/// Replaces the index's previous loan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loan {
    index: Id,
    /// Without any, it only ends the previous one.
    contents: Option<Contents>,
}

/// An [`crate::shelf::Edition`] as it travels.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Contents {
    since: Timestamp,
    upper: Timestamp,
    /// Those of rows, then those of errors.
    batches: Vec<LentBatch>,
    first_of_errors: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum LentBatch {
    /// By its place in the previous loan.
    Kept(usize),
    /// Serialized apart, because it cannot be read if the replica has dropped it meanwhile.
    New(ByteBuf),
}
