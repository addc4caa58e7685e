//! From a change in the catalog to running things: collections, dataflows and replicas.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use freshet_catalog::{Catalog, Definition, Draft, Entry, PlanningScope, Reshaping};
use freshet_cluster::Role;
use freshet_protocol::Dataflow;
use freshet_value::{Id, Result, Timestamp};

use super::{Coordinator, State};

/// Everything that can fail has been done: installing it cannot.
pub struct CatalogChange {
    catalog: Arc<Catalog>,
    written: Vec<Arc<Entry>>,
    dropped: Vec<Arc<Entry>>,
    dropped_keys: Vec<Id>,
    /// Each after those that it reads.
    dataflows: Vec<Planned>,
    successors: Vec<Id>,
    reshaping: Reshaping,
}

/// Dataflows by their objects, each with the catalog that it was planned from.
#[derive(Clone, Default)]
pub struct Plans(imbl::HashMap<Id, (Arc<Catalog>, Arc<Dataflow>)>);

impl Plans {
    /// The object's dataflow, if all that went into it is the same in `catalog`.
    fn find(&self, object: Id, catalog: &Catalog) -> Option<Arc<Dataflow>> {
        let (then, dataflow) = self.0.get(&object)?;
        let sources = dataflow.plan.sources().into_iter().map(freshet_plan::Source::id);
        let is_same = |id| then.get(id).map(Arc::as_ptr) == catalog.get(id).map(Arc::as_ptr);
        then.with_inputs(sources.chain([object])).into_iter().all(is_same).then(|| dataflow.clone())
    }
}

/// The dataflow of an index or a materialized view.
pub struct Planned {
    object: Id,
    pub cluster: Id,
    role: Role,
    pub dataflow: Arc<Dataflow>,
}

impl Planned {
    /// A restarted dataflow has an id of its own, so that the reports of the one before it are not taken for its.
    fn is_restarted(&self) -> bool {
        self.dataflow.id != self.object
    }
}

impl Coordinator {
    pub fn estimated_rows(&self, id: Id) -> u64 {
        self.store.snapshot(id).len() as u64
    }

    pub(super) fn plan_change(
        &self,
        draft: &Draft,
        successors: &[(Id, Id)],
        plans: &mut Plans,
    ) -> Result<CatalogChange> {
        let (written, dropped) = (draft.written().cloned().collect(), draft.dropped().cloned().collect());
        let mut dataflows = self.plan_dataflows(draft.catalog(), draft.created().chain(draft.restarted()), plans)?;
        for planned in dataflows.iter_mut().filter(|planned| draft.base().contains(planned.object)) {
            Arc::make_mut(&mut planned.dataflow).id = self.counters.new_id();
        }
        Ok(CatalogChange {
            dataflows,
            reshaping: draft.reshaping().clone(),
            catalog: draft.catalog().clone(),
            written,
            dropped,
            successors: successors.iter().map(|(_, successor)| *successor).collect(),
            dropped_keys: draft.dropped_keys(),
        })
    }

    /// The change from nothing to `catalog`.
    pub(super) fn plan_start(&self, catalog: Arc<Catalog>) -> Result<CatalogChange> {
        let (dataflows, written) = (
            self.plan_dataflows(&catalog, catalog.entries(), &mut Plans::default())?,
            catalog.entries().cloned().collect(),
        );
        Ok(CatalogChange {
            catalog,
            written,
            dropped: Vec::new(),
            dropped_keys: Vec::new(),
            dataflows,
            successors: Vec::new(),
            reshaping: Reshaping::default(),
        })
    }

    pub fn plan_dataflows<'a>(
        &self,
        catalog: &Arc<Catalog>,
        new: impl Iterator<Item = &'a Arc<Entry>>,
        plans: &mut Plans,
    ) -> Result<Vec<Planned>> {
        let mut new: VecDeque<_> = new.filter_map(|entry| Some((entry, entry.record.placement()?))).collect();
        // A view that was replaced may use indexes that are younger than it.
        new.make_contiguous().sort_by_key(|(entry, _)| entry.record.replaced_at());
        let mut unplanned: HashSet<Id> = new.iter().map(|(entry, _)| entry.id).collect();
        let mut dataflows = Vec::new();
        while let Some((entry, placement)) = new.pop_front() {
            // A materialized view that had no dataflow yet would be computed in place, and could not be replaced there.
            if catalog.with_inputs(entry.record.inputs()).iter().any(|input| unplanned.contains(input)) {
                new.push_back((entry, placement));
                continue;
            }
            let cluster = placement.cluster;
            let scope = PlanningScope {
                catalog,
                role: entry.record.owner,
                cluster: Some(cluster),
                zone: &placement.time_zone,
                is_readable: &|id| !unplanned.contains(&id),
                estimated_rows: &|id| self.estimated_rows(id),
            };
            let role = if entry.is_index() { Role::Index } else { Role::View };
            let is_in_order = |it: &Arc<Dataflow>| it.plan.sources().iter().all(|it| !unplanned.contains(&it.id()));
            let known = plans.find(entry.id, catalog).filter(is_in_order);
            let dataflow = known.map_or_else(|| scope.dataflow(entry).map(Arc::new), Ok)?;
            plans.0.insert(entry.id, (catalog.clone(), dataflow.clone()));
            dataflows.push(Planned { object: entry.id, cluster, role, dataflow });
            unplanned.remove(&entry.id);
        }
        Ok(dataflows)
    }

    /// After a start: the views that the store has kept up to date need not wait for their replicas.
    pub(super) fn resume_views(&self, state: &mut State) {
        let State { catalog, controller, .. } = state;
        for view in catalog.entries().filter(|entry| entry.relation.is_some() && entry.record.placement().is_some()) {
            let complete = self.store.written_through(view.id);
            let is_current = controller.tables(view.id).all(|table| self.store.written_through(table) <= complete);
            let inputs = catalog.with_inputs([view.id]).into_iter().filter_map(|id| catalog.get(id));
            let is_as_defined = inputs.filter_map(|input| input.record.replaced_at()).all(|time| time <= complete);
            if is_current && is_as_defined && complete > Timestamp::MIN && !controller.is_temporal(view.id) {
                controller.resume(view.id);
            }
        }
    }

    pub(super) fn install(self: &Arc<Self>, state: &mut State, change: CatalogChange, time: Timestamp) {
        let earlier = std::mem::replace(&mut state.catalog, change.catalog);
        let mut changed = change.written.iter().chain(&change.dropped).map(|entry| &entry.record.definition);
        if changed.any(|it| matches!(it, Definition::Connector(_) | Definition::Setting(_))) {
            self.connectors_changed.ring();
        }
        let is_redefined = !change.successors.is_empty() || !change.reshaping.restarted.is_empty();
        if is_redefined || change.dropped.iter().any(|entry| entry.record.placement().is_some()) {
            state.backdating.lose_inputs(time);
        }
        // Before the drops, which may be of what the old definitions read.
        for successor in &change.successors {
            let gap = state.controller.hand_over(*successor, time);
            state.skip_in_subscriptions(&gap);
        }
        let Reshaping { outdated, restarted, .. } = &change.reshaping;
        outdated.union(restarted).for_each(|id| state.controller.abandon_successors(*id));
        for Planned { object, cluster, dataflow, .. } in change.dataflows.iter().filter(|it| it.is_restarted()) {
            let gap = state.controller.restart(*object, *cluster, dataflow.clone(), time);
            state.skip_in_subscriptions(&gap);
        }
        for entry in &change.dropped {
            state.loading.forget(entry.id);
            state.forget_beginning(entry.id);
            if let Some(replica) = state.replicas.remove(&entry.id) {
                state.controller.replica_lost(replica.cluster, entry.id);
                self.orphans.due.ring();
            }
            if entry.as_cluster().is_some() {
                state.controller.remove_cluster(entry.id);
            }
            for id in entry.stored_collections().into_iter().chain([entry.id]) {
                state.forget_collection(id);
            }
            if let Some(placement) = entry.record.placement() {
                let replicas = state.replicas.values().filter(|replica| replica.cluster == placement.cluster);
                replicas.for_each(|replica| replica.retry_now());
            }
        }
        change.dropped_keys.into_iter().for_each(|id| state.forget_collection(id));
        for entry in &change.written {
            if let Some(source) = entry.fed_by().filter(|_| !state.controller.contains(entry.id)) {
                state.loading.begin(entry.id, source);
            }
            state.hold_beginning(entry, time);
            let tables = entry.written_collections();
            for table in tables.into_iter().filter(|table| !state.controller.contains(*table)).collect::<Vec<_>>() {
                state.controller.add_table(table, time);
            }
            if entry.as_replica().is_some() && !state.replicas.contains_key(&entry.id) {
                self.start_replica(state, entry);
            }
        }
        for planned in change.dataflows {
            match planned.is_restarted() {
                true => state.controller.reconnect(planned.object),
                false => state.controller.add_dataflow(planned.cluster, planned.dataflow, planned.role, time),
            }
        }
        self.resubscribe_all(state, &earlier, &change.reshaping, time);
        self.status_changed.ring();
    }
}

impl State {
    fn forget_collection(&mut self, id: Id) {
        self.controller.remove(id);
        self.versions.remove(&id);
        self.backdating.forget(id);
        self.live_keys.forget(id);
    }
}
