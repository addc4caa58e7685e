//! Roots, logarithms and powers.
//!
//! A float estimate of the result decides its scale, by PostgreSQL's rules. The result is then computed in binary fixed
//! point, with enough spare bits that rounding to that scale comes out right.

use std::f64::consts::{LN_10, LOG2_10, LOG10_E};

use num_bigint::BigInt;
use num_traits::{One, Zero};

use super::arithmetic::{MAX_INEXACT_SCALE, Rounding, SIGNIFICANT_DIGITS, inexact_scale};
use super::{MAX_INTEGER_DIGITS, Numeric, overflow, power_of_ten};
use crate::{Arena, Error, Result, SqlState};

const SPARE_DIGITS: i32 = 30;
/// `exp` overflows from here on, and is zero below the negative of it.
const MAX_EXP_ARGUMENT: f64 = 6000.0;

/// Fixed-point arithmetic: an integer `n` stands for n / 2^bits.
#[derive(Clone, Copy)]
struct Fixed {
    bits: usize,
}

impl Fixed {
    fn with_digits(digits: i32) -> Self {
        Self { bits: (f64::from(digits.max(0) + SPARE_DIGITS) * LOG2_10) as usize }
    }

    fn ratio(self, numerator: BigInt, denominator: BigInt) -> BigInt {
        (numerator << self.bits) / denominator
    }

    /// Rounds toward zero, so that the terms of a series end at zero whatever their sign.
    fn product(self, a: &BigInt, b: &BigInt) -> BigInt {
        let (sign, magnitude) = (a * b).into_parts();
        BigInt::from_biguint(sign, magnitude >> self.bits)
    }

    fn round<'a>(self, value: BigInt, scale: u16, arena: &'a Arena) -> Result<Numeric<'a>> {
        let scaled = value * power_of_ten(scale.into());
        Numeric::from_big(&Rounding::HalfAwayFromZero.divide(scaled, BigInt::one() << self.bits), scale, arena)
    }

    /// ln(a / b), for a ratio near 1, by the series of the inverse hyperbolic tangent.
    fn ln_ratio(self, a: BigInt, b: BigInt) -> BigInt {
        let mut power = self.ratio(&a - &b, a + b);
        let square = self.product(&power, &power);
        let (mut sum, mut odd) = (BigInt::zero(), 1_u32);
        while !power.is_zero() {
            sum += &power / odd;
            power = self.product(&power, &square);
            odd += 2;
        }
        sum * 2
    }

    fn ln(self, value: Numeric) -> BigInt {
        let (a, b) = (value.big().into_parts().1, power_of_ten(value.scale().into()));
        let doublings = a.bits() as i64 - b.bits() as i64;
        let near_one = self.ln_ratio(BigInt::from(a) << (-doublings).max(0), b << doublings.max(0));
        if doublings == 0 { near_one } else { near_one + self.ln_ratio(2.into(), 1.into()) * doublings }
    }

    /// Sums the series for a small fraction of `argument`, and squares its way back.
    fn exp(self, argument: BigInt) -> BigInt {
        let halvings = (argument.bits() as usize + 8).saturating_sub(self.bits);
        let fraction = argument >> halvings;
        let (mut sum, mut term, mut index) = (BigInt::zero(), BigInt::one() << self.bits, 1_u32);
        while !term.is_zero() {
            sum += &term;
            term = self.product(&term, &fraction) / index;
            index += 1;
        }
        (0..halvings).fold(sum, |value, _| self.product(&value, &value))
    }
}

fn invalid_power(message: &str) -> Error {
    Error::new(SqlState::INVALID_ARGUMENT_FOR_POWER_FUNCTION, message)
}

impl<'a> Numeric<'a> {
    /// The first digits as a float from 1 to 10, and their power of ten: an estimate that cannot overflow.
    fn scientific(self) -> (f64, i32) {
        self.with_significand(|digits, exponent| {
            (digits.iter().take(17).rev().fold(0.0, |value, digit| value / 10.0 + f64::from(digit - b'0')), exponent)
        })
    }

    /// The natural logarithm of the absolute value, in the form that `scientific` has.
    fn estimate_ln(self, arena: &'a Arena) -> Result<(f64, i32)> {
        let excess = self.abs().sub(Self::ONE, arena)?;
        if excess.abs() < Self::new(1, 8) {
            let (mantissa, exponent) = excess.scientific();
            return Ok((if excess.is_negative() { -mantissa } else { mantissa }, exponent));
        }
        let (mantissa, exponent) = self.scientific();
        Ok((mantissa.ln() + f64::from(exponent) * LN_10, 0))
    }

    /// About the power of ten of the first digit of the natural logarithm. Fails if there is no logarithm.
    fn ln_exponent(self, arena: &'a Arena) -> Result<i32> {
        if self <= Self::ZERO {
            let what = if self.is_zero() { "zero" } else { "a negative number" };
            return Err(Error::new(SqlState::INVALID_ARGUMENT_FOR_LOG, format!("cannot take logarithm of {what}")));
        } else if !self.is_finite() {
            return Ok(0);
        } else if (Self::new(9, 1)..=Self::new(11, 1)).contains(&self) {
            return Ok(self.sub(Self::ONE, arena)?.exponent());
        }
        Ok(self.estimate_ln(arena)?.0.abs().log10() as i32)
    }

    pub fn sqrt(self, arena: &'a Arena) -> Result<Self> {
        self.sqrt_to_scale(inexact_scale(2 * self.leading_group().0 + 1, self.scale()), arena)
    }

    /// The square root with `scale` digits after the point.
    pub fn sqrt_to_scale(self, scale: u16, arena: &'a Arena) -> Result<Self> {
        if self.is_negative() {
            return Err(invalid_power("cannot take square root of a negative number"));
        } else if !self.is_finite() {
            return Ok(self);
        }
        // One more digit than is shown decides the rounding.
        let square = self.big() * power_of_ten(2 * (u32::from(scale) + 1)) / power_of_ten(self.scale().into());
        Self::from_big(&((square.sqrt() + 5) / 10), scale, arena)
    }

    pub fn exp(self, arena: &'a Arena) -> Result<Self> {
        if !self.is_finite() {
            return Ok(if self.is_negative() { Self::ZERO } else { self });
        }
        let (mantissa, exponent) = self.scientific();
        let estimate = mantissa * 10_f64.powi(exponent) * if self.is_negative() { -1.0 } else { 1.0 };
        let argument = |fixed: Fixed| fixed.ratio(self.big(), power_of_ten(self.scale().into()));
        Self::exp_of(argument, estimate, 0, self.scale(), arena)
    }

    /// e to the power of `argument`, which is near `estimate`, and loses `lost_digits` while it is computed.
    fn exp_of(
        argument: impl FnOnce(Fixed) -> BigInt,
        estimate: f64,
        lost_digits: i32,
        operand_scale: u16,
        arena: &'a Arena,
    ) -> Result<Self> {
        if estimate >= MAX_EXP_ARGUMENT {
            return Err(overflow());
        } else if estimate <= -MAX_EXP_ARGUMENT {
            return Ok(Self::small(0, MAX_INEXACT_SCALE as u16));
        }
        let exponent = (estimate * LOG10_E) as i32;
        let scale = inexact_scale(exponent, operand_scale);
        let fixed = Fixed::with_digits(exponent.max(0) + i32::from(scale) + lost_digits);
        fixed.round(fixed.exp(argument(fixed)), scale, arena)
    }

    pub fn ln(self, arena: &'a Arena) -> Result<Self> {
        let scale = inexact_scale(self.ln_exponent(arena)?, self.scale());
        let fixed = Fixed::with_digits(scale.into());
        if self.is_finite() { fixed.round(fixed.ln(self), scale, arena) } else { Ok(self) }
    }

    /// The logarithm of `self` to `base`.
    pub fn log(self, base: Self, arena: &'a Arena) -> Result<Self> {
        if self.is_nan() || base.is_nan() {
            return Ok(Self::NAN);
        }
        let base_exponent = base.ln_exponent(arena)?;
        let exponent = self.ln_exponent(arena)? - base_exponent;
        match (self.is_finite(), base.is_finite()) {
            (false, false) => Ok(Self::NAN),
            (false, true) => Ok(self),
            (true, false) => Ok(Self::ZERO),
            _ if base == Self::ONE => Err(Error::division_by_zero()),
            _ => {
                let scale = inexact_scale(exponent, self.scale().max(base.scale()));
                let fixed = Fixed::with_digits(i32::from(scale) + exponent.max(0) - base_exponent.min(0));
                fixed.round(fixed.ratio(fixed.ln(self), fixed.ln(base)), scale, arena)
            }
        }
    }

    pub fn power(self, exponent: Self, arena: &'a Arena) -> Result<Self> {
        let is_whole = exponent.min_scale() == 0;
        if self.is_zero() && exponent.is_negative() {
            return Err(invalid_power("zero raised to a negative power is undefined"));
        } else if self.is_negative() && !is_whole {
            return Err(invalid_power("a negative number raised to a non-integer power yields a complex result"));
        }
        let magnitude = if !self.is_finite() || !exponent.is_finite() {
            self.abs_power_at_limit(exponent)
        } else if let Some(count) = exponent.to_i64().filter(|&count| is_whole && i32::try_from(count).is_ok()) {
            self.abs().whole_power(count, arena)?
        } else if self.is_zero() {
            Self::new(0, SIGNIFICANT_DIGITS as u8)
        } else {
            let ((ln, ln_exponent), (mantissa, power)) = (self.estimate_ln(arena)?, exponent.scientific());
            let signed = if exponent.is_negative() { -mantissa } else { mantissa };
            let estimate = ln * signed * 10_f64.powi((ln_exponent + power).min(300));
            let argument = |fixed: Fixed| fixed.ln(self) * exponent.big() / power_of_ten(exponent.scale().into());
            Self::exp_of(argument, estimate, power.max(0), self.scale().max(exponent.scale()), arena)?
        };
        let is_odd = exponent.is_finite() && !exponent.rem(Self::new(2, 0), arena)?.is_zero();
        Ok(if self.is_negative() && is_odd { -magnitude } else { magnitude })
    }

    /// The absolute value of the power, where an operand is not finite.
    fn abs_power_at_limit(self, exponent: Self) -> Self {
        if exponent.is_zero() || self == Self::ONE {
            Self::ONE
        } else if self.is_nan() || exponent.is_nan() {
            Self::NAN
        } else if self.abs() == Self::ONE {
            Self::ONE
        } else if (self.abs() > Self::ONE) != exponent.is_negative() {
            Self::INFINITY
        } else {
            Self::ZERO
        }
    }

    /// Squares and multiplies in decimal, so that a power with few digits is exact. `self` is not negative.
    fn whole_power(self, count: i64, arena: &'a Arena) -> Result<Self> {
        let scale = inexact_scale(0, self.scale());
        let (mantissa, exponent) = self.scientific();
        let whole_digits = ((mantissa.log10() + f64::from(exponent)) * count as f64).max(0.0);
        if whole_digits > MAX_INTEGER_DIGITS as f64 + 1.0 {
            return Err(overflow());
        }
        let spare_digits = whole_digits as u32 + SPARE_DIGITS as u32;
        let one = power_of_ten(u32::from(scale) + spare_digits);
        let (numerator, denominator) = (self.big(), power_of_ten(self.scale().into()));
        let base = if count < 0 { denominator * &one / numerator } else { numerator * &one / denominator };
        let mut result = one.clone();
        for bit in (0..i64::BITS - count.abs().leading_zeros()).rev() {
            result = &result * &result / &one;
            if count.abs() >> bit & 1 == 1 {
                result = result * &base / &one;
            }
        }
        Self::from_big(&Rounding::HalfAwayFromZero.divide(result, power_of_ten(spare_digits)), scale, arena)
    }
}
