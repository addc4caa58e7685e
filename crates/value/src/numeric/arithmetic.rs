//! The four operations and rounding, with PostgreSQL's rules for the scale of each result.

use num_bigint::BigInt;
use num_traits::Signed;

use super::{MAX_SCALE, Numeric, POWERS_OF_TEN, Repr, checked_product, power_of_ten, shifted};
use crate::{Arena, Error, Result, SqlState};

/// An inexact result has at least this many significant digits, as a `float8` would.
pub(super) const SIGNIFICANT_DIGITS: i32 = 16;
pub(super) const MAX_INEXACT_SCALE: i32 = 1000;
/// The furthest place, on either side of the point, at which `round` and `trunc` cut.
const MAX_ROUNDING_SCALE: i32 = 2000;

#[derive(Clone, Copy)]
pub(super) enum Rounding {
    HalfAwayFromZero,
    TowardZero,
    Up,
    Down,
}

impl Rounding {
    /// Divides integers; `divisor` is not zero.
    pub(super) fn divide<T: Signed + Ord + Clone>(self, dividend: T, divisor: T) -> T {
        let sign = dividend.signum() * divisor.signum();
        let quotient = dividend.clone() / divisor.clone();
        let remainder = (dividend - quotient.clone() * divisor.clone()).abs();
        let away_from_zero = match self {
            _ if remainder.is_zero() => false,
            Self::HalfAwayFromZero => remainder.clone() >= divisor.abs() - remainder,
            Self::TowardZero => false,
            Self::Up => sign.is_positive(),
            Self::Down => sign.is_negative(),
        };
        if away_from_zero { quotient + sign } else { quotient }
    }
}

/// The scale of an inexact result whose first digit is at about 10^`exponent`.
pub(super) fn inexact_scale(exponent: i32, operand_scale: u16) -> u16 {
    (SIGNIFICANT_DIGITS - exponent).max(operand_scale.into()).min(MAX_INEXACT_SCALE) as u16
}

impl<'a> Numeric<'a> {
    #[inline]
    pub fn add(self, other: Self, arena: &'a Arena) -> Result<Self> {
        match self.aligned(other).and_then(|(a, b, scale)| Some(Self::small(a.checked_add(b)?, scale))) {
            Some(sum) => Ok(sum),
            None => self.add_slowly(other, arena),
        }
    }

    fn add_slowly(self, other: Self, arena: &'a Arena) -> Result<Self> {
        let scale = self.scale().max(other.scale());
        match (self.is_finite(), other.is_finite()) {
            (true, true) => Self::from_big(&(self.big_at(scale) + other.big_at(scale)), scale, arena),
            (true, false) => Ok(other),
            (false, true) => Ok(self),
            (false, false) => Ok(if self == other { self } else { Self::NAN }),
        }
    }

    #[inline]
    pub fn sub(self, other: Self, arena: &'a Arena) -> Result<Self> {
        self.add(-other, arena)
    }

    #[inline]
    pub fn mul(self, other: Self, arena: &'a Arena) -> Result<Self> {
        if let (Some((a, a_scale)), Some((b, b_scale))) = (self.as_small(), other.as_small())
            && let Some(product) = checked_product(a, b)
            && a_scale + b_scale <= MAX_SCALE
        {
            return Ok(Self::small(product, a_scale + b_scale));
        }
        self.mul_slowly(other, arena)
    }

    fn mul_slowly(self, other: Self, arena: &'a Arena) -> Result<Self> {
        if !self.is_finite() || !other.is_finite() {
            return Ok(self.infinity_with_sign_of_product(other));
        }
        let scale = self.scale() + other.scale();
        let excess = power_of_ten(scale.saturating_sub(MAX_SCALE).into());
        let product = Rounding::HalfAwayFromZero.divide(self.big() * other.big(), excess);
        Self::from_big(&product, scale.min(MAX_SCALE), arena)
    }

    fn infinity_with_sign_of_product(self, other: Self) -> Self {
        match self.class() * other.class() {
            _ if self.is_nan() || other.is_nan() => Self::NAN,
            0 => Self::NAN,
            1.. => Self::INFINITY,
            _ => Self::NEG_INFINITY,
        }
    }

    pub fn div(self, divisor: Self, arena: &'a Arena) -> Result<Self> {
        self.div_to_scale(divisor, self.quotient_scale(divisor), arena)
    }

    /// The quotient, rounded to `scale` digits after the point.
    pub fn div_to_scale(self, divisor: Self, scale: u16, arena: &'a Arena) -> Result<Self> {
        self.divide(divisor, scale, Rounding::HalfAwayFromZero, arena)
    }

    /// The quotient cut to an integer: SQL's `div`.
    pub fn div_trunc(self, divisor: Self, arena: &'a Arena) -> Result<Self> {
        self.divide(divisor, 0, Rounding::TowardZero, arena)
    }

    /// The scale that `div` gives its result.
    pub fn quotient_scale(self, divisor: Self) -> u16 {
        let ((weight, leading), (divisor_weight, divisor_leading)) = (self.leading_group(), divisor.leading_group());
        let quotient_weight = weight - divisor_weight - i32::from(leading <= divisor_leading);
        inexact_scale(4 * quotient_weight, self.scale().max(divisor.scale()))
    }

    /// The position and the value of the first digit in base 10,000, by which PostgreSQL estimates magnitudes.
    pub(super) fn leading_group(self) -> (i32, u32) {
        self.with_significand(|digits, exponent| {
            let group = digits.iter().chain(b"0000").take(exponent.rem_euclid(4) as usize + 1);
            (exponent.div_euclid(4), group.fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
        })
    }

    fn divide(self, divisor: Self, scale: u16, rounding: Rounding, arena: &'a Arena) -> Result<Self> {
        match (self.is_finite(), divisor.is_finite()) {
            _ if self.is_nan() || divisor.is_nan() => return Ok(Self::NAN),
            _ if divisor.is_zero() => return Err(Error::division_by_zero()),
            (false, false) => return Ok(Self::NAN),
            (false, true) => return Ok(self.infinity_with_sign_of_product(divisor)),
            (true, false) => return Ok(Self::ZERO),
            (true, true) => {}
        }
        let zeros = i32::from(scale) + i32::from(divisor.scale()) - i32::from(self.scale());
        let (dividend_zeros, divisor_zeros) = (zeros.max(0) as u32, (-zeros).max(0) as u32);
        let small = |value: Self, zeros: u32| shifted(value.as_small()?.0, zeros as usize);
        if let (Some(a), Some(b)) = (small(self, dividend_zeros), small(divisor, divisor_zeros)) {
            return Ok(Self::small(rounding.divide(a, b), scale));
        }
        let (a, b) = (self.big() * power_of_ten(dividend_zeros), divisor.big() * power_of_ten(divisor_zeros));
        Self::from_big(&rounding.divide(a, b), scale, arena)
    }

    /// The remainder, which has the sign of `self`.
    pub fn rem(self, divisor: Self, arena: &'a Arena) -> Result<Self> {
        let scale = self.scale().max(divisor.scale());
        match self.aligned(divisor) {
            _ if divisor.is_zero() && !self.is_nan() => Err(Error::division_by_zero()),
            Some((a, b, _)) => Ok(Self::small(a % b, scale)),
            None if !self.is_finite() || divisor.is_nan() => Ok(Self::NAN),
            None if !divisor.is_finite() => Ok(self),
            None => Self::from_big(&(self.big_at(scale) % divisor.big_at(scale)), scale, arena),
        }
    }

    /// Rounds half away from zero. A negative `scale` rounds before the point.
    pub fn round(self, scale: i32, arena: &'a Arena) -> Result<Self> {
        self.rescale(scale.clamp(-MAX_ROUNDING_SCALE, MAX_ROUNDING_SCALE), Rounding::HalfAwayFromZero, arena)
    }

    pub fn trunc(self, scale: i32, arena: &'a Arena) -> Result<Self> {
        self.rescale(scale.clamp(-MAX_ROUNDING_SCALE, MAX_ROUNDING_SCALE), Rounding::TowardZero, arena)
    }

    pub fn ceil(self, arena: &'a Arena) -> Result<Self> {
        self.rescale(0, Rounding::Up, arena)
    }

    pub fn floor(self, arena: &'a Arena) -> Result<Self> {
        self.rescale(0, Rounding::Down, arena)
    }

    /// Without trailing zeros after the point.
    pub fn trim_scale(self) -> Self {
        let scale = self.min_scale();
        let zeros = usize::from(self.scale() - scale);
        match self.0 {
            _ if self.is_zero() => Self::ZERO,
            Repr::Small { coefficient, .. } => Self::small(coefficient.get() / POWERS_OF_TEN[zeros], scale),
            Repr::Large { negative, digits, .. } => Self::borrowing(negative, &digits[..digits.len() - zeros], scale),
            _ => self,
        }
    }

    pub(super) fn rescale(self, scale: i32, rounding: Rounding, arena: &'a Arena) -> Result<Self> {
        let own_scale = i32::from(self.scale());
        if scale == own_scale || !self.is_finite() {
            return Ok(self);
        }
        // Digits are cut off, then zeros are added: to reach a greater scale, or to get back to the point.
        let shown_scale = scale.max(0);
        let (cut, zeros) = ((own_scale - scale).max(0) as u32, (shown_scale - own_scale.min(scale)) as u32);
        let small = self.as_small().and_then(|(coefficient, _)| match cut {
            0 => shifted(coefficient, zeros as usize),
            _ => shifted(rounding.divide(coefficient, *POWERS_OF_TEN.get(cut as usize)?), zeros as usize),
        });
        match small {
            Some(coefficient) => Ok(Self::small(coefficient, shown_scale as u16)),
            None => {
                let coefficient: BigInt = rounding.divide(self.big(), power_of_ten(cut)) * power_of_ten(zeros);
                Self::from_big(&coefficient, shown_scale as u16, arena)
            }
        }
    }

    /// Rounds to `numeric(precision, scale)`, or fails with "numeric field overflow".
    #[inline]
    pub fn fit(self, precision: u16, scale: i16, arena: &'a Arena) -> Result<Self> {
        match (self.as_small(), POWERS_OF_TEN.get(usize::from(precision))) {
            (Some((coefficient, own)), Some(&limit)) if own as i16 == scale && coefficient.abs() < limit => Ok(self),
            _ => self.fit_slowly(precision, scale, arena),
        }
    }

    fn fit_slowly(self, precision: u16, scale: i16, arena: &'a Arena) -> Result<Self> {
        let rounded = self.round(scale.into(), arena)?;
        let integer_digits = i32::from(precision) - i32::from(scale);
        let problem = match rounded.is_finite() {
            _ if rounded.is_nan() || rounded.is_zero() => return Ok(rounded),
            true if rounded.exponent() < integer_digits => return Ok(rounded),
            true if integer_digits == 0 => "must round to an absolute value less than 1".into(),
            true => format!("must round to an absolute value less than 10^{integer_digits}"),
            false => "cannot hold an infinite value".into(),
        };
        Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow")
            .with_detail(format!("A field with precision {precision}, scale {scale} {problem}.")))
    }
}
