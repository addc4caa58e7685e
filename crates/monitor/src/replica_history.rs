//! `mz_cluster_replica_history`: what the other histories' replicas were, once the catalog has forgotten them.

use std::collections::HashMap;

use freshet_catalog::builtin::history::REPLICA_HISTORY;
use freshet_coordinator::contents;
use freshet_coordinator::observation::Observation;
use freshet_store::Store;
use freshet_value::Datum::{self, Null, Text};
use freshet_value::{Error, Id, Numeric, Result, Row, SqlState, Timestamp};

use crate::rows::{Rows, count, instant, time_of};

const CREATED_AT: usize = 5;
const DROPPED_AT: usize = 6;

/// The replicas that have not been dropped, each with when it was created and its row.
pub struct ReplicaHistory(HashMap<Id, (Timestamp, Row)>);

impl ReplicaHistory {
    pub fn resume(store: &Store) -> Result<Self> {
        let (mut present, damaged) =
            (HashMap::new(), || Error::new(SqlState::DATA_CORRUPTED, "a replica's row is damaged"));
        for (row, _) in contents(store, REPLICA_HISTORY)? {
            if row.iter().nth(DROPPED_AT) == Some(Null) {
                let id = row.iter().next().and_then(|id| id.as_str()?.parse().ok()).ok_or_else(damaged)?;
                present.insert(id, (row.iter().nth(CREATED_AT).and_then(time_of).ok_or_else(damaged)?, row));
            }
        }
        Ok(Self(present))
    }

    pub fn created_at(&self, replica: Id) -> Option<Timestamp> {
        self.0.get(&replica).map(|(created, _)| *created)
    }

    /// Gives the last rows of the replicas that have been dropped.
    pub fn follow(&mut self, seen: &Observation, dropped: &mut Rows) {
        let mut before = std::mem::take(&mut self.0);
        for (cluster, replica) in seen.replicas() {
            let created = before.remove(&replica.id).map_or(replica.statistics.opened, |(created, _)| created);
            let size = &replica.size;
            let price = if matches!(cluster, Id::User(_)) { size.centicredits_per_hour() } else { 0 };
            let row = Row::from_iter([
                Text(&replica.id_text),
                Text(&size.name),
                Text(&cluster.to_string()),
                Text(seen.catalog.name(cluster)),
                Text(seen.catalog.name(replica.id)),
                instant(created),
                Null,
                Datum::Numeric(Numeric::new(price as i64, 2)),
                count(size.processes as u64),
                count(size.cores * 1_000_000_000),
                count(size.memory_bytes),
                count(size.disk_bytes),
            ]);
            self.0.insert(replica.id, (created, row));
        }
        for (_, row) in before.into_values() {
            let mut datums: Vec<_> = row.iter().collect();
            datums[DROPPED_AT] = instant(seen.time);
            dropped.push(REPLICA_HISTORY, &datums);
        }
    }

    pub fn list(&self, rows: &mut Rows) {
        rows.0.extend(self.0.values().map(|(_, row)| (REPLICA_HISTORY, row.clone())));
    }
}
