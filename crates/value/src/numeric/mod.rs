//! SQL's `numeric`: an integer coefficient and a decimal scale, exact at any size.
//!
//! A coefficient that fits in an `i128` is held inline, and its arithmetic never allocates. A larger one is borrowed
//! decimal digits, and its arithmetic goes through [`BigInt`]. Comparison ignores the scale, which is for display.

mod arithmetic;
mod convert;
mod sum;
mod transcendental;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Neg;

use num_bigint::{BigInt, Sign};
use serde::{Deserialize, Serialize};

pub use self::sum::NumericSum;
use crate::datum::compare_by_ord;
use crate::{Arena, Error, Result, SqlState};

const MAX_INTEGER_DIGITS: i64 = 131_072;
const MAX_SCALE: u16 = 16_383;

/// An exact decimal number, NaN or an infinity. NaN equals itself, and is the greatest.
#[derive(Clone, Copy)]
pub struct Numeric<'a>(pub(crate) Repr<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Repr<'a> {
    /// The coefficient is never `i128::MIN`, so it can be negated.
    Small {
        coefficient: Int128,
        scale: u16,
    },
    /// Only for coefficients that cannot be `Small`. The digits are ASCII, without leading zeros.
    Large {
        negative: bool,
        scale: u16,
        digits: &'a [u8],
    },
    Infinity {
        negative: bool,
    },
    NaN,
}

/// An `i128` aligned to 8 bytes and not 16, which keeps a `Datum` at 24.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[repr(C, packed(8))]
pub(crate) struct Int128(i128);

impl Int128 {
    #[inline]
    pub(crate) const fn get(self) -> i128 {
        self.0
    }
}

static POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Multiplies without the costly overflow check where the factors are narrow, as they nearly always are.
#[inline]
fn checked_product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

/// `coefficient` with `zeros` more zeros, if that fits.
#[inline]
fn shifted(coefficient: i128, zeros: usize) -> Option<i128> {
    if zeros == 0 { Some(coefficient) } else { checked_product(coefficient, *POWERS_OF_TEN.get(zeros)?) }
}

fn power_of_ten(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

#[cold]
fn overflow() -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "value overflows numeric format")
}

impl<'a> Numeric<'a> {
    pub const ZERO: Self = Self::new(0, 0);
    pub const ONE: Self = Self::new(1, 0);
    pub const NAN: Self = Self(Repr::NaN);
    pub const INFINITY: Self = Self(Repr::Infinity { negative: false });
    pub const NEG_INFINITY: Self = Self(Repr::Infinity { negative: true });

    /// `coefficient` / 10^`scale`.
    #[inline]
    pub const fn new(coefficient: i64, scale: u8) -> Self {
        Self(Repr::Small { coefficient: Int128(coefficient as i128), scale: scale as u16 })
    }

    #[inline]
    pub(crate) const fn small(coefficient: i128, scale: u16) -> Self {
        if coefficient == i128::MIN {
            return Self(Repr::Large { negative: true, scale, digits: b"170141183460469231731687303715884105728" });
        }
        Self(Repr::Small { coefficient: Int128(coefficient), scale })
    }

    /// The number whose coefficient has the ASCII `digits`.
    fn from_digits(negative: bool, digits: &[u8], scale: u16, arena: &'a Arena) -> Result<Self> {
        let digits = &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..];
        if scale > MAX_SCALE || digits.len() as i64 - i64::from(scale) > MAX_INTEGER_DIGITS {
            return Err(overflow());
        }
        Ok(Numeric::borrowing(negative, digits, scale).copy_into(arena))
    }

    /// As `from_digits`, for digits that are within the limits and have no leading zeros.
    fn borrowing(negative: bool, digits: &'a [u8], scale: u16) -> Self {
        let append = |value: i128, digit: &u8| value.checked_mul(10)?.checked_add(i128::from(digit - b'0'));
        match digits.iter().try_fold(0, append) {
            Some(magnitude) => Self::small(if negative { -magnitude } else { magnitude }, scale),
            None => Self(Repr::Large { negative, scale, digits }),
        }
    }

    fn from_big(coefficient: &BigInt, scale: u16, arena: &'a Arena) -> Result<Self> {
        let digits = coefficient.magnitude().to_string();
        Self::from_digits(coefficient.sign() == Sign::Minus, digits.as_bytes(), scale, arena)
    }

    /// The coefficient that this finite number has at `scale`, which is no less than its own.
    fn big_at(self, scale: u16) -> BigInt {
        let magnitude = self.with_digits(|digits| BigInt::parse_bytes(digits, 10)).unwrap_or_default();
        (if self.is_negative() { -magnitude } else { magnitude }) * power_of_ten(u32::from(scale - self.scale()))
    }

    fn big(self) -> BigInt {
        self.big_at(self.scale())
    }

    /// Both coefficients at the greater of the two scales, and that scale, if all is small.
    #[inline]
    fn aligned(self, other: Self) -> Option<(i128, i128, u16)> {
        let ((a, a_scale), (b, b_scale)) = (self.as_small()?, other.as_small()?);
        let scale = a_scale.max(b_scale);
        Some((shifted(a, usize::from(scale - a_scale))?, shifted(b, usize::from(scale - b_scale))?, scale))
    }

    #[inline]
    fn as_small(self) -> Option<(i128, u16)> {
        match self.0 {
            Repr::Small { coefficient, scale } => Some((coefficient.get(), scale)),
            _ => None,
        }
    }

    /// Lends the ASCII digits of the coefficient: none for zero, or for what is not finite.
    #[inline]
    fn with_digits<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        let mut buffer = itoa::Buffer::new();
        read(match self.0 {
            Repr::Small { coefficient, .. } => match u64::try_from(coefficient.get().abs()) {
                Ok(0) => b"",
                Ok(narrow) => buffer.format(narrow).as_bytes(),
                Err(_) => buffer.format(coefficient.get().abs()).as_bytes(),
            },
            Repr::Large { digits, .. } => digits,
            Repr::Infinity { .. } | Repr::NaN => b"",
        })
    }

    /// Lends the digits without trailing zeros, and the power of ten of the first: what equal numbers share.
    #[inline]
    pub(crate) fn with_significand<T>(self, read: impl FnOnce(&[u8], i32) -> T) -> T {
        self.with_digits(|digits| match digits.iter().rposition(|&digit| digit != b'0') {
            Some(last) => read(&digits[..=last], digits.len() as i32 - i32::from(self.scale()) - 1),
            None => read(b"", 0),
        })
    }

    /// The power of ten of the first digit; 0 for zero.
    fn exponent(self) -> i32 {
        self.with_significand(|_, exponent| exponent)
    }

    /// The same number, borrowing only from `arena`.
    pub fn copy_into<'b>(self, arena: &'b Arena) -> Numeric<'b> {
        Numeric(match self.0 {
            Repr::Small { coefficient, scale } => Repr::Small { coefficient, scale },
            Repr::Large { negative, scale, digits } => {
                Repr::Large { negative, scale, digits: arena.alloc_slice_copy(digits) }
            }
            Repr::Infinity { negative } => Repr::Infinity { negative },
            Repr::NaN => Repr::NaN,
        })
    }

    /// The digits shown after the point; 0 if not finite.
    #[inline]
    pub fn scale(self) -> u16 {
        match self.0 {
            Repr::Small { scale, .. } | Repr::Large { scale, .. } => scale,
            Repr::Infinity { .. } | Repr::NaN => 0,
        }
    }

    /// The least scale that loses no digit.
    pub fn min_scale(self) -> u16 {
        self.with_significand(|digits, exponent| (digits.len() as i32 - 1 - exponent).max(0) as u16)
    }

    #[inline]
    pub fn is_nan(self) -> bool {
        matches!(self.0, Repr::NaN)
    }

    #[inline]
    pub fn is_finite(self) -> bool {
        matches!(self.0, Repr::Small { .. } | Repr::Large { .. })
    }

    #[inline]
    pub fn is_zero(self) -> bool {
        matches!(self.as_small(), Some((0, _)))
    }

    #[inline]
    pub fn is_negative(self) -> bool {
        match self.0 {
            Repr::Small { coefficient, .. } => coefficient.get() < 0,
            Repr::Large { negative, .. } | Repr::Infinity { negative } => negative,
            Repr::NaN => false,
        }
    }

    pub fn abs(self) -> Self {
        if self.is_negative() { -self } else { self }
    }

    /// -1, 0, 1 or NaN.
    pub fn sign(self) -> Self {
        if self.is_nan() { self } else { Self::new(self.class().signum().into(), 0) }
    }

    /// Orders numbers coarsely: by sign, and by whether they are finite.
    fn class(self) -> i8 {
        let magnitude = match self.0 {
            Repr::NaN => 3,
            Repr::Infinity { .. } => 2,
            _ => i8::from(!self.is_zero()),
        };
        if self.is_negative() { -magnitude } else { magnitude }
    }

    fn compare_digits(self, other: Self) -> Ordering {
        self.class().cmp(&other.class()).then_with(|| {
            let magnitudes = self.with_significand(|a, a_exponent| {
                other.with_significand(|b, b_exponent| (a_exponent, a).cmp(&(b_exponent, b)))
            });
            if self.is_negative() { magnitudes.reverse() } else { magnitudes }
        })
    }
}

impl Neg for Numeric<'_> {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self(match self.0 {
            Repr::Small { coefficient, scale } => Repr::Small { coefficient: Int128(-coefficient.get()), scale },
            Repr::Large { negative, scale, digits } => Repr::Large { negative: !negative, scale, digits },
            Repr::Infinity { negative } => Repr::Infinity { negative: !negative },
            Repr::NaN => Repr::NaN,
        })
    }
}

impl Ord for Numeric<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match self.aligned(*other) {
            Some((a, b, _)) => a.cmp(&b),
            None => self.compare_digits(*other),
        }
    }
}

compare_by_ord!(Numeric<'_>);

impl Hash for Numeric<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.with_significand(|digits, exponent| (self.class(), exponent, digits).hash(state));
    }
}
