//! Operators that only evaluate expressions, and remember nothing from one row to the next.

use std::ops::ControlFlow;

use freshet_expr::{Context, Evaluator, Linear, Scalar, TableFunction, columns_needed, unpack};
use freshet_value::{Arena, row};

use crate::flow::{Emit, Flow, Node, Operator, Outbox, Relay, Scope, run_rows};
use crate::join_filter::ColumnFilter;

pub(super) struct Values<'a>(pub &'a [Vec<Scalar>]);

impl Operator for Values<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let (mut arena, mut packed) = (Arena::new(), Vec::new());
        Outbox::fill(scope, emit, |out| {
            for scalars in self.0 {
                scope.lane.tick(1)?;
                let env = scope.env(&mut arena);
                packed.clear();
                for scalar in scalars {
                    row::push(&mut packed, scalar.eval(&[], &env)?);
                }
                out.push(&packed, 1)?;
            }
            Ok(())
        })
    }
}

pub(super) struct Map<'a> {
    input: Node<'a>,
    linear: &'a Linear,
    evaluator: Evaluator,
}

impl<'a> Map<'a> {
    pub fn new(input: Node<'a>, linear: &'a Linear, context: &Context) -> Self {
        Self { input, linear, evaluator: linear.compile(context) }
    }
}

impl Operator for Map<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let filters = ColumnFilter::through(scope.filters, self.linear);
        self.input.run(scope.filtered(&filters), &|lane, batch| lane.evaluate(&self.evaluator, batch, emit))
    }
}

/// Pairs each row with those that a table function returns for it.
pub(super) struct Expand<'a> {
    input: Node<'a>,
    function: TableFunction,
    columns_needed: usize,
    arena: Arena,
    evaluator: Evaluator,
}

impl<'a> Expand<'a> {
    pub fn new(input: Node<'a>, function: &TableFunction, linear: &Linear, context: &Context) -> Self {
        let (columns_needed, evaluator) = (columns_needed(function.scalars()), linear.compile(context));
        Self { input, function: function.specialized(context), columns_needed, arena: Arena::new(), evaluator }
    }
}

impl Operator for Expand<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        Outbox::fill(scope, emit, |out| {
            run_rows(&mut *self.input, scope, |row, count| {
                let mut pair_with = |produced: &[u8]| {
                    scope.lane.tick(1)?;
                    out.evaluate(&self.evaluator, [row, produced], || count).map(ControlFlow::Continue)
                };
                let env = scope.env(&mut self.arena);
                let columns = unpack(row, self.columns_needed, env.arena);
                let mut relay = Relay::default();
                self.function.evaluate(columns, &env, &mut |produced| Ok(relay.pass(pair_with(produced))))?;
                relay.finish()
            })
        })
    }
}
