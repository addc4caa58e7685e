//! How rows travel between operators, and how they stop.

use std::ops::ControlFlow;

use freshet_expr::{Env, OuterRow};
use freshet_plan::LocalId;
use freshet_value::{Arena, Diff, Error, Result, SqlState};

use crate::Rows;
use crate::runtime::{Reservation, Runtime};

/// Why an operator ends before its last row.
pub(crate) enum Stop {
    /// A consumer wants no more rows. Only that consumer may catch this.
    Enough,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) type Flow<T = ()> = Result<T, Stop>;

/// Receives a row and its positive count.
pub(crate) type Emit<'a> = dyn FnMut(&[u8], Diff) -> Flow + 'a;

pub(crate) trait Operator {
    /// Pushes every row into `emit`. Under an `Apply` or a recursion it is run many times, whether or not it stopped.
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow;
}

pub(crate) type Node<'a> = Box<dyn Operator + 'a>;

/// What an operator can read, which may differ each time that it is run.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub runtime: &'a Runtime<'a>,
    pub outer: Option<&'a OuterRow<'a>>,
    pub locals: Option<&'a dyn Locals>,
}

/// The relations that the enclosing `Let`s and recursions name.
pub(crate) trait Locals {
    fn rows(&self, id: LocalId) -> Result<&Rows>;
}

impl<'a> Scope<'a> {
    /// The environment for one row. Frees what the last one left in `arena`.
    #[inline]
    pub fn env(self, arena: &'a mut Arena) -> Env<'a> {
        arena.reset();
        Env { context: self.runtime.context, arena, outer: self.outer }
    }

    pub fn local(self, id: LocalId) -> Result<&'a Rows> {
        self.locals.ok_or_else(|| Error::internal(format!("{id:?} is not in scope")))?.rows(id)
    }
}

/// Runs `input` until it ends or `consume` breaks.
pub(crate) fn run_until(
    input: &mut dyn Operator,
    scope: Scope,
    mut consume: impl FnMut(&[u8], Diff) -> Flow<ControlFlow<()>>,
) -> Flow {
    let mut has_enough = false;
    let outcome = input.run(scope, &mut |row, count| {
        has_enough = consume(row, count)?.is_break();
        if has_enough { Err(Stop::Enough) } else { Ok(()) }
    });
    if has_enough { Ok(()) } else { outcome }
}

/// Whether `input` has any row. It is stopped at the first.
pub(crate) fn has_rows(input: &mut dyn Operator, scope: Scope) -> Flow<bool> {
    let mut found = false;
    run_until(input, scope, |_, _| {
        found = true;
        Ok(ControlFlow::Break(()))
    })?;
    Ok(found)
}

/// Runs `input` for a consumer that wants every row.
pub(crate) fn run_to_end(
    input: &mut dyn Operator,
    scope: Scope,
    mut consume: impl FnMut(&[u8], Diff) -> Result<()>,
) -> Result<()> {
    match input.run(scope, &mut |row, count| Ok(consume(row, count)?)) {
        Ok(()) | Err(Stop::Enough) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    }
}

/// Carries a [`Stop`] across a producer in another crate, whose callback can only break.
#[derive(Default)]
pub(crate) struct Relay(Option<Stop>);

impl Relay {
    /// What the callback should tell the producer.
    #[inline]
    pub fn pass(&mut self, flow: Flow<ControlFlow<()>>) -> ControlFlow<()> {
        flow.unwrap_or_else(|stop| {
            self.0 = Some(stop);
            ControlFlow::Break(())
        })
    }

    pub fn finish(self) -> Flow {
        self.0.map_or(Ok(()), Err)
    }
}

/// Rows that are kept, within the memory budget.
pub(crate) struct Buffer<'a> {
    pub rows: Rows,
    memory: Reservation<'a>,
}

impl<'a> Buffer<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self { rows: Rows::new(), memory: runtime.reserve() }
    }

    #[inline]
    pub fn push(&mut self, row: &[u8], count: Diff) -> Result<()> {
        self.rows.push(row, count);
        self.memory.resize(self.rows.bytes())
    }
}

/// The count of a pair of rows.
#[inline]
pub(crate) fn pair_count(left: Diff, right: Diff) -> Result<Diff> {
    left.checked_mul(right).ok_or_else(|| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "a join has too many rows"))
}
