//! Reads and lookups, and the sorts and extremes that a key's order makes needless.

use std::collections::HashSet;

use freshet_expr::{Aggregate, Linear, Scalar, SortKey, Strategy};
use freshet_value::{Id, Result};

use super::linear::{LinearExt, on_top};
use super::{Lower, integer};
use crate::access::Access;
use crate::planner::Planner;
use crate::scalars::ScalarExt;
use crate::{ApplyKind, Merge, Plan, QueryOperator, QueryPlan, Relation};

impl Planner<'_> {
    pub(super) fn read(&self, id: Id, linear: Linear) -> QueryPlan {
        read_by(Access::choose(self.objects, id, linear.input_arity, &linear.filters, &[]), linear, None)
    }

    /// The first `limit` rows in `order`, if a key gives that order.
    fn read_in_order(&self, id: Id, linear: Linear, order: &[SortKey], limit: Option<Scalar>) -> Option<QueryPlan> {
        let access =
            Access::choose(self.objects, id, linear.input_arity, &linear.filters, &source_order(&linear, order)?);
        access.reverse.is_some().then(|| read_by(access, linear, limit))
    }

    /// ORDER BY, LIMIT and OFFSET.
    pub(super) fn lower_sort(
        &mut self,
        input: Relation,
        mut order: Vec<SortKey>,
        limit: Option<Scalar>,
        offset: Option<Scalar>,
    ) -> Result<QueryPlan> {
        // A value that has been compared already decides nothing the second time.
        let mut compared = HashSet::new();
        order.retain(|key| key.value.is_volatile() || compared.insert(key.value.clone()));
        let (linear, core) = self.peel(input);
        let is_merge = !order.is_empty() && self.applies_in_order(&core, &linear, &order);
        let input = match core {
            Relation::Apply { input, subquery, .. } if is_merge && let Some(limit) = limit.clone() => {
                let (input, subquery) = (self.lower(*input)?, self.lower(*subquery)?);
                return Ok(Plan::Own(QueryOperator::Merge(Box::new(Merge {
                    input,
                    subquery,
                    linear: linear.tidy(),
                    order,
                    limit,
                    offset,
                }))));
            }
            Relation::Get { id, .. } => {
                match self.read_in_order(id, linear.clone(), &order, rows_to_read(&limit, &offset)) {
                    Some(lookup) if offset.is_none() => return Ok(lookup),
                    Some(lookup) => {
                        order.clear();
                        lookup
                    }
                    None => self.read(id, linear),
                }
            }
            Relation::TopK { ref group, order: ref given, .. } if group.is_empty() => {
                let is_sorted = source_order(&linear, &order).is_some_and(|order| given.starts_with(&order));
                if is_sorted && limit.is_none() && offset.is_none() {
                    order.clear();
                }
                on_top(self.lower(core)?, linear)
            }
            core => QueryOperator::lower(self, core, linear)?,
        };
        if order.is_empty() && limit.is_none() && offset.is_none() {
            return Ok(input);
        }
        Ok(Plan::TopK { input: Box::new(input), group: Vec::new(), order, limit, offset })
    }

    /// Whether `core` is a cross `Apply` whose subquery's own ORDER BY gives `order`, which reads what `linear` gives.
    fn applies_in_order(&self, core: &Relation, linear: &Linear, order: &[SortKey]) -> bool {
        let Relation::Apply { input, subquery, kind: ApplyKind::Cross } = core else { return false };
        let Relation::TopK { group, order: given, .. } = subquery.core() else { return false };
        let (arity, (inner, _)) = (input.arity(), self.peel(Relation::clone(subquery)));
        let in_subquery = |key: &SortKey| {
            let value = linear.source_of(&key.value)?.as_column()?.checked_sub(arity)?;
            Some(SortKey { value: inner.source_of(&Scalar::Column(value))?, order: key.order })
        };
        let wanted: Option<Vec<_>> = order.iter().map(in_subquery).collect();
        group.is_empty() && wanted.is_some_and(|wanted| given.starts_with(&wanted))
    }

    /// The few rows of `input` that decide `aggregates`, if all are minima or maxima at an end of some key.
    pub(super) fn read_extremes(&self, input: &Relation, aggregates: &[Aggregate]) -> Option<QueryPlan> {
        let (id, linear) = self.as_scan(input)?;
        let extreme = |aggregate: &Aggregate| {
            let (order, mut linear) = (extreme_order(aggregate)?, linear.clone());
            linear.filters.push(linear.source_of(&order.value)?.is_not_null());
            self.read_in_order(id, linear, &[order], Some(integer(1)))
        };
        union(aggregates.iter().map(extreme).collect::<Option<_>>()?)
    }
}

/// The order in which the first row decides the aggregate, if it is a plain minimum or maximum.
pub(super) fn extreme_order(aggregate: &Aggregate) -> Option<SortKey> {
    match (aggregate.strategy(), &aggregate.arguments[..], &aggregate.filter) {
        (Strategy::Extreme(order), [value], None) => Some(SortKey { value: value.clone(), order }),
        _ => None,
    }
}

/// Nothing if there is no input.
pub(super) fn union(mut inputs: Vec<QueryPlan>) -> Option<QueryPlan> {
    if inputs.len() > 1 { Some(Plan::Union { inputs }) } else { inputs.pop() }
}

pub(super) fn source_order(linear: &Linear, order: &[SortKey]) -> Option<Vec<SortKey>> {
    order.iter().map(|key| Some(SortKey { value: linear.source_of(&key.value)?, order: key.order })).collect()
}

/// `limit`, plus any `offset` if both are known and valid.
pub(super) fn rows_to_read(limit: &Option<Scalar>, offset: &Option<Scalar>) -> Option<Scalar> {
    if offset.is_none() {
        return limit.clone();
    }
    let [limit, offset] = [limit, offset].map(|count| count.as_ref()?.as_integer().filter(|&count| count >= 0));
    limit?.checked_add(offset?).map(integer)
}

pub(super) fn without_filters(mut linear: Linear, enforced: &[usize]) -> Linear {
    let mut positions = 0..;
    linear.filters.retain(|_| positions.next().is_some_and(|position| !enforced.contains(&position)));
    linear.tidy()
}

fn read_by(access: Access, linear: Linear, limit: Option<Scalar>) -> QueryPlan {
    if access.is_scan() {
        return Plan::Read { source: access.source, linear: linear.tidy() };
    }
    let (reverse, linear) = (access.reverse.unwrap_or(false), without_filters(linear, &access.enforced));
    Plan::Own(QueryOperator::Lookup { source: access.source, ranges: access.ranges, reverse, linear, limit })
}
