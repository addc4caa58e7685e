//! Group commit. Whoever finds no commit under way *leads*: it validates every waiting request, writes them with one
//! fsync, makes them visible, and passes the lead on. A lone writer therefore never changes threads.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, Draft, builtin};
use freshet_cluster::Online;
use freshet_store::{Commit, Logged, Run};
use freshet_value::{Datum, Error, Id, Result, Timestamp, datetime};

use crate::install::CatalogChange;
use crate::{Collections, CommitRequest, Coordinator, Counters, Waiter, wall_clock};

/// A write moves frontiers, which the monitor need not hear of more often than this.
const FRONTIER_NEWS_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Queue {
    waiting: Vec<(CommitRequest, SyncSender<Turn>)>,
    led: bool,
}

enum Turn {
    Lead,
    Done(Result<()>),
}

/// The requests of one group that have been accepted so far.
struct Group {
    time: Timestamp,
    catalog: Arc<Catalog>,
    commits: Vec<Commit>,
    /// One for each commit.
    changes: Vec<Option<CatalogChange>>,
    written: HashMap<Id, Vec<Run>>,
    closes: bool,
}

impl Coordinator {
    /// On `Ok` the request is durable and visible. A conflict is 40001, and a key that another took first 23505.
    pub fn commit(self: &Arc<Self>, mut request: CommitRequest, waiter: &mut dyn Waiter) -> Result<()> {
        if let Some(draft) = &request.draft {
            // Others wait for the leader, so it should find nothing left to plan.
            let draft = draft.rebase(&self.catalog())?;
            let new = draft.created().chain(draft.restarted());
            for planned in request.plans.dataflows(self, draft.catalog(), new)? {
                self.make_room_for(planned.cluster, planned.dataflow.plan.sources());
            }
        }
        self.store.wait_for_room(|| waiter.check())?;
        request.validate_early(self)?;
        let tables = request.writes.keys().copied().filter(|_| !request.reserved);
        // Held until it is queued, so that whoever reserves its tables next commits after it.
        let unreserved = self.reservations.wait_until_free(tables, waiter)?;
        let (sender, turns) = sync_channel(1);
        let mut queue = self.commits.lock();
        queue.waiting.push((request, sender));
        drop(unreserved);
        let mut leads = !std::mem::replace(&mut queue.led, true);
        drop(queue);
        loop {
            if leads {
                freshet_value::allowance::lifted(|| self.lead());
            }
            match turns.recv().map_err(Error::internal)? {
                Turn::Lead => leads = true,
                Turn::Done(result) => return result,
            }
        }
    }

    /// Closes a time at or after the wall clock's.
    pub fn close_present(self: &Arc<Self>, waiter: &mut dyn Waiter) -> Result<()> {
        if self.closed() >= wall_clock() {
            return Ok(());
        }
        self.commit(CommitRequest::default(), waiter)
    }

    fn lead(self: &Arc<Self>) {
        if self.lock().timeline.is_running_away(wall_clock()) {
            std::thread::sleep(Duration::from_millis(1));
        }
        let (requests, senders): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.commits.lock().waiting).into_iter().unzip();
        // Memory and the log may now disagree, and only recovery can settle that.
        let results =
            catch_unwind(AssertUnwindSafe(|| self.commit_group(requests))).unwrap_or_else(|_| std::process::abort());
        let mut queue = self.commits.lock();
        queue.led = queue.waiting.first().is_some_and(|(_, next)| next.send(Turn::Lead).is_ok());
        drop(queue);
        for (sender, result) in senders.into_iter().zip(results) {
            // The sender's session cannot leave before its answer.
            let _ = sender.send(Turn::Done(result));
        }
    }

    fn commit_group(self: &Arc<Self>, requests: Vec<CommitRequest>) -> Vec<Result<()>> {
        let mut state = self.lock();
        // A request with no writes is there to move the time.
        let may_share = state.controller.is_busy() && requests.iter().all(|request| !request.writes.is_empty());
        let (time, catalog) = (state.timeline.begin(wall_clock(), may_share), state.catalog.clone());
        drop(state);
        let mut group =
            Group { time, catalog, commits: Vec::new(), changes: Vec::new(), written: HashMap::new(), closes: false };
        let admit = |request| {
            let admitted = catch_unwind(AssertUnwindSafe(|| self.admit(request, &mut group)));
            admitted.unwrap_or_else(|_| Err(Error::internal("a commit could not be checked")))
        };
        let results: Vec<_> = requests.into_iter().map(admit).collect();
        if let Some(last) = group.commits.last_mut() {
            last.writes.extend(self.counters.take_changes().map(|run| (builtin::COUNTERS, run)));
        }
        if group.changes.iter().flatten().any(CatalogChange::redefines_views) {
            self.lock().journal_uppers(&self.store);
        }
        let logged = (!group.commits.is_empty()).then(|| self.log(&group)).transpose();

        let mut state = self.lock();
        state.backdating.settle();
        let Ok(Some(logged)) = logged else {
            state.timeline.abandon();
            for replica in state.controller.refute() {
                state.replicas.get_mut(&replica).and_then(|it| it.online.take()).inspect(Online::restart);
            }
            self.dispatch(&mut state);
            let failure = logged.map(drop);
            return results.into_iter().map(|result| result.and(failure.clone())).collect();
        };
        self.store.apply(logged);
        for (commit, change) in group.commits.iter().zip(group.changes) {
            if let Some(change) = change {
                change.install(self, &mut state, time);
            }
            for writes in commit.writes.chunk_by(|first, second| first.0 == second.0) {
                let (id, runs) = (writes[0].0, Vec::from_iter(writes.iter().map(|(_, run)| run.clone())));
                *state.versions.entry(id).or_default() += 1;
                state.live_keys.note_write(id, &runs);
                state.controller.written(id, time, &runs);
            }
        }
        let closes = group.closes || state.controller.is_speculating();
        state.timeline.finish(closes);
        state.controller.confirm(&Collections(&self.store));
        self.status_changed.ring_at(Instant::now() + FRONTIER_NEWS_DELAY);
        state.expect_history();
        self.dispatch(&mut state);
        results
    }

    fn log(&self, group: &Group) -> Result<Logged> {
        let logged = self.store.log_and(&group.commits, &|| self.speculate(group));
        self.counters.settle(logged.is_ok());
        logged
    }

    /// Has the dataflows work on a group during its sync, if they would start on it right afterwards.
    fn speculate(&self, group: &Group) {
        if group.closes {
            return;
        }
        let (mut state, writes) = (self.lock(), group.commits.iter().flat_map(|commit| &commit.writes));
        // A save waits for a moment without speculation, which a steady writer would otherwise never leave.
        let is_timely = state.timeline.will_close(wall_clock()) && !state.is_saving_due(Instant::now());
        if is_timely && state.controller.speculate(group.time, writes) {
            self.dispatch(&mut state);
        }
    }

    /// Adds the request to the group, if nothing before it stands in its way.
    fn admit(&self, mut request: CommitRequest, group: &mut Group) -> Result<()> {
        let mut draft = request.draft.take().map(|draft| draft.rebase(&group.catalog)).transpose()?;
        if let Some(draft) = &mut draft {
            draft.date(request.successors.iter().map(|(view, _)| *view), group.time)?;
        }
        let catalog = draft.as_ref().map_or(&group.catalog, Draft::catalog).clone();
        let drops: Vec<Id> = draft
            .iter()
            .flat_map(Draft::dropped)
            .flat_map(|entry| entry.stored_collections())
            .chain(draft.iter().flat_map(Draft::dropped_keys))
            .collect();
        request.writes.retain(|id, _| !drops.contains(id));
        request.validate(self, group.time, (&catalog, draft.is_some()), &group.written)?;
        let change = draft
            .as_ref()
            .map(|draft| CatalogChange::of_draft(self, draft, &request.successors, &mut request.plans))
            .transpose()?;

        if let Some(draft) = &draft {
            let time = Datum::Timestamp(datetime::from_unix_micros(group.time.0 as i64 * 1000));
            request.write_rows(draft.audit(time, || self.counters.new_audit_id())?);
            request.write_rows(draft.row_changes());
        }
        request.restarts.iter().for_each(|(table, restarted)| self.counters.restart(*table, restarted));
        let dropped = draft.iter().flat_map(Draft::dropped);
        dropped.for_each(|entry| self.counters.restart(entry.id, &Counters::default()));
        group.closes |= draft.is_some() || request.writes.is_empty();
        group.catalog = catalog;
        let mut writes = Vec::new();
        for (id, write) in request.writes {
            writes.extend(write.runs.iter().map(|run| (id, run.clone())));
            group.written.entry(id).or_default().extend(write.runs);
        }
        group.commits.push(Commit { time: group.time, writes, drops });
        group.changes.push(change);
        Ok(())
    }
}
