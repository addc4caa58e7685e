//! Temporal filters: a row is added when its first moment comes, and retracted after its last.
//!
//! The changes that lie ahead are an arrangement keyed by their time. A row that is deleted early cancels its own.

use std::cell::Cell;
use std::rc::Rc;

use freshet_batch::Rows;
use freshet_expr::{Env, Evaluator, Scalar};
use freshet_value::{Datum, Diff, Error, KeyRange, Result, Timestamp, row};

use super::operator::{Operator, Turn};
use super::shard::Shard;
use super::time::Time;
use crate::arrangement::{Batch, Scan, Trace};
use crate::saved::Partition;

pub struct Temporal {
    /// The lower bounds, then the upper ones.
    bounds: Evaluator,
    lower_bounds: usize,
    future: Trace,
    /// Nothing in `future` is due before this.
    next: Rc<Cell<Option<Timestamp>>>,
    /// What fell due since the dataflow was saved happens at this time.
    catch_up: Timestamp,
}

/// A key of the future: the time, then whether the row leaves. Counts stay positive, so they are not taken for waste.
fn future_key(time: Timestamp, leaves: bool) -> [u8; 9] {
    let mut key = [u8::from(leaves); 9];
    key[..8].copy_from_slice(&time.0.to_be_bytes());
    key
}

fn decode_future_key(key: &[u8]) -> (Timestamp, bool) {
    (Timestamp(key.first_chunk().map_or(u64::MAX, |time| u64::from_be_bytes(*time))), key.ends_with(&[1]))
}

/// The first timestamp that is not before `bound`. `MAX` is never.
pub(super) fn ceiling(bound: Datum, env: &Env) -> Result<Option<Timestamp>> {
    let milliseconds = match bound {
        Datum::Null => return Ok(None),
        Datum::Int(milliseconds) => Some(milliseconds.max(0)),
        Datum::Numeric(milliseconds) if milliseconds.is_negative() => Some(0),
        Datum::Numeric(milliseconds) => milliseconds.ceil(env.arena)?.to_i64(),
        other => return Err(Error::internal(format!("a temporal filter has the bound {other:?}"))),
    };
    Ok(Some(milliseconds.map_or(Timestamp::MAX, |milliseconds| Timestamp(milliseconds as u64))))
}

impl Temporal {
    pub fn new(shard: &Shard, from: &[Scalar], until: &[Scalar]) -> Self {
        let bounds = Evaluator::for_scalars(&[from, until].concat(), &shard.dataflow.context);
        let (future, next) = (shard.new_trace(Partition::Any), shard.new_expiry());
        let catch_up = shard.first_output.max(shard.as_of.next());
        next.set((future.len() > 0).then_some(catch_up));
        Self { bounds, lower_bounds: from.len(), future, next, catch_up }
    }

    /// When a row that comes `now` appears and disappears, if it ever appears. `bounds` is scratch space.
    fn lifetime(&self, row: &[u8], now: Timestamp, env: &Env, bounds: &mut Vec<u8>) -> Result<Option<[Timestamp; 2]>> {
        bounds.clear();
        self.bounds.apply(row, env, bounds)?;
        let (mut from, mut until) = (now, Timestamp::MAX);
        for (position, bound) in row::iter(bounds).enumerate() {
            let Some(bound) = ceiling(bound, env)? else { return Ok(None) };
            if position < self.lower_bounds { from = from.max(bound) } else { until = until.min(bound) }
        }
        Ok((from < until).then_some([from, until]))
    }

    fn admit(&self, time: Time, chunk: &Rows, later: &mut Rows, turn: &mut Turn) {
        let mut schedule = |due: Timestamp, leaves: bool, row: &[u8], diff: Diff| {
            if due < Timestamp::MAX {
                later.push_keyed(&future_key(due, leaves), row, diff);
                self.next.set(Some(self.next.get().map_or(due, |next| next.min(due))));
            }
        };
        let mut bounds = Vec::new();
        turn.output.at(time);
        for (row, diff) in chunk.iter() {
            match self.lifetime(row, time.timestamp, &turn.scratch.env(), &mut bounds) {
                Ok(Some([from, until])) => {
                    if from == time.timestamp {
                        turn.output.push(&[], row, diff)
                    } else {
                        schedule(from, false, row, diff)
                    }
                    schedule(until, true, row, diff);
                }
                Ok(None) => {}
                Err(error) => turn.output.error(&error, diff),
            }
        }
    }

    /// Emits the changes that are due, and puts their negations in `done`.
    fn release(&self, done: &mut Rows, turn: &mut Turn) {
        let taken = turn.taken();
        let Some(next) = self.next.get().filter(|next| Time::opening(*next) <= taken) else { return };
        let first = if next <= self.catch_up { Timestamp::MIN } else { next };
        let range = KeyRange { start: future_key(first, false).into(), end: None };
        let mut scan = Scan::new(self.future.batches(), Timestamp::MAX, &range, false);
        self.next.set(None);
        while let Some((key, row, count)) = scan.next_row() {
            let (due, leaves) = decode_future_key(key);
            let due = due.max(self.catch_up);
            if Time::opening(due) > taken || !turn.fuel.remains() {
                self.next.set(Some(due));
                break;
            }
            turn.output.at(Time::opening(due));
            turn.output.push(&[], row, if leaves { count.wrapping_neg() } else { count });
            done.push_keyed(key, row, count.wrapping_neg());
            turn.fuel.spend(1);
        }
        self.future.charge(scan.values.skipped);
    }

    fn record(&self, changes: Rows) {
        if !changes.is_empty() {
            self.future.insert(Batch::sort(&[changes], Timestamp::MIN));
        }
    }
}

impl Operator for Temporal {
    fn run(&mut self, turn: &mut Turn) -> Result<()> {
        let (mut later, mut done) = (Rows::default(), Rows::default());
        while turn.fuel.remains()
            && let Some((time, chunk)) = turn.inbox.take_rows()
        {
            turn.fuel.spend(chunk.len());
            self.admit(time, &chunk, &mut later, turn);
        }
        self.record(later);
        self.release(&mut done, turn);
        self.record(done);
        Ok(())
    }

    fn held(&self) -> Option<Time> {
        self.next.get().map(Time::opening)
    }
}
