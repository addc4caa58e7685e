//! An aggregate over a frame that moves forward. Each row enters and leaves once, so the cost does not depend on the
//! frame's size, except for the aggregates that must see all their values.

use std::collections::VecDeque;
use std::ops::Range;

use freshet_value::{Datum, Order, Result, row};

use super::carry::Carried;
use super::frame::Stretches;
use super::partition::Partition;
use crate::aggregate::compare_extremes;
use crate::{Accumulator, Aggregate, Env, Scalar, Strategy};

pub(super) struct Sliding<'c> {
    aggregate: Aggregate,
    /// The rows of every frame that come before the partition at hand.
    carried: &'c Carried,
    /// What a row gives it.
    value: Scalar,
    stretches: [Stretch; 3],
    /// The packed result for where the stretches are; empty before the first.
    result: Vec<u8>,
}

#[derive(Default)]
struct Stretch {
    range: Range<usize>,
    total: Accumulator,
    /// For an extreme, the positions and packed values that no later value beats. The first is the best.
    contenders: VecDeque<(usize, Vec<u8>)>,
}

impl<'c> Sliding<'c> {
    pub fn new(aggregate: Aggregate, carried: &'c Carried) -> Self {
        Self { value: aggregate.value(), aggregate, carried, stretches: Default::default(), result: Vec::new() }
    }

    /// The packed result for `frame`, together with the rows that `earlier` sums up.
    pub fn over(
        &mut self,
        frame: Stretches,
        earlier: Option<&Accumulator>,
        partition: &Partition,
        env: &Env,
    ) -> Result<&[u8]> {
        let Self { aggregate, carried, value, stretches, result } = self;
        let carried_best = carried.value()?;
        if earlier.is_none() && !result.is_empty() && stretches.iter().map(|stretch| &stretch.range).eq(&frame) {
            return Ok(result);
        }
        for (stretch, range) in stretches.iter_mut().zip(&frame) {
            stretch.advance(range.clone(), aggregate, value, partition, env)?;
        }
        let value = match aggregate.strategy() {
            Strategy::Accumulate => {
                let mut total =
                    if let Carried::Total(total) = carried { total.clone() } else { Accumulator::default() };
                stretches.iter().map(|stretch| &stretch.total).chain(earlier).for_each(|part| total.add(part));
                aggregate.finish(&total, env.arena)?
            }
            Strategy::Extreme(order) => {
                let best = stretches.iter().filter_map(|stretch| stretch.contenders.front());
                best.map(|(_, packed)| unpacked(packed))
                    .chain(carried_best)
                    .min_by(|a, b| compare_extremes(order, *a, *b))
                    .unwrap_or_default()
            }
            Strategy::Whole => {
                let (mut inputs, mut input) = (Vec::new(), Vec::new());
                for position in frame.into_iter().flatten() {
                    input.clear();
                    if aggregate.input(partition.columns(position), env, &mut input)? {
                        inputs.push((&*env.arena.alloc_slice_copy(&input), 1));
                    }
                }
                aggregate.reduce(&inputs, env)?
            }
        };
        result.clear();
        row::push(result, value);
        Ok(result)
    }
}

fn unpacked(packed: &[u8]) -> Datum<'_> {
    row::iter(packed).next().unwrap_or_default()
}

impl Stretch {
    fn advance(
        &mut self,
        to: Range<usize>,
        aggregate: &Aggregate,
        value: &Scalar,
        partition: &Partition,
        env: &Env,
    ) -> Result<()> {
        // It moves back only where an offset in months or days meets an uneven calendar.
        if to.start >= self.range.end || to.start < self.range.start || to.end < self.range.end {
            *self = Self { range: to.start..to.start, ..Self::default() };
        }
        let (leaving, entering) = (self.range.start..to.start, self.range.end..to.end);
        let value = |position| value.eval(partition.columns(position), env);
        match aggregate.strategy() {
            Strategy::Accumulate => {
                for (position, count) in
                    leaving.map(|position| (position, -1)).chain(entering.map(|position| (position, 1)))
                {
                    aggregate.accumulate(&mut self.total, value(position)?, count)?;
                }
            }
            Strategy::Extreme(order) => {
                while self.contenders.pop_front_if(|(position, _)| *position < to.start).is_some() {}
                for position in entering {
                    self.contend(position, value(position)?, order);
                }
            }
            Strategy::Whole => {}
        }
        self.range = to;
        Ok(())
    }

    fn contend(&mut self, position: usize, value: Datum, order: Order) {
        let is_beaten = |(_, packed): &mut (usize, Vec<u8>)| compare_extremes(order, value, unpacked(packed)).is_le();
        while self.contenders.pop_back_if(is_beaten).is_some() {}
        self.contenders.push_back((position, row::pack([value])));
    }
}
