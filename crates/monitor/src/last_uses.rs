//! `mz_object_last_uses`: since when each index and each cluster has gone without a query.

use std::collections::HashMap;

use freshet_catalog::builtin::history::LAST_USES;
use freshet_coordinator::contents;
use freshet_coordinator::observation::Observation;
use freshet_store::Store;
use freshet_value::Datum::Text;
use freshet_value::{Error, Id, Result, SqlState, Timestamp};

use crate::rows::{Rows, instant, time_of};

pub struct LastUses(HashMap<Id, Timestamp>);

impl LastUses {
    pub fn resume(store: &Store) -> Result<Self> {
        let read = contents(store, LAST_USES)?.into_iter().map(|(row, _)| {
            let mut datums = row.iter();
            Some((datums.next()?.as_str()?.parse().ok()?, time_of(datums.next()?)?))
        });
        let damaged = || Error::new(SqlState::DATA_CORRUPTED, "a row of last uses is damaged");
        read.collect::<Option<_>>().map(Self).ok_or_else(damaged)
    }

    /// Nothing for an index that has never hydrated, and so could not be used.
    pub fn get(&self, id: Id) -> Option<Timestamp> {
        self.0.get(&id).copied()
    }

    pub fn follow(&mut self, seen: &Observation) {
        self.0.retain(|id, _| seen.catalog.contains(*id));
        let mut note = |id: Id, used: Option<Timestamp>| {
            if matches!(id, Id::User(_)) {
                let since = self.0.entry(id).or_insert(seen.time);
                *since = used.map_or(*since, |used| used.max(*since));
            }
        };
        for (cluster, replica) in seen.replicas() {
            note(cluster, Some(replica.statistics.last_query));
        }
        for (replica, object) in seen.placements() {
            let is_index = seen.catalog.get(object.id).is_some_and(|entry| entry.is_index());
            if is_index && replica.account(object).is_some_and(|account| account.hydration.is_some()) {
                note(object.id, replica.statistics.last_reads.get(&object.id).copied());
            }
        }
    }

    pub fn list(&self, rows: &mut Rows) {
        self.0.iter().for_each(|(id, since)| rows.push(LAST_USES, &[Text(&id.to_string()), instant(*since)]));
    }
}
