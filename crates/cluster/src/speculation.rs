//! Letting dataflows work on a commit while the log is being synced.
//!
//! The replicas are fed its rows and advanced past its time, but the graph learns of neither until the commit is
//! durable, and what they report of that time is held back. So nobody can see it sooner. If the sync fails, they have
//! state that never existed, and have to start again.

use std::collections::BTreeSet;

use freshet_protocol::{Command, Report};
use freshet_store::Run;
use freshet_value::{Id, Timestamp};

use crate::graph::Collection;
use crate::{Controller, Storage};

pub(crate) struct Speculation {
    time: Timestamp,
    /// Those that have been fed.
    clusters: BTreeSet<Id>,
    advanced: BTreeSet<Id>,
    /// Each with its cluster and its replica.
    held: Vec<((Id, Id), Report)>,
}

impl Speculation {
    /// Gives the report back, unless it tells of the commit.
    pub(crate) fn hold(&mut self, replica: (Id, Id), report: Report) -> Option<Report> {
        if !matches!(report, Report::Progress { upper, .. } if upper > self.time) {
            return Some(report);
        }
        self.held.push((replica, report));
        None
    }

    pub(crate) fn forget(&mut self, replica: (Id, Id)) {
        self.held.retain(|(from, _)| *from != replica);
    }
}

impl Controller {
    /// Sends out writes that are not yet durable, if a dataflow is free to work on them. They must be all the writes at
    /// `time`, and every earlier one must be closed. Until [`Self::confirm`] or [`Self::refute`], no dataflow starts,
    /// and none may be saved.
    pub fn speculate<'a>(&mut self, time: Timestamp, writes: impl Iterator<Item = &'a (Id, Run)> + Clone) -> bool {
        let graph = &self.graph;
        let readers = writes.clone().filter_map(|(table, _)| graph.get(*table)).flat_map(|table| &table.readers);
        let is_index = |id: &&Id| graph.get(**id).is_some_and(Collection::is_index);
        // A view's changes at the time come only once it is durable, so whatever reads one waits.
        let can_advance = |it: &&Collection| {
            it.flow.as_ref().is_some_and(|flow| flow.demand <= time)
                && it.inputs.iter().all(|input| is_index(&input) || self.is_table(*input))
        };
        let flows = || readers.clone().filter_map(|id| graph.get(*id));
        if !flows().filter(can_advance).flat_map(|it| &it.flow).any(|flow| flow.upper >= flow.advanced) {
            return false;
        }
        let (mut advanced, mut unvisited) = (BTreeSet::new(), Vec::from_iter(readers.clone().map(|id| (*id, true))));
        let mut changed = BTreeSet::new();
        while let Some((id, is_changed)) = unvisited.pop() {
            let Some(collection) = graph.get(id).filter(can_advance) else { continue };
            if advanced.insert(id) {
                unvisited.extend(collection.inputs.iter().filter(is_index).map(|index| (*index, false)));
            }
            if is_changed && collection.is_index() && changed.insert(id) {
                unvisited.extend(collection.readers.iter().map(|reader| (*reader, true)));
            }
        }
        let clusters = flows().flat_map(|it| &it.flow).map(|flow| flow.cluster).collect();
        // A table's runs may cancel each other, so they go together.
        for writes in Vec::from_iter(writes).chunk_by(|first, second| first.0 == second.0) {
            self.feed(writes[0].0, &Vec::from_iter(writes.iter().map(|(_, run)| run.at(time))));
        }
        for &id in &advanced {
            let Some(cluster) = self.graph.get(id).and_then(|it| Some(it.flow.as_ref()?.cluster)) else { continue };
            self.command(cluster, id, &Command::Advance { dataflow: self.dataflow_id(id), upper: time.next() });
        }
        self.speculation = Some(Speculation { time, clusters, advanced, held: Vec::new() });
        true
    }

    pub fn is_speculating(&self) -> bool {
        self.speculation.is_some()
    }

    /// The writes are durable, and have been given to [`Self::written`]. This closes their time.
    pub fn confirm(&mut self, storage: &dyn Storage) {
        let Some(Speculation { time, advanced, held, .. }) = self.speculation.take() else { return };
        self.close(time);
        advanced.into_iter().for_each(|id| _ = self.graph.note_advanced(id, time.next()));
        held.into_iter().for_each(|((cluster, replica), report)| self.report(cluster, replica, report, storage));
    }

    /// The writes have failed. Returns the replicas that may have seen them, which are lost, and must not be asked again.
    pub fn refute(&mut self) -> Vec<Id> {
        let clusters = self.speculation.take().map(|speculation| speculation.clusters).unwrap_or_default();
        let lost = Vec::from_iter(self.replicas.keys().copied().filter(|(cluster, _)| clusters.contains(cluster)));
        lost.iter().for_each(|&(cluster, replica)| self.replica_lost(cluster, replica));
        lost.into_iter().map(|(_, replica)| replica).collect()
    }
}
