//! How `nextval` and its kin reach the sequences, which only the server has.

use std::fmt;
use std::sync::Arc;

use freshet_value::{Error, Result};

use crate::Scalar;

/// A sequence is given by its name as a statement would write it, or by its oid in digits.
pub trait SequenceHost: Send + Sync {
    fn next(&self, sequence: &str) -> Result<i64>;
    /// What the session last got from it.
    fn current(&self, sequence: &str) -> Result<i64>;
    fn set(&self, sequence: &str, value: i64, is_given: bool) -> Result<()>;
    /// What the session last got from any.
    fn last(&self) -> Result<i64>;
}

#[derive(Clone, Default)]
pub struct Sequences(pub Option<Arc<dyn SequenceHost>>);

impl Sequences {
    pub(crate) fn host(&self) -> Result<&dyn SequenceHost> {
        self.0.as_deref().ok_or_else(|| Error::unsupported("using a sequence in this place"))
    }
}

impl fmt::Debug for Sequences {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Sequences")
    }
}

/// They are outside any statement, and so tell no two contexts apart.
impl PartialEq for Sequences {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Sequences {}

impl Scalar {
    pub fn is_sequence_call(&self) -> bool {
        matches!(self, Self::Call(function, _) if matches!(function.name(), "nextval" | "currval" | "setval" | "lastval"))
    }
}
