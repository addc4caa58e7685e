//! Totals of the rows from an edge of a RANGE frame up to the current row, which spare reading the frame.
//!
//! An aggregate that accumulates has a *tail* from its frame's start, and one from its end if that precedes the row too.
//! Their difference is the part of the frame before the row's peers. Whoever has the rows moves the tails along.

use std::collections::BTreeMap;
use std::rc::Rc;

use freshet_value::{Datum, Diff, Error, Result, row};
use serde::{Deserialize, Serialize};

use super::{Frame, Window, WindowCall};
use crate::aggregate::Reduction;
use crate::definition::Body;
use crate::{Accumulator, Aggregate, Env, Scalar, SortKey, columns_needed, unpack};

pub struct Tail {
    /// Its call's position in the window.
    call: usize,
    is_from_end: bool,
    frame: Frame,
    key: SortKey,
    aggregate: Aggregate,
    value: Scalar,
    arity: usize,
}

/// It depends only on the rows that it has, and not on those that came and went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TailTotal {
    rows: Diff,
    total: Accumulator,
    /// By their packed form, each with how many rows give it.
    failures: BTreeMap<Vec<u8>, (Error, Diff)>,
}

/// For each call that has tails: its position, and the total of one row's frame before that row's peers. Cheap to clone.
#[derive(Clone)]
pub struct Earlier(Rc<[(usize, Result<Accumulator>)]>);

impl WindowCall {
    pub(super) fn has_tails(&self) -> bool {
        matches!(self.function.0.definition.body, Body::Aggregate(Reduction::Accumulate(_))) && self.frame.looks_back()
    }
}

impl Window {
    /// The window must have a [reach](Self::reach).
    pub fn tails(&self) -> Vec<Tail> {
        let (mut tails, arity) = (Vec::new(), columns_needed(self.scalars()));
        for (position, call) in self.calls.iter().enumerate().filter(|(_, call)| call.has_tails()) {
            let edges = [false, true].into_iter().filter(|is_end| !is_end || call.frame.range_before(true).is_some());
            tails.extend(edges.map(|is_from_end| Tail {
                call: position,
                is_from_end,
                frame: call.frame.clone(),
                key: self.order[0].clone(),
                aggregate: call.aggregate(),
                value: call.aggregate().value(),
                arity,
            }));
        }
        tails
    }
}

impl Tail {
    /// Whether it starts with the partition, so that no row ever leaves it.
    pub fn is_endless(&self) -> bool {
        !self.is_from_end && self.frame.starts_unbounded()
    }

    fn key<'a>(&'a self, packed: &'a [u8], env: &Env<'a>) -> Result<Datum<'a>> {
        self.key.value.eval(unpack(packed, self.arity, env.arena), env)
    }

    /// Tells whether an earlier row is before the tail of `row`. All are if `row` has no frame, which makes it fail.
    pub fn is_before<'a>(&'a self, row: &'a [u8], env: &'a Env<'a>) -> impl Fn(&[u8]) -> bool {
        let edge =
            self.key(row, env).and_then(|key| self.frame.edge_before(self.is_from_end, key, self.key.order, env));
        move |other: &[u8]| match (&edge, self.key(other, env)) {
            (Ok(edge), Ok(key)) => edge.follows(key),
            _ => true,
        }
    }

    /// Adds copies of a row, or takes them out if `count` is negative.
    pub fn add(&self, to: &mut TailTotal, packed: &[u8], count: Diff, env: &Env) {
        to.rows += count;
        let value = self.value.eval(unpack(packed, self.arity, env.arena), env);
        if let Err(error) = value.and_then(|value| self.aggregate.accumulate(&mut to.total, value, count)) {
            let key = row::pack_error(&error);
            let rows = to.failures.remove(&key).map_or(0, |(_, rows)| rows) + count;
            to.failures.extend((rows != 0).then_some((key, (error, rows))));
        }
    }
}

impl TailTotal {
    /// The total of its rows that are not in another tail of the same row.
    fn without(&self, other: &Self) -> Result<Accumulator> {
        if other.rows >= self.rows {
            return Ok(Accumulator::default());
        }
        let mut failures = self.failures.iter();
        let own = failures.find(|(key, (_, rows))| other.failures.get(*key).is_none_or(|(_, others)| others < rows));
        if let Some((_, (error, _))) = own {
            return Err(error.clone());
        }
        let mut total = other.total.clone();
        total.multiply(-1);
        total.add(&self.total);
        Ok(total)
    }
}

impl Earlier {
    /// From all of a window's [tails](Window::tails), in order.
    pub fn new<'a>(tails: impl Iterator<Item = (&'a Tail, &'a TailTotal)>) -> Self {
        let (mut tails, empty) = (tails.peekable(), TailTotal::default());
        let calls = std::iter::from_fn(|| {
            let (start, total) = tails.next()?;
            let after_end = tails.next_if(|(tail, _)| tail.is_from_end).map_or(&empty, |(_, total)| total);
            Some((start.call, total.without(after_end)))
        });
        Self(calls.collect())
    }

    pub(super) fn of_call(&self, position: usize) -> Option<Result<&Accumulator>> {
        self.0.iter().find(|(call, _)| *call == position).map(|(_, total)| total.as_ref().map_err(Error::clone))
    }
}
