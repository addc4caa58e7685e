//! Operators that keep nothing, and so need not wait for any time to be complete.

use freshet_expr::{Env, Evaluator};
use freshet_value::{Diff, Order, Result, Timestamp, key, row};

use super::operator::{Operator, Role, Turn};
use super::time::Time;
use crate::chunk::Chunk;

struct Chunkwise<F>(F);

impl<F: FnMut(Time, Chunk, &mut Turn)> Operator for Chunkwise<F> {
    fn run(&mut self, turn: &mut Turn) -> Result<()> {
        while turn.fuel.remains()
            && let Some((time, chunk)) = turn.inbox.take_chunk()
        {
            turn.fuel.spend(chunk.len());
            turn.output.at(time);
            (self.0)(time, chunk, turn);
        }
        Ok(())
    }

    fn role(&self) -> Role {
        Role::Streams
    }
}

fn each_chunk(logic: impl FnMut(Time, Chunk, &mut Turn) + 'static) -> Box<dyn Operator> {
    Box::new(Chunkwise(logic))
}

pub fn each_row(mut logic: impl FnMut(&[u8], Diff, &mut Turn) + 'static) -> Box<dyn Operator> {
    each_chunk(move |_, chunk, turn| chunk.rows().for_each(|(row, diff)| logic(row, diff, turn)))
}

pub fn forward() -> Box<dyn Operator> {
    each_chunk(|_, chunk, turn| turn.output.forward(chunk))
}

pub fn negate() -> Box<dyn Operator> {
    each_chunk(|_, mut chunk, turn| {
        chunk.negate();
        turn.output.forward(chunk);
    })
}

pub fn linear(linear: Evaluator) -> Box<dyn Operator> {
    each_row(move |row, diff, turn| turn.output.write(diff, |out| linear.apply(row, &turn.scratch.env(), out)))
}

/// Routes equal rows to the same worker, up to the time `through`. Later ones stay where they are.
pub fn gather_equal(through: Timestamp) -> Box<dyn Operator> {
    each_chunk(move |time, chunk, turn| {
        if time.timestamp <= through {
            chunk.rows().for_each(|(row, diff)| turn.output.route(row, &[], row, diff));
        } else {
            turn.output.forward(chunk);
        }
    })
}

/// Has `split` append a key and a value for each row, and routes them to the key's worker. It may decline the row.
pub fn route(split: impl Fn(&[u8], &Env, &mut Vec<u8>, &mut Vec<u8>) -> Result<bool> + 'static) -> Box<dyn Operator> {
    let (mut key, mut value) = (Vec::new(), Vec::new());
    each_row(move |row, diff, turn| {
        key.clear();
        value.clear();
        match split(row, &turn.scratch.env(), &mut key, &mut value) {
            Ok(true) => turn.output.route(&key, &key, &value, diff),
            Ok(false) => {}
            Err(error) => turn.output.error(&error, diff),
        }
    })
}

/// Routes each row by `keys`. With an `arity`, it keeps only so many columns.
pub fn route_rows(keys: Evaluator, arity: Option<usize>) -> Box<dyn Operator> {
    let mut key = Vec::new();
    each_row(move |row, diff, turn| {
        key.clear();
        match keys.apply(row, &turn.scratch.env(), &mut key) {
            Ok(_) => turn.output.route(&key, &key, arity.map_or(row, |arity| split_row(row, arity).0), diff),
            Err(error) => turn.output.error(&error, diff),
        }
    })
}

/// The first `arity` columns of a packed row, and the rest.
#[inline]
pub fn split_row(row: &[u8], arity: usize) -> (&[u8], &[u8]) {
    let mut datums = row::iter(row);
    for _ in 0..arity {
        datums.skip_datum();
    }
    row.split_at(row.len() - datums.rest().len())
}

/// Appends the key of all the columns of a packed row.
pub fn push_whole_key(key: &mut Vec<u8>, row: &[u8]) {
    row::iter(row).for_each(|datum| key::push(key, datum, Order::ASCENDING));
}

/// What follows a key whose columns have the given orders.
pub fn after_key<'a>(bytes: &'a [u8], orders: &[Order]) -> &'a [u8] {
    orders.iter().fold(bytes, |rest, order| &rest[key::datum_len(rest, *order)..])
}
