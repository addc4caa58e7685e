//! Logging the output of the views whose history is read, so that a time which has been read never changes.
//!
//! It rides on whichever entry of the log comes next. Each append has a number, by which recovery tells what the
//! manifest has already.

use std::collections::HashSet;
use std::ops::Range;

use freshet_value::{Id, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Run;

/// One append to a derived collection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Derived {
    pub(crate) id: Id,
    pub(crate) number: u64,
    pub(crate) runs: Vec<Run>,
    pub(crate) complete_through: Timestamp,
    pub(crate) gaps: Vec<Range<Timestamp>>,
}

#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) collections: HashSet<Id>,
    pub(crate) unlogged: Vec<Derived>,
    /// Whether one of the collections may have earlier appends that are in neither the log nor the manifest.
    pub(crate) needs_checkpoint: bool,
}
