//! Removes the DISTINCTs and LIMITs that cannot change their input, or whose change makes no difference.

use freshet_expr::Scalar;

use crate::facts::Facts;
use crate::planner::Planner;
use crate::scalars::ScalarExt;
use crate::{Relation, Target};

pub(super) fn run(planner: &mut Planner, relation: &mut Relation) {
    if relation.contains(&|operator| matches!(operator, Relation::Reduce { .. } | Relation::TopK { .. })) {
        planner.rewrite_with_facts(relation, &remove);
    }
}

fn remove(planner: &Planner, operator: &mut Relation, inputs: &[Facts]) {
    match operator {
        Relation::Reduce { input, group, aggregates }
            if aggregates.is_empty() && !group.iter().any(Scalar::is_volatile) =>
        {
            if inputs[0].is_unique_by(&*group) {
                *operator = input.take().select(std::mem::take(group));
            } else if let Relation::Union { inputs } = &mut **input {
                // A chain of UNIONs needs one DISTINCT, if that reads the columns as they are.
                if group.iter().all(|scalar| scalar.as_column().is_some()) {
                    *inputs = inputs.drain(..).flat_map(without_distinct).collect();
                }
            }
        }
        Relation::TopK { input, group, limit, offset: None, .. } => {
            let keeps_a_row = limit.as_ref().is_none_or(|limit| limit.as_integer().is_some_and(|limit| limit > 0));
            let only_sorts = limit.is_none() && planner.target == Target::Dataflow;
            if only_sorts || (keeps_a_row && inputs[0].is_unique_by(&*group)) {
                *operator = input.take();
            }
        }
        _ => {}
    }
}

/// The inputs of a union that has the same set of rows as `relation`.
fn without_distinct(relation: Relation) -> Vec<Relation> {
    match relation {
        Relation::Reduce { input, group, aggregates } if aggregates.is_empty() => match input.select(group) {
            Relation::Union { inputs } => inputs,
            other => vec![other],
        },
        other => vec![other],
    }
}
