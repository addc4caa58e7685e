//! Exact arithmetic on floats: every finite one is an integer times a power of two, and so are their sums and products.

use num_bigint::BigInt;
use serde::{Deserialize, Serialize};

/// An `i128` that is aligned as an `i64` is, which keeps accumulators small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Wide(i64, u64);

impl Wide {
    #[inline]
    pub fn new(value: i128) -> Self {
        Self((value >> 64) as i64, value as u64)
    }

    #[inline]
    pub fn get(self) -> i128 {
        (i128::from(self.0) << 64) | i128::from(self.1)
    }
}

/// A mantissa times two to an exponent. Each number has one form: the mantissa is odd, or both are zero, and it is
/// `Large` only if it must be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Dyadic {
    Small(i32, Wide),
    Large(i32, Box<BigInt>),
}

impl Dyadic {
    pub const ZERO: Self = Self::Small(0, Wide(0, 0));

    #[inline]
    fn small(mantissa: i128, exponent: i32) -> Self {
        if mantissa == 0 {
            return Self::ZERO;
        }
        let zeros = mantissa.trailing_zeros();
        Self::Small(exponent + zeros as i32, Wide::new(mantissa >> zeros))
    }

    fn large(mantissa: BigInt, exponent: i32) -> Self {
        let zeros = mantissa.trailing_zeros().unwrap_or(0);
        let (mantissa, exponent) = (mantissa >> zeros, exponent + zeros as i32);
        i128::try_from(&mantissa)
            .map_or_else(|_| Self::Large(exponent, Box::new(mantissa)), |small| Self::small(small, exponent))
    }

    fn parts(&self) -> (BigInt, i32) {
        match self {
            Self::Small(exponent, mantissa) => (mantissa.get().into(), *exponent),
            Self::Large(exponent, mantissa) => ((**mantissa).clone(), *exponent),
        }
    }

    pub fn from_integer(value: i64) -> Self {
        Self::small(value.into(), 0)
    }

    /// `value` must be finite.
    #[inline]
    pub fn from_float(value: f64) -> Self {
        const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
        const LEAST_EXPONENT: i32 = -1074;
        let bits = value.abs().to_bits();
        let fraction = i128::from(bits & ((1 << FRACTION_BITS) - 1));
        let (mantissa, exponent) = match (bits >> FRACTION_BITS) as i32 {
            0 => (fraction, LEAST_EXPONENT),
            biased => (fraction | (1 << FRACTION_BITS), LEAST_EXPONENT + biased - 1),
        };
        Self::small(if value < 0.0 { -mantissa } else { mantissa }, exponent)
    }

    #[inline]
    pub fn plus(&self, other: &Self) -> Self {
        if let (Self::Small(own_exponent, own), Self::Small(other_exponent, other)) = (self, other) {
            let exponent = *own_exponent.min(other_exponent);
            let align = |mantissa: &Wide, from: &i32| {
                let (mantissa, shift) = (mantissa.get(), from.abs_diff(exponent));
                (shift < mantissa.unsigned_abs().leading_zeros()).then(|| mantissa << shift)
            };
            if let Some(sum) = align(own, own_exponent).and_then(|own| own.checked_add(align(other, other_exponent)?)) {
                return Self::small(sum, exponent);
            }
        }
        let ((own, own_exponent), (other, other_exponent)) = (self.parts(), other.parts());
        let exponent = own_exponent.min(other_exponent);
        Self::large((own << (own_exponent - exponent)) + (other << (other_exponent - exponent)), exponent)
    }

    pub fn times(&self, other: &Self) -> Self {
        if let (Self::Small(own_exponent, own), Self::Small(other_exponent, other)) = (self, other)
            && let Some(product) = own.get().checked_mul(other.get())
        {
            return Self::small(product, own_exponent + other_exponent);
        }
        let ((own, own_exponent), (other, other_exponent)) = (self.parts(), other.parts());
        Self::large(own * other, own_exponent + other_exponent)
    }

    /// The nearest float, divided by `divisor` before it can overflow.
    pub fn divided_by(&self, divisor: f64) -> f64 {
        const KEPT_BITS: u64 = 100;
        const SAFE_STEP: i32 = 512;
        let (mantissa, mut exponent) = match self {
            Self::Small(exponent, mantissa) => (mantissa.get(), *exponent),
            Self::Large(exponent, mantissa) => {
                // The bits that are dropped are not all zero: a last bit of one keeps the rounding right.
                let dropped = mantissa.bits().saturating_sub(KEPT_BITS);
                (i128::try_from(&**mantissa >> dropped).unwrap_or(0) | 1, exponent + dropped as i32)
            }
        };
        let mut value = mantissa as f64 / divisor;
        while exponent != 0 {
            let step = exponent.clamp(-SAFE_STEP, SAFE_STEP);
            value *= 2f64.powi(step);
            exponent -= step;
        }
        value
    }
}
