//! The options of sequences and of identity columns.

use super::{Name, TypeName};

/// Those that the statement mentions. An inner `None` is NO MINVALUE, NO MAXVALUE or a bare RESTART.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Numbering {
    pub start: Option<i64>,
    pub increment: Option<i64>,
    pub min: Option<Option<i64>>,
    pub max: Option<Option<i64>>,
    pub cycle: Option<bool>,
    pub cache: Option<i64>,
    pub restart: Option<Option<i64>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SequenceOptions {
    pub numbering: Numbering,
    pub ty: Option<TypeName>,
    /// A table's name and then a column's. The inner `None` is OWNED BY NONE.
    pub owned_by: Option<Option<Name>>,
}
