//! When dataflows are saved, and which of them can start from their saved state.
//!
//! A dataflow that reads an index needs that index's changes since its own state was saved. So those that share indexes
//! are saved together, at one time, in a *round*, whose results replace the earlier ones all at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use freshet_protocol::{Command, Saved};
use freshet_store::{Mark, SavedPart, SavedState};
use freshet_value::{Id, Timestamp};

use crate::controller::of_cluster;
use crate::graph::{Collection, Graph};
use crate::replica::Replica;
use crate::{Controller, Role, Storage};

/// A cluster rests so many times as long as its last round took, which bounds what saving costs it.
const REST_FACTOR: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(600);
/// Catching up on this much is quick, however small the inputs.
const FEW_BYTES: usize = 1 << 20;
/// State that has been through so many replicas without being restored may be what ends them.
const MOST_FAILED_RESTORES: u32 = 3;

#[derive(Default)]
pub(crate) struct Saving {
    rounds: Vec<Round>,
    /// By cluster.
    resting_until: HashMap<Id, Timestamp>,
    failed_restores: HashMap<Id, u32>,
    /// Those whose state is to be forgotten.
    pub forgotten: Vec<Id>,
    /// Whether a round may have lost its replica, or one of its members.
    pub is_disturbed: bool,
}

struct Round {
    cluster: Id,
    replica: Id,
    time: Timestamp,
    /// What each worker has saved of each member. A member has none until the first has answered.
    members: BTreeMap<Id, Vec<Option<SavedPart>>>,
    took: Duration,
}

impl Controller {
    /// Starts the rounds that are due, for the dataflows that have changed and that read at least `threshold_bytes`.
    /// Returns when it is to be called again, even if nothing else happens.
    pub fn save(&mut self, now: Timestamp, threshold_bytes: usize, storage: &dyn Storage) -> Option<Timestamp> {
        let (mut again, mut due) = (None::<Timestamp>, Vec::new());
        for (cluster, members) in self.groups() {
            let saved = Vec::from_iter(members.iter().map(|id| storage.saved(*id)));
            let mut replicas = self.replicas.range(of_cluster(cluster));
            let Some((&(_, replica), _)) = replicas.find(|(_, it)| members.iter().all(|id| it.has_hydrated(*id)))
            else {
                continue;
            };
            let inputs = members.iter().flat_map(|id| stored_inputs(&self.graph, *id));
            let is_worthwhile = saved.iter().any(Option::is_some)
                || inputs.map(|input| storage.snapshot(input, Timestamp::MAX).bytes()).sum::<usize>()
                    >= threshold_bytes;
            let is_current = |(id, saved): (&Id, &Option<SavedState>)| {
                saved.as_ref().is_some_and(|it| self.changed(*id) <= it.mark.time)
            };
            if !is_worthwhile || members.iter().zip(&saved).all(is_current) {
                continue;
            }
            match self.saving.resting_until.get(&cluster).filter(|until| **until > now) {
                Some(until) => again = Some(again.map_or(*until, |again| again.min(*until))),
                None => due.push((cluster, replica, members, saved)),
            }
        }
        // One time for all keeps the marks few. No run is later, though that time may be open yet.
        let changed = due.iter().flat_map(|(_, _, members, _)| members).map(|id| self.changed(*id));
        let time = changed.fold(self.graph.closed, Timestamp::max);
        for (cluster, replica, members, saved) in due {
            let members = members.into_iter().zip(saved);
            let members =
                members.map(|(id, saved)| (id, self.begin_saving((cluster, replica), id, saved, time, storage)));
            let round = Round { cluster, replica, time, members: members.collect(), took: Duration::ZERO };
            self.saving.rounds.push(round);
        }
        self.forget_outdated(storage);
        again
    }

    /// Its parts, if it is unchanged.
    fn begin_saving(
        &mut self,
        replica: (Id, Id),
        id: Id,
        saved: Option<SavedState>,
        time: Timestamp,
        storage: &dyn Storage,
    ) -> Vec<Option<SavedPart>> {
        storage.set_saving(id, Some(self.mark(id, time)));
        self.graph.note_saved(id, time);
        if let Some(saved) = saved.filter(|it| self.changed(id) <= it.mark.time && !self.is_temporal(id)) {
            return saved.parts.into_iter().map(Some).collect();
        }
        self.graph.demand(id, time);
        let command = Command::Save { dataflow: self.dataflow_id(id), time };
        self.replicas.entry(replica).and_modify(|replica| replica.commands.push(command));
        Vec::new()
    }

    /// A view's own collection is marked too: what it has gained since is taken off a restored dataflow's first output.
    fn mark(&self, id: Id, time: Timestamp) -> Mark {
        let own = self.graph.get(id).filter(|collection| !collection.is_index()).map(|_| id);
        Mark { time, collections: stored_inputs(&self.graph, id).chain(own).collect() }
    }

    /// The dataflows that could be saved now, in groups that share indexes, each group with its cluster.
    fn groups(&self) -> Vec<(Id, BTreeSet<Id>)> {
        let (graph, mut able) = (&self.graph, BTreeMap::new());
        let is_index = |id: &&Id| graph.get(**id).is_some_and(Collection::is_index);
        for (id, collection, flow) in graph.flows() {
            let is_own = matches!(flow.role, Role::Index | Role::View) && !flow.dataflow.is_echo;
            let imports_are_able = collection.inputs.iter().filter(is_index).all(|index| able.contains_key(index));
            if is_own && flow.verified && graph.heir(id).is_none() && imports_are_able {
                able.insert(id, flow.cluster);
            }
        }
        let mut groups = Vec::new();
        while let Some((first, cluster)) = able.pop_first() {
            let (mut members, mut unvisited) = (BTreeSet::from([first]), vec![first]);
            while let Some(collection) = unvisited.pop().and_then(|id| graph.get(id)) {
                let readers = collection.readers.iter().filter(|_| collection.is_index());
                let neighbours = collection.inputs.iter().filter(is_index).chain(readers);
                unvisited.extend(neighbours.filter(|id| able.remove(id).is_some() && members.insert(**id)));
            }
            if !self.saving.rounds.iter().any(|round| members.iter().any(|id| round.members.contains_key(id))) {
                groups.push((cluster, members));
            }
        }
        groups
    }

    pub(crate) fn take_saved(&mut self, replica @ (cluster, _): (Id, Id), saved: Saved, storage: &dyn Storage) {
        let Saved { dataflow, time, worker, workers, part, took } = saved;
        let Some(id) = self.computed_by(dataflow) else { return };
        let Some(running) = self.replicas.get_mut(&replica).and_then(|it| it.running.get_mut(&id)) else { return };
        if let Ok(part) = &part {
            running.saved.insert(worker, part.clone());
            running.saved.split_off(&workers);
        }
        let is_it = |it: &Round| (it.cluster, it.replica) == replica && it.time == time && it.members.contains_key(&id);
        let Some(place) = self.saving.rounds.iter().position(is_it) else { return };
        let round = &mut self.saving.rounds[place];
        round.took = round.took.max(took);
        match (part, round.members.get_mut(&id)) {
            (Ok(part), Some(parts)) if worker < workers => {
                parts.resize(workers, None);
                parts[worker] = Some(part);
            }
            (failed, _) => {
                failed.err().inspect(|error| tracing::warn!(dataflow = %id, "state was not saved: {error}"));
                return self.saving.rounds.swap_remove(place).abandon(storage);
            }
        }
        if round.members.values().all(|parts| !parts.is_empty() && parts.iter().all(Option::is_some)) {
            let round = self.saving.rounds.swap_remove(place);
            let rest = (round.took * REST_FACTOR).min(LONGEST_REST).as_millis() as u64;
            let until = self.saving.resting_until.entry(cluster).or_default();
            *until = Timestamp(time.0 + rest).max(*until);
            self.finish(round, storage);
        }
    }

    fn finish(&mut self, Round { time, members, .. }: Round, storage: &dyn Storage) {
        let ours = members.keys().filter_map(|id| self.graph.get(*id)).filter(|it| it.is_index());
        // Their state is of another time than that of an index which they read.
        let left_out = ours.flat_map(|index| &index.readers).filter(|reader| !members.contains_key(reader));
        let left_out = Vec::from_iter(left_out.filter(|id| storage.saved(**id).is_some()).map(|id| (*id, None)));
        let state = |(id, parts): (Id, Vec<Option<SavedPart>>)| {
            let dataflow = &self.graph.get(id)?.flow.as_ref()?.dataflow;
            let (fingerprint, premises) = (storage.fingerprint(dataflow), dataflow.premises.clone());
            let parts = parts.into_iter().flatten().collect();
            Some((id, Some(SavedState { mark: self.mark(id, time), fingerprint, premises, parts })))
        };
        storage.set_saved(members.into_iter().filter_map(state).chain(left_out).collect());
        self.actions.hydration_changed = true;
    }

    /// Carries out what has been forgotten or disturbed since the last call.
    pub(crate) fn tidy_saving(&mut self, storage: &dyn Storage) {
        if std::mem::take(&mut self.saving.is_disturbed) {
            let is_running = |round: &Round, id| {
                self.replicas.get(&(round.cluster, round.replica)).is_some_and(|it| it.has_hydrated(id))
            };
            let is_broken = |round: &mut Round| !round.members.keys().all(|id| is_running(round, *id));
            self.saving.rounds.extract_if(.., is_broken).for_each(|round| round.abandon(storage));
        }
        if !self.saving.forgotten.is_empty() {
            let forgotten = std::mem::take(&mut self.saving.forgotten);
            let is_broken = |round: &mut Round| forgotten.iter().any(|id| round.members.contains_key(id));
            self.saving.rounds.extract_if(.., is_broken).for_each(|round| round.abandon(storage));
            storage.set_saved(forgotten.into_iter().map(|id| (id, None)).collect());
            self.actions.hydration_changed = true;
        }
    }

    /// Forgets the saved state of a cluster's dataflows, or of all.
    pub fn forget_saved(&mut self, cluster: Option<Id>) {
        let ours = self.graph.flows().filter(|(.., flow)| cluster.is_none_or(|cluster| flow.cluster == cluster));
        self.saving.forgotten.extend(ours.map(|(id, ..)| id));
    }

    /// A stopped cluster's state holds on to its inputs' old rows, which is worth it only while most are still there.
    fn forget_outdated(&mut self, storage: &dyn Storage) {
        let stopped =
            self.graph.flows().filter(|(.., it)| self.replicas.range(of_cluster(it.cluster)).next().is_none());
        let is_outdated =
            |id: &Id| storage.saved(*id).is_some_and(|it| !is_near(&self.graph, *id, it.mark.time, storage));
        self.saving.forgotten.extend(stopped.map(|(id, ..)| id).filter(is_outdated));
    }

    pub(crate) fn note_replica_lost(&mut self, cluster: Id, replica: &Replica) {
        self.saving.is_disturbed = true;
        let was_restoring = replica.running.values().any(|it| !it.saved.is_empty() && it.upper == Timestamp::MIN);
        let failures = self.saving.failed_restores.remove(&cluster).unwrap_or(0) + 1;
        if was_restoring && failures >= MOST_FAILED_RESTORES {
            self.forget_saved(Some(cluster));
        } else if was_restoring {
            self.saving.failed_restores.insert(cluster, failures);
        }
    }
}

impl Round {
    fn abandon(self, storage: &dyn Storage) {
        self.members.keys().for_each(|id| storage.set_saving(*id, None));
    }
}

fn stored_inputs(graph: &Graph, id: Id) -> impl Iterator<Item = Id> {
    let inputs = graph.get(id).into_iter().flat_map(|collection| collection.inputs.iter().copied());
    inputs.filter(|input| !graph.get(*input).is_some_and(Collection::is_index))
}

/// Whether the dataflow's inputs have changed so little since `time` that catching up costs less than hydrating.
fn is_near(graph: &Graph, id: Id, time: Timestamp, storage: &dyn Storage) -> bool {
    let snapshots = Vec::from_iter(stored_inputs(graph, id).map(|input| storage.snapshot(input, Timestamp::MAX)));
    let later: usize = snapshots.iter().map(|snapshot| snapshot.after(time).bytes()).sum();
    later <= FEW_BYTES || 2 * later < snapshots.iter().map(|snapshot| snapshot.bytes()).sum()
}

/// The state from which the replica can start a dataflow whose first output is to be at `as_of`.
pub(crate) fn restorable(
    graph: &Graph,
    replica: &Replica,
    id: Id,
    as_of: Timestamp,
    storage: &dyn Storage,
) -> Option<SavedState> {
    let saved = storage.saved(id).filter(|saved| saved.mark.time <= as_of)?;
    let has_changes_since = |input: &Id| match graph.get(*input) {
        Some(index) if index.is_index() => replica.running[input].restored == Some(saved.mark.time),
        stored => stored.is_some_and(|stored| stored.since <= as_of),
    };
    let is_possible = graph.get(id)?.inputs.iter().all(has_changes_since);
    (is_possible && is_near(graph, id, saved.mark.time, storage)).then_some(saved)
}
