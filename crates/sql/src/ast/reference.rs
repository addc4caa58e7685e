//! Foreign keys.

use super::{Identifier, Name};

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKey {
    pub columns: Vec<Identifier>,
    pub parent: Name,
    /// Empty for its primary key.
    pub parent_columns: Vec<Identifier>,
    pub match_full: bool,
    pub on_update: Reaction,
    pub on_delete: Reaction,
    /// `ON DELETE SET NULL (these)`
    pub reset_columns: Vec<Identifier>,
    pub deferral: Deferral,
    pub not_valid: bool,
}

/// What becomes of the rows that refer to a key when it goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reaction {
    #[default]
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deferral {
    pub deferrable: bool,
    pub initially_deferred: bool,
}
