//! INSERT, UPDATE and DELETE: a query says which rows to change, and the session sorts them into the transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_batch::Rows;
use freshet_coordinator::Waiter;
use freshet_expr::{Env, Scalar, Volatility};
use freshet_plan::{Action, ColumnDefault, Source, Write};
use freshet_query::StoredSources;
use freshet_value::{Arena, Datum, Diff, Error, Result, Row, SqlState, Timestamp, row};

use crate::Session;
use crate::planning::planner::Planned;
use crate::statements::Outcome;
use crate::statements::catch_up::{catch_up, may_catch_up, seen_by_statement};
use crate::statements::select::{context_for, select};
use crate::statements::table_writer::{TableRows, TableWriter};
use crate::statements::upsert::Upsert;
use crate::stream::Stream;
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

/// Nothing if the catalog or the rows have changed, so that the statement must be planned and run again.
pub fn run(
    session: &mut Session,
    write: &Write,
    planned: &Planned,
    parameters: &Row,
    watch: &mut Watch,
) -> Result<Option<Outcome>> {
    let (command, on_conflict) = match &write.action {
        Action::Insert { on_conflict } => ("INSERT", on_conflict.as_ref()),
        Action::Update => ("UPDATE", None),
        Action::Delete => ("DELETE", None),
    };
    let checks = write.table.table.iter().flat_map(|rules| &rules.checks).map(|(_, check)| check);
    let mut own_scalars = checks.chain(write.returning.iter().map(|(_, value)| value));
    let is_impure = |scalar: &Scalar| scalar.volatility() != Volatility::Immutable;
    let context = session.context(parameters.clone(), on_conflict.is_some() || own_scalars.any(is_impure));
    let (table, writer) = TableRows::open(session, write.table.id, context, command)?;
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
        let one_by_one = command == "INSERT" && (change.upsert.is_some() || !change.serials.is_empty());
        for repeat in 0..if one_by_one { count } else { 1 } {
            arena.reset();
            change.apply(packed, if one_by_one { 1 } else { count }, &arena)?;
            if repeat % 1024 == 1023 {
                watch.check()?;
            }
        }
        Ok(())
    })?;

    let Change { writer, upsert, mut affected, returned, .. } = change;
    upsert.into_iter().flat_map(Upsert::into_reads).for_each(|read| session.transaction.reads.record(read));
    let catches_up = command != "INSERT"
        && write.returning.is_empty()
        && watch.limits.began.elapsed() >= LONG_STATEMENT
        && planned.plan.rowwise_source() == Some(Source::Stored(table.entry.id))
        && may_catch_up(&session.transaction, &table.entry, watch);
    let seen = catches_up.then(|| seen_by_statement(&session.transaction, table.entry.id)).flatten();
    if !writer.lock_and_stage(&table.entry, &mut session.transaction, seen.is_some(), watch)? {
        return Ok(None);
    }
    if let Some(seen) = seen {
        let (context, coordinator) = (context_for(session, planned, parameters, true), session.coordinator.clone());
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
    let tag = if command == "INSERT" { format!("INSERT 0 {affected}") } else { format!("{command} {affected}") };
    Ok(Some(if write.returning.is_empty() {
        Outcome::Done(tag)
    } else {
        Outcome::Rows(Stream::of(returned), Some(tag))
    }))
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
        let mut datums = bumpalo::collections::Vec::from_iter_in(row::iter(packed), arena);
        match &self.write.action {
            Action::Insert { .. } => {
                for (flag, column) in self.serials.iter().enumerate() {
                    if datums[arity + flag] == Datum::Bool(true) {
                        datums[*column] = table.default(*column, arena)?;
                    }
                }
                table.round(&mut datums[..arity])?;
                table.check(&datums[..arity], arena)?;
                if let Some(upsert) = &mut self.upsert
                    && !upsert.resolve(&mut datums[..arity], &mut self.writer, arena)?
                {
                    return Ok(());
                }
                self.writer.push(&datums[..arity], count)?;
            }
            Action::Update => {
                table.round(&mut datums[arity..2 * arity])?;
                table.check(&datums[arity..2 * arity], arena)?;
                self.writer.push(&datums[..arity], -count)?;
                self.writer.push(&datums[arity..2 * arity], count)?;
            }
            Action::Delete => self.writer.push(&datums[..arity], -count)?,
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
