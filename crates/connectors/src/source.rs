//! A source's side of its driver: each batch of its task becomes one commit, of its rows, of its tables' new
//! definitions, and of how far they go.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use freshet_catalog::{Catalog, Draft, Entry, Source, builtin};
use freshet_connect::{
    Batch, Connections, HEARTBEAT_INTERVAL, Notice, Order, Redefinition, Setback, SourceTask, Target, Task,
};
use freshet_coordinator::{CommitRequest, Coordinator, Patient};
use freshet_value::{Error, Id, Result, SqlState};

use crate::driver::{Driver, End, Job};
use crate::progress::{Progress, Standing, Step};
use crate::rejects;
use crate::releases::Releases;
use crate::remote::Remote;

/// How often a commit that redefines a table is tried, while others change the catalog.
const REDEFINITION_ATTEMPTS: usize = 20;

pub struct SourceJob {
    id: Id,
    source: Source,
    progress: Progress,
    releases: Arc<Releases>,
}

impl SourceJob {
    pub fn new(id: Id, source: Source, releases: Arc<Releases>) -> Self {
        Self { id, source, progress: Progress::default(), releases }
    }

    fn is_resync_due(&self, entry: &Entry) -> bool {
        entry.resyncs() != self.progress.standing(entry.id).resyncs
    }

    fn task(&self, catalog: &Catalog, connections: Connections) -> SourceTask {
        let resync = catalog.get(self.id).is_some_and(|source| self.is_resync_due(source));
        let targets = catalog.fed_by(self.id).filter_map(|entry| {
            let Standing { is_loaded, setback, .. } = self.progress.standing(entry.id);
            Some(Target {
                id: entry.id,
                layout: entry.record.connector()?.layout()?.clone(),
                upstream: entry.as_source_table().map(|table| table.upstream.clone()),
                loaded: is_loaded,
                setback,
                resync: resync || self.is_resync_due(entry),
            })
        });
        let (spec, position) = (self.source.spec.clone(), self.progress.position.clone());
        SourceTask { id: self.id, spec, connections, targets: targets.collect(), position, resync }
    }

    /// `resynced` are the objects whose requests to be read again this takes up.
    fn commit(&mut self, driver: &Driver, batch: Batch, resynced: Vec<Arc<Entry>>) -> Result<()> {
        let coordinator = &driver.coordinator;
        let mut step = Step { position: Some((batch.position, batch.rejected)), ..Step::default() };
        resynced.iter().for_each(|entry| self.progress.edit(&mut step, entry.id).resyncs = entry.resyncs());
        for table in &batch.loaded {
            let standing = self.progress.edit(&mut step, *table);
            (standing.is_loaded, standing.setback) = (true, None);
        }
        let mut request = self.request(&step);
        for (id, run) in batch.runs {
            request.requires.push(id);
            request.write_run(id, coordinator.store.adopt(run)?);
        }
        rejects::record(&coordinator.store, batch.rejects, &mut request)?;
        if batch.redefined.is_empty() {
            coordinator.commit(request, &mut Patient)?;
        } else {
            commit_with_redefinitions(coordinator, &request, &batch.redefined)?;
        }
        self.advance(driver, &step);
        Ok(())
    }

    /// Commits a step that comes with no rows.
    fn record(&mut self, driver: &Driver, step: &Step) -> Result<()> {
        driver.coordinator.commit(self.request(step), &mut Patient).map(|()| self.advance(driver, step))
    }

    fn request(&self, step: &Step) -> CommitRequest {
        let mut request = CommitRequest { requires: vec![self.id], ..CommitRequest::default() };
        request
            .write_rows(self.progress.changes(step).into_iter().map(|(row, diff)| (self.source.progress, row, diff)));
        request
    }

    fn advance(&mut self, driver: &Driver, step: &Step) {
        for (table, standing) in &step.standings {
            log_change(&driver.coordinator, *table, &self.progress.standing(*table), standing);
            driver.set_standing(*table, standing);
        }
        self.progress.advance(step);
        if step.position.as_ref().is_some_and(|(_, rejected)| *rejected > 0) {
            driver.report(|report| report.rejected = self.progress.rejected);
        }
    }
}

fn log_change(coordinator: &Coordinator, table: Id, before: &Standing, now: &Standing) {
    let name = coordinator.catalog().qualified_name(table);
    match &now.setback {
        Some(Setback::Stopped(error)) if now.setback != before.setback => {
            tracing::warn!(table = name, hint = error.hint.as_deref(), "a source's table has stopped: {error}");
            coordinator.record_snapshot(table, Some(error));
        }
        Some(Setback::Behind(reason)) if now.setback != before.setback => {
            tracing::info!(table = name, "a source's table is to be copied again: {reason}");
        }
        None if before.setback.is_some() || before.is_loaded != now.is_loaded => {
            tracing::info!(table = name, "a source's table has been copied, and follows its upstream");
            coordinator.record_snapshot(table, None);
        }
        _ => {}
    }
}

fn commit_with_redefinitions(
    coordinator: &Arc<Coordinator>,
    request: &CommitRequest,
    redefinitions: &[(Id, Redefinition)],
) -> Result<()> {
    let mut attempts = 1..REDEFINITION_ATTEMPTS;
    loop {
        let mut draft = Draft::new(coordinator.catalog());
        coordinator.edit_catalog(&mut draft, "", builtin::roles::FIRST_ROLE, &coordinator.defaults, |ddl| {
            redefinitions.iter().try_for_each(|(table, redefinition)| ddl.follow_upstream(*table, redefinition))
        })?;
        let (writes, requires) = (request.writes.clone(), request.requires.clone());
        match coordinator
            .commit(CommitRequest { draft: Some(draft), writes, requires, ..Default::default() }, &mut Patient)
        {
            Err(error) if error.code == SqlState::SERIALIZATION_FAILURE && attempts.next().is_some() => {}
            outcome => return outcome,
        }
    }
}

impl Job for SourceJob {
    fn recover(&mut self, driver: &Driver) -> Result<()> {
        self.progress = Progress::load(&driver.coordinator.store, self.source.progress)?;
        self.progress.standings().for_each(|(table, standing)| driver.set_standing(table, standing));
        driver.report(|report| report.rejected = self.progress.rejected);
        Ok(())
    }

    fn failure(&self, catalog: &Catalog) -> Option<Error> {
        self.progress
            .standing(self.id)
            .failure
            .filter(|_| catalog.get(self.id).is_some_and(|it| !self.is_resync_due(it)))
    }

    fn set_failure(&mut self, driver: &Driver, failure: Option<&Error>) -> Result<()> {
        if self.progress.standing(self.id).failure.as_ref() == failure {
            return Ok(());
        }
        let mut step = Step::default();
        self.progress.edit(&mut step, self.id).failure = failure.cloned();
        self.record(driver, &step)
    }

    fn run(&mut self, remote: &mut Remote, catalog: &Catalog, connections: Connections) -> Result<Infallible, End> {
        let driver = remote.driver;
        remote.send(&Task::Source(self.task(catalog, connections.clone())))?;
        let objects = catalog.get(self.id).into_iter().chain(catalog.fed_by(self.id));
        let mut resynced = Vec::from_iter(objects.filter(|entry| self.is_resync_due(entry)).cloned());
        // The task reads these snapshots' blobs for as long as they are held here.
        let mut lent = HashMap::new();
        loop {
            match remote.receive(HEARTBEAT_INTERVAL)? {
                Some(Notice::Commit(batch)) => {
                    self.commit(driver, batch, std::mem::take(&mut resynced)).map_err(|error| remote.explain(error))?;
                    remote.send(&Order::Committed)?;
                }
                Some(Notice::Setbacks(setbacks)) => {
                    let mut step = Step::default();
                    for (table, setback) in setbacks {
                        self.progress.edit(&mut step, table).setback = Some(connections.redact_setback(setback));
                    }
                    self.record(driver, &step).map_err(|error| remote.explain(error))?;
                }
                Some(Notice::Freshness(age)) => driver.set_freshness(age),
                Some(Notice::Fetch(id)) => {
                    let snapshot = driver.coordinator.store.snapshot(id);
                    lent.insert(id, snapshot.clone());
                    remote.send(&Order::Contents(snapshot))?;
                }
                Some(_) => return Err(Error::internal("a source's task sent a notice that is not a source's").into()),
                None => driver.update_lag(),
            }
        }
    }

    fn dropped(self) {
        self.releases.release(self.id);
    }
}
