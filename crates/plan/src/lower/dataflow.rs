//! The operators of a dataflow, which reads all of its sources and has only inner joins.

use freshet_expr::{Linear, Scalar, SortKey};
use freshet_value::{Order, Result};

use super::Lower;
use super::linear::{LinearExt, on_top};
use super::read::rows_to_read;
use super::recursion::stop_after;
use crate::access::whole_source;
use crate::planner::Planner;
use crate::scalars::ScalarExt;
use crate::{DataflowOperator, DataflowPlan, JoinKind, Plan, Relation};

impl Lower for DataflowOperator {
    fn lower(planner: &mut Planner, core: Relation, linear: Linear) -> Result<DataflowPlan> {
        let plan = match core {
            Relation::Get { id, .. } => {
                let source = whole_source(planner.objects, id, linear.input_arity);
                return Ok(Plan::Read { source, linear: linear.tidy() });
            }
            Relation::Join { .. } => return planner.lower_dataflow_join(core, linear),
            Relation::Filter { input, predicates } => planner.lower_temporal(*input, predicates)?,
            Relation::Recursive { id, base, step, distinct } => planner.lower_recursion(id, *base, *step, distinct)?,
            Relation::TopK { mut input, group, mut order, limit, offset } if group.is_empty() && order.is_empty() => {
                let arity = input.arity();
                if planner.number_rounds(&mut input)? {
                    order.push(SortKey { value: Scalar::Column(arity), order: Order::ASCENDING });
                }
                let (mut input, own) = (planner.lower_boxed(*input)?, Linear::identity(arity + order.len()));
                if let Some(rows) =
                    rows_to_read(&limit, &offset).and_then(|wanted| u32::try_from(wanted.as_integer()?).ok())
                {
                    stop_after(&mut input, rows);
                }
                on_top(
                    Plan::TopK { input, group, order, limit, offset },
                    Linear { projection: (0..arity).collect(), ..own },
                )
            }
            core => return planner.lower_shared(core, linear),
        };
        Ok(on_top(plan, linear))
    }

    fn last_step(&mut self, _: &Linear) -> Option<&mut Linear> {
        if let Self::Join(join) = self { Some(&mut join.linear) } else { None }
    }
}

impl Planner<'_> {
    /// Whether one of the joins gains by spans, which a delta join cannot follow.
    fn has_spans(&mut self, relation: &Relation) -> bool {
        matches!(relation, Relation::Join { left, right, on, .. } if self.spans(left, right, on).is_some())
            || relation.children().any(|child| self.has_spans(child))
    }

    fn lower_dataflow_join(&mut self, join: Relation, linear: Linear) -> Result<DataflowPlan> {
        if let Some(plan) = self.delta_join(&join, &linear).filter(|_| !self.has_spans(&join)) {
            return Ok(plan);
        }
        let Relation::Join { left, right, kind, mut on } = join else { return self.lower_shared(join, linear) };
        if kind != JoinKind::Inner {
            return Ok(on_top(self.lower_outer_join(*left, *right, kind, on)?, linear));
        }
        // The inner half of an outer join still has the predicates on its left input alone.
        let arity = left.arity();
        let is_early = |test: &mut Scalar| !(test.reads(|at| at >= arity) || test.can_fail() || test.reads_clock());
        let left = left.filter(on.extract_if(.., is_early).collect());
        let temporal: Vec<_> = on.extract_if(.., |predicate| predicate.reads_clock()).collect();
        if temporal.is_empty() {
            self.lower_inner_join(left, *right, &on, linear)
        } else {
            Ok(on_top(self.lower_temporal(left.join(*right, kind, on), temporal)?, linear))
        }
    }
}
