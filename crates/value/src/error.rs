//! The one error type: what a client is told when anything fails.

use std::ops::{Deref, DerefMut};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::SqlState;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error as PostgreSQL reports one. It is one pointer wide, and dereferences to its [`ErrorFields`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Error(Box<ErrorFields>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ErrorFields {
    pub code: SqlState,
    pub message: String,
    pub detail: Option<String>,
    /// What the user can do about it.
    pub hint: Option<String>,
    /// What was going on, such as the line of a `COPY`.
    pub context: Option<String>,
    /// A byte offset into the query text.
    pub position: Option<usize>,
    /// The table and the constraint that a write violated. Only the session finds those, so it is never serialized.
    #[serde(skip)]
    pub constraint: Option<[String; 2]>,
}

impl Error {
    #[cold]
    pub fn new(code: SqlState, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(ErrorFields {
            code,
            message,
            detail: None,
            hint: None,
            context: None,
            position: None,
            constraint: None,
        }))
    }

    /// "`what` is not supported".
    #[cold]
    pub fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(SqlState::FEATURE_NOT_SUPPORTED, format!("{what} is not supported"))
    }

    /// A broken invariant: a bug, not a user's mistake.
    #[cold]
    pub fn internal(what: impl fmt::Display) -> Self {
        Self::new(SqlState::INTERNAL_ERROR, format!("internal error: {what}"))
    }

    #[cold]
    pub fn division_by_zero() -> Self {
        Self::new(SqlState::DIVISION_BY_ZERO, "division by zero")
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.detail = Some(detail.into());
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn with_context(mut self, context: impl Into<String>) -> Self {
        self.context = Some(context.into());
        self
    }

    pub fn violating(mut self, table: &str, constraint: &str) -> Self {
        self.constraint = Some([table.into(), constraint.into()]);
        self
    }

    /// Points at a byte offset of the query text, unless the error already points somewhere.
    pub fn at(mut self, offset: usize) -> Self {
        self.position.get_or_insert(offset);
        self
    }

    /// For an error in some other text than the client's.
    pub fn without_position(mut self) -> Self {
        self.position = None;
        self
    }
}

impl Deref for Error {
    type Target = ErrorFields;

    fn deref(&self) -> &ErrorFields {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut ErrorFields {
        &mut self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let code = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => SqlState::DISK_FULL,
            io::ErrorKind::OutOfMemory => SqlState::OUT_OF_MEMORY,
            _ => SqlState::IO_ERROR,
        };
        Self::new(code, error.to_string())
    }
}
