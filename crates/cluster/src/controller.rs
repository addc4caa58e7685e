//! The desired state of every cluster, and the commands that bring its replicas to it.
//!
//! There is no history of commands. A replica that connects is given each dataflow at the time that its output has
//! reached, and each output is accepted once, by frontier, from whichever replica reports it first.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use freshet_plan::Source;
use freshet_protocol::{Command, Dataflow, Initial, Report, Start};
use freshet_store::{Mark, Run, SavedState, Snapshot};
use freshet_value::{Error, Id, Timestamp};

use crate::graph::{Collection, Flow, Graph, Role};
use crate::holds::{HoldId, Holds};
use crate::replica::{Replica, Running};
use crate::retention::Retention;
use crate::saving::{Saving, restorable};
use crate::speculation::Speculation;
use crate::succession::Succession;

/// The part of the store that the controller uses. None of it waits for I/O.
pub trait Storage {
    /// One that can be read from `time` on.
    fn snapshot(&self, id: Id, time: Timestamp) -> Snapshot;
    /// With `runs`, the view is complete before `upper`.
    fn append_derived(&self, id: Id, runs: Vec<Run>, upper: Timestamp);
    fn add_gap(&self, id: Id, times: Range<Timestamp>);
    fn allow_compaction(&self, id: Id, history_since: Timestamp, since: Timestamp);
    /// It is of the dataflow that the collection has now.
    fn saved(&self, id: Id) -> Option<SavedState>;
    fn set_saving(&self, id: Id, mark: Option<Mark>);
    fn set_saved(&self, states: Vec<(Id, Option<SavedState>)>);
    fn fingerprint(&self, dataflow: &Dataflow) -> [u8; 32];
}

/// What the controller's owner is to do.
#[derive(Debug, Default)]
pub struct Actions {
    /// For each replica.
    pub commands: Vec<(Id, Vec<Command>)>,
    /// For each subscription that has progressed: its changes, if any.
    pub deliveries: Vec<(Id, Vec<Run>)>,
    /// Subscriptions that lost an input, and are gone.
    pub ended: Vec<Id>,
    /// An index or a view has come, gone or hydrated on some replica.
    pub hydration_changed: bool,
}

/// Why a collection is not yet known at some time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stall {
    Failed(Error),
    /// The furthest dataflow upstream that is behind.
    Behind {
        dataflow: Id,
        cluster: Id,
    },
}

pub struct Controller {
    pub(crate) graph: Graph,
    pub holds: Holds,
    pub retention: Retention,
    pub(crate) saving: Saving,
    /// Those of views, until the store is told.
    pub(crate) unrecorded_gaps: Vec<(Id, Range<Timestamp>)>,
    /// The connected replicas, by cluster and then id.
    pub(crate) replicas: BTreeMap<(Id, Id), Replica>,
    pub(crate) expiries: BTreeSet<(Timestamp, Id)>,
    /// By successor.
    pub(crate) successions: HashMap<Id, Succession>,
    /// The view that each former successor, and each restarted dataflow, computes.
    pub(crate) inherited: HashMap<Id, Id>,
    pub(crate) speculation: Option<Speculation>,
    pub(crate) actions: Actions,
}

impl Controller {
    pub fn new(closed: Timestamp) -> Self {
        Self {
            graph: Graph::new(closed),
            holds: Holds::default(),
            retention: Retention::default(),
            saving: Saving::default(),
            unrecorded_gaps: Vec::new(),
            replicas: BTreeMap::new(),
            expiries: BTreeSet::new(),
            successions: HashMap::new(),
            inherited: HashMap::new(),
            speculation: None,
            actions: Actions::default(),
        }
    }

    pub fn add_table(&mut self, id: Id, since: Timestamp) {
        self.graph.insert(id, since, Vec::new(), false, None);
    }

    /// Every source of the plan must be known, and readable at `start`. A view's first output is the difference from
    /// whatever the store has under its id.
    pub fn add_dataflow(&mut self, cluster: Id, dataflow: Arc<Dataflow>, role: Role, start: Timestamp) {
        self.add_flow(Flow::new(cluster, dataflow, role, start));
    }

    pub(crate) fn add_flow(&mut self, flow: Flow) {
        let Flow { cluster, role, start, ref dataflow, .. } = flow;
        let (id, temporal) = (dataflow.id, dataflow.plan.reads_clock());
        let inputs = dataflow.plan.sources().into_iter().map(Source::id).collect();
        self.graph.insert(id, start, inputs, temporal, Some(flow));
        let rank = self.graph.get(id).map_or(0, |collection| collection.rank);
        for (_, replica) in self.replicas.range_mut(of_cluster(cluster)) {
            replica.waiting.insert(rank, id);
        }
        self.actions.hydration_changed |= !matches!(role, Role::Subscription { .. });
    }

    /// Takes a view that has just been added to be stored as of its start, so that it can be read while it hydrates.
    pub(crate) fn resume(&mut self, view: Id) {
        if let Some(flow) = self.graph.flow_mut(view) {
            flow.upper = flow.start.next();
        }
    }

    /// Forgets a collection. What is computed from a stored one goes with it; an index stays while it has readers.
    pub fn remove(&mut self, id: Id) {
        let Some(collection) = self.graph.get(id) else { return };
        if collection.is_index() && !collection.readers.is_empty() {
            self.graph.flow_mut(id).into_iter().for_each(|flow| flow.dropped = true);
            self.actions.hydration_changed = true;
        } else {
            self.remove_with_readers(id);
        }
    }

    /// Forgets the dataflows that a dropped cluster still has: its subscriptions, and the indexes that they read.
    pub fn remove_cluster(&mut self, cluster: Id) {
        let left: Vec<_> = self.graph.flows().filter(|(.., flow)| flow.cluster == cluster).map(|(id, ..)| id).collect();
        left.into_iter().for_each(|id| self.remove_with_readers(id));
    }

    fn remove_with_readers(&mut self, id: Id) {
        while let Some(reader) = self.graph.get(id).and_then(|collection| collection.readers.first().copied()) {
            self.remove_with_readers(reader);
        }
        if let Some(heir) = self.graph.heir(id) {
            self.remove_with_readers(heir);
        }
        self.stop(id);
        let Some(Collection { inputs, flow: Some(flow), .. }) = self.graph.remove(id) else { return };
        match flow.role {
            Role::Subscription { .. } => self.actions.ended.push(id),
            Role::Successor { .. } => drop(self.successions.remove(&id)),
            Role::Index | Role::View => self.actions.hydration_changed = true,
        }
        self.release_dropped(inputs);
    }

    /// Takes the collection's dataflow off its replicas.
    pub(crate) fn stop(&mut self, id: Id) {
        let Some(Collection { rank, flow: Some(flow), .. }) = self.graph.get(id) else { return };
        for (_, replica) in self.replicas.range_mut(of_cluster(flow.cluster)) {
            replica.waiting.remove(rank);
            if replica.running.remove(&id).is_some() {
                replica.commands.push(Command::Drop { dataflow: flow.dataflow.id });
            }
        }
        if let Some(expiry) = flow.next_expiry {
            self.expiries.remove(&(expiry, id));
        }
        self.inherited.remove(&flow.dataflow.id);
        self.saving.forgotten.extend(matches!(flow.role, Role::Index | Role::View).then_some(id));
    }

    /// Removes the dropped indexes among `inputs` that have lost their last reader.
    pub(crate) fn release_dropped(&mut self, inputs: Vec<Id>) {
        for input in inputs {
            if self.graph.flow_mut(input).is_some_and(|input| input.dropped) {
                self.remove(input);
            }
        }
    }

    /// To be called when collections have been given other inputs, and so other ranks.
    pub(crate) fn rank_waiting(&mut self) {
        for replica in self.replicas.values_mut() {
            let ranked = |id: Id| Some((self.graph.get(id)?.rank, id));
            replica.waiting = replica.waiting.values().copied().filter_map(ranked).collect();
        }
    }

    pub fn replica_connected(&mut self, cluster: Id, replica: Id) {
        let ours = self.graph.flows().filter(|(.., flow)| flow.cluster == cluster);
        let waiting = ours.map(|(id, collection, _)| (collection.rank, id)).collect();
        self.replicas.insert((cluster, replica), Replica { waiting, is_new: true, ..Replica::default() });
        self.actions.hydration_changed = true;
    }

    pub fn replica_lost(&mut self, cluster: Id, replica: Id) {
        if let Some(lost) = self.replicas.remove(&(cluster, replica)) {
            self.note_replica_lost(cluster, &lost);
        }
        self.speculation.iter_mut().for_each(|speculation| speculation.forget((cluster, replica)));
        self.actions.hydration_changed = true;
    }

    /// Takes a write that the store has just applied, at a time that is not yet closed.
    pub fn written(&mut self, table: Id, time: Timestamp, runs: &[Run]) {
        self.graph.change(table, time);
        if !self.is_speculating() {
            self.feed(table, &Vec::from_iter(runs.iter().map(|run| run.at(time))));
        }
    }

    /// No table is written at `time` or before from now on.
    pub fn close(&mut self, time: Timestamp) {
        self.graph.closed = time;
        while let Some((_, id)) = self.expiries.first().copied().filter(|(expiry, _)| *expiry <= time) {
            self.expiries.pop_first();
            self.graph.flow_mut(id).into_iter().for_each(|flow| flow.next_expiry = None);
            self.graph.change(id, time);
        }
    }

    pub fn report(&mut self, cluster: Id, replica: Id, report: Report, storage: &dyn Storage) {
        let report = match &mut self.speculation {
            Some(speculation) => speculation.hold((cluster, replica), report),
            None => Some(report),
        };
        let Some(report) = report else { return };
        let dataflow = match report {
            Report::Progress { dataflow, .. } | Report::Failed { dataflow, .. } => dataflow,
            Report::Saved(saved) => return self.take_saved((cluster, replica), saved, storage),
            Report::Damaged(_) => return self.forget_saved(Some(cluster)),
            Report::Accounts(_) | Report::Loan(_) => return,
        };
        let Some(id) = self.computed_by(dataflow) else { return };
        let running = self.replicas.get_mut(&(cluster, replica)).and_then(|replica| replica.running.get_mut(&id));
        let (Some(running), Some(flow)) = (running, self.graph.flow_mut(id)) else { return };
        let (upper, mut changes, next_expiry) = match report {
            Report::Progress { upper, changes, next_expiry, .. } => (upper, changes, next_expiry),
            Report::Failed { error, .. } => {
                self.saving.is_disturbed = true;
                return running.failure = Some(error);
            }
            _ => return,
        };
        self.actions.hydration_changed |= running.upper == Timestamp::MIN && !matches!(id, Id::Transient(_));
        running.reach(upper);
        let was_resumed = !std::mem::replace(&mut flow.verified, true) && flow.upper > running.as_of;
        if was_resumed {
            let correction = changes.extract_if(.., |run| *run.times().start() <= running.as_of).collect();
            self.correct(id, correction, storage);
        }
        let Some(flow) = self.graph.flow_mut(id).filter(|flow| upper > flow.upper) else { return };
        changes.retain(|run| *run.times().start() >= flow.upper);
        flow.upper = upper;
        if let Some(earlier) = std::mem::replace(&mut flow.next_expiry, next_expiry) {
            self.expiries.remove(&(earlier, id));
        }
        self.expiries.extend(next_expiry.map(|expiry| (expiry, id)));
        match flow.role {
            Role::Subscription { .. } => self.actions.deliveries.push((id, changes)),
            Role::View => {
                self.feed(id, &changes);
                storage.append_derived(id, changes, upper);
            }
            Role::Successor { .. } => self.keep_back(id, changes, storage),
            Role::Index => {}
        }
        // The timeline may have passed the new expiry already.
        self.close(self.graph.closed);
    }

    /// A resumed view was stored under another plan, or by another version, whose result differs. Its past has been
    /// read already, so the difference becomes a change at the first time that has not.
    fn correct(&mut self, view: Id, difference: Vec<Run>, storage: &dyn Storage) {
        if difference.is_empty() {
            return;
        }
        let time = self.graph.upper(view);
        let runs: Vec<_> = difference.iter().map(|run| run.at(time)).collect();
        self.graph.change(view, time);
        self.feed(view, &runs);
        storage.append_derived(view, runs, time);
        self.expiries.insert((time, view));
    }

    pub(crate) fn feed(&mut self, id: Id, runs: &[Run]) {
        self.graph.count_changes(id, runs.iter().map(Run::bytes).sum());
        let Some(collection) = self.graph.get(id).filter(|_| !runs.is_empty()) else { return };
        let has_blobs = runs.iter().any(Run::is_blob);
        for replica in self.replicas.values_mut() {
            if !collection.readers.iter().any(|reader| replica.running.contains_key(reader)) {
                continue;
            }
            replica.commands.push(Command::Feed { collection: id, runs: runs.to_vec() });
            for reader in collection.readers.iter().filter(|_| has_blobs) {
                replica.running.get_mut(reader).into_iter().for_each(|running| running.lease(Timestamp::MIN, runs));
            }
        }
    }

    /// Works out what follows from the calls since the last one.
    pub fn take_actions(&mut self, storage: &dyn Storage) -> Actions {
        let new = self.replicas.iter_mut().filter_map(|(key, it)| std::mem::take(&mut it.is_new).then_some(key.0));
        new.collect::<Vec<_>>().into_iter().for_each(|cluster| self.skip_backlogs(cluster, storage));
        self.unrecorded_gaps.drain(..).for_each(|(view, times)| storage.add_gap(view, times));
        self.tidy_saving(storage);
        // One that started now would have missed the writes that are not yet in the store.
        let may_start = !self.is_speculating();
        for replica in self.replicas.values_mut().filter(|replica| may_start && !replica.waiting.is_empty()) {
            start_dataflows(&mut self.graph, &self.successions, replica, storage);
        }
        for (cluster, id, upper) in self.graph.advance() {
            self.command(cluster, id, &Command::Advance { dataflow: self.dataflow_id(id), upper });
        }
        for ((_, id), replica) in self.replicas.iter_mut().filter(|(_, replica)| !replica.commands.is_empty()) {
            self.actions.commands.push((*id, std::mem::take(&mut replica.commands)));
        }
        std::mem::take(&mut self.actions)
    }

    pub(crate) fn command(&mut self, cluster: Id, dataflow: Id, command: &Command) {
        for (_, replica) in self.replicas.range_mut(of_cluster(cluster)) {
            if replica.running.contains_key(&dataflow) {
                replica.commands.push(command.clone());
            }
        }
    }

    /// Keeps `time` readable in the given collections, where it must be readable now; or else for a transaction.
    pub fn hold(&mut self, time: Timestamp, collections: Option<Vec<Id>>) -> HoldId {
        self.holds.insert(time, collections)
    }

    /// Lets the store and the replicas forget the history that nobody needs, or retains at the time `now`. Returns
    /// whether a reader still needs some.
    pub fn compact(&mut self, now: Timestamp, storage: &dyn Storage) -> bool {
        let mut limits = self.holds.limits(self.graph.closed);
        self.retention.limit(&mut limits, now, self.graph.closed);
        let (released, history_left) = self.graph.compact(limits);
        // After a crash a view goes on from what the store has of it, at which time its inputs must be readable.
        for (id, collection, flow) in self.graph.flows().filter(|(.., flow)| flow.role == Role::View) {
            storage.append_derived(id, Vec::new(), flow.upper.min(collection.changed.next()));
        }
        for (id, times) in released {
            let since = times.end;
            match self.graph.flow_mut(id).map(|flow| (flow.role, flow.cluster)) {
                Some((Role::Index, cluster)) => self.compact_index(cluster, id, since),
                Some((Role::Subscription { .. } | Role::Successor { .. }, _)) => {}
                Some((Role::View, _)) | None => {
                    self.holds.pin(id, times, || storage.snapshot(id, Timestamp::MAX));
                    storage.allow_compaction(id, self.history_since(id), since);
                }
            }
        }
        history_left
    }

    /// Where it has been restored, it first keeps its changes for the readers that have yet to be.
    fn compact_index(&mut self, cluster: Id, index: Id, since: Timestamp) {
        let readers = self.graph.get(index).into_iter().flat_map(|collection| &collection.readers);
        let ranks = Vec::from_iter(readers.filter_map(|reader| Some(self.graph.get(*reader)?.rank)));
        for (_, replica) in self.replicas.range_mut(of_cluster(cluster)) {
            let Some(running) = replica.running.get_mut(&index) else { continue };
            if running.restored.is_none() || !ranks.iter().any(|rank| replica.waiting.contains_key(rank)) {
                running.restored = None;
                replica.commands.push(Command::Compact { index, since });
            }
        }
    }

    /// Makes sure that the collection will become known at `time`. Returns the time that it must pass first, which is
    /// earlier if it has no change between the two; or nothing, if it is gone.
    pub fn demand(&mut self, id: Id, time: Timestamp) -> Option<Timestamp> {
        let collection = self.graph.get(id)?;
        if !collection.temporal {
            return Some(collection.changed.min(time));
        }
        self.graph.demand(id, time);
        Some(time)
    }

    pub fn contains(&self, id: Id) -> bool {
        self.graph.get(id).is_some()
    }

    pub fn upper(&self, id: Id) -> Timestamp {
        self.graph.upper(id)
    }

    /// The first time from which on every time can be read.
    pub fn since(&self, id: Id) -> Timestamp {
        self.graph.get(id).map_or(Timestamp::MAX, |collection| collection.since.max(collection.gap.end))
    }

    /// The latest time of a write that bears on the collection.
    pub fn changed(&self, id: Id) -> Timestamp {
        self.graph.get(id).map_or(Timestamp::MAX, |collection| collection.changed)
    }

    pub fn is_table(&self, id: Id) -> bool {
        self.graph.get(id).is_some_and(|collection| collection.flow.is_none())
    }

    pub fn is_temporal(&self, id: Id) -> bool {
        self.graph.get(id).is_some_and(|collection| collection.temporal)
    }

    /// The tables that the collection is computed from, or itself.
    pub fn tables(&self, id: Id) -> impl Iterator<Item = Id> {
        self.graph.upstream(id).into_iter().filter(|id| self.is_table(*id))
    }

    /// Whether a dataflow waits for the timeline or for an input.
    pub fn has_demand(&self) -> bool {
        self.graph.has_demand()
    }

    /// Whether closing another time now would only lengthen the dataflows' queues.
    pub fn is_busy(&self) -> bool {
        self.graph.is_busy()
    }

    /// When the timeline must next move, even with no write.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.expiries.first().map(|(expiry, _)| *expiry)
    }

    pub fn stall(&self, id: Id, time: Timestamp) -> Option<Stall> {
        let upstream = self.graph.upstream(id).into_iter().filter(|id| self.upper(*id) <= time);
        let behind = upstream.filter_map(|id| Some((id, self.graph.get(id)?)));
        self.stall_at(behind.filter(|(_, it)| it.flow.is_some()).min_by_key(|(_, it)| it.rank)?.0)
    }

    /// As [`Self::stall`], for asking of every dataflow: the graph is walked once, and not for each.
    pub fn stalls(&self) -> impl Fn(Id, Timestamp) -> Option<Stall> {
        // For each dataflow, by rank: those upstream that are further behind than all before them.
        let mut laggards = HashMap::<Id, Vec<(u64, Timestamp, Id)>>::new();
        for (id, collection, _) in self.graph.flows() {
            let upstream = collection.inputs.iter().filter_map(|input| laggards.get(input)).flatten().copied();
            let mut own = Vec::from_iter(upstream.chain([(collection.rank, self.upper(id), id)]));
            own.sort_unstable();
            own.dedup_by(|(_, later, _), (_, earlier, _)| later >= earlier);
            laggards.insert(id, own);
        }
        move |id, time| self.stall_at(laggards.get(&id)?.iter().find(|(_, upper, _)| *upper <= time)?.2)
    }

    fn stall_at(&self, dataflow: Id) -> Option<Stall> {
        let collection = self.graph.get(dataflow)?;
        let cluster = collection.flow.as_ref()?.cluster;
        let replicas = self.replicas.range(of_cluster(cluster));
        let failures = replicas.map(|(_, replica)| replica.running.get(&dataflow)?.failure.clone());
        let everywhere = failures.collect::<Option<Vec<_>>>().and_then(|mut failures| failures.pop());
        Some(everywhere.map_or(Stall::Behind { dataflow, cluster }, Stall::Failed))
    }

    /// How far the replica has come with the dataflow: `MIN` until it has hydrated it.
    pub fn replica_upper(&self, cluster: Id, replica: Id, dataflow: Id) -> Timestamp {
        let running = self.replicas.get(&(cluster, replica)).and_then(|replica| replica.running.get(&dataflow));
        running.map_or(Timestamp::MIN, |running| running.upper)
    }

    /// Whether the replica is connected, and has passed each dataflow's changes up to `time`, or come as far with it
    /// as any other replica.
    pub fn has_caught_up(&self, cluster: Id, replica: Id, time: Timestamp) -> bool {
        let mut ours = self.graph.flows().filter(|(.., flow)| flow.cluster == cluster);
        self.replicas.contains_key(&(cluster, replica))
            && ours.all(|(id, collection, flow)| {
                let upper = self.replica_upper(cluster, replica, id);
                let is_level = upper > Timestamp::MIN && upper >= flow.upper;
                let cannot_start = flow.upper <= flow.start && self.graph.input_upper(collection) <= collection.as_of();
                upper > collection.changed.min(time) || is_level || cannot_start
            })
    }

    /// Each collection whose dataflow has not been dropped, with its cluster and whether another one reads it.
    pub fn dataflows(&self) -> impl Iterator<Item = (Id, Id, &Arc<Dataflow>, bool)> {
        let live = self.graph.flows().filter(|(.., flow)| !flow.dropped);
        live.map(|(id, collection, flow)| (id, flow.cluster, &flow.dataflow, !collection.readers.is_empty()))
    }
}

pub(crate) fn of_cluster(cluster: Id) -> std::ops::RangeInclusive<(Id, Id)> {
    (cluster, Id::System(0))..=(cluster, Id::Transient(u64::MAX))
}

/// Starts the waiting dataflows whose inputs can be read, so that a snapshot always comes whole, from the store.
fn start_dataflows(
    graph: &mut Graph,
    successions: &HashMap<Id, Succession>,
    replica: &mut Replica,
    storage: &dyn Storage,
) {
    let mut waiting = std::mem::take(&mut replica.waiting);
    waiting.retain(|_, id| {
        let Some(as_of) = graph.get(*id).filter(|_| graph.heir(*id).is_none()).map(Collection::as_of) else {
            return false;
        };
        graph.demand(*id, as_of);
        let Some(collection @ Collection { flow: Some(flow), .. }) = graph.get(*id) else { return false };
        let is_index = |input: &Id| graph.get(*input).is_some_and(Collection::is_index);
        let (indexes, stored): (Vec<Id>, Vec<Id>) = collection.inputs.iter().partition(|input| is_index(input));
        if graph.input_upper(collection) <= as_of || !indexes.iter().all(|index| replica.running.contains_key(index)) {
            return true;
        }
        let saved = restorable(graph, replica, *id, as_of, storage);
        let saved = saved.map(|saved| Start { time: saved.mark.time, parts: saved.parts });
        let unread = |id: Id| match &saved {
            Some(saved) => storage.snapshot(id, as_of).after(saved.time),
            None => storage.snapshot(id, as_of),
        };
        let inputs: Vec<_> = stored.into_iter().map(|input| (input, unread(input))).collect();
        let initial = match flow.role {
            _ if flow.verified => Initial::Skip,
            Role::Index | Role::Subscription { snapshot: false } => Initial::Skip,
            Role::Subscription { snapshot: true } => Initial::DifferenceFrom(Snapshot::default()),
            Role::View => Initial::DifferenceFrom(unread(*id)),
            Role::Successor { .. } => Initial::DifferenceFrom(successions[id].base.clone()),
        };
        let mut running = Running::new(as_of);
        running.lease(as_of, inputs.iter().flat_map(|(_, snapshot)| &snapshot.runs));
        if let Initial::DifferenceFrom(stored) = &initial {
            running.lease(as_of, &stored.runs);
        }
        running.restored = saved.as_ref().map(|saved| saved.time);
        running.restored.inspect(|time| tracing::info!(object = %id, %time, "a dataflow resumes from its saved state"));
        running.saved = saved.iter().flat_map(|saved| saved.parts.iter().cloned().enumerate()).collect();
        replica.running.insert(*id, running);
        replica.commands.push(Command::Create { dataflow: flow.dataflow.clone(), as_of, inputs, initial, saved });
        if flow.advanced > as_of {
            replica.commands.push(Command::Advance { dataflow: flow.dataflow.id, upper: flow.advanced });
        }
        false
    });
    replica.waiting = waiting;
}
