//! Reading the two tables of a foreign key, as the transaction sees them.

use std::sync::Arc;

use freshet_batch::Rows;
use freshet_catalog::Link;
use freshet_coordinator::{Extent, RowKey, Seen, Span, TableRead, Waiter};
use freshet_expr::{Env, Scalar, SortKey};
use freshet_store::{Snapshot, Sorter};
use freshet_value::{Arena, Datum, Diff, Id, KeyRange, Order, Result, Timestamp, key, row};

use crate::statements::table_writer::PLAIN_CONTEXT;
use crate::transaction::Transaction;

/// So many keys are looked up one by one. The others are sought by one cursor.
const FEW_KEYS: usize = 64;
/// Past so many, a read is remembered as one of all keys.
const MOST_REMEMBERED: usize = 4096;
const ROWS_BETWEEN_CHECKS: usize = 4096;

/// A value of the parent's key, encoded. Lists of them are in order.
pub type Key = Vec<u8>;

/// The key that a row of the child refers to, if any. Under MATCH FULL it may have a NULL, as no row of the parent does.
pub fn sought(link: &Link, datums: &[Datum]) -> Result<Option<Key>> {
    let nulls = link.child_columns.iter().filter(|column| datums[**column].is_null()).count();
    if nulls == link.child_columns.len() || nulls > 0 && !link.constraint.is_full {
        return Ok(None);
    }
    let (arena, mut encoded) = (Arena::new(), Key::new());
    for part in &link.sought {
        key::push(&mut encoded, part.eval(datums, &Env::new(&PLAIN_CONTEXT, &arena))?, Order::ASCENDING);
    }
    Ok(Some(encoded))
}

/// A collection as others have left it, and with the transaction's own changes.
pub struct Visible {
    id: Id,
    seen: Seen,
    pub rows: Snapshot,
}

impl Visible {
    pub fn new(transaction: &Transaction, id: Id) -> Self {
        let seen = transaction.committed(id);
        Self { id, rows: Snapshot { runs: [seen.snapshot.runs.clone(), transaction.own_runs(id)].concat() }, seen }
    }

    pub fn record(self, transaction: &mut Transaction, extent: impl FnOnce(Seen) -> Extent) {
        if transaction.is_committed(self.id) {
            let (time, version) = (self.seen.time, self.seen.version);
            transaction.reads.record(TableRead { table: self.id, time, version, extent: extent(self.seen) });
        }
    }
}

/// Those of `keys` that the parent lacks. The others must stay until the commit.
pub fn absent(
    transaction: &mut Transaction,
    link: &Link,
    keys: impl Iterator<Item = Result<Key>>,
    waiter: &mut dyn Waiter,
) -> Result<Vec<Key>> {
    let (parent, blobs) =
        (Visible::new(transaction, link.constraint.key), transaction.coordinator.store.blobs().clone());
    let read = |range: &KeyRange| parent.rows.read_at(&blobs, parent.seen.time, range);
    let (mut missing, mut present, mut scan) = (Vec::new(), Vec::new(), None);
    for (asked, key) in keys.enumerate() {
        let key = key?;
        if asked == FEW_KEYS {
            scan = Some((read(&KeyRange::all())?, Some(Key::new())));
        }
        let is_found = match &mut scan {
            None => read(&KeyRange::prefix(&key))?.next()?.is_some(),
            Some((cursor, reached)) => {
                if reached.as_ref().is_some_and(|reached| *reached < key) {
                    cursor.seek(&key)?;
                    *reached = cursor.next()?.map(|(key, ..)| key.to_vec());
                }
                reached.as_ref() == Some(&key)
            }
        };
        if !is_found {
            missing.push(key);
        } else if present.len() <= MOST_REMEMBERED {
            present.push(KeyRange::prefix(&key));
        }
        if asked % ROWS_BETWEEN_CHECKS == FEW_KEYS {
            waiter.check()?;
        }
    }
    if !present.is_empty() {
        let ranges = if present.len() > MOST_REMEMBERED { vec![KeyRange::all()] } else { present };
        parent.record(transaction, |seen| Extent::Present(seen, ranges));
    }
    Ok(missing)
}

/// The same, for the keys of some runs.
pub fn absent_among(
    transaction: &mut Transaction,
    link: &Link,
    keys: &Snapshot,
    waiter: &mut dyn Waiter,
) -> Result<Vec<Key>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let mut cursor = keys.read_at(transaction.coordinator.store.blobs(), Timestamp::MAX, &KeyRange::all())?;
    let keys = std::iter::from_fn(|| cursor.next().map(|next| next.map(|(key, ..)| key.to_vec())).transpose());
    absent(transaction, link, keys, waiter)
}

/// The keys that any of the child's rows refer to.
pub fn all_sought(transaction: &mut Transaction, link: &Link, waiter: &mut dyn Waiter) -> Result<Snapshot> {
    let (child, mut keys) =
        (Visible::new(transaction, link.child.id), Sorter::new(transaction.coordinator.store.blobs()));
    scan(transaction, link, (&child.rows, child.seen.time), waiter, |key, _, _| {
        keys.push(&key, &[], 1).map(|()| true)
    })?;
    child.record(transaction, |_| Extent::Whole);
    Ok(Snapshot { runs: keys.finish()? })
}

/// The child's rows that refer to one of `keys`, up to `limit` of them. No other may come before the commit.
pub fn referring_rows(
    transaction: &mut Transaction,
    link: &Link,
    keys: &[Key],
    limit: usize,
    waiter: &mut dyn Waiter,
) -> Result<Rows> {
    let (mut rows, ranges) = (Rows::new(), Vec::from_iter(keys.iter().map(|key| KeyRange::prefix(key))));
    if let Some(collection) = ordered_collection(link) {
        let child = Visible::new(transaction, collection);
        for range in &ranges {
            let mut cursor = child.rows.read_at(transaction.coordinator.store.blobs(), child.seen.time, range)?;
            while let Some((_, packed, count)) = cursor.next()?.filter(|_| rows.len() < limit) {
                rows.push(packed, count);
            }
            waiter.check()?;
        }
        child.record(transaction, |seen| Extent::Keys(seen, ranges));
        return Ok(rows);
    }
    let child = Visible::new(transaction, link.child.id);
    scan(transaction, link, (&child.rows, child.seen.time), waiter, gatherer(keys, limit, &mut rows))?;
    let parts = link.sought.iter().map(|value| SortKey { value: value.clone(), order: Order::ASCENDING }).collect();
    let span = Span { key: RowKey { parts, context: Arc::default() }, ranges };
    // Without a time, nothing tells whether the rows at the commit are still of this form.
    let has_time = transaction.time().is_some();
    child.record(transaction, |seen| if has_time { Extent::Matching(seen, vec![vec![span]]) } else { Extent::Whole });
    Ok(rows)
}

/// The first such row among those that the transaction has added.
pub fn own_referring_row(
    transaction: &Transaction,
    link: &Link,
    keys: &[Key],
    waiter: &mut dyn Waiter,
) -> Result<Rows> {
    let (own, mut rows) = (Snapshot { runs: transaction.own_runs(link.child.id) }, Rows::new());
    scan(transaction, link, (&own, Timestamp::MAX), waiter, gatherer(keys, 1, &mut rows))?;
    Ok(rows)
}

fn gatherer<'a>(
    keys: &'a [Key],
    limit: usize,
    rows: &'a mut Rows,
) -> impl FnMut(Key, &[u8], Diff) -> Result<bool> + 'a {
    move |key, packed, count| {
        if keys.binary_search(&key).is_ok() {
            rows.push(packed, count);
        }
        Ok(rows.len() < limit)
    }
}

/// Visits each of the child's `rows` that refers to a key, for as long as `visit` gives true.
fn scan(
    transaction: &Transaction,
    link: &Link,
    (rows, time): (&Snapshot, Timestamp),
    waiter: &mut dyn Waiter,
    mut visit: impl FnMut(Key, &[u8], Diff) -> Result<bool>,
) -> Result<()> {
    let mut cursor = rows.read_at(transaction.coordinator.store.blobs(), time, &KeyRange::all())?;
    let (reach, mut visited) = (link.child_columns.iter().max().map_or(0, |last| last + 1), 0);
    while let Some((_, packed, count)) = cursor.next()? {
        // A row on its way out may be of an earlier form.
        if count > 0
            && let Some(key) =
                sought(link, &Vec::from_iter(row::iter(packed).chain(std::iter::repeat(Datum::Null)).take(reach)))?
            && !visit(key, packed, count)?
        {
            break;
        }
        visited += 1;
        if visited % ROWS_BETWEEN_CHECKS == 0 {
            waiter.check()?;
        }
    }
    Ok(())
}

/// A collection that has all of the child's referring rows, in the order of the key that they refer to.
fn ordered_collection(link: &Link) -> Option<Id> {
    let is_uncast = link.sought.iter().all(|part| matches!(part, Scalar::Column(_)));
    let is_ordered = |key: &&freshet_catalog::Key| {
        let rest = key.columns.strip_prefix(&link.child_columns[..]).filter(|_| is_uncast && key.computed.is_none());
        let is_filled = |columns: &[usize]| columns.iter().all(|column| !link.child.columns()[*column].nullable);
        rest.is_some_and(|rest| is_filled(if link.constraint.is_full { &key.columns } else { rest }))
    };
    link.child.as_table()?.keys.iter().find(is_ordered).map(|key| key.collection)
}
