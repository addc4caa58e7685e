//! The operators of a query, which reads as little as it can.

use freshet_expr::Linear;
use freshet_value::Result;

use super::linear::on_top;
use super::read::rows_to_read;
use super::{Lower, integer};
use crate::planner::Planner;
use crate::{Plan, QueryOperator, QueryPlan, Relation};

impl Lower for QueryOperator {
    fn lower(planner: &mut Planner, core: Relation, linear: Linear) -> Result<QueryPlan> {
        let plan = match core {
            Relation::Get { id, .. } => return Ok(planner.read(id, linear)),
            Relation::Join { left, right, kind, on } => return planner.lower_join(*left, *right, kind, &on, linear),
            Relation::Apply { input, subquery, kind } => {
                let arity = subquery.arity();
                Plan::Own(QueryOperator::Apply {
                    input: planner.lower_boxed(*input)?,
                    subquery: planner.lower_boxed(*subquery)?,
                    arity,
                    kind,
                })
            }
            // Whether there is any row is known at the first.
            Relation::Reduce { input, group, aggregates } if group.len() + aggregates.len() == 0 => {
                planner.lower(input.project(Vec::new()).top_k(Vec::new(), Vec::new(), Some(integer(1)), None))?
            }
            Relation::Reduce { input, group, aggregates } => {
                let at_the_ends = group.is_empty().then(|| planner.read_extremes(&input, &aggregates)).flatten();
                let extremes = at_the_ends.or_else(|| planner.skip_to_extremes(&input, &group, &aggregates));
                let input = Box::new(extremes.map_or_else(|| planner.lower(*input), Ok)?);
                Plan::Reduce { input, group, aggregates }
            }
            Relation::TopK { input, group, order, limit, offset } if group.is_empty() => {
                planner.lower_sort(*input, order, limit, offset)?
            }
            Relation::TopK { input, group, order, limit, offset } => {
                let wanted = rows_to_read(&limit, &offset);
                let firsts = wanted.and_then(|wanted| planner.skip_to_firsts(&input, &group, &order, wanted));
                let input = Box::new(firsts.map_or_else(|| planner.lower(*input), Ok)?);
                Plan::TopK { input, group, order, limit, offset }
            }
            core => return planner.lower_shared(core, linear),
        };
        Ok(on_top(plan, linear))
    }

    fn last_step(&mut self, next: &Linear) -> Option<&mut Linear> {
        match self {
            // A limit counts the rows that pass the lookup's own filters, and not these.
            Self::Lookup { linear, limit, .. } if limit.is_none() || next.filters.is_empty() => Some(linear),
            Self::Join(join) => Some(&mut join.linear),
            _ => None,
        }
    }
}
