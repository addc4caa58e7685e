//! Window functions: sorts the rows by partition, and lets the window evaluate each.

use std::ops::ControlFlow;

use freshet_batch::Rows;
use freshet_expr::{Context, Evaluator, Window};
use freshet_value::{Arena, Error};

use super::limit::Quota;
use super::sort::sort_input;
use crate::flow::{Emit, Flow, Node, Operator, Outbox, Relay, Scope};

pub(super) struct Partition<'a> {
    input: Node<'a>,
    window: Window,
    key: Evaluator,
}

impl<'a> Partition<'a> {
    pub fn new(input: Node<'a>, window: &Window, context: &Context) -> Self {
        Self { input, window: window.specialized(context), key: Evaluator::for_group_key(&window.partition, context) }
    }
}

impl Operator for Partition<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let (mut partition, mut partition_key, mut arena) = (Rows::new(), Vec::new(), Arena::new());
        let mut evaluate = |partition: &mut Rows, out: &mut Outbox| -> Flow {
            if partition.is_empty() {
                return Ok(());
            }
            let (rows, mut relay) = (Vec::from_iter(partition.iter()), Relay::default());
            let outcome = self.window.evaluate(&rows, &scope.env(&mut arena), &mut |row, count| {
                scope.lane.tick(1)?;
                // Only an error stops a window. This one is never seen: the relay has the real reason.
                let next = relay.pass(out.push(row, count).map(ControlFlow::Continue));
                next.continue_value().ok_or_else(|| Error::internal("the window was stopped"))
            });
            partition.clear();
            relay.finish().and(outcome.map_err(Into::into))
        };
        let memory = scope.runtime.reserve();
        Outbox::fill(scope, emit, |out| {
            sort_input(&mut *self.input, scope, &self.key, (Quota::default(), 0), |key, row, count| {
                if key != partition_key {
                    evaluate(&mut partition, out)?;
                    key.clone_into(&mut partition_key);
                }
                partition.push(row, count);
                Ok(memory.resize(partition.bytes())?)
            })?;
            evaluate(&mut partition, out)
        })
    }
}
