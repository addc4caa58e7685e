//! Carrying subscribers over a commit that changes the form of what they read.
//!
//! A subscription's dataflow ends there, and two take its place. One has the new plan, and starts with its contents at
//! the commit's time. The other, a *retraction*, computes the old plan at the last time that the subscriber has, with
//! opposite diffs. Both are delivered at the commit's time, where all but the difference cancels.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_catalog::{Catalog, PlanningScope, Reshaping, Subscribed};
use freshet_cluster::{Gap, Role};
use freshet_expr::Context;
use freshet_plan::{DataflowOperator, Plan};
use freshet_protocol::Dataflow;
use freshet_value::{Error, Id, Result, Timestamp};

use super::Subscribers;
use crate::{Coordinator, State, conflict};

/// What a subscription's dataflow is made from.
pub struct Recipe {
    pub query: Subscribed,
    /// The relations whose form its plan relies on.
    pub reads: BTreeSet<Id>,
    pub cluster: Id,
    pub context: Context,
    pub snapshot: bool,
}

impl State {
    /// `earlier` is the catalog before the commit at `time`, whose other effects are installed.
    pub(crate) fn resubscribe_all(
        &mut self,
        coordinator: &Coordinator,
        earlier: &Catalog,
        reshaping: &Reshaping,
        time: Timestamp,
    ) {
        if reshaping.moves.is_empty() {
            return;
        }
        for id in self.subscribers.by_id.keys().copied().collect::<Vec<_>>() {
            let Some(subscriber) = self.subscribers.by_id.get_mut(&id).filter(|it| it.ended.is_none()) else {
                continue;
            };
            let is_outdated = !subscriber.recipe.reads.is_disjoint(&reshaping.outdated);
            let former = is_outdated.then(|| subscriber.recipe.query.clone());
            reshaping.moves.iter().for_each(|(relation, moves)| subscriber.recipe.query.follow(*relation, moves));
            if let Some(former) = former.filter(|_| self.controller.contains(subscriber.dataflow)) {
                let carried = self.resubscribe(coordinator, id, &former, earlier, time);
                carried.unwrap_or_else(|error| self.end_subscription(id, error));
            }
        }
    }

    fn resubscribe(
        &mut self,
        coordinator: &Coordinator,
        id: Id,
        former: &Subscribed,
        earlier: &Catalog,
        time: Timestamp,
    ) -> Result<()> {
        let (retraction_id, new_id) = (self.subscribers.new_id(), self.subscribers.new_id());
        let State { catalog, controller, subscribers: Subscribers { by_id, of_dataflow, .. }, timeline, .. } = self;
        let subscriber = by_id.get_mut(&id).ok_or_else(|| Error::internal("a subscriber is gone"))?;
        subscriber.check_keeping_up()?;
        let Recipe { query, cluster, context, snapshot, .. } = &subscriber.recipe;
        let plan = |query: &Subscribed, catalog, cluster| {
            let (zone, estimated_rows) = (context.zone.name(), &|id| coordinator.estimated_rows(id));
            let scope = PlanningScope { cluster, zone, estimated_rows, ..PlanningScope::of_stored(catalog) };
            freshet_plan::plan_dataflow(query.relation(catalog)?, &scope)
        };
        let dataflow = |id, plan| Arc::new(Dataflow::new(id, plan, context.clone()));
        let new_plan = plan(query, catalog, Some(*cluster)).map_err(|mut error| {
            error.message = format!("the subscription ended: {}", error.message);
            error.without_position()
        })?;

        // A time that is not closed may yet change, and so the subscriber has none of it.
        let upper = controller.upper(subscriber.dataflow).min(timeline.closed().next());
        let has_begun = upper > Timestamp::MIN;
        let reached = subscriber.upper(controller).min(timeline.closed().next());
        if has_begun || !snapshot {
            let last = if has_begun { upper.previous() } else { subscriber.as_of };
            // The indexes that it read may be gone, so it reads what is stored.
            let negated = Plan::Own(DataflowOperator::Negate { input: Box::new(plan(former, earlier, None)?) });
            if !controller.add_snapshot(*cluster, dataflow(retraction_id, negated), last) {
                return Err(changed());
            }
            subscriber.retractions.push(retraction_id);
            of_dataflow.insert(retraction_id, id);
        }
        of_dataflow.remove(&subscriber.dataflow);
        controller.remove(subscriber.dataflow);
        let start = time.max(subscriber.as_of);
        controller.add_dataflow(*cluster, dataflow(new_id, new_plan), Role::Subscription { snapshot: true }, start);
        of_dataflow.insert(new_id, id);

        let first_unknown = reached.max(if *snapshot { subscriber.as_of } else { subscriber.as_of.next() });
        subscriber.recipe.reads = catalog.through_plain_views(query.inputs());
        (subscriber.dataflow, subscriber.reached, subscriber.recipe.snapshot) = (new_id, reached, true);
        subscriber.skip(first_unknown..start);
        Ok(())
    }

    /// Gives a paused subscriber a dataflow that starts where its backlog has ended.
    pub(super) fn resume_from_history(&mut self, coordinator: &Coordinator, id: Id) -> Result<()> {
        let (dataflow, gone) = (self.subscribers.new_id(), || Error::internal("a subscriber is gone"));
        let subscriber = self.subscribers.by_id.get(&id).ok_or_else(gone)?;
        let (Recipe { query, cluster, context, .. }, as_of) = (&subscriber.recipe, subscriber.reached.previous());
        let (zone, estimated_rows) = (context.zone.name(), &|id| coordinator.estimated_rows(id));
        let scope =
            PlanningScope { zone, estimated_rows, is_historical: true, ..PlanningScope::of_stored(&self.catalog) };
        let plan = freshet_plan::plan_dataflow(query.relation(&self.catalog)?, &scope)?;
        let ids = Vec::from_iter(plan.sources().into_iter().map(|source| source.id()));
        self.check_target(*cluster, None)?;
        let formed = self.catalog.reshaped_at(subscriber.recipe.reads.iter().copied());
        coordinator
            .check_retained(self, &ids, as_of, formed)
            .map_err(|error| error.with_context("the subscription fell further behind than its history reaches"))?;
        let resumed = Arc::new(Dataflow::new(dataflow, plan, context.clone()));
        self.controller.add_dataflow(*cluster, resumed, Role::Subscription { snapshot: false }, as_of);
        self.subscribers.of_dataflow.insert(dataflow, id);
        let subscriber = self.subscribers.by_id.get_mut(&id).ok_or_else(gone)?;
        (subscriber.dataflow, subscriber.as_of, subscriber.recipe.snapshot) = (dataflow, as_of, false);
        subscriber.skip_past_gaps(coordinator, &ids);
        Ok(())
    }

    /// Tells the subscribers of a gap in a view that they read.
    pub(crate) fn skip_in_subscriptions(&mut self, gap: &Gap) {
        for dataflow in &gap.collections {
            let Some(id) = self.subscribers.of_dataflow.get(dataflow).copied() else { continue };
            let Some(subscriber) = self.subscribers.by_id.get_mut(&id).filter(|it| it.dataflow == *dataflow) else {
                continue;
            };
            if !subscriber.recipe.snapshot && gap.times.contains(&subscriber.as_of) {
                // It was to give the changes after a time at which the view will never be known.
                self.end_subscription(id, changed());
            } else {
                subscriber.skip(gap.times.clone());
            }
        }
    }
}

pub(super) fn changed() -> Error {
    conflict("change to the columns or the definition of a relation that the subscription reads")
}
