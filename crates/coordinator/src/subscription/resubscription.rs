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
use freshet_protocol::{Dataflow, Output};
use freshet_value::{Error, Id, Result, Timestamp};

use super::Subscribers;
use crate::{Coordinator, State, conflict};

/// What a subscription's dataflow is made from.
pub struct Recipe {
    /// Without it, the subscription ends with 40001 where it would have to be planned again.
    pub query: Option<Subscribed>,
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
            let former = subscriber.recipe.query.as_ref().filter(|_| is_outdated).cloned();
            if let Some(query) = &mut subscriber.recipe.query {
                reshaping.moves.iter().for_each(|(relation, moves)| query.follow(*relation, moves));
            }
            if is_outdated && self.controller.contains(subscriber.dataflow) {
                let carried =
                    former.ok_or_else(changed).and_then(|it| self.resubscribe(coordinator, id, &it, earlier, time));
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
        let Recipe { query: Some(query), cluster, context, snapshot, .. } = &subscriber.recipe else {
            return Err(changed());
        };
        let plan = |query: &Subscribed, catalog, cluster| {
            let (zone, estimated_rows) = (context.zone.name(), &|id| coordinator.estimated_rows(id));
            let scope = PlanningScope { cluster, zone, estimated_rows, ..PlanningScope::of_stored(catalog) };
            freshet_plan::plan_dataflow(query.relation(catalog)?, &scope)
        };
        let dataflow = |id, plan| {
            Arc::new(Dataflow { id, plan, context: context.clone(), output: Output::Changes, is_echo: false })
        };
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
