//! The state of one aggregate of one group, for values of any type.

use foldhash::HashMap;
use freshet_value::{Datum, Diff, Error, Order, Result, row};

use super::{Accumulator, Aggregate, Strategy, compare_extremes};
use crate::Env;

#[derive(Clone, Debug)]
pub(super) enum State {
    Total(Accumulator),
    /// The best value so far, packed; empty if there is none.
    Best(Order, Vec<u8>),
    Inputs(Inputs),
}

/// Each [`Aggregate::input`] so far, with its count.
#[derive(Clone, Debug, Default)]
pub(super) struct Inputs {
    counts: HashMap<Box<[u8]>, Diff>,
    /// The total length of the inputs in `counts`.
    input_bytes: usize,
}

impl Aggregate {
    /// The state of a group that has no rows yet.
    #[inline]
    pub(super) fn start(&self) -> State {
        match self.strategy() {
            Strategy::Accumulate if !self.distinct => State::Total(Accumulator::default()),
            Strategy::Extreme(order) => State::Best(order, Vec::new()),
            _ => State::Inputs(Inputs::default()),
        }
    }
}

impl Inputs {
    /// Adds `count` copies of a row, which is positive.
    pub fn add(&mut self, aggregate: &Aggregate, columns: &[Datum], count: Diff, env: &Env) -> Result<()> {
        let mut input = Vec::new();
        if aggregate.input(columns, env, &mut input)? {
            self.insert(input.into(), count);
        }
        Ok(())
    }

    fn insert(&mut self, input: Box<[u8]>, count: Diff) {
        let bytes = input.len();
        let total = self.counts.entry(input).or_default();
        self.input_bytes += if *total == 0 { bytes } else { 0 };
        *total = total.saturating_add(count);
    }
}

impl State {
    /// Adds `count` copies of an [`Aggregate::value`].
    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, value: Datum, count: Diff) -> Result<()> {
        match self {
            Self::Total(total) => aggregate.accumulate(total, value, count)?,
            Self::Best(order, best) => {
                if compare_extremes(*order, value, row::iter(best).next().unwrap_or_default()).is_lt() {
                    best.clear();
                    row::push(best, value);
                }
            }
            Self::Inputs(_) => return Err(Error::internal("an aggregate that reads rows was given a value")),
        }
        Ok(())
    }

    pub fn merge(&mut self, aggregate: &Aggregate, other: Self) -> Result<()> {
        match (self, other) {
            (Self::Total(total), Self::Total(other)) => total.add(&other),
            (own, Self::Best(_, best)) => own.add(aggregate, row::iter(&best).next().unwrap_or_default(), 1)?,
            (Self::Inputs(own), Self::Inputs(other)) if own.counts.is_empty() => *own = other,
            (Self::Inputs(own), Self::Inputs(other)) => other.counts.into_iter().for_each(|it| own.insert(it.0, it.1)),
            _ => return Err(Error::internal("the states belong to different aggregates")),
        }
        Ok(())
    }

    /// Roughly the memory that the state holds outside itself, for a query's budget.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Total(_) => 0,
            Self::Best(_, best) => best.capacity(),
            Self::Inputs(inputs) => inputs.input_bytes + inputs.counts.capacity() * size_of::<(Box<[u8]>, Diff)>(),
        }
    }

    pub fn finish<'a>(&'a self, aggregate: &Aggregate, env: &Env<'a>) -> Result<Datum<'a>> {
        match self {
            Self::Total(total) => aggregate.finish(total, env.arena),
            Self::Best(_, best) => Ok(row::iter(best).next().unwrap_or_default()),
            Self::Inputs(inputs) => {
                let mut inputs: Vec<_> = inputs.counts.iter().map(|(input, count)| (&**input, *count)).collect();
                aggregate.evaluate(&mut inputs, env)
            }
        }
    }
}
