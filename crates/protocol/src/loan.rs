//! An index that a replica lends to the server, so that a session can answer a small query by itself.

use freshet_value::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// Replaces the index's previous loan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loan {
    pub index: Id,
    /// Without any, it only ends the previous one.
    pub contents: Option<LentIndex>,
}

/// Batches that are complete for the times from `since` up to `upper`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LentIndex {
    pub since: Timestamp,
    pub upper: Timestamp,
    /// Those of rows, then those of errors.
    pub batches: Vec<LentBatch>,
    pub first_of_errors: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LentBatch {
    /// By its place in the previous loan.
    Kept(usize),
    /// Serialized apart, because it cannot be read if the replica has dropped it meanwhile.
    New(ByteBuf),
}
