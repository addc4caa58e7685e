//! When a one-shot plan runs a subquery once for each outer row.

use freshet_expr::{Comparison, Scalar};

use super::take_guards;
use crate::access::Access;
use crate::optimize::look_up_joins::lookups_per_scan;
use crate::planner::Planner;
use crate::scalars::ScalarExt;
use crate::{ApplyKind, Bounds, Relation, Target};

/// Up to this many outer rows, lookups are fast enough whatever the table's size turns out to be.
const FEW_LOOKUPS: f64 = 1000.0;

/// Whether the subquery reads only what it looks up by outer values or stops early, and a join would not be faster.
pub(super) fn is_better(planner: &mut Planner, input: &Relation, subquery: &Relation) -> bool {
    if planner.target != Target::OneShot || !subquery.is_correlated() {
        return false;
    }
    // One-shot, a `TopK` has one limit for all its groups, and a `Window` one frame for all its partitions.
    if subquery.contains(&has_outer_limit) {
        return true;
    }
    let mut affordable = f64::INFINITY;
    if !only_looks_up(planner, subquery, &mut affordable) {
        return stops_early(subquery) && planner.facts(input).rows <= FEW_LOOKUPS;
    }
    let reads_few = subquery.contains(&|operator| matches!(operator, Relation::TopK { limit: Some(_), .. }));
    reads_few || planner.facts(input).rows <= affordable.max(FEW_LOOKUPS)
}

/// Whether it takes the first rows that a scan finds, by tests that a join would have to try on all pairs.
fn stops_early(subquery: &Relation) -> bool {
    let is_key = |test: &Scalar| test.is_correlated() && matches!(test.as_comparison(), Some((Comparison::Equal, ..)));
    let Relation::TopK { input, group, order, limit: Some(_), .. } = subquery.core() else { return false };
    group.is_empty()
        && order.is_empty()
        && matches!(input.core(), Relation::Get { .. })
        && !input.contains(&|it| matches!(it, Relation::Filter { predicates, .. } if predicates.iter().any(is_key)))
}

fn has_outer_limit(operator: &Relation) -> bool {
    let is_outer = |count: &Scalar| count.contains(&|node| matches!(node, Scalar::Outer { .. }));
    match operator {
        Relation::TopK { limit, offset, .. } => limit.iter().chain(offset).any(is_outer),
        Relation::Window { window, .. } => window.calls.iter().flat_map(|call| call.frame.offsets()).any(is_outer),
        _ => false,
    }
}

/// Lowers `affordable` to the number of lookups that cost as much as hashing a table instead, where that can be done.
fn only_looks_up(planner: &Planner, subquery: &Relation, affordable: &mut f64) -> bool {
    match (Access::of_filter(planner.objects, subquery), subquery.core()) {
        (Some(access), &Relation::Get { id, arity }) => {
            let by_equality = |range: &Bounds| Bounds { next: None, ..range.clone() }.reads_outer();
            if access.ranges.iter().any(by_equality) {
                *affordable = affordable.min(lookups_per_scan(planner, access.source, id, arity));
            }
            access.ranges.iter().any(Bounds::reads_outer)
        }
        _ if matches!(subquery, Relation::Get { .. } | Relation::Local { .. }) => false,
        _ => subquery.children().all(|child| only_looks_up(planner, child, affordable)),
    }
}

/// Makes sure that no part of a subquery that can fail runs for an outer row that its guards turn away.
pub(super) fn guard(subquery: &mut Relation) {
    if !subquery.can_fail() || subquery.core().is_unit() {
        return;
    }
    let guards = take_guards(subquery);
    if !guards.is_empty() {
        subquery.nest(1);
        *subquery = Relation::unit().filter(guards).apply(subquery.take(), ApplyKind::Cross);
    }
}
