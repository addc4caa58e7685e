//! How batches travel between operators, and how they stop.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;

use freshet_batch::{BATCH_BYTES, Batch, Rows};
use freshet_expr::{Bindings, Env, Evaluation, Evaluator, OuterRow};
use freshet_plan::LocalId;
use freshet_value::{Arena, Diff, Error, Result, SqlState};

use crate::Interrupt;
use crate::join_filter::ColumnFilter;
use crate::runtime::{Reservation, Runtime};

const ROWS_BETWEEN_POLLS: usize = 1024;
/// For a consumer that may stop, a producer gives so many rows one by one, and then works ahead by at most this fraction
/// of what it has given.
const ROWS_GIVEN_SINGLY: usize = 256;
const LOOKAHEAD_DIVISOR: usize = 16;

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

/// Receives rows with positive counts, on whichever thread has them. No batch is empty.
pub(crate) type Emit<'a> = dyn Fn(Lane, Batch) -> Flow + Sync + 'a;

pub(crate) trait Operator {
    /// Pushes every row into `emit`. It is called on the query's own thread, and perhaps many times, whether or not it
    /// stopped.
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow;
}

pub(crate) type Node<'a> = Box<dyn Operator + 'a>;

/// What an operator can read and is asked for, which may differ each time that it is run.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub runtime: &'a Runtime<'a>,
    /// The query's own thread.
    pub lane: Lane<'a>,
    pub locals: Option<&'a dyn Locals>,
    /// Whether the consumer may want only the first rows.
    pub may_stop: bool,
    /// The rows that fail one of these are of no use to the consumer, and may be left out.
    pub filters: &'a [ColumnFilter<'a>],
}

/// What a batch has with it on the thread that carries it.
#[derive(Clone, Copy)]
pub(crate) struct Lane<'a> {
    /// Below the number of the query's threads.
    pub number: usize,
    pub bindings: Bindings<'a>,
    pub poller: &'a Poller<'a>,
    /// The way to a consumer that takes its batches on the query's own thread, if that is where they go.
    pub consumer: Option<&'a dyn Fn(Batch) -> Flow>,
}

/// Polls one thread's interrupt after a bounded amount of work.
pub(crate) struct Poller<'a> {
    interrupt: Interrupt<'a>,
    rows_since_poll: Cell<usize>,
}

/// The relations that the enclosing `Let`s and recursions name.
pub(crate) trait Locals {
    fn batches(&self, id: LocalId) -> Result<&[Batch]>;
}

impl<'a> Poller<'a> {
    pub fn new(interrupt: Interrupt<'a>) -> Self {
        Self { interrupt, rows_since_poll: Cell::new(0) }
    }

    #[cold]
    pub fn poll(&self) -> Result<()> {
        self.rows_since_poll.set(0);
        (self.interrupt)()
    }
}

impl Lane<'_> {
    /// Counts so many rows' worth of work. Every loop over rows calls it, or is fed by one that does.
    #[inline]
    pub fn tick(self, rows: usize) -> Result<()> {
        self.poller.rows_since_poll.update(|count| count + rows);
        if self.poller.rows_since_poll.get() < ROWS_BETWEEN_POLLS { Ok(()) } else { self.poller.poll() }
    }

    /// Emits what `evaluator` makes of a batch, up to the first row that fails.
    pub fn evaluate(self, evaluator: &Evaluator, batch: Batch, emit: &Emit) -> Flow {
        self.finish(evaluator, evaluator.start(batch, self.bindings), emit)
    }

    pub fn finish(self, evaluator: &Evaluator, mut evaluation: Evaluation, emit: &Emit) -> Flow {
        while let Some(results) = evaluator.resume(&mut evaluation, self.bindings) {
            emit(self, results.map_err(|(error, _)| error)?)?;
        }
        Ok(())
    }
}

impl<'a> Scope<'a> {
    /// The environment for one row. Frees what the last one left in `arena`.
    #[inline]
    pub fn env(self, arena: &'a mut Arena) -> Env<'a> {
        self.lane.bindings.env(arena)
    }

    pub fn local(self, id: LocalId) -> Result<&'a [Batch]> {
        self.locals.ok_or_else(|| Error::internal(format!("{id:?} is not in scope")))?.batches(id)
    }

    /// For a subquery, which sees `outer` as its nearest outer row.
    pub fn under(self, outer: &'a OuterRow<'a>) -> Self {
        Self { lane: Lane { bindings: Bindings { outer: Some(outer), ..self.lane.bindings }, ..self.lane }, ..self }
    }

    pub fn filtered(self, filters: &'a [ColumnFilter<'a>]) -> Self {
        Self { filters, ..self }
    }

    /// For the input of an operator that takes all its rows, on any thread, before it gives one.
    pub fn for_sink(self) -> Self {
        Self { lane: Lane { consumer: None, ..self.lane }, may_stop: false, filters: &[], ..self }
    }

    /// For a consumer that may want only the first rows.
    pub fn stopping(self) -> Self {
        Self { may_stop: true, ..self }
    }

    /// How many rows to gather before they are emitted, when `sent` have been.
    pub fn batch_rows(self, sent: usize, most: usize) -> usize {
        match self.may_stop {
            true if sent >= ROWS_GIVEN_SINGLY && !self.runtime.is_volatile() => most.min(sent / LOOKAHEAD_DIVISOR),
            true => 1,
            false => most,
        }
    }
}

/// Runs `input` until it ends or `consume`, which is called on this thread, breaks.
pub(crate) fn run_until(
    input: &mut dyn Operator,
    scope: Scope,
    consume: impl FnMut(Batch) -> Flow<ControlFlow<()>>,
) -> Flow {
    let (consume, has_enough) = (RefCell::new(consume), Cell::new(false));
    let consumer = |batch| {
        has_enough.set(consume.borrow_mut()(batch)?.is_break());
        if has_enough.get() { Err(Stop::Enough) } else { Ok(()) }
    };
    let scope = Scope { lane: Lane { consumer: Some(&consumer), ..scope.lane }, filters: &[], ..scope };
    let outcome = input.run(scope, &|lane, batch| lane.consumer.map_or(Ok(()), |consumer| consumer(batch)));
    if has_enough.get() { Ok(()) } else { outcome }
}

/// The same, a packed row at a time.
pub(crate) fn run_rows_until(
    input: &mut dyn Operator,
    scope: Scope,
    mut consume: impl FnMut(&[u8], Diff) -> Flow<ControlFlow<()>>,
) -> Flow {
    run_until(input, scope, |batch| {
        let outcome = batch.try_for_each(|row, count| match consume(row, count) {
            Ok(ControlFlow::Continue(())) => Ok(()),
            other => Err(other),
        });
        outcome.err().unwrap_or(Ok(ControlFlow::Continue(())))
    })
}

/// Gives `consume` each packed row of `input`, on this thread.
pub(crate) fn run_rows(input: &mut dyn Operator, scope: Scope, mut consume: impl FnMut(&[u8], Diff) -> Flow) -> Flow {
    run_rows_until(input, scope, |row, count| consume(row, count).map(ControlFlow::Continue))
}

/// Whether `input` has any row. It is stopped at the first.
pub(crate) fn has_rows(input: &mut dyn Operator, scope: Scope) -> Flow<bool> {
    let mut found = false;
    run_until(input, scope.stopping(), |_| {
        found = true;
        Ok(ControlFlow::Break(()))
    })?;
    Ok(found)
}

/// Runs `input` for a consumer on this thread that wants every row.
pub(crate) fn run_to_end(
    input: &mut dyn Operator,
    scope: Scope,
    mut consume: impl FnMut(Batch) -> Result<()>,
) -> Result<()> {
    match run_until(input, Scope { may_stop: false, ..scope }, |batch| Ok(ControlFlow::Continue(consume(batch)?))) {
        Ok(()) | Err(Stop::Enough) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    }
}

/// Makes batches of the rows of an operator that works a row at a time.
pub(crate) struct Outbox<'a> {
    scope: Scope<'a>,
    emit: &'a Emit<'a>,
    rows: Rows,
    sent: usize,
    arena: Arena,
}

impl<'a> Outbox<'a> {
    /// Emits the rows that `produce` pushes. Those before an error come before it, since they may be all that is wanted.
    pub fn fill(scope: Scope<'a>, emit: &'a Emit<'a>, produce: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let mut outbox = Self { scope, emit, rows: Rows::new(), sent: 0, arena: Arena::new() };
        let outcome = produce(&mut outbox);
        outbox.flush().and(outcome)
    }

    #[inline]
    pub fn push(&mut self, row: &[u8], count: Diff) -> Flow {
        self.rows.push(row, count);
        self.flush_if_full()
    }

    /// Pushes what `evaluator` makes of two rows side by side, as many times as `count` says if that is a row.
    #[inline]
    pub fn evaluate(&mut self, evaluator: &Evaluator, [left, right]: [&[u8]; 2], count: impl FnOnce() -> Diff) -> Flow {
        let start = self.rows.payload_bytes();
        if evaluator.apply_pair(left, right, &self.scope.env(&mut self.arena), self.rows.buffer())? {
            match count() {
                0 => self.rows.buffer().truncate(start),
                count => self.rows.finish_row(count),
            }
        }
        self.flush_if_full()
    }

    #[inline]
    fn flush_if_full(&mut self) -> Flow {
        let is_full =
            self.rows.len() >= self.scope.batch_rows(self.sent, usize::MAX) || self.rows.bytes() >= BATCH_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Flow {
        self.sent += self.rows.len();
        if self.rows.is_empty() {
            Ok(())
        } else {
            (self.emit)(self.scope.lane, Batch::Rows(std::mem::take(&mut self.rows)))
        }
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

/// Batches that are kept, within the memory budget.
pub(crate) struct Buffer<'a> {
    pub batches: Vec<Batch>,
    memory: Reservation<'a>,
}

impl<'a> Buffer<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self { batches: Vec::new(), memory: runtime.reserve() }
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        self.memory.change(0, size_of::<Batch>() + batch.bytes())?;
        self.batches.push(if let Batch::Columns(columns) = batch {
            Batch::Columns(columns.compacted())
        } else {
            batch
        });
        Ok(())
    }
}

/// The count of a pair of rows.
#[inline]
pub(crate) fn pair_count(left: Diff, right: Diff) -> Result<Diff> {
    left.checked_mul(right).ok_or_else(|| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "a join has too many rows"))
}
