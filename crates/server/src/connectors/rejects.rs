//! `mz_source_rejects`: the latest messages of each source that did not decode. They are written in the commit that
//! passes their offsets, so each is there once.

use std::collections::VecDeque;
use std::sync::Arc;

use freshet_catalog::builtin::connectors::SOURCE_REJECTS;
use freshet_connect::{MAX_REJECT_BYTES, MAX_REJECTS, Reject};
use freshet_store::Store;
use freshet_value::Datum::{Bytes, Int, Null, Text};
use freshet_value::{Id, Result, Row, row};

use super::status::instant;
use crate::coordinator::{CommitRequest, Coordinator, Patient, contents, wall_clock};

/// One source's rows, oldest first.
#[derive(Default)]
pub struct Rejects(VecDeque<Row>);

fn source_of(row: &Row) -> Option<Id> {
    if let Some(Text(id)) = row::iter(row).next() { id.parse().ok() } else { None }
}

impl Rejects {
    pub fn load(store: &Store, source: Id) -> Result<Self> {
        let rows = contents(store, SOURCE_REJECTS)?.into_iter().map(|(row, _)| row);
        let mut rows: Vec<Row> = rows.filter(|row| source_of(row) == Some(source)).collect();
        rows.sort_by(|left, right| row::iter(left).last().cmp(&row::iter(right).last()));
        Ok(Self(rows.into()))
    }

    /// Has `request` add `new` and remove what no longer fits. Gives the rows after that, unless they are the same.
    pub fn with(&self, source: Id, new: &[Reject], request: &mut CommitRequest) -> Option<Self> {
        if new.is_empty() {
            return None;
        }
        let (source, now) = (source.to_string(), instant(wall_clock()));
        let mut rows = self.0.clone();
        rows.extend(new.iter().map(|Reject { partition, offset, key, value, error }| {
            let [key, value] = [key, value].map(|bytes| bytes.as_deref().map_or(Null, Bytes));
            Row::from_iter([Text(&source), Int((*partition).into()), Int(*offset), key, value, Text(error), now])
        }));
        request.write_rows(rows.range(self.0.len()..).map(|row| (SOURCE_REJECTS, row.clone(), 1)));
        let (mut bytes, mut excess): (usize, _) = (rows.iter().map(|row| row.len()).sum(), 0);
        while rows.len() - excess > MAX_REJECTS || (bytes > MAX_REJECT_BYTES && rows.len() - excess > 1) {
            bytes -= rows[excess].len();
            excess += 1;
        }
        request.write_rows(rows.drain(..excess).map(|row| (SOURCE_REJECTS, row, -1)));
        Some(Self(rows))
    }
}

/// Removes the rows of sources that have been dropped.
pub fn remove_orphans(coordinator: &Arc<Coordinator>) -> Result<()> {
    let (rows, catalog) = (contents(&coordinator.store, SOURCE_REJECTS)?, coordinator.catalog());
    let orphans = rows.into_iter().filter(|(row, _)| source_of(row).is_none_or(|source| !catalog.contains(source)));
    let mut request = CommitRequest::default();
    request.write_rows(orphans.map(|(row, count)| (SOURCE_REJECTS, row, -count)));
    if request.writes.is_empty() { Ok(()) } else { coordinator.commit(request, &mut Patient) }
}
