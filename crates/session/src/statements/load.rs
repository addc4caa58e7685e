//! Statements that fill a table: COPY FROM and CREATE TABLE AS.

use freshet_catalog::{Entry, Privilege};
use freshet_connect::s3::{Direction, Import};
use freshet_coordinator::Waiter;
use freshet_expr::Env;
use freshet_format::{TakeRow, copy};
use freshet_plan::{Query, bind};
use freshet_sql::ast::{Expr, Identifier, Name, NamedOption, S3Place};
use freshet_value::{Arena, Datum, Diff, Error, Id, Interval, Result, Row, SqlState, Type, row};

use crate::Session;
use crate::references::{Touched, enforce};
use crate::statements::bucket::Bucket;
use crate::statements::select::select;
use crate::statements::spool::Spool;
use crate::statements::table_writer::TableRows;
use crate::transaction::Transaction;
use crate::watch::Watch;

pub fn copy_from(
    session: &mut Session,
    name: &Name,
    listed: &[Identifier],
    (options, place): (&[NamedOption], Option<&S3Place>),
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
    writer.forgo_locks();
    let mut given = listed_columns(&table.entry, listed)?;
    if let Some((name, _)) = listed.iter().zip(&given).find(|(_, column)| table.is_generated(**column)) {
        let message = format!("column \"{}\" is a generated column, which COPY cannot fill", name.text);
        return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message).at(name.position));
    }
    given.retain(|column| !table.is_generated(*column));
    let missing: Vec<_> = (0..table.arity()).filter(|column| !given.contains(column)).collect();
    let is_whole = missing.is_empty() && given.is_sorted() && !table.rounds();
    let mut columns: Vec<_> = given.iter().map(|column| table.entry.columns()[*column].clone()).collect();
    let bucket = place.map(|place| Bucket::new(session, place, options, &["files", "pattern"])).transpose()?;
    let options = copy::Options::for_reading(bucket.as_ref().map_or(options, |it| &it.options), &columns)?;
    // The reader knows no fields of an interval, and so passes these on as text.
    let with_fields = if options.is_binary() { &[][..] } else { &table.rules().interval_fields };
    for (column, _) in columns.iter_mut().zip(&given).filter(|(_, at)| with_fields.iter().any(|it| it.0 == **at)) {
        column.ty = Type::Text;
    }
    if options.freeze {
        check_freezable(&session.transaction, &table.entry)?;
    }
    let bind = |filter| {
        let (name, columns) = (table.entry.name(), table.entry.columns());
        bind::scalar_in(&session.names(), filter, (name, columns), Some(&Type::Bool), "COPY FROM WHERE conditions")
    };
    let filter = filter.map(bind).transpose()?;
    let (is_listed, zone) = (!listed.is_empty(), session.time_zone().clone());
    let intake = copy::Intake { options, table: table.entry.name().into(), columns, is_listed, zone };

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
            for &(column, [first, last]) in with_fields {
                if let Datum::Text(text) = whole[column] {
                    whole[column] = Datum::Interval(Interval::parse_fields(text, first, last)?);
                }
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
    match bucket {
        Some(bucket) => read_bucket(session, bucket, intake, watch, &mut add)?,
        None => read_client(session, &intake, watch, &mut add)?,
    }
    let touched = std::mem::take(&mut writer.touched);
    writer.stage(&table.entry, &mut session.transaction)?;
    // New rows set off no action, so this needs no second run.
    enforce(session, [touched], watch)?;
    Ok(format!("COPY {total}"))
}

fn read_client(session: &Session, intake: &copy::Intake, watch: &mut Watch, add: &mut TakeRow) -> Result<()> {
    watch.client.begin_copy_in(crate::Format::of_copy(&intake.options), intake.columns.len())?;
    let mut receive = |take: &mut dyn FnMut(&[u8]) -> Result<()>| {
        while let Some(data) = watch.client.copy_data()? {
            take(data)?;
            watch.check()?;
        }
        Ok::<_, Error>(())
    };
    if intake.options.is_parquet() {
        let mut spool = Spool::new(session.coordinator.store.blobs());
        return receive(&mut |data| spool.push(data)).and_then(|()| intake.read(&spool, add));
    }
    let mut reader = intake.reader();
    receive(&mut |data| reader.feed(data, add)).and_then(|()| reader.finish(add))
}

fn read_bucket(
    session: &Session,
    bucket: Bucket,
    intake: copy::Intake,
    watch: &mut Watch,
    add: &mut TakeRow,
) -> Result<()> {
    let (table, import) = (intake.table.clone(), Import { intake, choice: bucket.choice()? });
    bucket.transfer(session, Direction::Import(import), watch, |file, rows| {
        let added = rows.iter().try_for_each(|(packed, _)| add(&Vec::from_iter(row::iter(packed))));
        added.map_err(|error| error.with_context(format!("COPY {table}, in {file}")))
    })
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
