//! Makes a query's lone `count(DISTINCT x)` two groupings, which work on columns and can spill.

use freshet_expr::{Aggregate, Scalar};

use crate::planner::Planner;
use crate::scalars::column_range;
use crate::{Relation, Target};

pub(super) fn run(planner: &mut Planner, relation: &mut Relation) {
    if planner.target != Target::OneShot {
        return;
    }
    relation.visit_mut(&mut |operator| {
        if let Relation::Reduce { input, group, aggregates } = operator
            && let [Aggregate { function, arguments, distinct: distinct @ true, filter: None, order }] =
                &mut aggregates[..]
            && function.name() == "count"
            && order.is_empty()
        {
            let arity = group.len();
            let mut keys = std::mem::replace(group, column_range(0..arity));
            keys.extend(std::mem::replace(arguments, vec![Scalar::Column(arity)]));
            (**input, *distinct) = (input.take().reduce(keys, Vec::new()), false);
        }
    });
}
