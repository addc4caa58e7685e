//! A plan's reads of tables through their indexes and filters: which rows they depend on, and what the transaction's own
//! writes change in an index.

use std::sync::Arc;

use freshet_catalog::Entry;
use freshet_coordinator::{Condition, Extent, RowKey, Seen, Span};
use freshet_expr::{Context, Env};
use freshet_plan::{Bounds, Source};
use freshet_store::{Run, Snapshot, Updates};
use freshet_value::{Arena, Error, Id, KeyRange, Result, TimeZone, Timestamp, row};

use crate::planning::planner::Planned;
use crate::transaction::Transaction;

/// Each read of an index sorts the transaction's changes to its table again, so past this many it scans the table.
const MAX_OVERLAID_CHANGES: usize = 10_000;

fn key_of(index: &Entry) -> Result<RowKey> {
    let placement = index.record.placement().ok_or_else(|| Error::internal("an index has no cluster"))?;
    let context = Context { zone: TimeZone::parse(&placement.time_zone)?, ..Context::default() };
    Ok(RowKey { parts: index.key.clone(), context: Arc::new(context) })
}

impl Transaction {
    /// The rows of a table that the plan's result can depend on, as far as it reads them from `source`: the table, or an
    /// index on it.
    pub fn extent(&self, planned: &Planned, (source, seen): (Source, Seen), context: &Context) -> Result<Extent> {
        let index = if let Source::Index(id) = source { Some(key_of(self.catalog().entry(id)?)?) } else { None };
        let (arena, plain) = (Arena::new(), Arc::<Context>::default());
        // Bounds that fail to evaluate fail the plan too, if it gets that far.
        let span = |key: RowKey, bounds: &[Bounds]| {
            Some(Span { key, ranges: freshet_query::key_ranges(bounds, &Env::new(context, &arena)).ok()? })
        };
        let mut conditions = Vec::new();
        for read in planned.restrictions().iter().filter(|read| read.source == source) {
            let columns = read.columns.iter().filter_map(|(column, bounds)| {
                span(RowKey { parts: vec![column.clone()], context: plain.clone() }, bounds)
            });
            let own = index.clone().zip(read.ranges.as_ref()).and_then(|(key, bounds)| span(key, bounds));
            conditions.push(Condition::from_iter(columns.chain(own)));
        }
        let is_narrowed = !conditions.is_empty() && conditions.iter().all(|spans| !spans.is_empty());
        Ok(if is_narrowed { Extent::Matching(seen, conditions) } else { Extent::Whole })
    }

    /// The table that an index is on, if that is stored and not computed.
    pub fn indexed_table(&self, id: Id) -> Option<Id> {
        let catalog = self.catalog();
        let on = catalog.get(id).filter(|entry| entry.is_index())?.record.inputs().pop()?;
        catalog.get(on).filter(|table| table.relation.is_none()).map(|table| table.id)
    }

    /// Whether `id` is an index on a table, to which the transaction's own writes can be added as it is read.
    pub fn can_overlay(&self, id: Id) -> bool {
        let changes = &self.changes;
        self.indexed_table(id).is_some_and(|table| {
            let runs = changes.writes.get(&table).map_or(&[][..], |write| &write.runs);
            let is_as_committed = changes.draft.written().all(|entry| entry.id != table);
            is_as_committed && runs.iter().map(Run::len).sum::<usize>() <= MAX_OVERLAID_CHANGES
        })
    }

    /// The transaction's changes to an index's table, under the index's keys.
    pub fn overlay(&self, index: Id) -> Result<Option<Snapshot>> {
        let writes = Some(&self.changes.writes).filter(|writes| !writes.is_empty());
        let Some(write) = writes.and_then(|writes| writes.get(&self.indexed_table(index)?)) else { return Ok(None) };
        let (own, key) = (Snapshot { runs: write.runs.clone() }, key_of(self.catalog().entry(index)?)?);
        let mut changes = own.read_at(self.coordinator.store.blobs(), Timestamp::MAX, &KeyRange::all())?;
        let (mut updates, mut arena, mut encoded) = (Updates::new(), Arena::new(), Vec::new());
        while let Some((_, packed, diff)) = changes.next()? {
            arena.reset();
            key.encode(&Vec::from_iter(row::iter(packed)), &arena, &mut encoded)?;
            updates.push(&encoded, packed, Timestamp::MIN, diff);
        }
        Ok(Some(Snapshot { runs: vec![Run::new(updates)] }))
    }
}
