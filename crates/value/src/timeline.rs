//! When a row changes, and by how much.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How many copies of a row a change adds; negative when it removes them.
pub type Diff = i64;

/// A point on the timeline, in milliseconds since the Unix epoch. The SQL type of that name is `Datum::Timestamp`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    /// The time after this one; `MAX` stays where it is.
    pub const fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The time before this one; `MIN` stays where it is.
    pub const fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
