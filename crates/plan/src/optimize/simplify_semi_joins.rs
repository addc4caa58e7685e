//! Reduces the right input of a semi or anti join to what its condition reads. A semi join on keys then becomes an
//! inner join, which can be reordered.

use freshet_expr::Scalar;

use crate::planner::Planner;
use crate::scalars::Condition;
use crate::{JoinKind, Relation};

pub(super) fn run(_: &mut Planner, relation: &mut Relation) {
    relation.visit_mut(&mut |operator| {
        let Relation::Join { left, right, kind: kind @ (JoinKind::Semi | JoinKind::Anti), on } = operator else {
            return;
        };
        let arity = left.arity();
        let condition = Condition::split(on, arity);
        if !condition.reads_right_only_by_key(arity) {
            return;
        }
        if *kind == JoinKind::Semi {
            *operator = join_distinct_keys(left.take(), right.take(), condition);
        } else if condition.keys.is_empty() {
            **right = right.take().reduce(Vec::new(), Vec::new());
        }
    });
}

/// The semi join of `left` and `right`, for a condition that reads the right side only by its keys.
pub(crate) fn join_distinct_keys(left: Relation, right: Relation, condition: Condition) -> Relation {
    let arity = left.arity();
    let (mut on, mut keys) = (condition.residual, Vec::new());
    for mut key in condition.keys {
        keys.push(std::mem::replace(&mut key.right, Scalar::Column(arity + keys.len())));
        on.push(key.into_predicate());
    }
    left.join(right.select(keys).distinct(), JoinKind::Inner, on).project((0..arity).collect())
}
