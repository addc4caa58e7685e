//! A sum of numerics from which values can be taken out again.
//!
//! A total alone cannot do that: once the only NaN, or the only value with three decimals, is gone, the sum must show
//! no trace of it. So values are counted and totalled apart for each scale and each special value. A column nearly
//! always has one scale, and then there is one part, held inline.

use num_bigint::{BigInt, Sign};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::arithmetic::{MAX_INEXACT_SCALE, Rounding};
use super::{Int128, MAX_SCALE, Numeric, Repr, checked_product, power_of_ten};
use crate::{Arena, Diff, Result};

/// An exact sum. Sums of the same values are equal, in whatever order the values came and went.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NumericSum {
    /// In order of kind; none is empty.
    parts: SmallVec<[Part; 1]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Part {
    kind: Kind,
    count: Diff,
    total: Total,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Kind {
    Finite { scale: u16 },
    Infinity { negative: bool },
    NaN,
}

/// A sum of coefficients.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Total {
    Small(Int128),
    /// Only for what cannot be `Small`.
    Large(Box<BigInt>),
}

impl Total {
    const ZERO: Self = Self::Small(Int128(0));

    #[cold]
    fn from_big(value: BigInt) -> Self {
        i128::try_from(&value).map_or_else(|_| Self::Large(Box::new(value)), |small| Self::Small(Int128(small)))
    }

    #[cold]
    fn big(&self) -> BigInt {
        match self {
            Self::Small(small) => small.get().into(),
            Self::Large(large) => (**large).clone(),
        }
    }

    #[inline]
    fn plus(&self, other: &Self) -> Self {
        if let (Self::Small(a), Self::Small(b)) = (self, other)
            && let Some(sum) = a.get().checked_add(b.get())
        {
            return Self::Small(Int128(sum));
        }
        Self::from_big(self.big() + other.big())
    }

    #[inline]
    fn times(&self, diff: Diff) -> Self {
        if let Self::Small(small) = self
            && let Some(product) = checked_product(small.get(), diff.into())
        {
            return Self::Small(Int128(product));
        }
        Self::from_big(self.big() * diff)
    }
}

impl Part {
    #[inline]
    fn is_empty(&self) -> bool {
        self.count == 0 && self.total == Total::ZERO
    }

    fn scale(&self) -> u16 {
        if let Kind::Finite { scale } = self.kind { scale } else { 0 }
    }

    fn value<'a>(&self, arena: &'a Arena) -> Result<Numeric<'a>> {
        match (self.kind, &self.total) {
            (Kind::Finite { scale }, Total::Small(total)) => Ok(Numeric::small(total.get(), scale)),
            (Kind::Finite { scale }, Total::Large(total)) => Numeric::from_big(total, scale, arena),
            (Kind::Infinity { negative }, _) => Ok(Numeric(Repr::Infinity { negative })),
            (Kind::NaN, _) => Ok(Numeric::NAN),
        }
    }
}

impl NumericSum {
    /// Adds `diff` copies of `value`, or takes them out if `diff` is negative.
    #[inline]
    pub fn add(&mut self, value: Numeric, diff: Diff) {
        let (kind, total) = match value.0 {
            Repr::Small { coefficient, scale } => (Kind::Finite { scale }, Total::Small(coefficient)),
            Repr::Large { scale, .. } => (Kind::Finite { scale }, Total::from_big(value.big())),
            Repr::Infinity { negative } => (Kind::Infinity { negative }, Total::ZERO),
            Repr::NaN => (Kind::NaN, Total::ZERO),
        };
        self.add_part(&Part { kind, count: diff, total: total.times(diff) });
    }

    /// Adds `count` numbers of one scale, whose coefficients add up to `total`.
    #[inline]
    pub fn add_coefficients(&mut self, total: i128, scale: u8, count: Diff) {
        self.add_part(&Part { kind: Kind::Finite { scale: scale.into() }, count, total: Total::Small(Int128(total)) });
    }

    /// The sum of one square, which may have more digits than a numeric can.
    pub fn of_square(value: Numeric) -> Self {
        let mut sum = Self::default();
        sum.add(value, 1);
        if let Part { kind: Kind::Finite { scale }, total, .. } = &mut sum.parts[0] {
            let small = if let Total::Small(small) = total { checked_product(small.get(), small.get()) } else { None };
            *total = small.map_or_else(|| Total::from_big(total.big().pow(2)), |square| Total::Small(Int128(square)));
            *scale *= 2;
        }
        sum
    }

    /// (n Σx² − (Σx)²) / `denominator`, for this sum of finite values and that of their [squares](Self::of_square).
    pub fn variance<'a>(&self, squares: &Self, denominator: i128, arena: &'a Arena) -> Result<Numeric<'a>> {
        let scale = self.parts.iter().map(Part::scale).max().unwrap_or(0);
        let at = |sum: &Self, scale: u16| -> BigInt {
            sum.parts.iter().map(|part| part.total.big() * power_of_ten((scale - part.scale()).into())).sum()
        };
        let (numerator, scale) = (at(squares, 2 * scale) * self.count() - at(self, scale).pow(2), 2 * scale);
        if numerator.sign() != Sign::Plus {
            return Ok(Numeric::ZERO);
        } else if scale <= MAX_SCALE
            && let Ok(numerator) = Numeric::from_big(&numerator, scale, arena)
        {
            return numerator.div(denominator.into(), arena);
        }
        // With so many digits, a quotient keeps all the decimals that it may.
        let kept = scale.min(MAX_INEXACT_SCALE as u16);
        let divisor = power_of_ten((scale - kept).into()) * denominator;
        Numeric::from_big(&Rounding::HalfAwayFromZero.divide(numerator, divisor), kept, arena)
    }

    /// Whether it has no infinity and no NaN.
    pub fn is_finite(&self) -> bool {
        self.parts.iter().all(|part| matches!(part.kind, Kind::Finite { .. }))
    }

    #[inline]
    pub fn add_sum(&mut self, other: &Self) {
        other.parts.iter().for_each(|part| self.add_part(part));
    }

    #[inline]
    fn add_part(&mut self, part: &Part) {
        match self.parts.binary_search_by_key(&part.kind, |own| own.kind) {
            Ok(index) => {
                let own = &mut self.parts[index];
                own.count = own.count.wrapping_add(part.count);
                own.total = own.total.plus(&part.total);
                if own.is_empty() {
                    self.parts.remove(index);
                }
            }
            Err(_) if part.is_empty() => {}
            Err(0) if self.parts.is_empty() => self.parts = SmallVec::from_buf([part.clone()]),
            Err(index) => self.parts.insert(index, part.clone()),
        }
    }

    pub fn multiply(&mut self, diff: Diff) {
        self.parts.retain(|part| {
            part.count = part.count.wrapping_mul(diff);
            part.total = part.total.times(diff);
            !part.is_empty()
        });
    }

    pub fn negate(&mut self) {
        self.multiply(-1);
    }

    /// Whether everything added has been taken out again.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.parts.is_empty()
    }

    /// How many values are in the sum.
    pub fn count(&self) -> Diff {
        self.parts.iter().fold(0, |count, part| part.count.wrapping_add(count))
    }

    /// What adding up the values in the sum gives; 0 if there are none.
    pub fn value<'a>(&self, arena: &'a Arena) -> Result<Numeric<'a>> {
        if let [only] = &self.parts[..] {
            return only.value(arena);
        }
        self.parts.iter().try_fold(Numeric::ZERO, |sum, part| sum.add(part.value(arena)?, arena))
    }
}
