//! In a one-shot plan, replaces a join of a few rows with a large table by a lookup for each of the few.

use freshet_expr::Scalar;
use freshet_value::{Id, Type};

use super::{has_join, push_filters};
use crate::access::{Access, whole_source};
use crate::facts::Facts;
use crate::planner::Planner;
use crate::scalars::{ScalarExt, swapped};
use crate::{ApplyKind, JoinKind, Relation, Source, Target};

/// How many packed rows can be scanned in the time of one lookup.
const ROWS_PER_LOOKUP: f64 = 32.0;
/// A stored relation with more rows than this has the rest in blocks.
const ROWS_OUTSIDE_BLOCKS: f64 = 100_000.0;
/// Their columns are scanned faster, and a lookup has to decode a page.
const BLOCK_ROWS_PER_LOOKUP: f64 = 4000.0;

/// How many lookups of `source`, which has the rows of the relation `id`, take as long as to read all of it.
pub(super) fn lookups_per_scan(planner: &Planner, source: Source, id: Id, arity: usize) -> f64 {
    let rows = Facts::of_object(planner, id, arity).rows;
    let in_blocks = if matches!(source, Source::Stored(_)) { (rows - ROWS_OUTSIDE_BLOCKS).max(0.0) } else { 0.0 };
    (rows - in_blocks) / ROWS_PER_LOOKUP + in_blocks / BLOCK_ROWS_PER_LOOKUP
}

pub(super) fn run(planner: &mut Planner, relation: &mut Relation) {
    if planner.target == Target::OneShot && has_join(relation) {
        planner.rewrite_with_facts(relation, &look_up);
    }
}

fn look_up(planner: &Planner, operator: &mut Relation, inputs: &[Facts]) {
    let Relation::Join { left, right, kind, on } = operator else { return };
    let (arity, right_arity) = (inputs[0].domains.len(), inputs[1].domains.len());
    if *kind == JoinKind::Full {
        return;
    }
    if let Some(subquery) = lookup(planner, &inputs[0], right, on.iter().cloned()) {
        let found = Scalar::Column(arity);
        let keep = |input: Relation, subquery, test| {
            input.apply(subquery, ApplyKind::Exists).filter(vec![test]).project((0..arity).collect())
        };
        *operator = match kind {
            JoinKind::Semi => keep(left.take(), subquery, found),
            JoinKind::Anti => keep(left.take(), subquery, !found),
            JoinKind::Left => left.take().apply(subquery, ApplyKind::Left),
            _ => left.take().apply(subquery, ApplyKind::Cross),
        };
    } else if *kind == JoinKind::Inner {
        let place = swapped(arity, right_arity);
        let on = on.iter().map(|predicate| predicate.clone().renumbered(place));
        if let Some(subquery) = lookup(planner, &inputs[1], left, on) {
            let columns = (0..arity + right_arity).map(place).collect();
            *operator = right.take().apply(subquery, ApplyKind::Cross).project(columns);
        }
    }
}

/// The rows of `table` that match a row of `outer`, as a subquery, if looking them up is possible and pays.
fn lookup(planner: &Planner, outer: &Facts, table: &Relation, on: impl Iterator<Item = Scalar>) -> Option<Relation> {
    let &Relation::Get { id, arity } = table.core_behind_barriers() else { return None };
    let is_narrowed = |operator: &Relation| {
        Access::of_filter(planner.objects, operator).is_some_and(|access| access.equal_columns() > 0)
    };
    let scan = lookups_per_scan(planner, whole_source(planner.objects, id, arity), id, arity);
    if outer.rows > if table.contains(&is_narrowed) { 1.0 } else { scan } || table.is_volatile() {
        return None;
    }
    let mut subquery = table.clone();
    subquery.nest(1);
    let subquery = push_filters::into(subquery, on.map(|predicate| inside(predicate, outer.domains.len())).collect());
    subquery.contains(&|operator| is_by_outer_row(planner, operator)).then_some(subquery)
}

/// Whether the operator is a filter that becomes a lookup of keys equal to values of the outer row.
pub(super) fn is_by_outer_row(planner: &Planner, operator: &Relation) -> bool {
    let access = Access::of_filter(planner.objects, operator);
    access.iter().flat_map(|access| &access.ranges).flat_map(|range| &range.equal).any(|key| key.value.is_correlated())
}

/// A join's predicate, as the subquery of an `Apply` over its left input says it.
fn inside(mut predicate: Scalar, left_arity: usize) -> Scalar {
    predicate.visit_mut(&mut |node| match node {
        Scalar::Column(column) if *column >= left_arity => *column -= left_arity,
        // Only decorrelation, which is over, asks for the type.
        Scalar::Column(column) => *node = Scalar::Outer { level: 0, column: *column, ty: Type::Unknown },
        Scalar::Outer { level, .. } => *level += 1,
        _ => {}
    });
    predicate
}
