//! Choosing the time of a read, and waiting until it can be answered.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, Entry};
use freshet_cluster::{HoldId, Stall};
use freshet_plan::Source;
use freshet_sql::quote_identifier;
use freshet_store::Snapshot;
use freshet_value::{Error, Id, KeyRange, Result, SqlState, Timestamp};
use parking_lot::MutexGuard;

use crate::validate::conflict;
use crate::{Coordinator, POLL_INTERVAL, State, Waiter};

/// How long a read waits before its client is told what for.
pub(crate) const EXPLAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// The time of the transaction, which holds it.
    At(Timestamp, HoldId),
    /// After every acknowledged write.
    Latest,
    /// The latest time that needs no waiting.
    Available,
}

pub struct ReadRequest<'a> {
    pub sources: &'a [Source],
    pub when: When,
    /// The time is for the rest of a transaction too.
    pub for_transaction: bool,
    pub reads_clock: bool,
    /// Whether to find out which tables the read depends on, because a write may follow.
    pub tracks_tables: bool,
    /// The committed catalog that the plan was made with.
    pub catalog: &'a Arc<Catalog>,
}

/// A stored collection as a read found it.
#[derive(Clone, Default)]
pub struct Seen {
    pub snapshot: Snapshot,
    pub time: Timestamp,
    /// A table's version, unless it has changed after `time`.
    pub version: Option<u64>,
    /// Outside it a table has only deleted rows.
    pub live_keys: Option<KeyRange>,
}

pub struct Read {
    /// `MAX` if the snapshots are of tables alone: they need no time to be consistent.
    pub time: Timestamp,
    pub stored: BTreeMap<Id, Seen>,
    /// Each with the time that it must pass.
    pub indexes: Vec<(Id, Timestamp)>,
    /// The tables that it reads through views and indexes, each after the one that it names.
    pub upstream: Vec<(Source, Id, Seen)>,
    /// On the indexes.
    pub hold: Option<Hold>,
    /// If the read has given a transaction its time.
    pub transaction_hold: Option<Hold>,
}

/// Keeps a time readable, until it is dropped, which must not be under the coordinator's lock.
pub struct Hold {
    pub time: Timestamp,
    pub(crate) id: HoldId,
    pub(crate) coordinator: Arc<Coordinator>,
}

impl Hold {
    pub fn when(&self) -> When {
        When::At(self.time, self.id)
    }

    /// From now on it keeps its time only while that is cheap.
    pub(crate) fn loosen(&self) {
        self.coordinator.lock().controller.holds.loosen(self.id);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // Letting go of them may delete blobs, so they outlive the lock.
        let _snapshots = self.coordinator.lock().controller.holds.remove(self.id);
    }
}

impl Read {
    pub fn nothing() -> Self {
        Self {
            time: Timestamp::MAX,
            stored: BTreeMap::new(),
            indexes: Vec::new(),
            upstream: Vec::new(),
            hold: None,
            transaction_hold: None,
        }
    }
}

impl Coordinator {
    /// A table at a time that the caller holds, or at `MAX`. One that does not exist is empty.
    pub fn table(&self, id: Id, time: Timestamp) -> Seen {
        self.seen(&self.lock(), id, time)
    }

    /// Some of a table's collections as they are now, all at once. Fails if the table no longer has that form.
    pub fn latest(&self, table: &Entry, collections: &[Id]) -> Result<Vec<Seen>> {
        let state = self.lock();
        if state.catalog.get(table.id).is_some_and(|now| !now.stores_like(table)) {
            return Err(conflict("change to a table's definition"));
        }
        Ok(collections.iter().map(|id| self.seen(&state, *id, Timestamp::MAX)).collect())
    }

    pub(crate) fn seen(&self, state: &State, id: Id, time: Timestamp) -> Seen {
        let snapshot =
            state.controller.holds.pinned(id, time).cloned().unwrap_or_else(|| self.store.snapshot_at(id, time));
        Seen { snapshot, time, version: state.version_at(id, time), live_keys: state.live_keys.at(id, time) }
    }

    /// Those of the sources that are indexes, and can no longer be read at `time`.
    pub fn outlived(&self, sources: &[Source], time: Timestamp) -> Vec<Id> {
        self.lock().outlived(sources, time).collect()
    }

    /// Nothing if the statement must be planned again: the catalog has changed, or the transaction has outlived an index.
    pub fn read(self: &Arc<Self>, request: &ReadRequest, waiter: &mut dyn Waiter) -> Result<Option<Read>> {
        let ids = || request.sources.iter().map(|source| source.id());
        // Declared first, so as to outlive the lock.
        let (mut hold, mut transaction_hold) = (None, None);
        let mut state = self.lock();
        if self.await_loading(&mut state, ids(), waiter)? && matches!(request.when, When::At(..)) {
            return Err(conflict("loading of a source's snapshot"));
        }
        self.wait_until(&mut state, waiter, |state| {
            Ok((!ids().any(|id| state.backdating.is_awaited(id))).then_some(()))
        })?;
        let is_temporal = |state: &State| request.reads_clock || ids().any(|id| state.controller.is_temporal(id));
        // A stale time may be from before the catalog's columns.
        let reshaped = request.catalog.reshaped_at(ids());
        let is_readable = |state: &State, time| {
            reshaped <= time
                && ids()
                    .all(|id| state.controller.is_readable_at(id, time) && state.backdating.skip_gap(id, time) == time)
        };
        let time = match request.when {
            When::At(time, _) => {
                if state.outlived(request.sources, time).next().is_some() {
                    return Ok(None);
                }
                if !is_readable(&state, time) {
                    return Err(unreadable());
                }
                time
            }
            When::Latest | When::Available => {
                if is_temporal(&state) {
                    MutexGuard::unlocked(&mut state, || self.close_present(waiter))?;
                }
                let tables_alone = ids().all(|id| state.controller.is_table(id));
                let needs_time = request.for_transaction || request.reads_clock || !tables_alone;
                let changed = ids().filter(|_| needs_time).map(|id| state.controller.changed(id)).max();
                if !tables_alone && changed >= Some(state.timeline.latest()) {
                    state.timeline.note_read_of_latest();
                }
                if request.for_transaction || changed > Some(state.closed()) {
                    self.close_latest(&mut state, waiter)?;
                }
                if !Arc::ptr_eq(&state.catalog, request.catalog) {
                    return Ok(None);
                }
                let mut time = if needs_time { state.closed() } else { Timestamp::MAX };
                if request.when == When::Available && needs_time {
                    let known = ids().map(|id| state.controller.upper(id).previous()).fold(time, Timestamp::min);
                    time = known.max(reshaped);
                    if !is_readable(&state, time) {
                        time = ids().map(|id| state.controller.since(id)).fold(time, Timestamp::max);
                        time = ids().map(|id| state.backdating.skip_gap(id, time)).fold(time, Timestamp::max);
                        if time > state.closed() {
                            self.close_latest(&mut state, waiter)?;
                        }
                    }
                }
                if request.for_transaction {
                    transaction_hold =
                        Some(Hold { time, id: state.controller.hold(time, None), coordinator: self.clone() });
                }
                time
            }
        };
        if !ids().all(|id| state.controller.is_table(id)) {
            hold =
                Some(Hold { time, id: state.controller.hold(time, Some(ids().collect())), coordinator: self.clone() });
        }
        let Some(mut read) = self.read_at(&mut state, request, time, waiter)? else {
            return if matches!(request.when, When::At(..)) { Err(unreadable()) } else { Ok(None) };
        };
        if let When::At(_, transaction) = transaction_hold.as_ref().map_or(request.when, Hold::when) {
            read.indexes.iter().for_each(|(index, _)| state.controller.holds.note_use(transaction, *index));
        }
        // What is stored has its snapshots now.
        (read.hold, read.transaction_hold) = (hold.take_if(|_| !read.indexes.is_empty()), transaction_hold);
        Ok(Some(read))
    }

    /// Makes every acknowledged write readable.
    pub(crate) fn close_latest(&self, state: &mut MutexGuard<State>, waiter: &mut dyn Waiter) -> Result<()> {
        let latest = state.timeline.latest();
        if latest > state.closed() {
            state.timeline.close();
            self.dispatch(state);
        }
        self.wait_until(state, waiter, |state| Ok((state.closed() >= latest).then_some(())))
    }

    /// Nothing if a source has been dropped, or will never be known at `time`.
    pub(crate) fn read_at(
        &self,
        state: &mut MutexGuard<State>,
        request: &ReadRequest,
        time: Timestamp,
        waiter: &mut dyn Waiter,
    ) -> Result<Option<Read>> {
        let mut read = Read { time, ..Read::nothing() };
        let mut temporal = false;
        for source @ (Source::Stored(id) | Source::Index(id)) in request.sources {
            let Some(must_pass) = state.controller.demand(*id, time) else { return Ok(None) };
            if state.backdating.is_missing(*id, time) {
                return Ok(None);
            }
            temporal |= state.controller.is_temporal(*id);
            let latest = state.timeline.latest();
            state.backdating.note_read(*id, latest);
            if let Source::Index(_) = source {
                read.indexes.push((*id, must_pass));
            }
        }
        if temporal {
            self.dispatch(state);
        }
        for source in request.sources {
            if let Source::Stored(id) = *source
                && !state.controller.is_table(id)
            {
                self.wait_for_view(state, id, time, waiter)?;
            }
        }
        for source @ (Source::Stored(id) | Source::Index(id)) in request.sources {
            if !state.controller.is_readable_at(*id, time) {
                return Ok(None);
            }
            if let Source::Stored(_) = source {
                read.stored.insert(*id, self.seen(state, *id, time));
            }
            if request.tracks_tables && !state.controller.is_table(*id) {
                let whole = |table| (*source, table, self.seen(state, table, time));
                read.upstream.extend(state.controller.tables(*id).map(whole));
                if !Arc::ptr_eq(&state.catalog, request.catalog) {
                    // At `time` a view may have had another definition, with other tables.
                    let former = request.catalog.with_inputs([*id]).into_iter();
                    read.upstream.extend(former.filter(|input| state.controller.is_table(*input)).map(whole));
                }
            }
        }
        Ok(Some(read))
    }

    pub(crate) fn wait_for_view(
        &self,
        state: &mut MutexGuard<State>,
        view: Id,
        time: Timestamp,
        waiter: &mut dyn Waiter,
    ) -> Result<()> {
        let is_over =
            |state: &State| state.controller.upper(view) > time || !state.controller.is_readable_at(view, time);
        let began = Instant::now();
        while !is_over(state) {
            let until = Instant::now() + POLL_INTERVAL;
            self.wait_until(state, waiter, |state| Ok((is_over(state) || Instant::now() >= until).then_some(())))?;
            if let Some(reason) = state.why_behind(view, time, began.elapsed())? {
                MutexGuard::unlocked(state, || waiter.explain(reason));
            }
        }
        Ok(())
    }

    pub(crate) fn hold(self: &Arc<Self>, state: &mut State, time: Timestamp, collections: Vec<Id>) -> Hold {
        Hold { time, id: state.controller.hold(time, Some(collections)), coordinator: self.clone() }
    }
}

pub(crate) fn unreadable() -> Error {
    conflict("changes: a relation can no longer be read at this transaction's time")
}

impl State {
    fn outlived(&self, sources: &[Source], time: Timestamp) -> impl Iterator<Item = Id> {
        let indexes = sources.iter().filter_map(|it| if let Source::Index(id) = it { Some(*id) } else { None });
        indexes.filter(move |index| !self.controller.is_readable_at(*index, time))
    }

    fn version_at(&self, table: Id, time: Timestamp) -> Option<u64> {
        (self.controller.changed(table) <= time).then(|| self.version(table))
    }

    /// What keeps the collection from being known at `time`, once that is worth telling; or the failure that always will.
    pub(crate) fn why_behind(&self, id: Id, time: Timestamp, waited: Duration) -> Result<Option<Error>> {
        let (dataflow, cluster) = match self.controller.stall(id, time) {
            None => return Ok(None),
            Some(Stall::Failed(error)) => return Err(error),
            Some(Stall::Behind { dataflow, cluster }) => (dataflow, cluster),
        };
        let replicas = || self.replicas.values().filter(|replica| replica.cluster == cluster);
        let object = match self.controller.succeeds(dataflow) {
            Some(view) => format!("the new definition of \"{}\"", self.catalog.name(view)),
            None if matches!(dataflow, Id::Transient(_)) => "the subscription".into(),
            None => self.catalog.get(dataflow).map_or("a dropped index".into(), |entry| entry.describe()),
        };
        let name = self.catalog.name(cluster);
        let stale = "SET transaction_isolation = serializable reads the freshest result without waiting.";
        let may_wake = self
            .catalog
            .get(cluster)
            .and_then(|it| it.as_cluster())
            .is_some_and(|it| it.suspend_after_ms.is_some() && it.replication_factor > 0);
        let (condition, hint) = if replicas().next().is_none() && !may_wake {
            (
                "has no replica",
                format!("ALTER CLUSTER {} SET (REPLICATION FACTOR = 1). {stale}", quote_identifier(name)),
            )
        } else if waited < EXPLAIN_AFTER {
            return Ok(None);
        } else if replicas().all(|replica| replica.online.is_none()) {
            ("has no replica online", format!("See mz_internal.mz_cluster_replica_status_history. {stale}"))
        } else {
            ("is still computing it", "See mz_internal.mz_hydration_statuses.".into())
        };
        let message = format!("waiting for {object}: cluster \"{name}\" {condition}");
        Ok(Some(Error::new(SqlState::SUCCESSFUL_COMPLETION, message).with_hint(hint)))
    }
}
