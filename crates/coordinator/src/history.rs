//! Reading the past: `AS OF`, and the changes that a sink has yet to write.
//!
//! A time is given to a reader only once it is durable, so that it has the same answer after any crash.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use freshet_catalog::Catalog;
use freshet_cluster::Recovered;
use freshet_plan::Source;
use freshet_store::{Snapshot, Store};
use freshet_value::{Error, Id, Result, SqlState, Timestamp};
use parking_lot::MutexGuard;

use crate::{Coordinator, POLL_INTERVAL, Read, ReadRequest, State, Waiter, When, conflict, wall_clock};

/// A stored collection, as far as it is known.
pub struct History {
    pub snapshot: Snapshot,
    /// The first and the last time that `snapshot` has.
    pub since: Timestamp,
    pub through: Timestamp,
    /// The times that a view never computed.
    pub gaps: Vec<Range<Timestamp>>,
    /// When its columns last changed, other than by gaining more.
    pub outdated_at: Timestamp,
}

impl Coordinator {
    /// Reads stored collections at `time`, once that has come. Nothing if the statement must be planned again.
    pub fn read_as_of(
        self: &Arc<Self>,
        sources: &[Source],
        time: Timestamp,
        catalog: &Arc<Catalog>,
        waiter: &mut dyn Waiter,
    ) -> Result<Option<Read>> {
        let ids = Vec::from_iter(sources.iter().map(|source| source.id()));
        // Declared first, so as to outlive the lock.
        let hold;
        let mut state = self.lock();
        self.await_loading(&mut state, ids.iter().copied(), waiter)?;
        self.check_retained(&state, &ids, time, catalog.reshaped_at(ids.iter().copied()))?;
        hold = self.hold(&mut state, time, ids.clone());
        while !self.close_through(&mut state, time, Instant::now() + POLL_INTERVAL, waiter)? {
            MutexGuard::unlocked(&mut state, || waiter.check())?;
        }
        let request = ReadRequest {
            sources,
            when: When::At(time, hold.id),
            for_transaction: false,
            reads_clock: false,
            tracks_tables: false,
            catalog,
        };
        let read = self.read_at(&mut state, &request, time, waiter)?;
        // The columns may have changed meanwhile, or a view may have skipped that time.
        self.check_retained(&state, &ids, time, state.catalog.reshaped_at(ids.iter().copied()))?;
        let read = read.ok_or_else(|| conflict("update: that time has no place in the order of transactions"))?;
        let is_planned_right =
            state.catalog.reshaped_at(ids.iter().copied()) == catalog.reshaped_at(ids.iter().copied());
        let reads_views = !ids.iter().all(|id| state.controller.is_table(*id));
        drop(state);
        if !is_planned_right {
            return Err(conflict("change to a relation's columns"));
        }
        if reads_views { self.store.sync_derived() } else { Ok(()) }.map(|()| Some(read))
    }

    /// Fails, saying why, unless the collections can be read at `time` by a plan that fits them since `formed`.
    pub(crate) fn check_retained(&self, state: &State, ids: &[Id], time: Timestamp, formed: Timestamp) -> Result<()> {
        let refuse = |detail: String| {
            Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("time {time} can no longer be read"))
                .with_detail(detail)
        };
        for id in ids.iter().copied() {
            let Some(entry) = state.catalog.get(state.catalog.table_of(id)) else {
                if state.controller.contains(id) { continue } else { return Err(conflict("DROP")) }
            };
            let since = if entry.is_index() { state.controller.since(id) } else { state.controller.history_since(id) };
            if since > time {
                let kind = entry.record.noun().to_uppercase();
                let name = state.catalog.qualified_name(entry.id);
                let error = refuse(format!("The earliest time that {} has is {since}.", entry.describe()));
                let hint = format!("To keep more from now on: ALTER {kind} {name} SET (RETAIN HISTORY FOR '1hr').");
                return Err(if entry.is_system() { error } else { error.with_hint(hint) });
            }
            if let Some(gap) = self.store.readable(id).gaps.into_iter().find(|gap| gap.contains(&time)) {
                return Err(refuse(format!(
                    "{} was not computed from {} until {}.",
                    entry.describe(),
                    gap.start,
                    gap.end
                )));
            }
        }
        if formed > time {
            return Err(refuse(format!(
                "A relation that it reads got other columns or another primary key at {formed}."
            ))
            .with_hint(format!("History begins again there. Read from {formed} on.")));
        }
        Ok(())
    }

    /// Closes `time` once the clock has reached it. Says whether that happened before `deadline`.
    fn close_through(
        self: &Arc<Self>,
        state: &mut MutexGuard<State>,
        time: Timestamp,
        deadline: Instant,
        waiter: &mut dyn Waiter,
    ) -> Result<bool> {
        while state.closed() < time && Instant::now() < deadline {
            if state.timeline.latest() >= time {
                self.close_latest(state, waiter)?;
            } else if wall_clock() >= time {
                MutexGuard::unlocked(state, || self.close_present(waiter))?;
            } else {
                let delay = std::time::Duration::from_millis(time.0.saturating_sub(wall_clock().0));
                self.changed.wait_until(state, deadline.min(Instant::now() + delay.min(POLL_INTERVAL)));
            }
        }
        Ok(state.closed() >= time)
    }

    /// Keeps a collection's history for `reader` from that time on, as far as it is still there; or lets it go.
    pub fn hold_history(&self, reader: Id, hold: Option<(Id, Timestamp)>) {
        let mut state = self.lock();
        if state.catalog.contains(reader) {
            state.controller.retention.hold(reader, hold);
            state.expect_history();
            self.pacer.schedule(&state);
        }
    }

    /// Says whether the collection may have changed after `time`, before `deadline` comes.
    pub fn await_change(&self, id: Id, time: Timestamp, deadline: Instant) -> bool {
        let mut state = self.lock();
        while state.controller.changed(id) <= time {
            if self.changed.wait_until(&mut state, deadline).timed_out() {
                return false;
            }
        }
        true
    }

    /// The collection from `since` on, if it becomes known through `time` before `deadline`.
    pub fn await_history(
        self: &Arc<Self>,
        id: Id,
        [since, time]: [Timestamp; 2],
        deadline: Instant,
    ) -> Result<Option<History>> {
        let mut state = self.lock();
        if !self.close_through(&mut state, time, deadline, &mut crate::Patient)? {
            return Ok(None);
        }
        state.controller.demand(id, time).ok_or_else(|| conflict("DROP"))?;
        self.dispatch(&mut state);
        while state.controller.upper(id) <= time {
            if self.changed.wait_until(&mut state, deadline).timed_out() {
                return Ok(None);
            }
        }
        Ok(Some(History {
            snapshot: self.store.snapshot_at(id, since),
            since: state.controller.history_since(id),
            through: state.controller.upper(id).previous().min(state.closed()),
            gaps: self.store.readable(id).gaps,
            outdated_at: state.catalog.outdated_at([id]),
        }))
    }
}

impl State {
    /// To be called when the catalog has changed.
    pub(crate) fn follow_retention(&mut self, store: &Store) {
        let retained = self.catalog.retained();
        store.set_journaled(self.views_among(retained.keys().copied()));
        self.controller
            .retention
            .set_periods(HashMap::from_iter(retained.iter().map(|(id, it)| (*id, it.milliseconds))));
    }

    fn views_among(&self, ids: impl Iterator<Item = Id>) -> HashSet<Id> {
        let is_view = |id: &Id| self.catalog.get(*id).is_some_and(|it| it.relation.is_some());
        ids.filter(is_view).collect()
    }

    /// Says in the log how far each retained view is known, before the definitions go that could compute that again.
    pub(crate) fn journal_uppers(&self, store: &Store) {
        for view in self.views_among(self.catalog.retained().into_keys()) {
            let upper = self.controller.upper(view);
            if upper > Timestamp::MIN {
                store.append_derived(view, Vec::new(), upper.previous().min(self.closed()));
            }
        }
    }

    /// After a start: what the store has kept stays readable, and the views that it has up to date need no replica.
    pub(crate) fn recover(&mut self, store: &Store) {
        let State { catalog, controller, .. } = self;
        let (retained, start) = (catalog.retained(), self.timeline.closed());
        let mut is_current = HashMap::new();
        let formed = |view: Id| {
            let inputs =
                catalog.through_plain_views(catalog.get(view).map(|it| it.record.inputs()).unwrap_or_default());
            let replaced = catalog.get(view).and_then(|it| it.record.replaced_at()).unwrap_or_default();
            replaced.max(catalog.outdated_at(inputs))
        };
        for view in catalog.entries().filter(|entry| entry.relation.is_some() && entry.record.placement().is_some()) {
            let complete = store.written_through(view.id);
            let is_unwritten = controller.tables(view.id).all(|table| store.written_through(table) <= complete);
            let inputs = catalog.with_inputs([view.id]).into_iter().filter_map(|id| catalog.get(id));
            let is_as_defined = inputs.filter_map(|input| input.record.replaced_at()).all(|time| time <= complete);
            let is_known = complete > Timestamp::MIN && !controller.is_temporal(view.id);
            is_current.insert(view.id, is_unwritten && is_as_defined && is_known);
        }
        controller.recover(|id| {
            let stored = store.readable(id);
            let history_since = retained.get(&id).map_or(stored.history_since, |it| stored.history_since.max(it.since));
            Recovered {
                history_since: history_since.min(start),
                since: stored.since.max(history_since).min(start),
                complete_through: store.written_through(id),
                is_current: is_current.get(&id).copied().unwrap_or(false),
                formed: formed(id),
            }
        });
    }
}
