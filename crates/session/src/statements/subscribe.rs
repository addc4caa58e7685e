//! SUBSCRIBE: a relation's changes, as rows.

use std::collections::VecDeque;
use std::time::Instant;

use freshet_batch::Rows;
use freshet_catalog::options::{boolean, pick};
use freshet_catalog::{SearchPath, Subscribed};
use freshet_coordinator::{Subscription, SubscriptionRequest, Waiter};
use freshet_expr::{Context, Env, SortKey};
use freshet_sql::ast;
use freshet_store::{BlobStore, Cursor, Run, Snapshot, Sorter};
use freshet_value::{
    Arena, Column, Datum, Diff, Error, KeyRange, Numeric, Order, Result, Row, SqlState, Timestamp, Type, key, row,
};

use crate::Session;
use crate::authority::Readership;
use crate::statements::as_of;
use crate::stream::Stream;
use crate::watch::Watch;

const CHUNK_BYTES: usize = 64 << 10;

pub struct SubscribePlan {
    query: Subscribed,
    layout: Layout,
    snapshot: bool,
    as_of: Option<as_of::Instant>,
    up_to: Option<as_of::Instant>,
}

/// What a subscription's rows look like.
#[derive(Clone)]
struct Layout {
    /// The relation's; with `upsert_keys`, its key first.
    columns: Vec<Column>,
    progress: bool,
    /// The number of key columns, under an envelope.
    upsert_keys: Option<usize>,
    /// Under ENVELOPE DEBEZIUM, `columns` has the others twice: as they were, and as they are.
    shows_before: bool,
    /// Of the changes at one time. It reads a change's row, and then its `mz_diff`.
    order: Vec<SortKey>,
}

impl SubscribePlan {
    pub fn bind(subscribe: &ast::Subscribe, names: SearchPath, parameters: &mut Vec<Type>) -> Result<Self> {
        let mut bind =
            |time: &Option<ast::Expr>| time.as_ref().map(|it| as_of::Instant::bind(it, parameters)).transpose();
        let (as_of, up_to) = (bind(&subscribe.as_of)?, bind(&subscribe.up_to)?);
        let mut query = Subscribed::new(&subscribe.source, names, parameters)?;
        if let Some(key) = &subscribe.upsert_key {
            query.order = key_first(key, &query.columns)?;
        }
        let mut columns: Vec<_> = query.order.iter().map(|column| query.columns[*column].clone()).collect();
        let [snapshot, progress] = pick(&subscribe.options, ["snapshot", "progress"])?;
        let (snapshot, progress) = (snapshot.map_or(Ok(true), boolean)?, progress.map_or(Ok(false), boolean)?);
        let upsert_keys = subscribe.upsert_key.as_ref().map(Vec::len);
        if let Some(keys) = upsert_keys.filter(|_| subscribe.shows_before) {
            let values = columns.split_off(keys);
            for prefix in ["before", "after"] {
                columns.extend(values.iter().map(|it| Column { name: format!("{prefix}_{}", it.name), ..it.clone() }));
            }
        }
        let sortable = [&columns[..], &[Column::new("mz_diff", Type::Int8)]].concat();
        let sort_key = |key: &ast::OrderKey| {
            let (value, _) = freshet_plan::bind::scalar(&key.expr, "", &sortable, None, "WITHIN TIMESTAMP ORDER BY")?;
            if value.as_literal().is_some() {
                return Err(Error::unsupported("a position in WITHIN TIMESTAMP ORDER BY").at(key.expr.position));
            }
            Ok(SortKey { value, order: Order { descending: key.descending, nulls_first: key.nulls_first } })
        };
        let order = subscribe.order_by.iter().map(sort_key).collect::<Result<_>>()?;
        let layout = Layout { columns, progress, upsert_keys, shows_before: subscribe.shows_before, order };
        Ok(Self { query, layout, snapshot, as_of, up_to })
    }

    pub fn columns(&self) -> Vec<Column> {
        let mut columns = vec![Column::new("mz_timestamp", Type::Numeric(None)).not_null()];
        columns.extend(self.layout.progress.then(|| Column::new("mz_progressed", Type::Bool).not_null()));
        columns.push(match self.layout.upsert_keys {
            Some(_) => Column::new("mz_state", Type::Text),
            None => Column::new("mz_diff", Type::Int8),
        });
        columns.extend(self.layout.columns.iter().map(|column| Column { nullable: true, ..column.clone() }));
        columns
    }
}

fn key_first(key: &[ast::Identifier], columns: &[Column]) -> Result<Vec<usize>> {
    let mut order = Vec::new();
    for ast::Identifier { text, position } in key {
        let found = columns.iter().position(|column| column.name == *text);
        let missing =
            || Error::new(SqlState::UNDEFINED_COLUMN, format!("column \"{text}\" does not exist")).at(*position);
        order.push(found.ok_or_else(missing)?);
    }
    let rest: Vec<_> = (0..columns.len()).filter(|column| !order.contains(column)).collect();
    Ok([order, rest].concat())
}

/// Nothing if the catalog has changed, so that the statement must be planned again.
pub fn subscribe(
    session: &mut Session,
    plan: &SubscribePlan,
    parameters: &Row,
    watch: &mut Watch,
) -> Result<Option<Stream>> {
    as_of::require_no_changes(session, "SUBSCRIBE")?;
    let time =
        |time: &Option<as_of::Instant>| time.as_ref().map(|it| it.evaluate(session, parameters, watch)).transpose();
    let (as_of, up_to) = (time(&plan.as_of)?.or(session.transaction.time()), time(&plan.up_to)?);
    let (query, named) = (plan.query.with_parameters(parameters), plan.query.inputs());
    let dataflow = watch.limits.plan(|| {
        session
            .planner()
            .historical(plan.as_of.is_some())
            .with_scope_for(&named, |scope| freshet_plan::plan_dataflow(query.relation(scope.catalog)?, &scope))
    })?;
    let request = SubscriptionRequest {
        cluster: session.planner().cluster_for(&Vec::from_iter(dataflow.sources()), &named)?,
        plan: dataflow,
        context: session.context(Row::default(), false),
        snapshot: plan.snapshot,
        as_of,
        query,
        catalog: session.transaction.changes.draft.base(),
        is_pinned: session.transaction.time().is_some(),
    };
    let Some(subscription) = Subscription::open(&session.coordinator, request, watch)? else { return Ok(None) };
    if let Some(up_to) = up_to.filter(|up_to| *up_to < subscription.as_of) {
        let message = format!("UP TO {up_to} is before the subscription's first time, {}", subscription.as_of);
        return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
    }
    Ok(Some(Stream::subscription(Feed {
        blobs: session.coordinator.store.blobs().clone(),
        layout: plan.layout.clone(),
        context: session.context(Row::default(), false),
        up_to: up_to.unwrap_or(Timestamp::MAX),
        runs: VecDeque::new(),
        reading: None,
        upper: subscription.as_of,
        announced: None,
        subscription,
        readership: session.authority().readership(named),
    })))
}

/// Turns a subscription's deliveries into rows.
pub struct Feed {
    subscription: Subscription,
    readership: Readership,
    blobs: BlobStore,
    layout: Layout,
    context: Context,
    up_to: Timestamp,
    /// Delivered and not yet read.
    runs: VecDeque<Run>,
    reading: Option<Reading>,
    /// Everything before it has been delivered.
    upper: Timestamp,
    /// The time in the last progress row.
    announced: Option<Timestamp>,
}

/// A key, and the two sides of [`Layout::upsert`].
type Group = (Vec<u8>, [(Vec<u8>, Diff); 2]);

/// The changes at one time.
struct Reading {
    time: Timestamp,
    cursor: Cursor,
    /// Keeps the cursor's blobs.
    _changes: Snapshot,
}

impl Feed {
    /// The next rows; or nothing, at `deadline` or after UP TO.
    pub fn next(&mut self, deadline: Option<Instant>, watch: &mut Watch) -> Result<Option<Rows>> {
        loop {
            let mut rows = Rows::new();
            while rows.bytes() < CHUNK_BYTES && self.read(&mut rows)? {}
            if self.layout.progress && self.reading.is_none() && self.announced.replace(self.upper) != Some(self.upper)
            {
                rows.push(&self.layout.row(self.upper, None, &[]), 1);
            }
            if !rows.is_empty() || self.upper >= self.up_to {
                return Ok(Some(rows).filter(|rows| !rows.is_empty()));
            }
            watch.check()?;
            watch.client.flush()?;
            let ticking = self.layout.progress || self.up_to < Timestamp::MAX;
            let Some(delivery) = self.subscription.next(deadline, ticking, watch)? else { return Ok(None) };
            self.readership.check()?;
            self.runs.extend(delivery.runs.into_iter().filter(|run| *run.times().start() < self.up_to));
            self.upper = delivery.upper.min(self.up_to);
            if self.runs.is_empty()
                && !self.layout.progress
                && deadline.is_some_and(|deadline| deadline <= Instant::now())
            {
                return Ok(None);
            }
        }
    }

    /// Adds the next change, if one has been delivered.
    fn read(&mut self, rows: &mut Rows) -> Result<bool> {
        loop {
            if let Some(Reading { time, cursor, .. }) = &mut self.reading {
                match cursor.next()? {
                    Some((_, packed, _)) if row::is_error(packed) => {
                        return row::as_error(packed).map_or(Ok(true), Err);
                    }
                    Some((_, packed, _)) if self.layout.upsert_keys.is_some() => rows.push(packed, 1),
                    Some((_, packed, diff)) => rows.push(&self.layout.row(*time, Some(Datum::Int(diff)), packed), 1),
                    None => self.reading = None,
                }
                if self.reading.is_some() {
                    return Ok(true);
                }
            }
            let Some(time) = self.runs.front().map(|run| *run.times().start()) else { return Ok(false) };
            let count = self.runs.iter().take_while(|run| *run.times().start() == time).count();
            let mut changes = Snapshot { runs: self.runs.drain(..count).collect() };
            if let Some(keys) = self.layout.upsert_keys {
                changes = self.layout.upserts(&self.blobs, &changes, time, keys)?;
            } else if !self.layout.order.is_empty() {
                changes = self.layout.ordered(&self.blobs, &changes, &self.context)?;
            }
            let cursor = changes.read_at(&self.blobs, Timestamp::MAX, &KeyRange::all())?;
            self.reading = Some(Reading { time, cursor, _changes: changes });
        }
    }
}

impl Layout {
    /// A change, or with none, a progress row.
    fn row(&self, time: Timestamp, change: Option<Datum>, packed: &[u8]) -> Vec<u8> {
        let leading = [Datum::Numeric(Numeric::new(time.0 as i64, 0))].into_iter();
        let leading =
            leading.chain(self.progress.then_some(Datum::Bool(change.is_none()))).chain([change.unwrap_or_default()]);
        let values = row::iter(packed).chain(std::iter::repeat(Datum::Null)).take(self.columns.len());
        row::pack(leading.chain(values))
    }

    /// The same changes, under keys that put them in `order`.
    fn ordered(&self, blobs: &BlobStore, changes: &Snapshot, context: &Context) -> Result<Snapshot> {
        let (mut cursor, mut sorted) = (changes.read_at(blobs, Timestamp::MAX, &KeyRange::all())?, Sorter::new(blobs));
        while let Some((_, packed, diff)) = cursor.next()? {
            row::as_error(packed).map_or(Ok(()), Err)?;
            let (arena, mut encoded) = (Arena::new(), Vec::new());
            let datums = Vec::from_iter(row::iter(packed).take(self.columns.len()).chain([Datum::Int(diff)]));
            for part in &self.order {
                key::push(&mut encoded, part.value.eval(&datums, &Env::new(context, &arena))?, part.order);
            }
            sorted.push(&encoded, packed, diff)?;
        }
        Ok(Snapshot { runs: sorted.finish()? })
    }

    /// The row for a key, given a row of it that went and one that came, each with the number of such.
    fn upsert(&self, time: Timestamp, keys: usize, [(old, removed), (new, added)]: &[(Vec<u8>, Diff); 2]) -> Vec<u8> {
        let (state, sides) = match (added, removed) {
            (1, 0) if self.shows_before => ("insert", [&[][..], new]),
            (1, 0 | 1) => ("upsert", [&old[..], new]),
            (0, 1) => ("delete", [&old[..], &[]]),
            _ => ("key_violation", [&[][..], &[]]),
        };
        let sides = &sides[usize::from(!self.shows_before)..];
        let width = (self.columns.len() - keys) / sides.len();
        let values =
            sides.iter().flat_map(|side| row::iter(side).skip(keys).chain(std::iter::repeat(Datum::Null)).take(width));
        let packed = row::pack(row::iter(if *added > 0 { new } else { old }).take(keys).chain(values));
        self.row(time, Some(Datum::Text(state)), &packed)
    }

    /// The finished rows, one for each key that has changed.
    fn upserts(&self, blobs: &BlobStore, changes: &Snapshot, time: Timestamp, keys: usize) -> Result<Snapshot> {
        let whole = |snapshot: &Snapshot| snapshot.read_at(blobs, Timestamp::MAX, &KeyRange::all());
        let (mut cursor, mut by_key) = (whole(changes)?, Sorter::new(blobs));
        while let Some((_, packed, diff)) = cursor.next()? {
            row::as_error(packed).map_or(Ok(()), Err)?;
            by_key.push(&key::pack(row::iter(packed).take(keys)), packed, diff)?;
        }
        let by_key = Snapshot { runs: by_key.finish()? };
        let (mut cursor, mut finished) = (whole(&by_key)?, Sorter::new(blobs));
        let mut group: Option<Group> = None;
        loop {
            let next = cursor.next()?;
            if let Some((key, sides)) = group.take_if(|(key, _)| next.is_none_or(|(next, ..)| next != key)) {
                finished.push(&key, &self.upsert(time, keys, &sides), 1)?;
            }
            let Some((key, packed, diff)) = next else { return Ok(Snapshot { runs: finished.finish()? }) };
            let (_, sides) = group.get_or_insert_with(|| (key.to_vec(), Default::default()));
            let (sample, count) = &mut sides[usize::from(diff > 0)];
            packed.clone_into(sample);
            *count += diff.abs();
        }
    }
}
