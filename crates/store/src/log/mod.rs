//! The commit log: the one place where a write becomes durable.

mod copy;
mod frame;
mod local;

use freshet_value::Result;
use serde::{Deserialize, Serialize};

pub(crate) use copy::LogCopy;
pub use local::LocalLog;

/// An entry's number. The first is 1, and there are no gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sequence(pub u64);

impl Sequence {
    fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

pub trait Log: Send + Sync {
    /// Visits the entries later than `after`, in order. Must be called once, before anything else.
    ///
    /// An append that a crash cut short is dropped. Any other missing or altered entry is an error (XX001).
    fn replay(&self, after: Sequence, visit: &mut dyn FnMut(Sequence, &[u8]) -> Result<()>) -> Result<()>;

    /// Appends `entry` as one unit. On `Ok` it survives power loss. On `Err` the log must not be appended to again:
    /// reopen it to learn whether the entry is there.
    fn append(&self, entry: &[u8]) -> Result<Sequence>;

    /// Says that the entries up to and including `through` will not be replayed, so their space may be freed.
    fn truncate(&self, through: Sequence) -> Result<()>;
}
