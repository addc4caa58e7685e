//! Statements that fill a table: COPY FROM and CREATE TABLE AS.

use freshet_catalog::{Entry, Privilege};
use freshet_coordinator::Waiter;
use freshet_expr::Env;
use freshet_format::copy;
use freshet_plan::{Query, bind};
use freshet_sql::ast::{Expr, Identifier, Name, NamedOption};
use freshet_value::{Arena, Datum, Diff, Error, Id, Result, Row, SqlState, Type, row};

use crate::Session;
use crate::references::{Touched, enforce};
use crate::statements::select::select;
use crate::statements::table_writer::TableRows;
use crate::transaction::Transaction;
use crate::watch::Watch;

pub fn copy_from(
    session: &mut Session,
    name: &Name,
    listed: &[Identifier],
    options: &[NamedOption],
    filter: Option<&Expr>,
    watch: &mut Watch,
) -> Result<String> {
    let (table, mut writer) = TableRows::open(
        session,
        session.names().item_for(Privilege::Insert, name)?.id,
        session.context(Row::default(), true),
        "COPY FROM",
    )?;
    writer.touched = Touched::new(&session.transaction, &table.entry, true, &[])?;
    let mut given = listed_columns(&table.entry, listed)?;
    if let Some((name, _)) = listed.iter().zip(&given).find(|(_, column)| table.is_generated(**column)) {
        let message = format!("column \"{}\" is a generated column, which COPY cannot fill", name.text);
        return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message).at(name.position));
    }
    given.retain(|column| !table.is_generated(*column));
    let missing: Vec<_> = (0..table.arity()).filter(|column| !given.contains(column)).collect();
    let is_whole = missing.is_empty() && given.is_sorted() && !table.rounds();
    let columns: Vec<_> = given.iter().map(|column| table.entry.columns()[*column].clone()).collect();
    let options = copy::Options::for_reading(options, &columns)?;
    if options.freeze {
        check_freezable(&session.transaction, &table.entry)?;
    }
    let bind = |filter| {
        let (name, columns) = (table.entry.name(), table.entry.columns());
        bind::scalar(filter, name, columns, Some(&Type::Bool), "COPY FROM WHERE conditions")
    };
    let filter = filter.map(bind).transpose()?;
    watch.client.begin_copy_in(crate::Format::of_copy(&options), columns.len())?;

    let mut reader = copy::Reader::new(options, table.entry.name(), columns, session.time_zone().clone());
    let (mut arena, mut total) = (Arena::new(), 0u64);
    let mut add = |datums: &[Datum]| {
        arena.reset();
        let whole = if is_whole {
            datums
        } else {
            let whole = arena.alloc_slice_fill_default(table.arity());
            given.iter().zip(datums).for_each(|(column, datum)| whole[*column] = *datum);
            for column in &missing {
                whole[*column] = table.default(*column, &arena)?;
            }
            table.complete(whole, &arena)?;
            whole
        };
        if let Some((filter, _)) = &filter
            && filter.eval(whole, &Env::new(&table.context, &arena))? != Datum::Bool(true)
        {
            return Ok(());
        }
        total += 1;
        table.check(whole, &arena).and_then(|()| writer.change(None, Some(whole), 1))
    };
    while let Some(data) = watch.client.copy_data()? {
        reader.feed(data, &mut add)?;
        watch.check()?;
    }
    reader.finish(&mut add)?;
    let touched = std::mem::take(&mut writer.touched);
    writer.stage(&table.entry, &mut session.transaction)?;
    // New rows set off no action, so this needs no second run.
    enforce(session, [touched], watch)?;
    Ok(format!("COPY {total}"))
}

/// CREATE TABLE AS. The transaction has its time. Returns the number of rows.
pub fn fill(session: &mut Session, table: Id, query: Query, watch: &mut Watch) -> Result<Diff> {
    let (table, mut writer) = TableRows::open(session, table, Default::default(), "CREATE TABLE AS")?;
    let purpose = session.transaction.purpose_of_writing(table.entry.id);
    // The catalog is pinned, but the transaction may have outlived an index.
    let rows = loop {
        let planned = watch.limits.plan(|| session.planner().plan_query(query.clone()))?;
        if let Some(rows) = select(session, &planned, &Row::default(), purpose, watch)? {
            break rows;
        }
    };
    let mut total = 0;
    rows.drain(watch, |packed, count, _| {
        total += count;
        writer.push(&row::iter(packed).collect::<Vec<_>>(), count)
    })?;
    writer.stage(&table.entry, &mut session.transaction)?;
    Ok(total)
}

/// The places of the columns named, or of all if none is.
fn listed_columns(table: &Entry, names: &[Identifier]) -> Result<Vec<usize>> {
    let mut places = Vec::new();
    for name in names {
        let place = table.column(name)?;
        if places.contains(&place) {
            let message = format!("column \"{}\" specified more than once", name.text);
            return Err(Error::new(SqlState::DUPLICATE_COLUMN, message).at(name.position));
        }
        places.push(place);
    }
    Ok(if names.is_empty() { (0..table.columns().len()).collect() } else { places })
}

/// FREEZE promises rows that need no later pass, which is so of all rows here, on a condition.
fn check_freezable(transaction: &Transaction, table: &Entry) -> Result<()> {
    if transaction.is_committed(table.id) && !transaction.changes.truncated.contains(&table.id) {
        let message = format!("COPY FREEZE needs {} to be created or truncated in its transaction", table.describe());
        return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint("Leave FREEZE out: the load is as fast without it."));
    }
    Ok(())
}
