//! Subscriptions: temporary dataflows whose changes wait, in a bounded buffer, for a session to take them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::Catalog;
use freshet_cluster::Role;
use freshet_compute::protocol::{Dataflow, Output};
use freshet_expr::Context;
use freshet_plan::Plan;
use freshet_store::Run;
use freshet_value::{Error, Id, Result, SqlState, Timestamp};
use parking_lot::{Condvar, MutexGuard};

use super::{Coordinator, POLL_INTERVAL, State, Waiter, wall_clock};

/// A subscriber that has left this much unread, in memory or on disk, is cut off at the next change.
const MAX_MEMORY_BYTES: usize = 64 << 20;
const MAX_DISK_BYTES: usize = 1 << 30;
/// The memory that a run takes besides its rows.
const RUN_BYTES: usize = 256;
/// How often the timeline moves for a subscriber that wants progress, when nothing is written.
const PROGRESS_INTERVAL_MS: u64 = 1000;

pub struct SubscriptionRequest<'a> {
    pub plan: Plan,
    pub context: Context,
    pub cluster: Id,
    pub snapshot: bool,
    /// The latest time if absent.
    pub as_of: Option<Timestamp>,
    /// The catalog that the plan was made with, unless the transaction cannot take a later one.
    pub catalog: Option<&'a Arc<Catalog>>,
}

#[derive(Default)]
pub struct Subscriber {
    runs: Vec<Run>,
    memory_bytes: usize,
    disk_bytes: usize,
    ended: Option<Error>,
    woken: Arc<Condvar>,
}

/// The session's end. Dropping it ends the dataflow.
pub struct Subscription {
    pub as_of: Timestamp,
    id: Id,
    upper: Timestamp,
    began: Instant,
    coordinator: Arc<Coordinator>,
}

/// The changes before `upper` that no earlier delivery had, in time order. Each run holds one time.
pub struct Delivery {
    pub runs: Vec<Run>,
    pub upper: Timestamp,
}

impl Coordinator {
    /// Nothing if the catalog has changed, so that the statement must be planned again.
    pub fn subscribe(
        self: &Arc<Self>,
        request: SubscriptionRequest,
        waiter: &mut dyn Waiter,
    ) -> Result<Option<Subscription>> {
        let SubscriptionRequest { plan, context, cluster, snapshot, as_of, catalog } = request;
        self.close_present(waiter)?;
        let mut state = self.lock();
        self.close_latest(&mut state, waiter)?;
        if catalog.is_some_and(|catalog| !Arc::ptr_eq(&state.catalog, catalog)) {
            return Ok(None);
        }
        state.check_target(cluster, None)?;
        let as_of = as_of.unwrap_or(state.closed());
        let sinces = plan.sources().into_iter().map(|source| state.controller.since(source.id()));
        if let Some(since) = sinces.max().filter(|since| *since > as_of) {
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("time {as_of} can no longer be read"))
                .with_detail(format!("History is kept only while it is needed; the earliest time is now {since}.")));
        }
        state.transient_ids += 1;
        let id = Id::Transient(state.transient_ids);
        let dataflow = Arc::new(Dataflow { id, plan, context, output: Output::Changes, is_echo: false });
        state.controller.add_dataflow(cluster, dataflow, Role::Subscription { snapshot }, as_of);
        state.subscribers.insert(id, Subscriber::default());
        self.dispatch(&mut state);
        Ok(Some(Subscription { as_of, id, upper: as_of, began: Instant::now(), coordinator: self.clone() }))
    }
}

impl Subscription {
    /// Waits for changes or progress, or gives nothing at `deadline`. With `ticking`, time moves even with no writes.
    pub fn next(
        &mut self,
        deadline: Option<Instant>,
        ticking: bool,
        waiter: &mut dyn Waiter,
    ) -> Result<Option<Delivery>> {
        let coordinator = self.coordinator.clone();
        loop {
            let mut state = coordinator.lock();
            let unstarted = state.closed() < self.as_of;
            if (ticking || unstarted) && state.closed().0.saturating_add(PROGRESS_INTERVAL_MS) <= wall_clock().0 {
                MutexGuard::unlocked(&mut state, || coordinator.close_present(waiter))?;
            }
            if ticking && state.controller.is_temporal(self.id) {
                let closed = state.closed();
                state.controller.demand(self.id, closed);
                coordinator.dispatch(&mut state);
            }
            let upper = state.controller.upper(self.id);
            let subscriber =
                state.subscribers.get_mut(&self.id).ok_or_else(|| Error::internal("a subscriber is gone"))?;
            if !subscriber.runs.is_empty() || upper > self.upper {
                (subscriber.memory_bytes, subscriber.disk_bytes) = (0, 0);
                self.upper = self.upper.max(upper);
                return Ok(Some(Delivery { runs: std::mem::take(&mut subscriber.runs), upper: self.upper }));
            }
            if let Some(error) = &subscriber.ended {
                return Err(error.clone());
            }
            let (now, woken) = (Instant::now(), subscriber.woken.clone());
            if deadline.is_some_and(|deadline| deadline <= now) {
                return Ok(None);
            }
            let until = deadline.into_iter().fold(now + 4 * POLL_INTERVAL, Instant::min);
            if woken.wait_until(&mut state, until).timed_out() {
                let waited = if self.upper == self.as_of { self.began.elapsed() } else { Duration::ZERO };
                let reason =
                    if unstarted { None } else { state.why_behind(self.id, self.upper.min(state.closed()), waited)? };
                drop(state);
                reason.into_iter().for_each(|reason| waiter.explain(reason));
                waiter.check()?;
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = self.coordinator.lock();
        state.subscribers.remove(&self.id);
        state.controller.remove(self.id);
        self.coordinator.dispatch(&mut state);
    }
}

impl State {
    /// Returns whether a subscriber was cut off.
    pub(super) fn deliver(&mut self, deliveries: Vec<(Id, Vec<Run>)>, ended: &[Id]) -> bool {
        let mut cut_off = false;
        for (id, runs) in deliveries {
            let Some(subscriber) = self.subscribers.get_mut(&id).filter(|it| it.ended.is_none()) else { continue };
            if !runs.is_empty()
                && (subscriber.memory_bytes > MAX_MEMORY_BYTES || subscriber.disk_bytes > MAX_DISK_BYTES)
            {
                (subscriber.runs, subscriber.ended) = (Vec::new(), Some(too_slow()));
                self.controller.remove(id);
                cut_off = true;
                continue;
            }
            for run in runs {
                subscriber.memory_bytes += RUN_BYTES;
                *(if run.is_blob() { &mut subscriber.disk_bytes } else { &mut subscriber.memory_bytes }) += run.bytes();
                subscriber.runs.push(run);
            }
            subscriber.woken.notify_one();
        }
        for id in ended {
            if let Some(subscriber) = self.subscribers.get_mut(id) {
                let message = "the subscription ended because its cluster, or a relation that it reads, was dropped";
                subscriber.ended.get_or_insert_with(|| Error::new(SqlState::UNDEFINED_OBJECT, message));
                subscriber.woken.notify_one();
            }
        }
        cut_off
    }
}

fn too_slow() -> Error {
    let (memory, disk) = (MAX_MEMORY_BYTES >> 20, MAX_DISK_BYTES >> 20);
    Error::new(SqlState::CONFIGURATION_LIMIT_EXCEEDED, "the subscription was cut off because its changes were not read")
        .with_detail(format!(
            "At most {memory} MiB of small changes, or {disk} MiB of large ones, wait for a subscriber."
        ))
        .with_hint("Read faster, and subscribe again.")
}
