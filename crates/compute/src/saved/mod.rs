//! A dataflow's state in blobs, from which another replica goes on without computing it again.
//!
//! All state is in traces, and a trace is immutable batches. So to save a dataflow, each worker stops at the end of a
//! time just long enough to list its batches (`dataflow::barrier`), and a [`Background`] thread writes those that have
//! no blob yet. The list is the worker's [`Root`]. To [`Restore`] it, operators begin with those batches, and read only
//! what their inputs have gained since.

mod background;
mod restore;

use freshet_protocol::Dataflow;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) use self::background::{Background, Capture};
pub(crate) use self::restore::{Partition, Restore};
use crate::accounting::Errors;
use crate::arrangement::{Packed, SavedFile};

/// One worker's part of a dataflow's state.
#[derive(Serialize, Deserialize)]
struct Root {
    workers_per_process: usize,
    /// In the order in which the dataflow makes them.
    traces: Vec<Vec<Packed<SavedFile>>>,
    /// Only the first worker of a process has any.
    errors: Errors,
}

/// The same for two dataflows only if each can go on from the other's state.
pub fn fingerprint(Dataflow { plan, context, output, .. }: &Dataflow) -> [u8; 32] {
    let meaning = postcard::to_stdvec(&(env!("FRESHET_SEMANTICS"), plan, context, output));
    Sha256::digest(meaning.expect("a plan is plain data")).into()
}
