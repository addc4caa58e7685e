//! Letting a view that is far behind, and that no replica is running, start from the present.
//!
//! It then computes its result once, as a new view would, and not once for each time in between. Those times become a
//! gap in it, as when it is [restarted](crate::restart), so it skips only what no one follows or retains.

use freshet_value::{Id, Timestamp};

use crate::controller::of_cluster;
use crate::{Controller, Role, Storage};

/// A smaller backlog is quickly replayed, and then every time can be read.
const SKIPPED_BACKLOG_BYTES: usize = 8 << 20;

impl Controller {
    /// To be called before a replica of the cluster that has just connected is given its dataflows.
    pub(crate) fn skip_backlogs(&mut self, cluster: Id, storage: &dyn Storage) {
        let views = self.graph.flows().filter(|(.., flow)| flow.cluster == cluster && flow.role == Role::View);
        let mut has_skipped = false;
        for view in Vec::from_iter(views.map(|(id, ..)| id)) {
            let is_running = self.replicas.range(of_cluster(cluster)).any(|(_, it)| it.running.contains_key(&view));
            let Some(time) = (!is_running).then(|| self.fresh_start(view, storage)).flatten() else { continue };
            let Some(flow) = self.graph.flow_mut(view) else { continue };
            (flow.start, flow.verified, has_skipped) = (time, false, true);
            let gap = flow.upper..time;
            self.skip(view, gap);
        }
        if has_skipped {
            // The indexes that they read then start from the present too.
            self.compact(Timestamp::MIN, storage);
        }
    }

    /// The latest time at which the view may start, if that spares it much.
    fn fresh_start(&self, view: Id, storage: &dyn Storage) -> Option<Timestamp> {
        let collection = self.graph.get(view)?;
        let first_unknown = collection.as_of().next();
        let time = collection.changed.min(self.graph.closed);
        let time = self.holds.first_from(collection.flow.as_ref()?.upper).map_or(time, |held| held.min(time));
        if time <= first_unknown || self.graph.heir(view).is_some() {
            return None;
        }
        let downstream = self.graph.downstream(view);
        let can_skip = |id: &Id| {
            let Some(it) = self.graph.get(*id) else { return false };
            !self.retention.is_retained(*id)
                && it.gap.end <= time
                && it.flow.as_ref().is_some_and(|flow| matches!(flow.role, Role::View | Role::Index))
        };
        let is_replaced = |successor: &Id| self.succeeds(*successor).is_some_and(|it| downstream.contains(&it));
        if !downstream.iter().all(can_skip) || self.successions.keys().any(is_replaced) {
            return None;
        }
        let runs = self.tables(view).flat_map(|table| storage.snapshot(table, Timestamp::MAX).runs);
        let backlog = runs.filter(|run| *run.times().end() >= first_unknown).map(|run| run.bytes());
        (backlog.sum::<usize>() > SKIPPED_BACKLOG_BYTES).then_some(time)
    }
}
