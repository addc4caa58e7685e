//! Foreign keys.
//!
//! A statement notes the keys that its rows have come to refer to, and those that it has taken away. Once its changes
//! are staged, the referential actions run, and then each noted key that a row refers to must be in the parent. What is
//! read for that counts among the transaction's reads, so the check at commit keeps it true beside other transactions.

mod checks;
mod lookup;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use freshet_catalog::{Entry, Link, Privilege, Reaction};
use freshet_coordinator::Waiter;
use freshet_expr::{CastContext, Env, Scalar, cast};
use freshet_plan::{Action, Write};
use freshet_store::{Snapshot, Sorter};
use freshet_value::{Arena, Datum, Error, Id, Result, Row, key, row};

use self::checks::Side;
pub use self::checks::{Deferred, check_deferred, set_constraints, validate_new};
use self::lookup::{Key, referring_rows, sought};
use crate::Session;
use crate::statements::table_writer::TableRows;
use crate::transaction::Transaction;
use crate::watch::Watch;

/// Each key that was taken away, with the values that took its place, unless its row was deleted.
type Vacated = BTreeMap<Key, Option<Row>>;

/// What a statement's changes to one table mean to foreign keys.
#[derive(Default)]
pub struct Touched {
    referred: Vec<(Link, Sorter)>,
    vacated: Vec<(Link, Vacated)>,
}

impl Touched {
    /// For a statement that `adds_rows` or not, and that may replace the values of the `replaced` columns.
    pub fn new(transaction: &Transaction, table: &Arc<Entry>, adds_rows: bool, replaced: &[usize]) -> Result<Self> {
        let (catalog, mut touched) = (transaction.catalog(), Self::default());
        for constraint in table.foreign_keys() {
            if adds_rows || constraint.columns.iter().any(|(column, _)| replaced.contains(column)) {
                touched
                    .referred
                    .push((catalog.link(table, constraint)?, Sorter::new(transaction.coordinator.store.blobs())));
            }
        }
        for (child, constraint) in catalog.referrers(table.id).filter(|_| !replaced.is_empty()) {
            let link = catalog.link(child, constraint)?;
            if link.parent_columns.iter().any(|column| replaced.contains(column)) {
                touched.vacated.push((link, Vacated::new()));
            }
        }
        Ok(touched)
    }

    pub fn of_write(transaction: &Transaction, table: &Arc<Entry>, write: &Write) -> Result<Self> {
        Self::new(transaction, table, !matches!(write.action, Action::Update | Action::Delete), &write.replaced)
    }

    /// Whether no change of the statement can concern a foreign key.
    pub fn is_unlinked(&self) -> bool {
        self.referred.is_empty() && self.vacated.is_empty()
    }

    pub fn may_vacate(&self) -> bool {
        !self.vacated.is_empty()
    }

    /// A row that came, went or changed.
    pub fn note(&mut self, old: Option<&[Datum]>, new: Option<&[Datum]>) -> Result<()> {
        for (link, referred) in &mut self.referred {
            let Some(key) = new.map(|new| sought(link, new)).transpose()?.flatten() else { continue };
            if old.map(|old| sought(link, old)).transpose()?.flatten().as_ref() != Some(&key) {
                referred.push(&key, &[], 1)?;
            }
        }
        let Some(old) = old else { return Ok(()) };
        for (link, vacated) in &mut self.vacated {
            let values = |datums: &[Datum]| Row::from_iter(link.parent_columns.iter().map(|column| datums[*column]));
            let (before, after) = (values(old), new.map(values));
            if before.iter().all(|value| !value.is_null()) && after.as_ref().is_none_or(|it| it[..] != before[..]) {
                vacated.insert(key::pack(before.iter()), after);
            }
        }
        Ok(())
    }
}

/// To be called once a statement's changes are staged. False if rows that an action changes have changed meanwhile, so
/// that the statement must be undone and run again.
pub fn enforce(session: &mut Session, touched: impl IntoIterator<Item = Touched>, watch: &mut Watch) -> Result<bool> {
    let mut waiting = VecDeque::from_iter(touched.into_iter().filter(|it| !it.is_unlinked()));
    let (mut referred, mut left) = (Vec::new(), Vec::new());
    while let Some(touched) = waiting.pop_front() {
        watch.check()?;
        referred.extend(touched.referred);
        for (link, vacated) in touched.vacated {
            let (deleted, updated): (Vacated, Vacated) = vacated.into_iter().partition(|(_, after)| after.is_none());
            for (reaction, keys) in [(link.constraint.on_delete, deleted), (link.constraint.on_update, updated)] {
                if keys.is_empty() {
                    continue;
                }
                if !matches!(reaction, Reaction::NoAction | Reaction::Restrict) {
                    let Some(more) = react(session, &link, reaction, &keys, watch)? else { return Ok(false) };
                    waiting.push_back(more);
                }
                // A default may be the very key that has gone.
                if !matches!(reaction, Reaction::Cascade | Reaction::SetNull) {
                    left.push((link.clone(), reaction, Vec::from_iter(keys.into_keys())));
                }
            }
        }
    }
    for (link, reaction, mut keys) in left {
        if reaction != Reaction::Restrict {
            keys = lookup::absent(&mut session.transaction, &link, keys.into_iter().map(Ok), watch)?;
        }
        checks::settle(session, &link, (Side::Parent, keys), reaction == Reaction::NoAction, watch)?;
    }
    for (link, keys) in referred {
        let keys = Snapshot { runs: keys.finish()? };
        let keys = lookup::absent_among(&mut session.transaction, &link, &keys, watch)?;
        checks::settle(session, &link, (Side::Child, keys), true, watch)?;
    }
    Ok(true)
}

/// Deletes or changes the rows that refer to `keys`. As in PostgreSQL, that takes no right to their table.
fn react(
    session: &mut Session,
    link: &Link,
    reaction: Reaction,
    keys: &Vacated,
    watch: &mut Watch,
) -> Result<Option<Touched>> {
    let rows =
        referring_rows(&mut session.transaction, link, &Vec::from_iter(keys.keys().cloned()), usize::MAX, watch)?;
    if rows.is_empty() {
        return Ok(Some(Touched::default()));
    }
    let (table, mut writer) = TableRows::open(session, link.child.id, session.context(Row::default(), true), "UPDATE")?;
    session.transaction.targets.extend(table.entry.written_collections());
    writer.touched = Touched::new(&session.transaction, &table.entry, false, &Vec::from_iter(0..table.arity()))?;
    let convert = |(part, (own, theirs)): (usize, (&usize, &usize))| {
        let (from, to) = (&link.parent.columns()[*theirs].ty, &table.entry.columns()[*own].ty);
        cast(Scalar::Column(part), from, to, CastContext::Assignment)
    };
    let conversions = Vec::from_iter(link.child_columns.iter().zip(&link.parent_columns).enumerate().map(convert));
    let mut arena = Arena::new();
    let changed = rows.iter().try_for_each(|(packed, count)| {
        arena.reset();
        let old = Vec::from_iter(row::iter(packed));
        let after = sought(link, &old)?.and_then(|key| keys.get(&key)?.as_ref()).map(|it| Vec::from_iter(it.iter()));
        if reaction == Reaction::Cascade && after.is_none() {
            return writer.change(Some(&old), None, count);
        }
        let (mut new, reset) = (old.clone(), &link.constraint.reset);
        for (column, conversion) in link.child_columns.iter().zip(&conversions) {
            new[*column] = match (reaction, &after) {
                (_, None) if !reset.is_empty() && !reset.contains(column) => continue,
                (Reaction::Cascade, Some(after)) => {
                    conversion.as_ref().map_err(Error::clone)?.eval(after, &Env::new(&table.context, &arena))?
                }
                (Reaction::SetDefault, _) => table.default(*column, &arena)?,
                _ => Datum::Null,
            };
        }
        table.complete(&mut new, &arena).and_then(|()| table.check(&new, &arena))?;
        writer.change(Some(&old), Some(&new), count)
    });
    let touched = std::mem::take(&mut writer.touched);
    let staged = changed.and_then(|()| writer.lock_and_stage(&table.entry, &mut session.transaction, false, watch));
    staged.map(|is_staged| is_staged.then_some(touched)).map_err(|error| as_seen_by(session, table.entry.id, error))
}

/// The detail of an error shows values of a table, which the role may not be allowed to read.
fn as_seen_by(session: &Session, table: Id, mut error: Error) -> Error {
    if !session
        .transaction
        .catalog()
        .get(table)
        .is_some_and(|it| session.authority().rights().has(Privilege::Select, it))
    {
        error.detail = None;
    }
    error
}
