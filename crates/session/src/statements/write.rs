//! INSERT, UPDATE, DELETE and MERGE: a query says which rows to change, and the session sorts them into the transaction.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use freshet_batch::Rows;
use freshet_catalog::Entry;
use freshet_coordinator::Waiter;
use freshet_expr::{Env, Scalar, Volatility};
use freshet_plan::{Action, ColumnDefault, Source, Write};
use freshet_query::StoredSources;
use freshet_store::{Snapshot, Sorter};
use freshet_value::{Arena, Datum, Diff, Error, KeyRange, Result, Row, SqlState, Timestamp, row};

use crate::Session;
use crate::planning::planner::Planned;
use crate::references::{Touched, enforce};
use crate::statements::Outcome;
use crate::statements::catch_up::{catch_up, may_catch_up, seen_by_statement};
use crate::statements::select::{context_for, select};
use crate::statements::table_writer::{TableRows, TableWriter};
use crate::statements::upsert::{Resolution, Upsert};
use crate::stream::Stream;
use crate::transaction::Transaction;
use crate::watch::Watch;

/// RETURNING rows wait in memory until their statement has succeeded.
const MAX_RETURNING_BYTES: usize = 1 << 30;
/// A quicker statement that is overtaken is just run again.
const LONG_STATEMENT: Duration = Duration::from_millis(50);

struct Change<'a> {
    write: &'a Write,
    table: &'a TableRows,
    writer: TableWriter,
    upsert: Option<Upsert<'a>>,
    /// The columns that may be generated, in the order of their flags.
    serials: Vec<usize>,
    affected: Diff,
    returned: Rows,
}

/// A write's changes, before the transaction has them.
pub struct Computed {
    pub table: TableRows,
    pub writer: TableWriter,
    affected: Diff,
    pub returned: Rows,
}

/// Nothing if the catalog or the rows have changed, so that the statement must be planned and run again.
pub fn run(
    session: &mut Session,
    write: &Write,
    planned: &Planned,
    parameters: &Row,
    watch: &mut Watch,
) -> Result<Option<Outcome>> {
    let Some(Computed { table, mut writer, mut affected, returned }) =
        compute(session, (write, planned), parameters, false, watch)?
    else {
        return Ok(None);
    };
    if let Some(replaced) = writer.replaced.take()
        && is_any_replaced_twice(&session.transaction, &table.entry, &Snapshot { runs: replaced.finish()? })?
    {
        return Err(Error::new(SqlState::CARDINALITY_VIOLATION, "MERGE command cannot affect row a second time")
            .with_hint("Let at most one row of the source match each row of the table."));
    }
    let touched = std::mem::take(&mut writer.touched);
    let catches_up = matches!(write.action, Action::Update | Action::Delete)
        && write.returning.is_empty()
        && touched.is_unlinked()
        && watch.limits.began.elapsed() >= LONG_STATEMENT
        && planned.plan.rowwise_source() == Some(Source::Stored(table.entry.id))
        && may_catch_up(&session.transaction, &table.entry, watch);
    let seen = catches_up.then(|| seen_by_statement(&session.transaction, table.entry.id)).flatten();
    let before = touched.may_vacate().then(|| session.transaction.changes.clone());
    if !writer.lock_and_stage(&table.entry, &mut session.transaction, seen.is_some(), watch)?
        || !enforce(session, [touched], watch)?
    {
        before.into_iter().for_each(|before| session.transaction.changes = before);
        return Ok(None);
    }
    if let Some(seen) = seen {
        let (context, coordinator) = (context_for(session, planned, parameters, true), session.coordinator.clone());
        let mut arena = Arena::new();
        catch_up(&mut session.transaction, &table.entry, seen, watch, |transaction, rows, sign, watch| {
            let (snapshots, live_keys) = (&BTreeMap::from([(table.entry.id, rows)]), &BTreeMap::new());
            let sources =
                StoredSources { blobs: coordinator.store.blobs(), time: Timestamp::MAX, snapshots, live_keys };
            let mut change = Change::new(write, &table, TableWriter::new(&table.entry, &transaction.coordinator), None);
            freshet_query::run(&planned.plan, &context, &sources, &|| watch.limits.check(), &mut |packed, count| {
                arena.reset();
                change.apply(packed, sign * count, &arena)
            })?;
            affected += change.affected;
            change.writer.stage(&table.entry, transaction)
        })?;
    }
    Ok(Some(outcome(write, affected, returned)))
}

fn command(action: &Action) -> &'static str {
    match action {
        Action::Insert { .. } => "INSERT",
        Action::Update => "UPDATE",
        Action::Delete => "DELETE",
        Action::Merge(_) => "MERGE",
    }
}

fn outcome(write: &Write, affected: Diff, returned: Rows) -> Outcome {
    let command = command(&write.action);
    let tag = if command == "INSERT" { format!("INSERT 0 {affected}") } else { format!("{command} {affected}") };
    if write.returning.is_empty() { Outcome::Done(tag) } else { Outcome::Rows(Stream::of(returned), Some(tag)) }
}

impl Computed {
    pub fn take_outcome(&mut self, write: &Write) -> Outcome {
        outcome(write, self.affected, std::mem::take(&mut self.returned))
    }
}

/// Whether `replaced` has a row more often than the table does.
pub fn is_any_replaced_twice(transaction: &Transaction, table: &Entry, replaced: &Snapshot) -> Result<bool> {
    let (blobs, mut repeated) = (transaction.coordinator.store.blobs(), HashMap::new());
    let mut cursor = replaced.read_at(blobs, Timestamp::MAX, &KeyRange::all())?;
    while let Some((_, packed, count)) = cursor.next()? {
        repeated.extend((count > 1).then(|| (packed.to_vec(), count)));
    }
    if repeated.is_empty() || table.primary_key().is_some() {
        return Ok(!repeated.is_empty());
    }
    let mut seen = transaction.committed(table.id);
    seen.snapshot.runs.extend(transaction.own_runs(table.id));
    let mut cursor = seen.snapshot.read_at(blobs, seen.time, &KeyRange::all())?;
    while let Some((_, packed, count)) = cursor.next()? {
        repeated.get_mut(packed).into_iter().for_each(|excess| *excess -= count);
    }
    Ok(repeated.values().any(|excess| *excess > 0))
}

/// Nothing if the statement must be planned again. With `lists_replaced`, the writer keeps the rows that go.
pub fn compute(
    session: &mut Session,
    (write, planned): (&Write, &Planned),
    parameters: &Row,
    lists_replaced: bool,
    watch: &mut Watch,
) -> Result<Option<Computed>> {
    let on_conflict = if let Action::Insert { on_conflict } = &write.action { on_conflict.as_ref() } else { None };
    let checks =
        write.table.table.iter().flat_map(|rules| rules.checks.iter().map(|(_, check)| check).chain(&rules.domains));
    let mut own_scalars = checks.chain(write.returning.iter().map(|(_, value)| value));
    let is_impure = |scalar: &Scalar| scalar.volatility() != Volatility::Immutable;
    let context = session.context(parameters.clone(), on_conflict.is_some() || own_scalars.any(is_impure));
    let (table, mut writer) = TableRows::open(session, write.table.id, context, command(&write.action))?;
    writer.touched = Touched::of_write(&session.transaction, &table.entry, write)?;
    let lists_replaced = lists_replaced || matches!(write.action, Action::Merge(_));
    writer.replaced = lists_replaced.then(|| Sorter::new(session.coordinator.store.blobs()));
    // The rows that refer to a key may have to be found by a scan, which is judged narrowly only if it has a time.
    if writer.touched.may_vacate() && !session.transaction.pin_as_planned(watch)? {
        return Ok(None);
    }
    session.transaction.targets.extend(table.entry.written_collections());
    let Some(rows) =
        select(session, planned, parameters, session.transaction.purpose_of_writing(write.table.id), watch)?
    else {
        return Ok(None);
    };
    let upsert = match on_conflict
        .map(|on_conflict| Upsert::open(&mut session.transaction, &table, on_conflict, watch))
        .transpose()?
    {
        Some(None) => return Ok(None),
        upsert => upsert.flatten(),
    };

    let mut change = Change::new(write, &table, writer, upsert);
    let mut arena = Arena::new();
    rows.drain(watch, |packed, count, watch| {
        // Copies of a row part ways if each gets a number of its own, or meets the one before it.
        let one_by_one = !matches!(write.action, Action::Update | Action::Delete)
            && (change.upsert.is_some() || !change.serials.is_empty());
        for repeat in 0..if one_by_one { count } else { 1 } {
            arena.reset();
            change.apply(packed, if one_by_one { 1 } else { count }, &arena)?;
            if repeat % 1024 == 1023 {
                watch.check()?;
            }
        }
        Ok(())
    })?;

    let Change { writer, upsert, affected, returned, .. } = change;
    upsert.into_iter().flat_map(Upsert::into_reads).for_each(|read| session.transaction.reads.record(read));
    Ok(Some(Computed { table, writer, affected, returned }))
}

impl<'t> Change<'t> {
    fn new(write: &'t Write, table: &'t TableRows, writer: TableWriter, upsert: Option<Upsert<'t>>) -> Self {
        let defaults = table.rules().defaults.iter().enumerate();
        let serials = defaults.filter(|(_, it)| matches!(it, ColumnDefault::Serial { .. })).map(|(column, _)| column);
        Self { write, table, writer, upsert, serials: serials.collect(), affected: 0, returned: Rows::new() }
    }

    fn apply<'a>(&mut self, packed: &'a [u8], count: Diff, arena: &'a Arena) -> Result<()>
    where
        't: 'a,
    {
        let (table, arity) = (self.table, self.table.arity());
        let mut datums = bumpalo::collections::Vec::with_capacity_in(2 * arity + 1, arena);
        datums.extend(row::iter(packed));
        let action = match &self.write.action {
            Action::Merge(actions) => datums.last().and_then(|it| actions.get(it.as_int()? as usize)),
            action => Some(action),
        };
        let has_old_row = !matches!(self.write.action, Action::Insert { .. });
        let (old, rest) = datums.split_at_mut(if has_old_row { arity } else { 0 });
        match action {
            Some(Action::Insert { .. }) => {
                let (new, flags) = rest.split_at_mut(arity);
                for (column, _) in self.serials.iter().zip(flags.iter()).filter(|(_, flag)| **flag == Datum::Bool(true))
                {
                    new[*column] = table.default(*column, arena)?;
                }
                table.complete(new, arena).and_then(|()| table.check(new, arena))?;
                let more = flags.get(self.serials.len()..).unwrap_or_default();
                match self.upsert.as_mut().map_or(Ok(Resolution::Added), |upsert| upsert.resolve(new, more, arena))? {
                    Resolution::Dropped => return Ok(()),
                    Resolution::Added => self.writer.change(None, Some(new), count)?,
                    Resolution::Replaces(old) => self.writer.change(Some(&old), Some(new), count)?,
                }
            }
            Some(Action::Update) => {
                let new = &mut rest[..arity];
                table.complete(new, arena).and_then(|()| table.check(new, arena))?;
                self.writer.change(Some(old), Some(new), count)?;
            }
            Some(Action::Delete) => self.writer.change(Some(old), None, count)?,
            Some(Action::Merge(_)) | None => return Err(Error::internal("a row of MERGE has no action")),
        }
        self.affected = self.affected.saturating_add(count);
        if !self.write.returning.is_empty() {
            let env = Env::new(&table.context, arena);
            let values = self.write.returning.iter().map(|(_, value)| value.eval(&datums, &env));
            self.returned.push(&values.collect::<Result<Row>>()?, count);
            if self.returned.bytes() > MAX_RETURNING_BYTES {
                let message = format!("RETURNING gives more than {} MiB", MAX_RETURNING_BYTES >> 20);
                return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
            }
        }
        Ok(())
    }
}
