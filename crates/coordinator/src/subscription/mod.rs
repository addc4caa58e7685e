//! Subscriptions: temporary dataflows whose changes wait, in a bounded buffer, for a session to take them.

mod backlog;
mod resubscription;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, Subscribed};
use freshet_cluster::{Controller, Role};
use freshet_expr::Context;
use freshet_plan::{DataflowPlan, Source};
use freshet_protocol::Dataflow;
use freshet_store::Run;
use freshet_value::{Error, Id, Result, SqlState, Timestamp};
use parking_lot::{Condvar, MutexGuard};

pub(crate) use self::backlog::limit_backlogs;
use self::backlog::{Backlog, Delivery};
use self::resubscription::{Recipe, changed};
use crate::{Coordinator, POLL_INTERVAL, State, Waiter, wall_clock};

/// How much is delivered at once, unless one time has more. A client may stall with it.
const PIECE_BYTES: usize = 256 << 10;
/// How often the timeline moves for a subscriber that wants progress, when nothing is written.
const PROGRESS_INTERVAL_MS: u64 = 1000;

pub struct SubscriptionRequest<'a> {
    pub plan: DataflowPlan,
    pub context: Context,
    pub cluster: Id,
    pub snapshot: bool,
    /// The latest time if absent.
    pub as_of: Option<Timestamp>,
    /// What the plan computes, for when that has to be planned again.
    pub query: Subscribed,
    /// The one that the plan was made with.
    pub catalog: &'a Catalog,
    /// Whether the caller cannot take a later catalog.
    pub is_pinned: bool,
}

/// The coordinator's end of every subscription.
#[derive(Default)]
pub struct Subscribers {
    by_id: HashMap<Id, Subscriber>,
    /// Whose each dataflow of a subscription is.
    of_dataflow: HashMap<Id, Id>,
    /// What has been delivered to them, in memory, since their backlogs were last added up.
    delivered_bytes: usize,
    last_id: u64,
}

impl Subscribers {
    fn new_id(&mut self) -> Id {
        self.last_id += 1;
        Id::Transient(self.last_id)
    }
}

struct Subscriber {
    recipe: Recipe,
    as_of: Timestamp,
    dataflow: Id,
    /// Those that have yet to give their one output.
    retractions: Vec<Id>,
    /// Its upper at its last delivery, which stays when its dataflow is gone.
    reached: Timestamp,
    /// The changes at these times are given at the end of them.
    gap: Range<Timestamp>,
    backlog: Backlog,
    /// Its dataflow was stopped, and starts again from retained history once the backlog has been read.
    is_paused: bool,
    ended: Option<Error>,
    woken: Arc<Condvar>,
}

impl Subscriber {
    /// It has been given every change before this.
    fn upper(&self, controller: &Controller) -> Timestamp {
        if self.retractions.is_empty() { controller.upper(self.dataflow).max(self.reached) } else { self.reached }
    }

    /// Whether it has yet to be given the changes at the end of its gap.
    fn is_in_gap(&self) -> bool {
        self.gap.end > Timestamp::MIN && self.reached <= self.gap.end
    }

    /// Puts off the changes in `gap` until its end, along with any that are put off already.
    fn skip(&mut self, mut gap: Range<Timestamp>) {
        if self.is_in_gap() {
            gap = gap.start.min(self.gap.start)..gap.end.max(self.gap.end);
        }
        if gap.contains(&self.as_of) {
            self.as_of = gap.end;
        }
        self.backlog
            .runs
            .iter_mut()
            .filter(|run| gap.contains(run.times().start()))
            .for_each(|run| *run = run.at(gap.end));
        self.gap = gap;
    }

    /// Puts off the changes at the times since its first that the views among `ids` never computed.
    fn skip_past_gaps(&mut self, coordinator: &Coordinator, ids: &[Id]) {
        let gaps = ids.iter().flat_map(|id| coordinator.store.readable(*id).gaps);
        Vec::from_iter(gaps.filter(|gap| gap.start > self.as_of)).into_iter().for_each(|gap| self.skip(gap));
    }

    /// What carries it over a gap comes in parts, which it cannot read until it has all of them.
    fn check_keeping_up(&self) -> Result<()> {
        if self.is_in_gap() { Ok(()) } else { self.backlog.check_length() }
    }
}

/// The session's end. Dropping it ends the dataflow.
pub struct Subscription {
    /// It may become later, up to the first delivery.
    pub as_of: Timestamp,
    id: Id,
    upper: Timestamp,
    began: Instant,
    /// Whether it reads a view whose history must have whatever it gives.
    syncs: bool,
    coordinator: Arc<Coordinator>,
}

impl Subscription {
    /// Nothing if the catalog has changed, so that the statement must be planned again.
    pub fn open(
        coordinator: &Arc<Coordinator>,
        request: SubscriptionRequest,
        waiter: &mut dyn Waiter,
    ) -> Result<Option<Self>> {
        let SubscriptionRequest { plan, context, cluster, snapshot, as_of, query, catalog, is_pinned } = request;
        coordinator.make_room_for(cluster, plan.sources());
        coordinator.close_present(waiter)?;
        let mut state = coordinator.lock();
        coordinator.close_latest(&mut state, waiter)?;
        if !is_pinned && !std::ptr::eq(&*state.catalog, catalog) {
            return Ok(None);
        }
        let sources = || plan.sources().into_iter().map(Source::id);
        let reads = catalog.through_plain_views(query.inputs().into_iter().chain(sources()));
        if state.catalog.outdated_at(reads.iter().copied()) != catalog.outdated_at(reads.iter().copied()) {
            return Err(changed());
        }
        state.check_target(cluster, None)?;
        let as_of = as_of.unwrap_or(state.closed());
        let ids = Vec::from_iter(sources());
        coordinator.check_retained(&state, &ids, as_of, catalog.reshaped_at(sources()))?;
        let syncs = ids.iter().any(|id| state.controller.retention.is_retained(*id) && !state.controller.is_table(*id));
        let id = state.subscribers.new_id();
        let recipe = Recipe { query, reads, cluster, context: context.clone(), snapshot };
        let dataflow = Arc::new(Dataflow::new(id, plan, context));
        state.controller.add_dataflow(cluster, dataflow, Role::Subscription { snapshot }, as_of);
        let mut subscriber = Subscriber {
            recipe,
            as_of,
            dataflow: id,
            retractions: Vec::new(),
            reached: Timestamp::MIN,
            gap: Range::default(),
            backlog: Backlog::default(),
            is_paused: false,
            ended: None,
            woken: Arc::default(),
        };
        subscriber.skip_past_gaps(coordinator, &ids);
        state.subscribers.by_id.insert(id, subscriber);
        state.subscribers.of_dataflow.insert(id, id);
        coordinator.dispatch(&mut state);
        Ok(Some(Self { as_of, id, upper: as_of, began: Instant::now(), syncs, coordinator: coordinator.clone() }))
    }

    /// Waits for changes or progress, or gives nothing at `deadline`. With `ticking`, time moves even with no writes.
    pub fn next(
        &mut self,
        deadline: Option<Instant>,
        ticking: bool,
        waiter: &mut dyn Waiter,
    ) -> Result<Option<Delivery>> {
        let delivery = self.wait(deadline, ticking, waiter)?;
        if self.syncs && delivery.is_some() {
            self.coordinator.store.sync_derived()?;
        }
        Ok(delivery)
    }

    fn wait(&mut self, deadline: Option<Instant>, ticking: bool, waiter: &mut dyn Waiter) -> Result<Option<Delivery>> {
        let coordinator = self.coordinator.clone();
        loop {
            let mut state = coordinator.lock();
            let unstarted = state.closed() < self.as_of;
            if (ticking || unstarted) && state.closed().0.saturating_add(PROGRESS_INTERVAL_MS) <= wall_clock().0 {
                MutexGuard::unlocked(&mut state, || coordinator.close_present(waiter))?;
            }
            let gone = || Error::internal("a subscriber is gone");
            let dataflow = state.subscribers.by_id.get(&self.id).ok_or_else(gone)?.dataflow;
            if ticking && state.controller.is_temporal(dataflow) {
                let closed = state.closed();
                state.controller.demand(dataflow, closed);
                coordinator.dispatch(&mut state);
            }
            let State { subscribers, controller, .. } = &mut *state;
            let subscriber = subscribers.by_id.get_mut(&self.id).ok_or_else(gone)?;
            if self.upper == self.as_of {
                (self.as_of, self.upper) = (subscriber.as_of, subscriber.as_of);
            }
            if let Some(spill) = subscriber.backlog.first_spill() {
                drop(state);
                let delivery = spill.read(coordinator.store.blobs(), self.upper, PIECE_BYTES)?;
                coordinator.lock().subscribers.by_id.get_mut(&self.id).ok_or_else(gone)?.backlog.note_read(&delivery);
                self.upper = delivery.upper;
                return Ok(Some(delivery));
            }
            let upper = subscriber.upper(controller);
            if upper > self.upper {
                let delivery = subscriber.backlog.take(upper, PIECE_BYTES);
                self.upper = delivery.upper;
                return Ok(Some(delivery));
            }
            if let Some(error) = &subscriber.ended {
                return Err(error.clone());
            }
            if std::mem::take(&mut subscriber.is_paused) {
                state
                    .resume_from_history(&coordinator, self.id)
                    .unwrap_or_else(|error| state.end_subscription(self.id, error));
                coordinator.dispatch(&mut state);
                continue;
            }
            let (now, woken) = (Instant::now(), subscriber.woken.clone());
            if deadline.is_some_and(|deadline| deadline <= now) {
                return Ok(None);
            }
            let until = deadline.into_iter().fold(now + 4 * POLL_INTERVAL, Instant::min);
            if woken.wait_until(&mut state, until).timed_out() {
                let waited = if self.upper == self.as_of { self.began.elapsed() } else { Duration::ZERO };
                let reason = if unstarted {
                    None
                } else {
                    state.why_behind(dataflow, self.upper.min(state.closed()), waited)?
                };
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
        state.stop_subscription(self.id);
        state.subscribers.by_id.remove(&self.id);
        self.coordinator.dispatch(&mut state);
    }
}

impl State {
    /// Returns whether it has ended a dataflow.
    pub(crate) fn deliver(&mut self, deliveries: Vec<(Id, Vec<Run>)>, ended: &[Id]) -> bool {
        let mut has_ended = false;
        for (dataflow, runs) in deliveries {
            let Some(id) = self.subscribers.of_dataflow.get(&dataflow).copied() else { continue };
            let Some(subscriber) = self.subscribers.by_id.get_mut(&id) else { continue };
            let is_retraction = dataflow != subscriber.dataflow;
            if !runs.is_empty()
                && let Err(error) = subscriber.check_keeping_up()
            {
                self.pause_or_cut_off(id, error);
                has_ended = true;
                continue;
            }
            self.subscribers.delivered_bytes += backlog::memory_bytes(&runs);
            let is_put_off = |run: &Run| is_retraction || subscriber.gap.contains(run.times().start());
            let runs = runs.into_iter().map(|run| if is_put_off(&run) { run.at(subscriber.gap.end) } else { run });
            subscriber.backlog.extend(runs.collect());
            if is_retraction {
                subscriber.retractions.retain(|other| *other != dataflow);
                subscriber.backlog.runs.sort_by_key(|run| *run.times().start());
                self.subscribers.of_dataflow.remove(&dataflow);
                self.controller.remove(dataflow);
                has_ended = true;
            }
            subscriber.reached = subscriber.upper(&self.controller);
            subscriber.woken.notify_one();
        }
        for id in
            ended.iter().filter_map(|dataflow| self.subscribers.of_dataflow.get(dataflow)).copied().collect::<Vec<_>>()
        {
            let message = "the subscription ended because its cluster, or a relation that it reads, was dropped";
            self.end_subscription(id, Error::new(SqlState::UNDEFINED_OBJECT, message));
            has_ended = true;
        }
        has_ended
    }

    fn pause_or_cut_off(&mut self, id: Id, error: Error) {
        let Some(subscriber) = self.subscribers.by_id.get_mut(&id) else { return };
        let mut stored = subscriber.recipe.reads.iter().filter_map(|id| self.catalog.get(*id));
        subscriber.is_paused =
            stored.all(|it| it.stored_collections().is_empty() || self.controller.retention.has_period(it.id));
        if subscriber.is_paused { self.stop_subscription(id) } else { self.cut_off(id, error) }
    }

    /// The subscriber gets `error` in place of the changes that wait for it.
    fn cut_off(&mut self, id: Id, error: Error) {
        if let Some(subscriber) = self.subscribers.by_id.get_mut(&id) {
            subscriber.backlog.clear();
            subscriber.reached = Timestamp::MIN;
        }
        self.end_subscription(id, error);
    }

    /// The subscriber gets `error` after the changes that it has been given.
    fn end_subscription(&mut self, id: Id, error: Error) {
        if let Some(subscriber) = self.subscribers.by_id.get_mut(&id) {
            subscriber.ended.get_or_insert(error);
            subscriber.woken.notify_one();
        }
        self.stop_subscription(id);
    }

    fn stop_subscription(&mut self, id: Id) {
        let Some(subscriber) = self.subscribers.by_id.get(&id) else { return };
        for dataflow in subscriber.retractions.iter().chain([&subscriber.dataflow]) {
            let latest = self.timeline.latest();
            self.controller.tables(*dataflow).for_each(|table| self.backdating.note_read(table, latest));
            self.subscribers.of_dataflow.remove(dataflow);
            self.controller.remove(*dataflow);
        }
    }
}
