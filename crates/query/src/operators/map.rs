//! Operators that only evaluate expressions, and remember nothing from one row to the next.

use std::ops::ControlFlow;

use freshet_expr::{Context, Linear, Scalar, TableFunction, columns_needed, unpack};
use freshet_value::{Arena, row};

use crate::flow::{Emit, Flow, Node, Operator, Relay, Scope};
use crate::transform::Transform;

pub(super) struct Values<'a> {
    rows: &'a [Vec<Scalar>],
    arena: Arena,
    output: Vec<u8>,
}

impl<'a> Values<'a> {
    pub fn new(rows: &'a [Vec<Scalar>]) -> Self {
        Self { rows, arena: Arena::new(), output: Vec::new() }
    }
}

impl Operator for Values<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        for scalars in self.rows {
            scope.runtime.tick()?;
            let env = scope.env(&mut self.arena);
            self.output.clear();
            for scalar in scalars {
                row::push(&mut self.output, scalar.eval(&[], &env)?);
            }
            emit(&self.output, 1)?;
        }
        Ok(())
    }
}

pub(super) struct Map<'a> {
    input: Node<'a>,
    linear: Transform,
}

impl<'a> Map<'a> {
    pub fn new(input: Node<'a>, linear: &Linear, context: &Context) -> Self {
        Self { input, linear: Transform::linear(linear, context) }
    }
}

impl Operator for Map<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        self.input.run(scope, &mut |row, count| self.linear.apply(row, scope)?.map_or(Ok(()), |row| emit(row, count)))
    }
}

/// Pairs each row with those that a table function returns for it.
pub(super) struct Expand<'a> {
    input: Node<'a>,
    function: TableFunction,
    columns_needed: usize,
    arena: Arena,
    linear: Transform,
}

impl<'a> Expand<'a> {
    pub fn new(input: Node<'a>, function: &TableFunction, linear: &Linear, context: &Context) -> Self {
        let (columns_needed, linear) = (columns_needed(function.scalars()), Transform::linear(linear, context));
        Self { input, function: function.specialized(context), columns_needed, arena: Arena::new(), linear }
    }
}

impl Operator for Expand<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        self.input.run(scope, &mut |row, count| {
            let mut pair_with = |produced: &[u8]| {
                scope.runtime.tick()?;
                self.linear.emit_pair(row, produced, count, scope, emit).map(ControlFlow::Continue)
            };
            let env = scope.env(&mut self.arena);
            let columns = unpack(row, self.columns_needed, env.arena);
            let mut relay = Relay::default();
            self.function.evaluate(columns, &env, &mut |produced| Ok(relay.pass(pair_with(produced))))?;
            relay.finish()
        })
    }
}
