//! Operators that keep nothing, and so need not wait for any time to be complete.

use freshet_batch::Batch;
use freshet_expr::{Env, Evaluator};
use freshet_value::{Diff, Order, Result, Timestamp, key};

use super::operator::{Operator, Role, Turn};
use super::time::Time;

struct Batchwise<F>(F);

impl<F: FnMut(Time, Batch, &mut Turn)> Operator for Batchwise<F> {
    fn run(&mut self, turn: &mut Turn) -> Result<()> {
        while turn.fuel.remains()
            && let Some((time, batch)) = turn.inbox.take_batch()
        {
            turn.fuel.spend(batch.len());
            turn.output.at(time);
            (self.0)(time, batch, turn);
        }
        Ok(())
    }

    fn role(&self) -> Role {
        Role::Streams
    }
}

pub fn each_batch(logic: impl FnMut(Time, Batch, &mut Turn) + 'static) -> Box<dyn Operator> {
    Box::new(Batchwise(logic))
}

pub fn each_row(mut logic: impl FnMut(&[u8], Diff, &mut Turn) + 'static) -> Box<dyn Operator> {
    each_batch(move |_, batch, turn| batch.into_rows().iter().for_each(|(row, diff)| logic(row, diff, turn)))
}

pub fn forward() -> Box<dyn Operator> {
    each_batch(|_, batch, turn| turn.output.forward(batch))
}

pub fn negate() -> Box<dyn Operator> {
    each_batch(|_, batch, turn| turn.output.forward(batch.negated()))
}

pub fn linear(linear: Evaluator) -> Box<dyn Operator> {
    each_batch(move |_, batch, turn| turn.evaluate(&linear, batch))
}

/// Routes equal rows to the same worker, up to the time `through`. Later ones stay where they are.
pub fn gather_equal(through: Timestamp) -> Box<dyn Operator> {
    each_batch(move |time, batch, turn| {
        if time.timestamp <= through {
            batch.into_rows().iter().for_each(|(row, diff)| turn.output.route(row, &[], row, diff));
        } else {
            turn.output.forward(batch);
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

/// What follows a key whose columns have the given orders.
pub fn after_key<'a>(bytes: &'a [u8], orders: &[Order]) -> &'a [u8] {
    orders.iter().fold(bytes, |rest, order| &rest[key::datum_len(rest, *order)..])
}
