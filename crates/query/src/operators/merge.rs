//! The first rows of a sorted subquery for each input row, merged. A subquery stops at its first row that is too late.

use std::ops::ControlFlow;

use freshet_expr::{Context, OuterRow};
use freshet_plan as plan;

use super::limit::Stretch;
use super::sort::Firsts;
use crate::flow::{Emit, Flow, Node, Operator, Scope, pair_count, run_until};
use crate::transform::Transform;

pub(super) struct Merge<'a> {
    input: Node<'a>,
    subquery: Node<'a>,
    linear: Transform,
    sort_key: Transform,
    stretch: Stretch<'a>,
}

impl<'a> Merge<'a> {
    pub fn new(plan: &'a plan::Merge, input: Node<'a>, subquery: Node<'a>, context: &Context) -> Self {
        Self {
            input,
            subquery,
            linear: Transform::linear(&plan.linear, context),
            sort_key: Transform::sort_key(&plan.order, context),
            stretch: Stretch::new(plan.offset.as_ref(), Some(&plan.limit)),
        }
    }
}

impl Operator for Merge<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        let Self { input, subquery, linear, sort_key, stretch } = self;
        let quota = stretch.quota(scope)?;
        if quota.is_spent() {
            return Ok(());
        }
        let mut firsts = Firsts::new(quota, scope.runtime);
        input.run(scope, &mut |left, count| {
            let outer = OuterRow { row: left, parent: scope.outer };
            run_until(&mut **subquery, Scope { outer: Some(&outer), ..scope }, |right, copies| {
                if let Some(row) = linear.apply_pair(left, right, scope)? {
                    let key = sort_key.compute(row, scope)?;
                    if firsts.is_too_late(key) {
                        return Ok(ControlFlow::Break(()));
                    }
                    firsts.push(None, key, row, pair_count(count, copies)?)?;
                }
                Ok(ControlFlow::Continue(()))
            })
        })?;
        firsts.finish(emit)
    }
}
