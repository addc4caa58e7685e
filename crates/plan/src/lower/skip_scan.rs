//! Groups that a few rows decide: minima, maxima, DISTINCT and DISTINCT ON.
//!
//! A skip scan reads those rows, and perhaps a few more. The operator above it stays as it is, so it gives the same
//! answer from less input.

use freshet_expr::{Aggregate, Linear, Scalar, SortKey};
use freshet_value::Id;

use super::integer;
use super::linear::LinearExt;
use super::read::{extreme_order, source_order, union, without_filters};
use crate::access::SkipAccess;
use crate::planner::Planner;
use crate::{Plan, QueryOperator, QueryPlan, Relation, SkipScan};

impl Planner<'_> {
    /// Rows of `input` that include the first `limit` of each group.
    pub(super) fn skip_to_firsts(
        &self,
        input: &Relation,
        group: &[Scalar],
        order: &[SortKey],
        limit: Scalar,
    ) -> Option<QueryPlan> {
        let (id, linear) = self.as_scan(input)?;
        self.skip_scan(id, linear, group, order, limit)
    }

    /// Rows of `input` that include one of every group, and each group's extremes, if `aggregates` are all such.
    pub(super) fn skip_to_extremes(
        &self,
        input: &Relation,
        group: &[Scalar],
        aggregates: &[Aggregate],
    ) -> Option<QueryPlan> {
        let (id, linear) = self.as_scan(input)?;
        let first = |linear: Linear, order: &[SortKey]| self.skip_scan(id, linear, group, order, integer(1));
        let (mut scans, mut has_every_group) = (Vec::new(), group.is_empty());
        for aggregate in aggregates {
            let order = [extreme_order(aggregate)?];
            let with_nulls_last = first(linear.clone(), &order);
            has_every_group |= with_nulls_last.is_some();
            scans.push(with_nulls_last.or_else(|| {
                let mut linear = linear.clone();
                linear.filters.push(linear.source_of(&order[0].value)?.is_not_null());
                first(linear, &order)
            })?);
        }
        // A group that has only NULLs is in the result too.
        if !has_every_group {
            scans.push(first(linear, &[])?);
        }
        union(scans)
    }

    fn skip_scan(
        &self,
        id: Id,
        linear: Linear,
        group: &[Scalar],
        order: &[SortKey],
        limit: Scalar,
    ) -> Option<QueryPlan> {
        let group: Vec<_> = group.iter().map(|value| linear.source_of(value)).collect::<Option<_>>()?;
        let order = source_order(&linear, order)?;
        let SkipAccess { index, ranges, prefix, within, reverse, enforced } =
            SkipAccess::choose(self.objects, id, linear.input_arity, &linear.filters, &group, &order)?;
        let linear = without_filters(linear, &enforced);
        Some(Plan::Own(QueryOperator::SkipScan(Box::new(SkipScan {
            index,
            ranges,
            prefix,
            within,
            reverse,
            linear,
            limit,
        }))))
    }
}
