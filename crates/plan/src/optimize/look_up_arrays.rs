//! In a one-shot plan, makes `key = ANY ($1)` a lookup for each distinct element of the array.

use freshet_expr::{Comparison, Scalar, TableCall, TableFunction, resolve};
use freshet_value::Type;

use super::look_up_joins::is_by_outer_row;
use crate::access::Access;
use crate::planner::Planner;
use crate::scalars::ScalarExt;
use crate::{ApplyKind, Relation, Target};

pub(super) fn run(planner: &mut Planner, relation: &mut Relation) {
    if planner.target == Target::OneShot {
        relation.visit_mut(&mut |operator| {
            if let Some(lookups) = look_up(planner, operator) {
                *operator = lookups;
            }
        });
    }
}

fn look_up(planner: &Planner, filter: &Relation) -> Option<Relation> {
    let Relation::Filter { input, predicates } = filter else { return None };
    let Relation::Get { arity, .. } = **input else { return None };
    let is_search = |predicate: &Scalar| predicate.as_equal_to_any().is_some_and(|(_, array)| array.is_fixed());
    let position = predicates.iter().position(is_search)?;
    if Access::of_filter(planner.objects, filter)?.is_by_primary_key {
        return None;
    }
    let mut subquery = filter.clone();
    subquery.nest(1);
    if let Relation::Filter { predicates, .. } = &mut subquery {
        let element = Scalar::Outer { level: 0, column: 0, ty: Type::Unknown };
        predicates[position] =
            Scalar::compare(Comparison::Equal, predicates[position].as_equal_to_any()?.0.clone(), element);
    }
    if !is_by_outer_row(planner, &subquery) {
        return None;
    }
    // Datums describe themselves, so any overload unnests any array.
    let function = resolve::table_function("unnest", &[Type::array_of(Type::Text)]).ok()?.function;
    let calls = vec![TableCall { function, arguments: vec![predicates[position].as_equal_to_any()?.1.clone()] }];
    let elements = Relation::unit().expand(TableFunction { calls, ordinality: false }).distinct();
    Some(elements.apply(subquery, ApplyKind::Cross).project((1..=arity).collect()))
}
