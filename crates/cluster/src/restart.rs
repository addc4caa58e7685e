//! Starting a view's dataflow again with another plan, because its inputs have changed their form.
//!
//! The old dataflow stops in the commit, and the new one starts at the commit's time with its difference from what is
//! stored. Nothing waits for a replica. A view that was behind never computes the times that it had yet to reach: they
//! are a *gap*, in it and in all that is computed from it. No read is given a time in a gap.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use freshet_plan::Source;
use freshet_protocol::Dataflow;
use freshet_value::{Id, Timestamp};

use crate::controller::of_cluster;
use crate::graph::Flow;
use crate::{Controller, Role};

/// Times that a view will never compute.
#[derive(Default)]
pub struct Gap {
    pub times: Range<Timestamp>,
    /// The view, and all that is computed from it. Empty if `times` is.
    pub collections: BTreeSet<Id>,
}

impl Controller {
    /// Removes the successors, not yet handed anything, that are for the collection or are computed from it.
    pub fn abandon_successors(&mut self, id: Id) {
        if self.successions.is_empty() {
            return;
        }
        let downstream = self.graph.downstream(id);
        let is_affected = |it: &Id| downstream.contains(it) || self.succeeds(*it) == Some(id);
        let affected: Vec<_> = self.successions.keys().copied().filter(is_affected).collect();
        affected.into_iter().for_each(|successor| self.abandon(successor));
    }

    /// Ends the view's dataflow in a commit at `time`, which is not yet closed, and lets go of its inputs. `dataflow`,
    /// which has an id of its own, takes over once [`Self::reconnect`] is called.
    pub fn restart(&mut self, view: Id, cluster: Id, dataflow: Arc<Dataflow>, time: Timestamp) -> Gap {
        self.graph.change(view, time);
        if let Some(heir) = self.graph.heir(view) {
            self.remove(heir);
        }
        self.stop(view);
        self.inherited.insert(dataflow.id, view);
        let Some(flow) = self.graph.flow_mut(view) else { return Gap::default() };
        let times = flow.upper..time;
        *flow = Flow { upper: flow.upper, ..Flow::new(cluster, dataflow, Role::View, time) };
        let former = self.graph.reconnect(view, Vec::new());
        self.release_dropped(former);
        self.rank_waiting();
        self.actions.hydration_changed = true;
        self.skip(view, times)
    }

    pub(crate) fn skip(&mut self, view: Id, times: Range<Timestamp>) -> Gap {
        let collections = if times.is_empty() { BTreeSet::new() } else { self.graph.skip(view, &times) };
        let is_view =
            |id: &&Id| self.graph.get(**id).and_then(|it| it.flow.as_ref()).is_some_and(|it| it.role == Role::View);
        let gaps = collections.iter().filter(is_view).map(|view| (*view, self.graph.unreached(*view, &times)));
        self.unrecorded_gaps.extend(gaps.filter(|(_, gap)| !gap.is_empty()));
        Gap { times, collections }
    }

    /// Gives a restarted view the inputs of its new plan, which must be known by now.
    pub fn reconnect(&mut self, view: Id) {
        let Some(flow) = self.graph.flow_mut(view) else { return };
        let (cluster, start) = (flow.cluster, flow.start);
        let inputs = flow.dataflow.plan.sources().into_iter().map(Source::id).collect();
        flow.demand = Timestamp::MIN;
        self.graph.reconnect(view, inputs);
        self.graph.demand(view, start);
        self.rank_waiting();
        let rank = self.graph.get(view).map_or(0, |collection| collection.rank);
        self.replicas.range_mut(of_cluster(cluster)).for_each(|(_, replica)| _ = replica.waiting.insert(rank, view));
    }

    /// Adds a subscription that gives its contents at `time` and goes no further, so that it never meets its inputs'
    /// later rows. Says whether they still have that time.
    pub fn add_snapshot(&mut self, cluster: Id, dataflow: Arc<Dataflow>, time: Timestamp) -> bool {
        let has_time = |input: Id| self.graph.get(input).is_some_and(|it| it.since <= time) && self.upper(input) > time;
        if !dataflow.plan.sources().into_iter().all(|source| has_time(source.id())) {
            return false;
        }
        // No demand is greater, so none makes it advance.
        let flow = Flow {
            demand: Timestamp::MAX,
            ..Flow::new(cluster, dataflow, Role::Subscription { snapshot: true }, time)
        };
        self.add_flow(flow);
        true
    }

    /// Whether a read can be given `time`, now or once the collection is known then.
    pub fn is_readable_at(&self, id: Id, time: Timestamp) -> bool {
        let is_kept = |since| since <= time || self.holds.pinned(id, time).is_some();
        self.graph.get(id).is_some_and(|it| is_kept(it.history_since) && !it.gap.contains(&time))
    }
}
