//! The first rows of a sorted subquery for each input row, merged. A subquery stops at its first row that is too late.

use std::ops::ControlFlow;

use freshet_expr::{Context, Evaluator, OuterRow};
use freshet_plan as plan;
use freshet_value::Arena;

use super::limit::Stretch;
use super::sorter::{Sorter, merge};
use crate::flow::{Emit, Flow, Node, Operator, Outbox, Scope, pair_count, run_rows, run_rows_until};

pub(super) struct Merge<'a> {
    input: Node<'a>,
    subquery: Node<'a>,
    linear: Evaluator,
    sort_key: Evaluator,
    stretch: Stretch<'a>,
}

impl<'a> Merge<'a> {
    pub fn new(plan: &'a plan::Merge, input: Node<'a>, subquery: Node<'a>, context: &Context) -> Self {
        Self {
            input,
            subquery,
            linear: plan.linear.compile(context),
            sort_key: Evaluator::for_keys(&plan.order, context),
            stretch: Stretch::new(plan.offset.as_ref(), Some(&plan.limit)),
        }
    }
}

impl Operator for Merge<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let Self { input, subquery, linear, sort_key, stretch } = self;
        let quota = stretch.quota(scope)?;
        if quota.is_spent() {
            return Ok(());
        }
        let memory = scope.runtime.reserve_or_spill(true);
        let (mut sorter, mut arena, mut row, mut key) =
            (Sorter::new((quota, 0), &memory), Arena::new(), Vec::new(), Vec::new());
        run_rows(&mut **input, Scope { may_stop: false, ..scope }, |left, count| {
            let outer = OuterRow { row: left, parent: scope.lane.bindings.outer };
            run_rows_until(&mut **subquery, scope.under(&outer).stopping(), |right, copies| {
                let env = scope.env(&mut arena);
                row.clear();
                key.clear();
                if linear.apply_pair(left, right, &env, &mut row)? && sort_key.apply(&row, &env, &mut key)? {
                    if sorter.is_too_late(&key) {
                        return Ok(ControlFlow::Break(()));
                    }
                    sorter.push(&key, pair_count(count, copies)?, scope.lane, |out| out.extend_from_slice(&row))?;
                }
                Ok(ControlFlow::Continue(()))
            })
        })?;
        sorter.sort(scope.lane)?;
        Outbox::fill(scope, emit, |out| {
            merge(sorter.take_runs()?, (quota, 0), scope.lane, |_, row, count| out.push(row, count))
        })
    }
}
