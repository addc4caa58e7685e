//! From an accumulator to the result of its aggregate.

use freshet_value::{Arena, Datum, Diff, Error, Interval, Numeric, NumericSum, Result, SqlState, Type, money};

use super::accumulator::Total;
use super::dyadic::{Dyadic, Wide};
use super::{Accumulator, Moments, Statistic};
use crate::call::{fit_integer, float_overflow, narrow_float, ok};

pub(super) fn finish<'a>(statistic: Statistic, totals: &Accumulator, ty: &Type, arena: &'a Arena) -> Result<Datum<'a>> {
    let count = totals.0.count();
    let average = matches!(statistic, Statistic::Average);
    let exact = |sum: Numeric<'a>| ok(if average { sum.div(count.into(), arena)? } else { sum });
    match (statistic, &totals.0) {
        (Statistic::Count | Statistic::PairCount, _) => ok(count),
        _ if count == 0 => Ok(Datum::Null),
        (Statistic::OfPairs(result), Total::Pairs(totals)) => ok(result(&Moments::of(totals))),
        (Statistic::Bits(is_set), Total::Bits(counts)) => {
            ok((0..64).fold(0, |bits: i64, bit| bits | i64::from(is_set(counts[bit], count)) << bit))
        }
        (Statistic::All, Total::Integer { sum, .. }) => ok(sum.get() == count.into()),
        (Statistic::Any, Total::Integer { sum, .. }) => ok(sum.get() != 0),
        (_, Total::Integer { sum, .. }) if *ty == Type::Int8 => fit_integer(sum.get().try_into().ok(), ty),
        (_, Total::Integer { sum, .. }) => exact(sum.get().into()),
        (_, Total::Numeric(sum)) if *ty == Type::Money => money::from_numeric(sum.value(arena)?, arena),
        (_, Total::Numeric(sum)) => exact(sum.value(arena)?),
        (_, Total::Float { counts: [0, 0, 0, 0, _], .. }) if !average => ok(-0.0),
        (_, Total::Float { counts, sum }) => {
            let value = float_total(counts, sum, if average { count as f64 } else { 1.0 })?;
            ok(if *ty == Type::Float4 { narrow_float(value)? } else { value })
        }
        (_, Total::Interval { counts: [_, months, days], micros }) => {
            let sum = interval(*months, *days, *micros)
                .ok_or_else(|| Error::new(SqlState::DATETIME_FIELD_OVERFLOW, "interval out of range"))?;
            ok(if average { sum.checked_div(count as f64)? } else { sum })
        }
        (Statistic::Variance { sample } | Statistic::Deviation { sample }, Total::Moments(moments)) => {
            let spread = Spread { count, sample, root: matches!(statistic, Statistic::Deviation { .. }) };
            match &**moments {
                _ if sample && count == 1 => Ok(Datum::Null),
                [Total::Numeric(sum), Total::Numeric(squares)] => ok(spread.of_numerics(sum, squares, arena)?),
                [Total::Float { counts, sum }, Total::Float { sum: squares, .. }] => {
                    ok(if counts[0] + counts[4] == count { spread.of_floats(sum, squares)? } else { f64::NAN })
                }
                _ => Err(Error::internal("mismatched moments")),
            }
        }
        _ => Err(Error::internal("the accumulator belongs to another aggregate")),
    }
}

fn interval(months: i64, days: i64, micros: Wide) -> Option<Interval> {
    Some(Interval {
        months: months.try_into().ok()?,
        days: days.try_into().ok()?,
        micros: micros.get().try_into().ok()?,
    })
}

fn float_total(counts: &[Diff; 5], sum: &Dyadic, divisor: f64) -> Result<f64> {
    match counts {
        [_, 0, 0, 0, _] => finite(sum.divided_by(divisor)),
        [_, _, 0, 0, _] => Ok(f64::INFINITY),
        [_, 0, _, 0, _] => Ok(f64::NEG_INFINITY),
        _ => Ok(f64::NAN),
    }
}

fn finite(value: f64) -> Result<f64> {
    if value.is_finite() { Ok(value) } else { Err(float_overflow()) }
}

/// A variance, or its root. With exact totals, (n Σx² − (Σx)²) / n² loses nothing to cancellation.
struct Spread {
    count: Diff,
    sample: bool,
    root: bool,
}

impl Spread {
    fn denominator(&self) -> i128 {
        i128::from(self.count) * (i128::from(self.count) - i128::from(self.sample))
    }

    fn of_numerics<'a>(&self, sum: &NumericSum, squares: &NumericSum, arena: &'a Arena) -> Result<Numeric<'a>> {
        if !sum.is_finite() {
            return Ok(Numeric::NAN);
        }
        let variance = sum.variance(squares, self.denominator(), arena)?;
        if self.root { variance.sqrt_to_scale(variance.scale(), arena) } else { Ok(variance) }
    }

    fn of_floats(&self, sum: &Dyadic, squares: &Dyadic) -> Result<f64> {
        let negated_square = sum.times(sum).times(&Dyadic::from_integer(-1));
        let numerator = squares.times(&Dyadic::from_integer(self.count)).plus(&negated_square);
        let variance = finite(numerator.divided_by(self.denominator() as f64))?;
        Ok(if self.root { variance.sqrt() } else { variance })
    }
}
