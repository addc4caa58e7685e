//! Foreign keys, as they are stored and as they are enforced.

use std::sync::Arc;

use freshet_expr::{CastContext, Scalar, Volatility, can_cast, cast};
use freshet_value::{Error, Id, Result, SqlState, Type};
use serde::{Deserialize, Serialize};

use crate::create_sql::identifiers;
use crate::{Catalog, Entry, Key};

/// A constraint of its child: the table whose rows refer to the parent's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    /// It gets another when the rows have to be checked again.
    pub id: Id,
    pub name: String,
    /// Each with the place of its counterpart in the parent's key.
    pub columns: Vec<(usize, usize)>,
    pub parent: Id,
    /// The collection of the parent's key.
    pub key: Id,
    /// MATCH FULL: a row refers to nothing only if all of its columns are NULL.
    pub is_full: bool,
    pub on_update: Reaction,
    pub on_delete: Reaction,
    /// If it has any, only these columns are set ON DELETE.
    pub reset: Vec<usize>,
    pub is_deferrable: bool,
    pub is_initially_deferred: bool,
    /// False while it is NOT VALID: the rows that were there before it may break it.
    pub is_valid: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reaction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

impl Reaction {
    pub(crate) fn keywords(self) -> &'static str {
        ["NO ACTION", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT"][self as usize]
    }

    /// As `pg_constraint` has it.
    pub(crate) fn letter(self) -> &'static str {
        ["a", "r", "c", "n", "d"][self as usize]
    }
}

/// A foreign key with its two tables. Its lists are in the order of the parent's key.
#[derive(Clone)]
pub struct Link {
    pub constraint: ForeignKey,
    pub child: Arc<Entry>,
    pub parent: Arc<Entry>,
    pub child_columns: Vec<usize>,
    pub parent_columns: Vec<usize>,
    /// The key that a row of the child refers to.
    pub sought: Vec<Scalar>,
}

impl Catalog {
    pub fn link(&self, child: &Arc<Entry>, constraint: &ForeignKey) -> Result<Link> {
        let damaged =
            || Error::new(SqlState::DATA_CORRUPTED, format!("foreign key \"{}\" has no key", constraint.name));
        let (parent, key) = self.referred_key(constraint).ok_or_else(damaged)?;
        let (mut child_columns, mut sought) = (Vec::new(), Vec::new());
        for (part, theirs) in key.columns.iter().enumerate() {
            let &(column, _) = constraint.columns.iter().find(|it| it.1 == part).ok_or_else(damaged)?;
            let (own, theirs) = (child.columns().get(column).ok_or_else(damaged)?, &parent.columns()[*theirs]);
            sought.push(comparable(column, &own.ty, &theirs.ty).ok_or_else(|| {
                let message = format!("foreign key constraint \"{}\" cannot be implemented", constraint.name);
                Error::new(SqlState::DATATYPE_MISMATCH, message).with_detail(format!(
                    "Column \"{}\" is of type {}, and \"{}\" of type {}.",
                    own.name, own.ty, theirs.name, theirs.ty
                ))
            })?);
            child_columns.push(column);
        }
        let (constraint, parent_columns) = (constraint.clone(), key.columns.clone());
        Ok(Link { constraint, child: child.clone(), parent: parent.clone(), child_columns, parent_columns, sought })
    }

    pub(crate) fn referred_key(&self, constraint: &ForeignKey) -> Option<(&Arc<Entry>, &Key)> {
        let parent = self.get(constraint.parent)?;
        Some((parent, parent.as_table()?.keys.iter().find(|key| key.collection == constraint.key)?))
    }

    /// The foreign keys that refer to a table, each after its child.
    pub fn referrers(&self, parent: Id) -> impl Iterator<Item = (&Arc<Entry>, &ForeignKey)> {
        let all = self.tied_to(parent).flat_map(|child| child.foreign_keys().iter().map(move |it| (child, it)));
        all.filter(move |(_, constraint)| constraint.parent == parent)
    }

    /// The places of the parent's columns, in the order of the constraint's own.
    pub(crate) fn referred_columns(&self, constraint: &ForeignKey) -> Vec<usize> {
        let key = self.referred_key(constraint).map_or(&[][..], |(_, key)| &key.columns);
        constraint.columns.iter().filter_map(|(_, part)| key.get(*part).copied()).collect()
    }

    /// From FOREIGN KEY on. `parent` is how that is to be named.
    pub(crate) fn foreign_key_sql(&self, child: &Entry, constraint: &ForeignKey, parent: &str) -> String {
        let names = |table: &Entry, places: &[usize]| {
            identifiers(places.iter().filter_map(|at| Some(&table.columns().get(*at)?.name)))
        };
        let own = names(child, &Vec::from_iter(constraint.columns.iter().map(|it| it.0)));
        let theirs = self.get(constraint.parent).map(|it| names(it, &self.referred_columns(constraint)));
        let clauses = [
            (constraint.is_full, " MATCH FULL".into()),
            (constraint.on_update != Reaction::NoAction, format!(" ON UPDATE {}", constraint.on_update.keywords())),
            (constraint.on_delete != Reaction::NoAction, format!(" ON DELETE {}", constraint.on_delete.keywords())),
            (!constraint.reset.is_empty(), format!(" ({})", names(child, &constraint.reset))),
            (constraint.is_deferrable, " DEFERRABLE".into()),
            (constraint.is_initially_deferred, " INITIALLY DEFERRED".into()),
            (!constraint.is_valid, " NOT VALID".into()),
        ];
        let clauses: String = clauses.into_iter().filter_map(|(holds, clause)| holds.then_some(clause)).collect();
        format!("FOREIGN KEY ({own}) REFERENCES {parent}({}){clauses}", theirs.unwrap_or_default())
    }
}

impl Entry {
    pub fn foreign_keys(&self) -> &[ForeignKey] {
        self.as_table().map_or(&[], |table| &table.foreign_keys)
    }
}

/// A column of type `own`, as a key of type `theirs` would hold its value.
fn comparable(column: usize, own: &Type, theirs: &Type) -> Option<Scalar> {
    let (own, theirs, value) = (own.without_modifier(), theirs.without_modifier(), Scalar::Column(column));
    match (&own, &theirs) {
        (Type::Int2 | Type::Int4 | Type::Int8, Type::Int2 | Type::Int4 | Type::Int8)
        | (Type::Text | Type::Varchar(_), Type::Text | Type::Varchar(_)) => Some(value),
        _ if own == theirs => Some(value),
        _ if !can_cast(&own, &theirs, CastContext::Implicit) => None,
        _ => cast(value, &own, &theirs, CastContext::Implicit)
            .ok()
            .filter(|cast| cast.volatility() == Volatility::Immutable && !cast.reads_zone()),
    }
}
