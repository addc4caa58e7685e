//! Credits by cluster and hour. A replica is billed while it is online, at its own size, so a resize bills both sizes
//! for as long as both run. The time since the last commit before a crash is not billed.

use std::collections::{BTreeMap, HashMap};

use freshet_catalog::RowChange;
use freshet_catalog::builtin::history::CLUSTER_USAGE;
use freshet_coordinator::observation::Observation;
use freshet_coordinator::{contents, wall_clock};
use freshet_store::Store;
use freshet_value::Datum::{self, Text};
use freshet_value::{Error, Id, Numeric, Result, Row, SqlState, Timestamp};

use crate::rows::{instant, time_of};

const HOUR_MS: u64 = 3_600_000;
/// Credits are shown in billionths.
const CREDIT_SCALE: u8 = 9;
const NANOCREDITS_PER_CENTICREDIT: u128 = 10_000_000;

#[derive(Default)]
pub struct Usage {
    /// The replicas that were online at the last observation.
    running: HashMap<Id, Running>,
    /// By hour and cluster: those that may still change.
    hours: BTreeMap<(Timestamp, Id), Hour>,
}

struct Running {
    cluster: Id,
    cluster_name: String,
    centicredits_per_hour: u64,
    billed_until: Timestamp,
}

#[derive(Default)]
struct Hour {
    cluster_name: String,
    replica_ms: u64,
    /// What the row had at the start.
    earlier_nanocredits: u64,
    /// Milliseconds, each weighted by its price an hour, which keeps the sum exact.
    priced_ms: u128,
    stored: Option<Row>,
}

fn hour_of(time: Timestamp) -> Timestamp {
    Timestamp(time.0 - time.0 % HOUR_MS)
}

impl Usage {
    /// Goes on with the present hour's rows.
    pub fn resume(store: &Store) -> Result<Self> {
        let (mut usage, present) = (Self::default(), hour_of(wall_clock()));
        for (row, _) in contents(store, CLUSTER_USAGE)? {
            let [Text(cluster), Text(name), hour, Datum::Numeric(seconds), Datum::Numeric(credits)] =
                row.iter().collect::<Vec<_>>()[..]
            else {
                return Err(Error::new(SqlState::DATA_CORRUPTED, "a row of usage is damaged"));
            };
            let Some(hour) = time_of(hour).filter(|hour| *hour >= present) else { continue };
            let stored = Hour {
                cluster_name: name.into(),
                replica_ms: (seconds.to_f64()? * 1e3).round() as u64,
                earlier_nanocredits: (credits.to_f64()? * 1e9).round() as u64,
                priced_ms: 0,
                stored: Some(row.clone()),
            };
            usage.hours.insert((hour, cluster.parse()?), stored);
        }
        Ok(usage)
    }

    /// Bills the users' replicas up to the observation.
    pub fn accrue(&mut self, seen: &Observation) {
        let mut before = std::mem::take(&mut self.running);
        for (cluster, replica) in seen.replicas().filter(|(cluster, _)| matches!(cluster, Id::User(_))) {
            let (status, former) = (replica.status, before.remove(&replica.id));
            let mut running = Running {
                cluster,
                cluster_name: seen.catalog.name(cluster).into(),
                centicredits_per_hour: replica.size.centicredits_per_hour(),
                billed_until: former.as_ref().map_or(status.at, |former| former.billed_until),
            };
            if former.is_some() && (status.at > running.billed_until || !status.online) {
                let ended = replica.statistics.exits.back().map_or(status.at, |(time, _)| *time);
                self.bill(&mut running, ended);
                running.billed_until = running.billed_until.max(status.at);
            }
            if status.online {
                self.bill(&mut running, seen.time);
                self.running.insert(replica.id, running);
            }
        }
        // A drop is news at once.
        before.into_values().for_each(|mut dropped| self.bill(&mut dropped, seen.time));
    }

    fn bill(&mut self, replica: &mut Running, until: Timestamp) {
        while replica.billed_until < until {
            let start = hour_of(replica.billed_until);
            let end = until.min(Timestamp(start.0 + HOUR_MS));
            let elapsed_ms = end.0 - std::mem::replace(&mut replica.billed_until, end).0;
            let hour = self.hours.entry((start, replica.cluster)).or_default();
            hour.cluster_name.clone_from(&replica.cluster_name);
            hour.replica_ms += elapsed_ms;
            hour.priced_ms += u128::from(elapsed_ms * replica.centicredits_per_hour);
        }
    }

    /// What brings the relation up to date.
    pub fn changes(&self) -> Vec<RowChange> {
        let mut changes = Vec::new();
        for (key, hour) in &self.hours {
            let row = hour.row(*key);
            if hour.stored.as_ref() != Some(&row) {
                changes.extend(hour.stored.clone().map(|stored| (CLUSTER_USAGE, stored, -1)));
                changes.push((CLUSTER_USAGE, row, 1));
            }
        }
        changes
    }

    /// The [`Self::changes`] have been committed.
    pub fn note_stored(&mut self, now: Timestamp) {
        // A replica's start may be seen a little late.
        self.hours.retain(|(hour, _), _| hour.0 + 2 * HOUR_MS > now.0);
        self.hours.iter_mut().for_each(|(key, hour)| hour.stored = Some(hour.row(*key)));
    }
}

impl Hour {
    fn row(&self, (hour, cluster): (Timestamp, Id)) -> Row {
        let added = self.priced_ms * NANOCREDITS_PER_CENTICREDIT / u128::from(HOUR_MS);
        Row::from_iter([
            Text(&cluster.to_string()),
            Text(&self.cluster_name),
            instant(hour),
            Datum::Numeric(Numeric::new(self.replica_ms as i64, 3)),
            Datum::Numeric(Numeric::new(self.earlier_nanocredits as i64 + added as i64, CREDIT_SCALE)),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_billed_to_the_hour_in_which_it_falls() {
        let (mut usage, cluster) = (Usage::default(), Id::User(1));
        let billed_until = Timestamp(HOUR_MS / 2);
        let mut replica = Running { cluster, cluster_name: "c".into(), centicredits_per_hour: 200, billed_until };
        (1..=9).for_each(|quarter| usage.bill(&mut replica, Timestamp(quarter * HOUR_MS / 4)));
        let figures = |(_, row, _): &RowChange| match row.iter().collect::<Vec<_>>()[3..] {
            [Datum::Numeric(seconds), Datum::Numeric(credits)] => [seconds, credits].map(|it| it.to_f64().unwrap()),
            _ => panic!("{row:?}"),
        };
        assert_eq!(
            usage.changes().iter().map(figures).collect::<Vec<_>>(),
            [[1800.0, 1.0], [3600.0, 2.0], [900.0, 0.5]]
        );
        usage.note_stored(replica.billed_until);
        assert!(usage.changes().is_empty());
    }
}
