//! The names that objects and collections keep for life.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, SqlState};

/// Names an object or a collection. Shown as `s34`, `u12` or `t5`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Id {
    /// Built in.
    System(u64),
    /// Created by a user.
    User(u64),
    /// Lives no longer than the server process.
    Transient(u64),
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::System(number) => write!(f, "s{number}"),
            Self::User(number) => write!(f, "u{number}"),
            Self::Transient(number) => write!(f, "t{number}"),
        }
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.split_at_checked(1).map(|(kind, number)| (kind, number.parse())) {
            Some(("s", Ok(number))) => Ok(Self::System(number)),
            Some(("u", Ok(number))) => Ok(Self::User(number)),
            Some(("t", Ok(number))) => Ok(Self::Transient(number)),
            _ => Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, format!("invalid id \"{text}\""))),
        }
    }
}
