//! The tables whose first snapshot a source has yet to commit. They are not empty but unknown, so reads wait.

use std::collections::HashMap;
use std::time::Instant;

use freshet_value::{Error, Id, Result, SqlState};
use parking_lot::MutexGuard;

use super::read::EXPLAIN_AFTER;
use super::{Coordinator, Job, POLL_INTERVAL, State, Waiter};

#[derive(Default)]
pub struct Loading {
    /// Each with its source, and since when it has waited.
    tables: HashMap<Id, (Id, Instant)>,
    /// By source.
    obstacles: HashMap<Id, Obstacle>,
}

/// Why a source gets nowhere.
pub enum Obstacle {
    Passing(Error),
    Lasting(Error),
}

impl Loading {
    pub(super) fn begin(&mut self, table: Id, source: Id) {
        self.tables.insert(table, (source, Instant::now()));
    }

    pub(super) fn forget(&mut self, id: Id) {
        self.tables.remove(&id);
        self.obstacles.remove(&id);
    }

    pub fn explain(&mut self, source: Id, obstacle: Option<Obstacle>) {
        self.obstacles.remove(&source);
        self.obstacles.extend(obstacle.map(|obstacle| (source, obstacle)));
    }
}

impl State {
    /// The source of a table that one of `ids` is computed from, and that has not loaded.
    fn loading_source(&self, ids: impl Iterator<Item = Id>) -> Option<Id> {
        if self.loading.tables.is_empty() {
            return None;
        }
        let mut tables = ids.flat_map(|id| self.controller.tables(id).chain([id]));
        tables.find_map(|table| self.loading.tables.get(&table).map(|(source, _)| *source))
    }
}

impl Coordinator {
    /// Adds the end of a table's first snapshot to the job history, unless it has finished loading before.
    pub fn record_snapshot(&self, table: Id, failure: Option<&Error>) {
        let mut state = self.lock();
        let Some(&(source, began)) = state.loading.tables.get(&table) else { return };
        let source = state.catalog.qualified_name(source);
        let outcome = failure.map_or(Ok(format!("loaded from source {source}")), |error| Err(error.message.clone()));
        state.jobs.push(Job::ended("snapshot", Some(table), began.elapsed(), outcome));
        self.status_changed.ring();
    }

    pub fn finish_loading(&self, tables: impl Iterator<Item = Id>) {
        let mut state = self.lock();
        for table in tables {
            state.loading.tables.remove(&table);
        }
        self.changed.notify_all();
    }

    /// Waits until everything that `ids` are computed from has loaded. Says whether it had to.
    pub(super) fn await_loading(
        &self,
        state: &mut MutexGuard<State>,
        ids: impl Iterator<Item = Id> + Clone,
        waiter: &mut dyn Waiter,
    ) -> Result<bool> {
        let mut began = None;
        while let Some(source) = state.loading_source(ids.clone()) {
            let waited = began.get_or_insert_with(Instant::now).elapsed();
            let (reason, hint) = match state.loading.obstacles.get(&source) {
                Some(Obstacle::Lasting(error)) => return Err(error.clone()),
                Some(Obstacle::Passing(error)) => (format!(": {}", error.message), error.hint.as_deref()),
                None => (String::new(), None),
            };
            if waited >= EXPLAIN_AFTER {
                let message = format!("waiting for the snapshot of source \"{}\"{reason}", state.catalog.name(source));
                let notice = Error::new(SqlState::SUCCESSFUL_COMPLETION, message)
                    .with_hint(hint.unwrap_or("See mz_internal.mz_source_statistics."));
                MutexGuard::unlocked(state, || waiter.explain(notice));
            }
            let until = Instant::now() + POLL_INTERVAL;
            let is_over = |state: &State| Instant::now() >= until || state.loading_source(ids.clone()).is_none();
            self.wait_until(state, waiter, |state| Ok(is_over(state).then_some(())))?;
            MutexGuard::unlocked(state, || waiter.check())?;
        }
        Ok(began.is_some())
    }
}
