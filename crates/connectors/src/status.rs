//! What drivers report, and the rows of built-in relations that show it. Only what changed is written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use freshet_catalog::builtin::connectors::{SINK_STATISTICS, SINK_STATUSES, SOURCE_STATISTICS, SOURCE_STATUSES};
use freshet_catalog::{Catalog, Entry};
use freshet_connect::{Setback, Statistics};
use freshet_coordinator::{CommitRequest, Coordinator, Obstacle, Patient, wall_clock};
use freshet_value::Datum::{self, Bool, Int, Null, Text};
use freshet_value::{Arena, Error, Id, Result, Row, SqlState, TimeZone, Timestamp, Type, datetime, text};
use serde_json::{Map, Value, json};

use crate::driver::Driver;
use crate::progress::Standing;

/// A task says how fresh it is about once a second, so a source lags only when it is older than this.
const FRESHNESS_MS: u64 = 3000;

#[derive(Clone, PartialEq)]
pub enum Health {
    Starting,
    Running,
    Stalled(Error),
    /// Its cluster has no replica.
    Paused,
    Failed(Error),
}

impl Health {
    /// What stands in the way of a first snapshot.
    pub(crate) fn obstacle(&self) -> Option<Obstacle> {
        match self {
            Self::Starting | Self::Running => None,
            Self::Stalled(error) => Some(Obstacle::Passing(error.clone())),
            Self::Paused => Some(Obstacle::Passing(
                Error::new(SqlState::SUCCESSFUL_COMPLETION, "its cluster has no replica")
                    .with_hint("Give it one with ALTER CLUSTER ... SET (REPLICATION FACTOR = 1)."),
            )),
            Self::Failed(error) => Some(Obstacle::Lasting(error.clone())),
        }
    }

    fn parts(&self) -> (&'static str, Option<&Error>) {
        match self {
            Self::Starting => ("starting", None),
            Self::Running => ("running", None),
            Self::Stalled(error) => ("stalled", Some(error)),
            Self::Paused => ("paused", None),
            Self::Failed(error) => ("failed", Some(error)),
        }
    }
}

pub struct Report {
    pub(crate) health: Health,
    changed_at: Timestamp,
    /// Where its task runs.
    pub(crate) replica: Option<Id>,
    pub statistics: Statistics,
    /// Of a source's tables, each with when its status last changed.
    tables: BTreeMap<Id, (Standing, Timestamp)>,
    pub rejected: u64,
    /// When it last had all that its upstream had.
    fresh_at: Timestamp,
    /// Its task says when that was. Otherwise it is fresh for as long as it runs.
    tells_freshness: bool,
    /// As the coordinator was last told.
    lagging_since: Option<Timestamp>,
}

/// What a row of statuses says.
struct Status<'a> {
    name: &'static str,
    changed_at: Timestamp,
    error: Option<&'a Error>,
    details: Vec<(&'static str, Value)>,
}

impl Report {
    pub(crate) fn new() -> Self {
        Self {
            health: Health::Starting,
            changed_at: wall_clock(),
            replica: None,
            statistics: Statistics::default(),
            tables: BTreeMap::new(),
            rejected: 0,
            fresh_at: wall_clock(),
            tells_freshness: false,
            lagging_since: None,
        }
    }

    pub(crate) fn set_health(&mut self, health: Health) {
        if health.parts().0 != self.health.parts().0 {
            self.changed_at = wall_clock();
        }
        if self.health == Health::Running && !self.tells_freshness {
            self.fresh_at = wall_clock();
        }
        self.health = health;
    }

    pub(crate) fn set_freshness(&mut self, age: Option<Duration>) {
        self.tells_freshness = true;
        self.fresh_at =
            age.map_or(self.fresh_at, |age| Timestamp(wall_clock().0.saturating_sub(age.as_millis() as u64)));
    }

    /// Since when it lags, if it does, unless that is as it was at the last call.
    pub(crate) fn take_lag_change(&mut self) -> Option<Option<Timestamp>> {
        let is_late = self.tells_freshness && wall_clock().0 > self.fresh_at.0 + FRESHNESS_MS;
        let since = (self.health != Health::Running || is_late).then_some(self.fresh_at);
        (std::mem::replace(&mut self.lagging_since, since) != since).then_some(since)
    }

    /// Gives the time since which the table lags by itself, if it does.
    pub(crate) fn set_standing(&mut self, table: Id, standing: &Standing) -> Option<Timestamp> {
        let (before, since) = self.tables.entry(table).or_insert((standing.clone(), wall_clock()));
        if (before.is_loaded, before.setback.is_some()) != (standing.is_loaded, standing.setback.is_some()) {
            *since = wall_clock();
        }
        before.clone_from(standing);
        standing.setback.is_some().then_some(*since)
    }

    fn status(&self) -> Status<'_> {
        let (name, error) = self.health.parts();
        let details = match self.health.obstacle() {
            Some(Obstacle::Passing(why)) if self.health == Health::Paused => {
                vec![("detail", json!(why.message)), ("hints", json!([why.hint]))]
            }
            _ => Vec::new(),
        };
        Status { name, changed_at: self.changed_at, error, details }
    }

    /// A table has its source's status, unless it has stopped, or is being copied while its source runs.
    fn table_status(&self, table: Id) -> Status<'_> {
        let (standing, changed_at) = self.tables.get(&table).map_or((None, Timestamp::MIN), |it| (Some(&it.0), it.1));
        let shared = Status { changed_at: changed_at.max(self.changed_at), ..self.status() };
        match standing.and_then(|standing| standing.setback.as_ref()) {
            _ if self.health != Health::Running => shared,
            Some(Setback::Stopped(error)) => Status { name: "stalled", error: Some(error), ..shared },
            Some(Setback::Behind(why)) => Status { name: "starting", details: vec![("behind", json!(why))], ..shared },
            None if standing.is_some_and(|standing| standing.is_loaded) => shared,
            None => Status { name: "starting", ..shared },
        }
    }

    fn details(&self, catalog: &Catalog) -> Vec<(&'static str, Value)> {
        let (mut stopped, mut behind) = (Map::new(), Map::new());
        for (table, (standing, _)) in self.tables.iter().filter(|(table, _)| catalog.contains(**table)) {
            match &standing.setback {
                Some(Setback::Stopped(error)) => stopped.insert(catalog.qualified_name(*table), json!(error.message)),
                Some(Setback::Behind(reason)) => behind.insert(catalog.qualified_name(*table), json!(reason)),
                None => None,
            };
        }
        let tables = [("failed_tables", stopped), ("tables_behind", behind)];
        let tables = tables.into_iter().filter(|(_, tables)| !tables.is_empty()).map(|(key, it)| (key, it.into()));
        tables.chain((self.rejected > 0).then(|| ("rejected", json!(self.rejected)))).collect()
    }

    fn rows(&self, catalog: &Catalog, entry: &Entry) -> Vec<(Id, Row)> {
        let (id, mut status) = (entry.id.to_string(), self.status());
        status.details.extend(self.details(catalog));
        let Statistics { messages, bytes, snapshot_known, snapshot_read, lag } = self.statistics;
        let (count, replica) = (|count: u64| Int(count as i64), self.replica.map(|replica| replica.to_string()));
        let replica = replica.as_deref().map_or(Null, Text);
        let counts = [Text(&id), replica, count(messages), count(bytes), lag.map_or(Null, count)];
        if let Some(sink) = entry.as_sink() {
            let status = status.into_row(entry, sink.spec.destination.kind());
            return vec![(SINK_STATUSES, status), (SINK_STATISTICS, Row::from_iter(counts))];
        }
        let is_loaded = |table: &Arc<Entry>| self.tables.get(&table.id).is_some_and(|(it, _)| it.is_loaded);
        let loaded = Bool(catalog.fed_by(entry.id).all(is_loaded));
        let more = [snapshot_known.map_or(Null, count), count(snapshot_read), loaded, count(self.rejected)];
        let tables = catalog.users(entry.id).filter_map(|table| {
            let kind = if table.as_source_table()?.is_part { "subsource" } else { "table" };
            Some(self.table_status(table.id).into_row(table, kind))
        });
        let statuses = tables.chain(entry.as_source().map(|source| status.into_row(entry, source.spec.kind())));
        let statistics = (SOURCE_STATISTICS, counts.into_iter().chain(more).collect());
        statuses.map(|row| (SOURCE_STATUSES, row)).chain([statistics]).collect()
    }
}

impl Status<'_> {
    fn into_row(self, entry: &Entry, kind: &str) -> Row {
        let Self { name, changed_at, error, mut details } = self;
        details.extend(error.and_then(|error| error.detail.as_ref()).map(|detail| ("detail", json!(detail))));
        details.extend(error.and_then(|error| error.hint.as_ref()).map(|hint| ("hints", json!([hint]))));
        let (arena, details) = (Arena::new(), (!details.is_empty()).then(|| Value::from_iter(details).to_string()));
        let details = details.as_ref().and_then(|json| text::parse(json, &Type::Jsonb, &TimeZone::UTC, &arena).ok());
        Row::from_iter([
            Text(&entry.id.to_string()),
            Text(entry.name()),
            Text(kind),
            instant(changed_at),
            Text(name),
            error.map_or(Null, |error| Text(&error.message)),
            details.unwrap_or(Null),
        ])
    }
}

pub(crate) fn instant(time: Timestamp) -> Datum<'static> {
    Datum::Timestamp(datetime::from_unix_micros(time.0 as i64 * 1000))
}

#[derive(Default)]
pub struct Publisher {
    published: BTreeSet<(Id, Row)>,
}

impl Publisher {
    pub fn publish<'a>(
        &mut self,
        coordinator: &Arc<Coordinator>,
        catalog: &Catalog,
        drivers: impl Iterator<Item = &'a Arc<Driver>>,
    ) -> Result<()> {
        let rows = drivers.filter_map(|driver| Some(driver.report.lock().rows(catalog, catalog.get(driver.id)?)));
        let present: BTreeSet<_> = rows.flatten().collect();
        let changed = self.published.symmetric_difference(&present);
        let mut request = CommitRequest::default();
        request.write_rows(changed.map(|it| (it.0, it.1.clone(), if present.contains(it) { 1 } else { -1 })));
        if !request.writes.is_empty() {
            coordinator.commit(request, &mut Patient)?;
        }
        self.published = present;
        Ok(())
    }
}
