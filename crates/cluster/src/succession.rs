//! Giving a view a new plan while it is read.
//!
//! A *successor* is a dataflow of its own, whose output is kept back: first its difference from the view, then its
//! changes. At the *handover* the view's old dataflow is dropped, and the view stays at the upper that it has. The
//! controller's owner then *reconciles* the two: it gives back the output that it took, less the view's own changes
//! since the successor began, which takes I/O. Once the successor has passed the view's upper, all that was kept back
//! becomes the view's change at that time, and the successor's dataflow is the view's. On the replicas it keeps its id.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use freshet_protocol::Dataflow;
use freshet_store::{Run, Snapshot};
use freshet_value::{Id, Timestamp};

use crate::controller::of_cluster;
use crate::graph::Collection;
use crate::{Controller, Gap, Role, Storage};

/// A successor that has this much output in memory, and is not promised, is given up.
const MAX_KEPT_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Succession {
    /// What its first output is the difference from.
    pub base: Snapshot,
    kept: Vec<Run>,
    kept_bytes: usize,
    is_promised: bool,
    is_reconciled: bool,
}

impl Controller {
    /// The plan's sources must be readable at `start`. `base` is the view, if it is known at `start`; otherwise it is
    /// empty, and the view skips whatever it has not computed before `start`.
    pub fn add_successor(&mut self, view: Id, cluster: Id, dataflow: Arc<Dataflow>, start: Timestamp, base: Snapshot) {
        self.successions.insert(dataflow.id, Succession { base, ..Succession::default() });
        self.add_dataflow(cluster, dataflow, Role::Successor { of: view }, start);
    }

    /// The view that a successor is for.
    pub fn succeeds(&self, successor: Id) -> Option<Id> {
        if let Role::Successor { of } = self.graph.get(successor)?.flow.as_ref()?.role { Some(of) } else { None }
    }

    /// What the successor has reported since the last call.
    pub fn take_output(&mut self, successor: Id) -> Vec<Run> {
        let Some(succession) = self.successions.get_mut(&successor) else { return Vec::new() };
        succession.kept_bytes = 0;
        std::mem::take(&mut succession.kept)
    }

    /// Says whether the successor is still there. If so, it stays for as long as its inputs and its cluster do.
    pub fn promise(&mut self, successor: Id) -> bool {
        self.successions.get_mut(&successor).map(|succession| succession.is_promised = true).is_some()
    }

    /// Ends the view's old dataflow, in a commit at `time`, which is not yet closed.
    pub fn hand_over(&mut self, successor: Id, time: Timestamp) -> Gap {
        let Some(view) = self.succeeds(successor) else { return Gap::default() };
        self.graph.change(successor, time);
        self.graph.change(view, time);
        if let Some(earlier) = self.graph.heir(view) {
            self.remove(earlier);
        }
        let Some(Collection { inputs, flow: Some(new), .. }) = self.graph.get(successor) else { return Gap::default() };
        let (inputs, cluster, dataflow, start) = (inputs.clone(), new.cluster, new.dataflow.clone(), new.start);
        self.stop(view);
        let Some(flow) = self.graph.flow_mut(view) else { return Gap::default() };
        let skipped = flow.upper.max(flow.start)..start;
        (flow.cluster, flow.dataflow, flow.next_expiry, flow.start) = (cluster, dataflow, None, flow.start.max(start));
        let former = self.graph.reconnect(view, inputs);
        self.release_dropped(former);
        self.rank_waiting();
        self.actions.hydration_changed = true;
        self.skip(view, skipped)
    }

    /// After the handover. `runs` are all that was taken of the output, less every change that the view has beyond the
    /// base. Those before the view's upper may have any earlier time.
    pub fn reconcile(&mut self, successor: Id, runs: Vec<Run>, storage: &dyn Storage) {
        let Some(succession) = self.successions.get_mut(&successor) else { return };
        succession.kept.extend(runs);
        succession.is_reconciled = true;
        self.succeed(successor, storage);
    }

    /// Removes a successor that was never handed anything.
    pub fn abandon(&mut self, successor: Id) {
        if self.succeeds(successor).is_some_and(|view| self.graph.heir(view) != Some(successor)) {
            self.remove(successor);
        }
    }

    /// The id by which replicas know the collection's dataflow.
    pub fn dataflow_id(&self, id: Id) -> Id {
        self.graph.get(id).and_then(|collection| collection.flow.as_ref()).map_or(id, |flow| flow.dataflow.id)
    }

    /// The collection that a replica's dataflow computes, unless it has been replaced.
    pub fn computed_by(&self, dataflow: Id) -> Option<Id> {
        let id = self.inherited.get(&dataflow).copied().unwrap_or(dataflow);
        (self.contains(id) && self.dataflow_id(id) == dataflow).then_some(id)
    }

    pub(crate) fn keep_back(&mut self, successor: Id, runs: Vec<Run>, storage: &dyn Storage) {
        let Some(succession) = self.successions.get_mut(&successor) else { return };
        if succession.kept_bytes > MAX_KEPT_BYTES && !succession.is_promised {
            return self.remove(successor);
        }
        succession.kept_bytes += runs.iter().map(Run::memory_bytes).sum::<usize>();
        succession.kept.extend(runs);
        self.succeed(successor, storage);
    }

    /// Makes the successor's dataflow the view's, if it is ready.
    fn succeed(&mut self, successor: Id, storage: &dyn Storage) {
        let Some(view) = self.succeeds(successor) else { return };
        let Some(time) = self.graph.flow_mut(view).map(|flow| flow.upper.max(flow.start)) else { return };
        let Some(upper) = self.graph.flow_mut(successor).map(|flow| flow.upper).filter(|upper| *upper > time) else {
            return;
        };
        let Entry::Occupied(succession) = self.successions.entry(successor) else { return };
        if !succession.get().is_reconciled {
            return;
        }
        let mut runs: Vec<_> =
            succession.remove().kept.iter().map(|run| run.at(time.max(*run.times().start()))).collect();
        runs.sort_by_key(|run| *run.times().start());

        let Some(Collection { rank, flow: Some(flow), .. }) = self.graph.absorb(view, successor) else { return };
        let (rank, cluster, expiry) = (*rank, flow.cluster, flow.next_expiry);
        for (_, replica) in self.replicas.range_mut(of_cluster(cluster)) {
            replica.waiting.retain(|_, id| *id != successor && *id != view);
            match replica.running.remove(&successor) {
                Some(running) => drop(replica.running.insert(view, running)),
                None => drop(replica.waiting.insert(rank, view)),
            }
        }
        if let Some(expiry) = expiry {
            self.expiries.remove(&(expiry, successor));
            self.expiries.insert((expiry, view));
        }
        self.inherited.insert(successor, view);
        self.feed(view, &runs);
        storage.append_derived(view, runs, upper);
        self.actions.hydration_changed = true;
    }
}
