//! Turns a dataflow's join with a few constant rows, where there is no key to join by, into a map for each of them.
//!
//! The join would keep all of its other input, and on one worker.

use crate::planner::Planner;
use crate::scalars::{Condition, ScalarExt, swapped};
use crate::{JoinKind, Relation, Target};

const MOST_ROWS: usize = 32;

pub(super) fn run(planner: &mut Planner, relation: &mut Relation) {
    if planner.target == Target::Dataflow {
        relation.visit_mut(&mut |operator| unroll(planner, operator));
    }
}

fn is_few_constants(relation: &Relation) -> bool {
    matches!(relation, Relation::Values { rows, .. }
        if (1..=MOST_ROWS).contains(&rows.len()) && rows.iter().flatten().all(|value| value.as_literal().is_some()))
}

fn unroll(planner: &mut Planner, operator: &mut Relation) {
    let Relation::Join { left, right, kind: JoinKind::Inner, on } = operator else { return };
    if !(is_few_constants(left) || is_few_constants(right)) || !Condition::split(on, left.arity()).keys.is_empty() {
        return;
    }
    let mut columns: Vec<_> = (0..left.arity() + right.arity()).collect();
    if !is_few_constants(right) {
        columns = columns.into_iter().map(swapped(left.arity(), right.arity())).collect();
        on.iter_mut().for_each(|predicate| predicate.renumber(|column| columns[column]));
        std::mem::swap(left, right);
    }
    let Relation::Values { rows, .. } = right.take() else { return };
    let (id, arity) = (planner.fresh_local(), left.arity());
    let inputs = rows.into_iter().map(|row| Relation::Local { id, arity }.map(row).filter(on.clone())).collect();
    *operator = left.take().let_in(id, Relation::Union { inputs }).project(columns);
}
