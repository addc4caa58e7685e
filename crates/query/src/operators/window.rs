//! Window functions: gathers each partition, and lets the window evaluate it.

use std::ops::ControlFlow;

use freshet_expr::{Context, Window};
use freshet_value::{Arena, Error};

use crate::flow::{Emit, Flow, Node, Operator, Relay, Scope, run_to_end};
use crate::hash::RowsByKey;
use crate::transform::Transform;

pub(super) struct Partition<'a> {
    input: Node<'a>,
    window: Window,
    key: Transform,
    arena: Arena,
}

impl<'a> Partition<'a> {
    pub fn new(input: Node<'a>, window: &Window, context: &Context) -> Self {
        let key = Transform::group_key(&window.partition, context);
        Self { input, window: window.specialized(context), key, arena: Arena::new() }
    }
}

impl Operator for Partition<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        let mut table = RowsByKey::new(scope.runtime);
        run_to_end(&mut *self.input, scope, |row, count| table.insert(self.key.compute(row, scope)?, row, count))?;
        let mut rows = Vec::new();
        for partition in 0..table.group_count() {
            rows.clear();
            rows.extend(table.positions(partition).map(|position| table.row(position)));
            let mut relay = Relay::default();
            let outcome = self.window.evaluate(&rows, &scope.env(&mut self.arena), &mut |row, count| {
                scope.runtime.tick()?;
                // Only an error stops a window. This one is never seen: the relay has the real reason.
                let next = relay.pass(emit(row, count).map(ControlFlow::Continue));
                next.continue_value().ok_or_else(|| Error::internal("the window was stopped"))
            });
            relay.finish()?;
            outcome?;
        }
        Ok(())
    }
}
