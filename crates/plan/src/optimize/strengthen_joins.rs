//! Makes an outer join inner (or a full join left) where what lies above drops the rows that it pads with NULLs.

use std::collections::BTreeSet;

use freshet_expr::Scalar;

use crate::planner::Planner;
use crate::scalars::{ScalarExt, columns_of, swapped};
use crate::{ApplyKind, JoinKind, Relation};

pub(super) fn run(_: &mut Planner, relation: &mut Relation) {
    let pads = |operator: &Relation| {
        matches!(operator, Relation::Join { kind: JoinKind::Left | JoinKind::Full, .. })
            || matches!(operator, Relation::Apply { kind: ApplyKind::Left, .. })
    };
    if relation.contains(&pads) {
        strengthen(relation, BTreeSet::new());
    }
}

/// A row with a NULL in any of the `required` columns makes no difference to the result.
fn strengthen(relation: &mut Relation, mut required: BTreeSet<usize>) {
    match relation {
        Relation::Filter { input, predicates } => {
            required.extend(required_by(predicates));
            strengthen(input, required);
        }
        Relation::Project { input, columns } => strengthen(input, required.iter().map(|&at| columns[at]).collect()),
        Relation::Map { input, scalars } => {
            let arity = input.arity();
            for (position, scalar) in scalars.iter().enumerate().rev() {
                if required.remove(&(arity + position)) {
                    required.extend(strict_columns(scalar));
                }
            }
            strengthen(input, required);
        }
        Relation::Reduce { input, group, .. } => {
            strengthen(input, required.iter().filter_map(|&at| group.get(at)).flat_map(strict_columns).collect());
        }
        Relation::Union { inputs } => inputs.iter_mut().for_each(|input| strengthen(input, required.clone())),
        Relation::Let { value, body, .. } => {
            strengthen(value, BTreeSet::new());
            strengthen(body, required);
        }
        Relation::Apply { input, subquery, kind } => {
            if !required.split_off(&input.arity()).is_empty() && *kind == ApplyKind::Left {
                *kind = ApplyKind::Cross;
            }
            strengthen(input, required);
            strengthen(subquery, BTreeSet::new());
        }
        Relation::Join { .. } => strengthen_join(relation, required),
        _ => relation.children_mut().for_each(|child| strengthen(child, BTreeSet::new())),
    }
}

fn strengthen_join(relation: &mut Relation, mut required: BTreeSet<usize>) {
    let Relation::Join { left, right, kind, on } = relation else { return };
    let arity = left.arity();
    let needs_left = required.range(..arity).next().is_some();
    let needs_right = required.range(arity..).next().is_some();
    match (*kind, needs_left, needs_right) {
        (JoinKind::Left, _, true) | (JoinKind::Full, true, true) => *kind = JoinKind::Inner,
        (JoinKind::Full, true, false) => *kind = JoinKind::Left,
        (JoinKind::Full, false, true) => {
            let right_arity = right.arity();
            let place = swapped(arity, right_arity);
            let on = on.drain(..).map(|predicate| predicate.renumbered(place)).collect();
            let join = right.take().join(left.take(), JoinKind::Left, on);
            *relation = join.project((0..arity + right_arity).map(place).collect());
            return strengthen(relation, required);
        }
        _ => {}
    }
    match kind {
        JoinKind::Inner | JoinKind::Semi => required.extend(required_by(on)),
        JoinKind::Left | JoinKind::Anti => required.extend(required_by(on).filter(|&column| column >= arity)),
        JoinKind::Full => {}
    }
    strengthen(right, required.split_off(&arity).iter().map(|column| column - arity).collect());
    strengthen(left, required);
}

/// The columns in which a NULL makes `scalar` NULL.
fn strict_columns(scalar: &Scalar) -> impl Iterator<Item = usize> {
    columns_of([scalar]).into_iter().filter(|&null| scalar.propagates_nulls(&|column| column == null))
}

fn required_by(predicates: &[Scalar]) -> impl Iterator<Item = usize> {
    let columns = |predicate| columns_of([predicate]).into_iter().filter(move |&null| rejects_null(predicate, null));
    predicates.iter().flat_map(columns)
}

fn rejects_null(predicate: &Scalar, null: usize) -> bool {
    match predicate {
        Scalar::And(terms) => terms.iter().any(|term| rejects_null(term, null)),
        Scalar::Or(terms) => terms.iter().all(|term| rejects_null(term, null)),
        _ => {
            let tested = predicate.as_not().and_then(Scalar::as_is_null).unwrap_or(predicate);
            tested.propagates_nulls(&|column| column == null)
        }
    }
}
