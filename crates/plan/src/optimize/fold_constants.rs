//! Evaluates what is constant, and removes the operators that are then known to have no rows.

use freshet_expr::Scalar;
use freshet_value::Datum;

use crate::planner::Planner;
use crate::{JoinKind, Relation};

pub(super) fn run(_: &mut Planner, relation: &mut Relation) {
    relation.visit_mut(&mut |operator| {
        operator.scalars_mut(Scalar::fold);
        if has_no_rows(operator) {
            *operator = Relation::empty(operator.arity());
        }
        simplify(operator);
    });
}

fn is_true(predicate: &Scalar) -> bool {
    predicate.as_literal() == Some(Datum::Bool(true))
}

fn never_holds(predicates: &[Scalar]) -> bool {
    predicates.iter().any(|predicate| predicate.as_literal().is_some() && !is_true(predicate))
}

fn has_no_rows(operator: &Relation) -> bool {
    match operator {
        Relation::Filter { input, predicates } => input.is_empty() || never_holds(predicates),
        Relation::Join { left, right, kind: JoinKind::Inner | JoinKind::Semi, on } => {
            left.is_empty() || right.is_empty() || never_holds(on)
        }
        Relation::Join { kind: JoinKind::Full, .. } | Relation::Union { .. } => {
            operator.children().all(Relation::is_empty)
        }
        Relation::Let { body, .. } => body.is_empty(),
        _ => !operator.is_global_aggregate() && operator.children().next().is_some_and(Relation::is_empty),
    }
}

fn simplify(operator: &mut Relation) {
    match operator {
        Relation::Filter { input, predicates } => {
            predicates.retain(|predicate| !is_true(predicate));
            if predicates.is_empty() {
                *operator = input.take();
            }
        }
        Relation::Join { left, right, kind: JoinKind::Anti, .. } | Relation::Except { left, right }
            if right.is_empty() =>
        {
            *operator = left.take();
        }
        Relation::Join { on, .. } => on.retain(|predicate| !is_true(predicate)),
        Relation::TopK { limit, offset, .. } => {
            limit.take_if(|limit| limit.as_literal() == Some(Datum::Null));
            offset.take_if(|offset| matches!(offset.as_literal(), Some(Datum::Null | Datum::Int(0))));
        }
        Relation::Union { inputs } => {
            inputs.retain(|input| !input.is_empty());
            if let [only] = &mut inputs[..] {
                *operator = only.take();
            }
        }
        _ => {}
    }
}
