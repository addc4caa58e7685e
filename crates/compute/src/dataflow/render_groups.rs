//! The operators that work on groups: how each one's rows are keyed, and what is kept as their values.

use freshet_expr::{Aggregate, Evaluator, Scalar, SortKey, Strategy, Window};
use freshet_plan::DataflowPlan;
use freshet_value::{Result, key, row};

use super::combine::Combine;
use super::group_functions::{self, KEPT, SUBTRACTED};
use super::neighbourhood::Neighbourhood;
use super::operator::{Collection, Operator};
use super::output::owner;
use super::reduce::{Inputs, Reduce, takes_distinct_values};
use super::regroup::{Extent, GroupFunction, Regroup};
use super::render::{Renderer, union};
use super::route::route_rows;
use super::rowwise::{each_batch, route};
use super::settle::Settler;
use super::stretches::Stretches;
use super::time::Time;
use crate::saved::Partition;

impl<'scope> Renderer<'_, 'scope> {
    pub(super) fn regroup(&self, inputs: Vec<Collection<'scope>>, function: GroupFunction) -> Collection<'scope> {
        self.regroup_by(inputs, Extent::Group(function))
    }

    fn regroup_by(&self, inputs: Vec<Collection<'scope>>, extent: Extent) -> Collection<'scope> {
        let summary = Box::new(Regroup::new(extent, self.shard.new_trace(Partition::BY_KEY)));
        self.install("regroup", inputs, Box::new(Settler { summary, settling: self.settling(), due: None }))
    }

    pub(super) fn reduce(
        &mut self,
        input: &DataflowPlan,
        group: &[Scalar],
        all: &[Aggregate],
    ) -> Result<Collection<'scope>> {
        let rows = self.plan(input)?;
        let all = &all.iter().map(|aggregate| aggregate.specialized(self.context)).collect::<Vec<_>>();
        let values = Inputs::new(group, all, self.context);
        let is_summed = values.fed().all(|aggregate| aggregate.strategy() == Strategy::Accumulate);
        let router: Box<dyn Operator> = match is_summed {
            true => Box::new(Combine::new(values, group, self.settling(), self.context)),
            false => each_batch(move |_, batch, turn| values.route(batch, turn)),
        };
        let mut inputs = vec![self.route(rows.clone(), router)];
        if all.is_empty() {
            return Ok(self.regroup(inputs, group_functions::first(Vec::new())));
        }
        inputs.extend(all.iter().map(|aggregate| match takes_distinct_values(aggregate) {
            true => self.distinct_values(rows.clone(), group, aggregate),
            false => Collection::default(),
        }));
        let (mut reduce, settling, mut due) = (Reduce::new(self.shard, group.len(), all), self.settling(), None);
        if group.is_empty() && owner(&[], self.shard.workers) == self.shard.worker {
            reduce.keep_empty_group(self.shard.is_restored);
            due = (!self.shard.is_restored).then(|| settling.due(Time::opening(self.shard.as_of)));
        }
        Ok(self.install("reduce", inputs, Box::new(Settler { summary: Box::new(reduce), settling, due })))
    }

    /// One of each of the values that a group gives `aggregate`, routed by the group.
    fn distinct_values(&self, rows: Collection<'scope>, group: &[Scalar], aggregate: &Aggregate) -> Collection<'scope> {
        // The value comes first, so that the least bytes are its own.
        let columns = Evaluator::for_scalars(&[&[aggregate.value()], group].concat(), self.context);
        let by_value = route(move |row, env, key, value| {
            columns.apply(row, env, value)?;
            key::push_row(key, value);
            Ok(!value.starts_with(row::ONE_NULL))
        });
        let (function, width) = match aggregate.mode_order() {
            Some(_) => (group_functions::counted(), 2),
            None => (group_functions::first(Vec::new()), 1),
        };
        let distinct = self.regroup(vec![self.route(rows, by_value)], function);
        let by_group = route(move |row, _, key, value| {
            let (datum, group) = row::split_at(row, width);
            key::push_row(key, group);
            value.extend_from_slice(datum);
            Ok(true)
        });
        self.route(distinct, by_group)
    }

    /// Routes rows by `group`. A value is the key of `order`, then the row.
    fn route_in_order(&self, rows: Collection<'scope>, group: &[Scalar], order: &[SortKey]) -> Collection<'scope> {
        let rank = Evaluator::for_keys(order, self.context);
        self.route(rows, route_rows(Evaluator::for_group_key(group, self.context), Some(rank), None))
    }

    pub(super) fn top_k(
        &mut self,
        input: &DataflowPlan,
        group: &[Scalar],
        order: &[SortKey],
        limit: Option<&Scalar>,
        offset: Option<&Scalar>,
    ) -> Result<Collection<'scope>> {
        let rows = self.plan(input)?;
        if limit.is_none() && offset.is_none() {
            return Ok(rows);
        }
        let orders = order.iter().map(|key| key.order).collect();
        let function = group_functions::top(orders, limit, offset, self.context);
        let top = self.regroup(vec![self.route_in_order(rows.clone(), group, order)], function);
        Ok(if limit.is_some() { top } else { union([rows, top]) })
    }

    pub(super) fn window(&mut self, input: &DataflowPlan, window: &Window) -> Result<Collection<'scope>> {
        let rows = self.plan(input)?;
        let specialized = window.specialized(self.context);
        if let Some(neighbourhood) = Neighbourhood::new(&specialized) {
            let rows = self.route_in_order(rows, &window.partition, &Vec::from_iter(window.sort_keys().cloned()));
            let checkpoints = neighbourhood.has_checkpoints().then(|| self.shard.new_trace(Partition::BY_KEY));
            return Ok(
                self.regroup_by(vec![rows], Extent::Stretches(Box::new(Stretches::new(neighbourhood, checkpoints))))
            );
        }
        let rows = self.route(rows, route_rows(Evaluator::for_group_key(&window.partition, self.context), None, None));
        Ok(self.regroup(vec![rows], group_functions::window(specialized)))
    }

    pub(super) fn except(&mut self, left: &DataflowPlan, right: &DataflowPlan) -> Result<Collection<'scope>> {
        let mut inputs = Vec::new();
        for (plan, side) in [(left, KEPT), (right, SUBTRACTED)] {
            let rows = self.plan(plan)?;
            let router = route(move |row, _, key, value| {
                key::push_row(key, row);
                value.push(side);
                value.extend_from_slice(row);
                Ok(true)
            });
            inputs.push(self.route(rows, router));
        }
        Ok(self.regroup(inputs, group_functions::except()))
    }
}
