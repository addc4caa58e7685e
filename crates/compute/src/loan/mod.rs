//! Lending an index to the server, so that a session can answer a small query without crossing to the replica.
//!
//! A replica that keeps answering small queries of an index sends the server a [`freshet_protocol::Loan`]: the batches
//! on the index's shelf. A large one is written once to a file, which the server maps. A loan is
//! never waited for and never brought up to date. It says for which times it is right, and any other query goes to the
//! replica as usual, where it counts towards the next loan.

mod borrowed;
mod file;
mod lender;

pub use self::borrowed::{Borrowed, BorrowedIndexes};
pub(crate) use self::lender::Lender;

/// The most work that a small query does, as [`crate::reading::QuerySources`] counts it.
pub(crate) const SMALL_QUERY_STEPS: isize = 1000;
