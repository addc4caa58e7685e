//! Totals from which values can be taken out again without a trace.
//!
//! Counts and integer totals wrap, so they form a group even through sums that overflow on the way.

use freshet_value::{Datum, Diff, Error, Numeric, NumericSum, Result, Word};
use serde::{Deserialize, Serialize};

use super::Statistic;
use super::dyadic::{Dyadic, Wide};

/// An exact abelian group: the same values give an equal accumulator, in whatever order they came and went.
/// The default is its zero, whatever the aggregate.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Accumulator(pub(super) Total);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Total {
    /// The only form of zero.
    #[default]
    Zero,
    /// A boolean counts as 0 or 1.
    Integer {
        count: Diff,
        sum: Wide,
    },
    Numeric(NumericSum),
    /// `counts` has those of the finite values, of the positive and the negative infinities, of the NaNs, and of the
    /// negative zeros, which the first leaves out.
    Float {
        counts: [Diff; 5],
        sum: Dyadic,
    },
    /// `counts` has those of the values, of their months and of their days.
    Interval {
        counts: [i64; 3],
        micros: Wide,
    },
    /// The total of the values, and that of their squares.
    Moments(Box<[Total; 2]>),
    /// Those of x, y, x², y² and xy.
    Pairs(Box<[Total; 5]>),
    /// How many values have each bit, and then how many there are.
    Bits(Box<[Diff]>),
    /// No total, but kept where a group's totals are.
    Pivots(Box<Pivots>),
}

/// A group's number of rows, and some of its values, each with the number of rows before it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pivots {
    pub rows: Diff,
    pub each: Vec<(Vec<u8>, Diff)>,
}

impl Pivots {
    pub fn add(&mut self, value: &[u8], count: Diff) {
        self.rows += count;
        self.each.iter_mut().filter(|(pivot, _)| value < &pivot[..]).for_each(|(_, before)| *before += count);
    }
}

impl Accumulator {
    #[inline]
    pub(super) fn of(statistic: Statistic, value: Datum) -> Result<Self> {
        Ok(Self(match (statistic, value) {
            (_, Datum::Null) => Total::Zero,
            (Statistic::Count, _) => Total::integer(0),
            (Statistic::PairCount | Statistic::OfPairs(_), _) => Total::pair(value).unwrap_or_default(),
            (Statistic::Bits(_), Datum::Int(value)) => {
                Total::Bits((0..64).map(|bit| value >> bit & 1).chain([1]).collect())
            }
            (Statistic::Variance { .. } | Statistic::Deviation { .. }, _) => Total::moments(value)?,
            (_, Datum::Bool(value)) => Total::integer(value.into()),
            (_, Datum::Int(value)) => Total::integer(value),
            (_, Datum::Numeric(value)) => Total::numeric(value),
            (_, Datum::Float(value)) => Total::float(value),
            (_, Datum::Interval(value)) => Total::Interval {
                counts: [1, value.months.into(), value.days.into()],
                micros: Wide::new(value.micros.into()),
            },
            _ => return Err(Error::internal(format_args!("cannot accumulate {value:?}"))),
        }))
    }

    /// Adds `count` words whose sum is `total`, or only their count if they are of no kind.
    #[inline]
    pub fn add_words(&mut self, word: Option<Word>, count: Diff, total: i128) {
        match (word, &mut self.0) {
            (Some(Word::Decimal(scale)), Total::Numeric(sum)) => sum.add_coefficients(total, scale, count),
            (Some(Word::Decimal(scale)), own) => {
                let mut sum = NumericSum::default();
                sum.add_coefficients(total, scale, count);
                *own = Total::Numeric(sum);
            }
            (_, _) if count == 0 && total == 0 => {}
            (_, own) => own.add(&Total::Integer { count, sum: Wide::new(total) }),
        }
        self.0.normalize();
    }

    /// The common totals are changed in place.
    #[inline]
    pub(super) fn add_value(&mut self, statistic: Statistic, value: Datum, copies: Diff) -> Result<()> {
        match (&mut self.0, statistic, value) {
            (_, _, Datum::Null) => return Ok(()),
            (Total::Integer { count, .. }, Statistic::Count, _) => *count = count.wrapping_add(copies),
            (Total::Integer { count, sum }, _, Datum::Int(value)) => {
                *count = count.wrapping_add(copies);
                *sum = Wide::new(sum.get().wrapping_add(i128::from(value) * i128::from(copies)));
            }
            (Total::Numeric(sum), _, Datum::Numeric(value)) => sum.add(value, copies),
            _ => self.add_copies(Self::of(statistic, value)?, copies),
        }
        self.0.normalize();
        Ok(())
    }

    /// Lets `change` use it for a percentile's pivots. It is zero again once they have no rows.
    pub fn with_pivots<T>(&mut self, change: impl FnOnce(&mut Pivots) -> T) -> T {
        let mut pivots = if let Total::Pivots(pivots) = std::mem::take(&mut self.0) { pivots } else { Box::default() };
        let result = change(&mut pivots);
        if pivots.rows != 0 || pivots.each.iter().any(|(_, before)| *before != 0) {
            self.0 = Total::Pivots(pivots);
        }
        result
    }

    /// Adds an accumulator of the same aggregate.
    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.0.add(&other.0);
    }

    #[inline]
    pub fn multiply(&mut self, factor: Diff) {
        if factor != 1 {
            self.0.multiply(factor);
        }
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        matches!(self.0, Total::Zero)
    }

    #[inline]
    fn add_copies(&mut self, mut other: Self, count: Diff) {
        other.multiply(count);
        self.add(&other);
    }
}

fn add_counts(counts: &mut [i64], others: &[i64]) {
    counts.iter_mut().zip(others).for_each(|(count, other)| *count = count.wrapping_add(*other));
}

impl Total {
    #[inline]
    fn integer(value: i64) -> Self {
        Self::Integer { count: 1, sum: Wide::new(value.into()) }
    }

    #[inline]
    fn numeric(value: Numeric) -> Self {
        let mut sum = NumericSum::default();
        sum.add(value, 1);
        Self::Numeric(sum)
    }

    fn float(value: f64) -> Self {
        let is_minus_zero = value == 0.0 && value.is_sign_negative();
        let is_ordinary = value.is_finite() && !is_minus_zero;
        let counts = [is_ordinary, value == f64::INFINITY, value == f64::NEG_INFINITY, value.is_nan(), is_minus_zero];
        let sum = if value.is_finite() { Dyadic::from_float(value) } else { Dyadic::ZERO };
        Self::Float { counts: counts.map(Diff::from), sum }
    }

    fn pair(pair: Datum) -> Option<Self> {
        let Datum::Record(pair) = pair else { return None };
        let mut values = pair.iter().map(|value| value.as_float());
        let (y, x) = (values.next()??, values.next()??);
        let product = |first: f64, second: f64| {
            let exact = |value: f64| if value.is_finite() { Dyadic::from_float(value) } else { Dyadic::ZERO };
            Self::Float { counts: [0; 5], sum: exact(first).times(&exact(second)) }
        };
        let mut totals = [Self::float(x), Self::float(y), product(x, x), product(y, y), product(x, y)];
        totals.iter_mut().for_each(Self::normalize);
        Some(Self::Pairs(Box::new(totals)))
    }

    fn moments(value: Datum) -> Result<Self> {
        let exact = |value: Numeric| [Self::numeric(value), Self::Numeric(NumericSum::of_square(value))];
        Ok(Self::Moments(Box::new(match value {
            Datum::Int(value) => exact(value.into()),
            Datum::Numeric(value) => exact(value),
            Datum::Float(value) => {
                let mut square = Self::float(value);
                if let Self::Float { sum, .. } = &mut square {
                    *sum = sum.times(sum);
                }
                [Self::float(value), square]
            }
            _ => return Err(Error::internal(format_args!("cannot square {value:?}"))),
        })))
    }

    #[inline]
    fn add(&mut self, other: &Self) {
        let add_wide = |sum: &mut Wide, other: &Wide| *sum = Wide::new(sum.get().wrapping_add(other.get()));
        match (&mut *self, other) {
            (_, Self::Zero) => return,
            (Self::Zero, _) => return self.clone_from(other),
            (Self::Integer { count, sum }, Self::Integer { count: other_count, sum: other_sum }) => {
                *count = count.wrapping_add(*other_count);
                add_wide(sum, other_sum);
            }
            (Self::Numeric(sum), Self::Numeric(other)) => sum.add_sum(other),
            (Self::Float { counts, sum }, Self::Float { counts: other_counts, sum: other_sum }) => {
                add_counts(counts, other_counts);
                *sum = sum.plus(other_sum);
            }
            (Self::Interval { counts, micros }, Self::Interval { counts: other_counts, micros: other_micros }) => {
                add_counts(counts, other_counts);
                add_wide(micros, other_micros);
            }
            (Self::Moments(totals), Self::Moments(others)) => {
                totals.iter_mut().zip(others.iter()).for_each(|(total, other)| total.add(other));
            }
            (Self::Pairs(totals), Self::Pairs(others)) => {
                totals.iter_mut().zip(others.iter()).for_each(|(total, other)| total.add(other));
            }
            (Self::Bits(counts), Self::Bits(others)) => add_counts(counts, others),
            _ => debug_assert!(false, "{self:?} and {other:?} belong to different aggregates"),
        }
        self.normalize();
    }

    fn multiply(&mut self, factor: Diff) {
        let scale = |counts: &mut [i64]| counts.iter_mut().for_each(|count| *count = count.wrapping_mul(factor));
        let scale_wide = |sum: &mut Wide| *sum = Wide::new(sum.get().wrapping_mul(factor.into()));
        match self {
            Self::Zero | Self::Pivots(_) => {}
            Self::Bits(counts) => scale(counts),
            Self::Pairs(totals) => totals.iter_mut().for_each(|total| total.multiply(factor)),
            Self::Integer { count, sum } => {
                *count = count.wrapping_mul(factor);
                scale_wide(sum);
            }
            Self::Numeric(sum) => sum.multiply(factor),
            Self::Float { counts, sum } => {
                scale(counts);
                *sum = sum.times(&Dyadic::from_integer(factor));
            }
            Self::Interval { counts, micros } => {
                scale(counts);
                scale_wide(micros);
            }
            Self::Moments(totals) => totals.iter_mut().for_each(|total| total.multiply(factor)),
        }
        self.normalize();
    }

    #[inline]
    fn normalize(&mut self) {
        let is_zero = match self {
            Self::Zero | Self::Pivots(_) => false,
            Self::Bits(counts) => counts.iter().all(|count| *count == 0),
            Self::Pairs(totals) => totals.iter().all(|total| *total == Self::Zero),
            Self::Integer { count, sum } => *count == 0 && sum.get() == 0,
            Self::Numeric(sum) => sum.is_zero(),
            Self::Float { counts, sum } => *counts == [0; 5] && *sum == Dyadic::ZERO,
            Self::Interval { counts, micros } => *counts == [0; 3] && micros.get() == 0,
            Self::Moments(totals) => matches!(**totals, [Self::Zero, Self::Zero]),
        };
        if is_zero {
            *self = Self::Zero;
        }
    }

    /// How many values it holds.
    pub fn count(&self) -> Diff {
        match self {
            Self::Zero => 0,
            Self::Pivots(pivots) => pivots.rows,
            Self::Bits(counts) => counts[64],
            Self::Pairs(totals) => totals[0].count(),
            Self::Integer { count, .. } | Self::Interval { counts: [count, ..], .. } => *count,
            Self::Numeric(sum) => sum.count(),
            Self::Float { counts, .. } => counts.iter().fold(0, |total, count| count.wrapping_add(total)),
            Self::Moments(totals) => totals[0].count(),
        }
    }
}
