//! Table functions. One row may stand for billions, so the operator must be able to stop in the middle of one.
//!
//! A table function pushes its rows and cannot be resumed. A call is therefore first tried in place; if it turns out
//! to be long, it starts again on a thread of its own, which keeps a chunk ahead of the operator and ends with it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use freshet_batch::{BATCH_BYTES, Rows};
use freshet_expr::{Context, Env, Evaluator, Linear, TableFunction, unpack};
use freshet_value::{Arena, Diff, Error, Result, row};

use super::operator::{Operator, TURN_FUEL, Turn};
use super::time::Time;
use crate::THREAD_STACK_BYTES;

pub struct Expand {
    call: Arc<Call>,
    linear: Evaluator,
    current: Option<Current>,
}

struct Call {
    function: TableFunction,
    input_arity: usize,
    context: Context,
}

/// The chunk being expanded.
struct Current {
    time: Time,
    chunk: Rows,
    position: usize,
    /// The rows of the call at `position`, if it is a long one.
    long: Option<(Receiver<Rows>, JoinHandle<()>)>,
}

impl Call {
    /// Gives `emit` each row until it breaks, and a packed error as the last one if the function fails.
    fn evaluate(&self, input: &[u8], env: &Env, mut emit: impl FnMut(&[u8]) -> ControlFlow<()>) {
        let columns = unpack(input, self.input_arity, env.arena);
        if let Err(error) = self.function.evaluate(columns, env, &mut |row| Ok(emit(row))) {
            let _ = emit(&row::pack_error(&error));
        }
    }

    /// Puts the rows in `rows`, and returns true, if they are few.
    fn evaluate_short(&self, input: &[u8], env: &Env, rows: &mut Rows) -> bool {
        rows.clear();
        self.evaluate(input, env, |row| {
            rows.push(row, 1);
            if rows.len() < TURN_FUEL { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        rows.len() < TURN_FUEL
    }

    fn evaluate_long(&self, input: &[u8], sender: &SyncSender<Rows>) {
        let mut rows = Rows::default();
        self.evaluate(input, &Env::new(&self.context, &Arena::new()), |row| {
            rows.push(row, 1);
            let is_unwanted = rows.bytes() >= BATCH_BYTES && sender.send(std::mem::take(&mut rows)).is_err();
            if is_unwanted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        // Nobody listens once the dataflow has been dropped.
        let _ = sender.send(rows);
    }
}

impl Expand {
    pub fn new(function: &TableFunction, linear: &Linear, context: &Context) -> Self {
        let input_arity = linear.input_arity.saturating_sub(function.arity());
        let call = Arc::new(Call { function: function.specialized(context), input_arity, context: context.clone() });
        Self { call, linear: linear.compile(context), current: None }
    }

    fn emit(&self, input: &[u8], diff: Diff, rows: &Rows, turn: &mut Turn) {
        turn.fuel.spend(1 + rows.len());
        for (row, _) in rows.iter() {
            if row::is_error(row) {
                turn.output.row_or_error(row, diff);
            } else {
                turn.output.write(diff, |out| self.linear.apply_pair(input, row, &turn.scratch.env(), out));
            }
        }
    }

    /// Does the whole of a short call, or a chunk of a long one. `rows` is scratch space.
    fn step(&self, current: &mut Current, rows: &mut Rows, turn: &mut Turn) -> Result<()> {
        let change = current.chunk.change(current.position);
        let (input, diff) = (change.value(), change.diff);
        if let Some((receiver, thread)) = current.long.take() {
            if let Ok(rows) = receiver.recv() {
                self.emit(input, diff, &rows, turn);
                current.long = Some((receiver, thread));
                return Ok(());
            }
            thread.join().map_err(|_| Error::internal("a table function panicked"))?;
        } else if self.call.evaluate_short(input, &turn.scratch.env(), rows) {
            self.emit(input, diff, rows, turn);
        } else {
            let ((sender, receiver), call, input) = (sync_channel(1), self.call.clone(), input.to_vec());
            let thread = thread::Builder::new().name("expand".into()).stack_size(THREAD_STACK_BYTES);
            current.long = Some((receiver, thread.spawn(move || call.evaluate_long(&input, &sender))?));
            return Ok(());
        }
        current.position += 1;
        Ok(())
    }
}

impl Operator for Expand {
    fn run(&mut self, turn: &mut Turn) -> Result<()> {
        let mut rows = Rows::default();
        while turn.fuel.remains() {
            let next = || turn.inbox.take_rows().map(|(time, chunk)| Current { time, chunk, position: 0, long: None });
            let Some(mut current) = self.current.take().or_else(next) else { break };
            turn.output.at(current.time);
            while current.position < current.chunk.len() && turn.fuel.remains() {
                self.step(&mut current, &mut rows, turn)?;
            }
            self.current = Some(current).filter(|current| current.position < current.chunk.len());
        }
        Ok(())
    }

    fn held(&self) -> Option<Time> {
        self.current.as_ref().map(|current| current.time)
    }
}
