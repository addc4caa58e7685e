//! INSERT ... ON CONFLICT: each proposed row is looked up by the table's keys.

use std::collections::HashMap;

use freshet_catalog::Key;
use freshet_coordinator::{Extent, Seen, TableRead};
use freshet_expr::Env;
use freshet_plan::{OnConflict, Source};
use freshet_store::{BlobStore, Snapshot};
use freshet_value::{Arena, Datum, Error, KeyRange, Result, SqlState, row};

use crate::statements::table_writer::{TableRows, TableWriter, encode_key};
use crate::transaction::{Reach, Transaction};
use crate::watch::Watch;

pub struct Upsert<'t> {
    table: &'t TableRows,
    clause: &'t OnConflict,
    blobs: BlobStore,
    arbiters: Vec<Arbiter<'t>>,
}

/// A key on which rows may conflict.
struct Arbiter<'t> {
    key: &'t Key,
    /// Absent if this transaction created it.
    committed: Option<Seen>,
    /// With the transaction's earlier statements.
    visible: Snapshot,
    /// Whether each value that this statement has touched has a row now.
    touched: HashMap<Vec<u8>, bool>,
    probed: Vec<KeyRange>,
}

impl<'t> Upsert<'t> {
    /// Nothing if the catalog has changed, so that the statement must be planned again.
    pub fn open(
        transaction: &mut Transaction,
        table: &'t TableRows,
        clause: &'t OnConflict,
        watch: &mut Watch,
    ) -> Result<Option<Self>> {
        let all = table.entry.as_table().map_or(&[][..], |table| &table.keys);
        let keys: Vec<_> = clause.keys.iter().map(|place| &all[*place]).collect();
        let sources: Vec<_> = keys.iter().map(|key| Source::Stored(key.collection)).collect();
        let Some(mut read) =
            transaction.read(&sources, Reach::Keys, transaction.purpose_of_writing(table.entry.id), watch)?
        else {
            return Ok(None);
        };
        let arbiter = |key: &'t Key| {
            let committed = read.stored.remove(&key.collection);
            let mut visible = committed.clone().unwrap_or_default().snapshot;
            visible.runs.extend(transaction.own_runs(key.collection));
            Arbiter { key, committed, visible, touched: HashMap::new(), probed: Vec::new() }
        };
        let arbiters = keys.into_iter().map(arbiter).collect();
        Ok(Some(Self { table, clause, blobs: transaction.coordinator.store.blobs().clone(), arbiters }))
    }

    /// Whether `proposed` is to be added. If it updates a row, that row is removed and `proposed` becomes the new one.
    pub fn resolve<'a>(
        &mut self,
        proposed: &mut [Datum<'a>],
        writer: &mut TableWriter,
        arena: &'a Arena,
    ) -> Result<bool>
    where
        't: 'a,
    {
        for place in 0..self.arbiters.len() {
            let (arbiter, mut value) = (&mut self.arbiters[place], Vec::new());
            if !encode_key(arbiter.key, proposed, &mut value) {
                continue;
            }
            let existing = match arbiter.touched.get(&value) {
                Some(true) if self.clause.update.is_some() => return Err(second_time()),
                Some(true) => return Ok(false),
                Some(false) => None,
                None => arbiter.look_up(&self.blobs, &value, arena)?,
            };
            let Some(existing) = existing else { continue };
            let Some(update) = &self.clause.update else { return Ok(false) };
            let both: Vec<_> = row::iter(existing).chain(proposed.iter().copied()).collect();
            let (env, old) = (Env::new(&self.table.context, arena), &both[..proposed.len()]);
            if update
                .filter
                .as_ref()
                .map(|filter| filter.eval(&both, &env))
                .transpose()?
                .is_some_and(|it| it != Datum::Bool(true))
            {
                return Ok(false);
            }
            for (datum, value) in proposed.iter_mut().zip(&update.row) {
                *datum = value.eval(&both, &env)?;
            }
            self.table.round(proposed)?;
            self.table.check(proposed, arena)?;
            writer.push(old, -1)?;
            self.touch(old, false);
            break;
        }
        self.touch(proposed, true);
        Ok(true)
    }

    pub fn into_reads(self) -> impl Iterator<Item = TableRead> {
        self.arbiters.into_iter().filter_map(|Arbiter { key, committed, probed, .. }| {
            committed.map(|seen| TableRead {
                table: key.collection,
                version: seen.version,
                time: seen.time,
                extent: Extent::Keys(seen, probed),
            })
        })
    }

    fn touch(&mut self, datums: &[Datum], present: bool) {
        for arbiter in &mut self.arbiters {
            let mut value = Vec::new();
            if encode_key(arbiter.key, datums, &mut value) {
                arbiter.touched.insert(value, present);
            }
        }
    }
}

impl Arbiter<'_> {
    fn look_up<'a>(&mut self, blobs: &BlobStore, value: &[u8], arena: &'a Arena) -> Result<Option<&'a [u8]>> {
        let range = KeyRange::prefix(value);
        let time = self.committed.as_ref().map_or(freshet_value::Timestamp::MAX, |seen| seen.time);
        let found =
            self.visible.read_at(blobs, time, &range)?.next()?.map(|(_, packed, _)| &*arena.alloc_slice_copy(packed));
        self.probed.push(range);
        Ok(found)
    }
}

fn second_time() -> Error {
    Error::new(SqlState::CARDINALITY_VIOLATION, "ON CONFLICT DO UPDATE command cannot affect row a second time")
        .with_hint("Give each key at most one row in a statement.")
}
