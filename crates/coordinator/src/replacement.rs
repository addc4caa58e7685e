//! Replacing a materialized view's definition: the part that waits, and that reads the store.
//!
//! Nothing is durable before the commit, so a cancel, a failure or a restart leaves the old definition. After it, a
//! restart computes the view from the new one. The controller's `succession` tells the rest.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, Draft, Entry, PlanningScope};
use freshet_plan::Source;
use freshet_protocol::Dataflow;
use freshet_store::{Run, Snapshot, Sorter};
use freshet_value::{Error, Id, KeyRange, Result, SqlState, Timestamp, row};
use parking_lot::Mutex;

use crate::{Collections, Coordinator, Hold, State, Waiter, conflict};

/// The first hydrates. Each of the others works off what came during the one before, so that little is left for the
/// moment in which the view's readers wait.
const ROUNDS: usize = 3;
/// A replica that has ended so often, for any reason, is not going to hydrate it.
const MAX_EXITS: u64 = 3;
/// How long the view gets to reach the successor's first time, so that only their difference has to be kept.
const CATCHING_UP: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(1);

/// A view's new definition, running. Unless it has been committed, dropping it ends its dataflow; that must not be
/// under the coordinator's lock.
pub struct Successor {
    view: Id,
    id: Id,
    difference: Mutex<Difference>,
    coordinator: Arc<Coordinator>,
}

/// The successor's contents are the view's before `from`, plus `folded` and `later`.
struct Difference {
    folded: Vec<Run>,
    /// Output for times that the view has yet to reach.
    later: Vec<Run>,
    from: Timestamp,
    /// Keeps the view's changes from `from` on apart.
    hold: Hold,
}

impl Successor {
    /// Runs the definition that `draft` gives the view, until it has caught up.
    pub fn hydrate(coordinator: &Arc<Coordinator>, draft: &Draft, view: Id, waiter: &mut dyn Waiter) -> Result<Self> {
        let entry = draft.catalog().entry(view)?;
        let cluster = entry.record.cluster().ok_or_else(|| Error::internal("the view is not maintained"))?;
        let dataflow = Self::plan(coordinator, draft, entry)?;
        let successor = Self::start(coordinator, draft.base(), view, cluster, dataflow, waiter)?;
        let mut waiter = ReplicaWatch::new(coordinator, cluster, waiter);
        let hydrated = (0..ROUNDS).try_for_each(|_| successor.catch_up(&mut waiter)).and_then(|()| successor.check());
        hydrated.map(|()| successor).map_err(|error| {
            error.with_context(format!("hydrating the new definition of {}, which keeps its old one", entry.describe()))
        })
    }

    fn plan(coordinator: &Coordinator, draft: &Draft, view: &Entry) -> Result<Dataflow> {
        let (base, catalog) = (draft.base(), draft.catalog());
        let needed = catalog.with_inputs([view.id]).into_iter().chain(view.record.cluster());
        let is_uncommitted = |entry: &&Arc<Entry>| {
            !base.contains(entry.id) && (entry.as_cluster().is_some() || !entry.stored_collections().is_empty())
        };
        if let Some(new) = needed.filter_map(|id| catalog.get(id)).find(is_uncommitted) {
            let (view, new) = (view.describe(), new.describe());
            let message = format!("cannot replace {view} in the transaction that creates {new}");
            return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message)
                .with_detail("The new definition hydrates before the commit, so it reads only what is committed.")
                .with_hint("COMMIT first."));
        }
        let scope = PlanningScope {
            catalog,
            role: view.record.owner,
            cluster: None,
            zone: "UTC",
            is_readable: &|id| base.contains(id),
            estimated_rows: &|id| coordinator.estimated_rows(id),
            is_historical: false,
        };
        Ok(Dataflow { id: coordinator.counters.new_id(), ..scope.dataflow(view)? })
    }

    /// It starts where the view is, so that it can take over from a view that is stuck, if its inputs reach so far back.
    fn start(
        coordinator: &Arc<Coordinator>,
        catalog: &Catalog,
        view: Id,
        cluster: Id,
        dataflow: Dataflow,
        waiter: &mut dyn Waiter,
    ) -> Result<Self> {
        let inputs: Vec<Id> = dataflow.plan.sources().into_iter().map(Source::id).collect();
        let all = || inputs.iter().copied().chain([view]);
        let check = |state: &State| {
            state.check_target(cluster, None)?;
            if state.catalog.outdated_at(all()) != catalog.outdated_at(all()) {
                return Err(conflict("change to a relation's columns"));
            }
            if all().all(|id| state.controller.contains(id)) { Ok(()) } else { Err(conflict("DROP")) }
        };
        // Declared first, so as to outlive the lock.
        let _inputs_hold;
        let mut state = coordinator.lock();
        coordinator.await_loading(&mut state, inputs.iter().copied(), waiter)?;
        check(&state)?;
        let reached = state.controller.upper(view).previous().max(state.controller.since(view));
        let start = all().map(|id| state.controller.since(id)).fold(reached, Timestamp::max);
        let start = start.max(catalog.reshaped_at(inputs.iter().copied()));
        _inputs_hold = coordinator.hold(&mut state, start, all().collect());
        if start > reached {
            state.controller.demand(view, start);
            coordinator.dispatch(&mut state);
            let until = Instant::now() + CATCHING_UP;
            let is_over = |state: &State| state.controller.upper(view) > start || Instant::now() >= until;
            coordinator.wait_until(&mut state, waiter, |state| Ok(is_over(state).then_some(())))?;
            check(&state)?;
        }
        let (base, from) = match state.controller.upper(view) > start {
            true => (coordinator.store.snapshot(view), start.next()),
            false => (Snapshot::default(), Timestamp::MIN),
        };
        let (id, hold) = (dataflow.id, coordinator.hold(&mut state, start, vec![view]));
        state.controller.add_successor(view, cluster, Arc::new(dataflow), start, base);
        coordinator.dispatch(&mut state);
        let difference = Mutex::new(Difference { folded: Vec::new(), later: Vec::new(), from, hold });
        Ok(Self { view, id, difference, coordinator: coordinator.clone() })
    }

    /// Readies it for the commit by which it takes over. Gives the view's id and its own.
    pub fn promise(&self) -> Result<(Id, Id)> {
        self.fold(false)?;
        self.coordinator.lock().controller.promise(self.id).then_some((self.view, self.id)).ok_or_else(lost)
    }

    fn catch_up(&self, waiter: &mut dyn Waiter) -> Result<()> {
        let coordinator = &self.coordinator;
        let mut state = coordinator.lock();
        let time = state.closed();
        // Either may be a view that moves only when it is read.
        state.controller.demand(self.view, time);
        state.controller.demand(self.id, time);
        coordinator.dispatch(&mut state);
        coordinator.wait_for_view(&mut state, self.id, time, waiter)?;
        if !state.controller.contains(self.id) {
            return Err(lost());
        }
        drop(state);
        self.fold(false)
    }

    /// Cancels the successor's new output against the view's own changes. After the handover, `all` takes in those
    /// that the view has at its upper, as a correction. After an error it can be tried again.
    fn fold(&self, all: bool) -> Result<()> {
        let (coordinator, mut difference) = (&self.coordinator, self.difference.lock());
        let mut state = coordinator.lock();
        difference.later.extend(state.controller.take_output(self.id));
        let (upper, stored) = (state.controller.upper(self.view), coordinator.store.snapshot(self.view));
        let hold = coordinator.hold(&mut state, upper.previous(), vec![self.view]);
        drop(state);

        let (blobs, mut sorter) = (coordinator.store.blobs(), Sorter::new(coordinator.store.blobs()));
        let (runs, later) = difference.later.iter().cloned().partition(|run| *run.times().start() < upper);
        let mut output = Snapshot { runs }.read_at(blobs, Timestamp::MAX, &KeyRange::all())?;
        while let Some((key, row, diff)) = output.next()? {
            sorter.push(key, row, diff)?;
        }
        let mut changes = stored.changes(blobs, difference.from)?;
        while let Some(change) = changes.next()? {
            if all || change.time < upper {
                sorter.push(change.key, change.row, -change.diff)?;
            }
        }
        difference.folded.extend(sorter.finish()?);
        (difference.later, difference.from, difference.hold) = (later, upper, hold);
        Ok(())
    }

    /// Fails as a read of the new definition would.
    fn check(&self) -> Result<()> {
        let (store, difference) = (&self.coordinator.store, self.difference.lock());
        let mut contents = store.snapshot(self.view);
        contents.runs.extend(difference.folded.iter().chain(&difference.later).map(|run| run.at(Timestamp::MIN)));
        let mut rows = contents.read_at(store.blobs(), difference.from.previous(), &KeyRange::all())?;
        rows.next()?
            .and_then(|(_, first, _)| row::as_error(first))
            .map_or(Ok(()), |error| Err(error.without_position()))
    }

    /// The view's readers wait for this, and the commit cannot be undone, so it does not give up.
    pub fn reconcile(&self) {
        let coordinator = &self.coordinator;
        while let Err(error) = self.fold(true) {
            tracing::error!(view = %self.view, "cannot switch to the new definition yet: {error}");
            std::thread::sleep(RETRY);
        }
        let Difference { folded, later, .. } = &mut *self.difference.lock();
        let runs = folded.drain(..).chain(later.drain(..)).collect();
        let mut state = coordinator.lock();
        state.controller.reconcile(self.id, runs, &Collections(&coordinator.store));
        state.expect_history();
        coordinator.dispatch(&mut state);
    }
}

impl Drop for Successor {
    fn drop(&mut self) {
        let mut state = self.coordinator.lock();
        state.controller.abandon(self.id);
        // Those that it brought down need not wait any longer.
        state.replicas.values().filter(|replica| replica.online.is_none()).for_each(|replica| replica.retry_now());
        state.expect_history();
        self.coordinator.dispatch(&mut state);
    }
}

fn lost() -> Error {
    conflict("changes: the view's new definition lost an input, or waited too long for its commit")
}

/// Ends a wait once the successor has brought down every replica of its cluster.
struct ReplicaWatch<'a> {
    coordinator: &'a Coordinator,
    cluster: Id,
    /// For each replica, how often it had run out of memory, and ended at all.
    before: Vec<(Id, u32, u64)>,
    waiter: &'a mut dyn Waiter,
}

impl<'a> ReplicaWatch<'a> {
    fn new(coordinator: &'a Coordinator, cluster: Id, waiter: &'a mut dyn Waiter) -> Self {
        Self { before: exits(&coordinator.lock(), cluster), coordinator, cluster, waiter }
    }
}

fn exits(state: &State, cluster: Id) -> Vec<(Id, u32, u64)> {
    let ours = state.replicas.iter().filter(|(_, replica)| replica.cluster == cluster);
    ours.map(|(id, replica)| (*id, replica.out_of_memory_count, replica.statistics.exit_count)).collect()
}

impl Waiter for ReplicaWatch<'_> {
    fn check(&mut self) -> Result<()> {
        let now = exits(&self.coordinator.lock(), self.cluster);
        let has_failed = |(id, out_of_memory, ended): &(Id, u32, u64)| {
            let before = self.before.iter().find(|(earlier, ..)| earlier == id).copied().unwrap_or((*id, 0, 0));
            *out_of_memory > before.1 || *ended >= before.2 + MAX_EXITS
        };
        if !now.is_empty() && now.iter().all(has_failed) {
            let cluster = self.coordinator.catalog().name(self.cluster).to_owned();
            let message = format!("the replicas of cluster \"{cluster}\" ran out of memory, or kept failing");
            return Err(Error::new(SqlState::INSUFFICIENT_RESOURCES, message)
                .with_hint("Both definitions run until the switch. Use a larger size, or IN CLUSTER another."));
        }
        self.waiter.check()
    }

    fn explain(&mut self, reason: Error) {
        self.waiter.explain(reason);
    }
}
