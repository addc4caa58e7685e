#![allow(unused)]
use crate::*;
use serde::{Deserialize, Serialize};
/// Also `From<i64>`, `From<i128>`, `Display`, and `std::ops::Neg`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Numeric<'a>(&'a [u8]);
impl From<i64> for Numeric<'_> { fn from(v: i64) -> Self { todo!() } }
impl From<i128> for Numeric<'_> { fn from(v: i128) -> Self { todo!() } }
impl std::ops::Neg for Numeric<'_> { type Output = Self; fn neg(self) -> Self { todo!() } }
impl std::fmt::Display for Numeric<'_> { fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { todo!() } }
impl<'a> Numeric<'a> {
    pub const ZERO: Self = Self(&[]);
    pub const ONE: Self = Self(&[]);
    pub const NAN: Self = Self(&[]);
    pub const INFINITY: Self = Self(&[]);
    pub const NEG_INFINITY: Self = Self(&[]);
    /// `coefficient` / 10^`scale`.
    pub fn new(coefficient: i64, scale: u8) -> Self { todo!() }
    pub fn parse(text: &str, arena: &'a Arena) -> Result<Self> { todo!() }
    /// With 15 significant digits, as a cast from `float8`.
    pub fn from_f64(value: f64, arena: &'a Arena) -> Self { todo!() }
    /// With 6 significant digits, as a cast from `float4`.
    pub fn from_f32(value: f32, arena: &'a Arena) -> Self { todo!() }
    pub fn to_f64(self) -> Result<f64> { todo!() }
    pub fn to_f32(self) -> Result<f32> { todo!() }
    /// Rounded half away from zero; `None` if it does not fit, or is not finite.
    pub fn to_i64(self) -> Option<i64> { todo!() }
    pub fn copy_into<'b>(self, arena: &'b Arena) -> Numeric<'b> { todo!() }
    /// The digits shown after the point; 0 if not finite.
    pub fn scale(self) -> u16 { todo!() }
    pub fn is_nan(self) -> bool { todo!() }
    pub fn is_finite(self) -> bool { todo!() }
    pub fn is_zero(self) -> bool { todo!() }
    pub fn is_negative(self) -> bool { todo!() }
    pub fn abs(self) -> Self { todo!() }
    pub fn sign(self) -> Self { todo!() }
    /// Without trailing zeros after the point.
    pub fn trim_scale(self) -> Self { todo!() }
    pub fn add(self, other: Self, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn sub(self, other: Self, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn mul(self, other: Self, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn div(self, other: Self, arena: &'a Arena) -> Result<Self> { todo!() }
    /// The scale that `div` gives its result.
    pub fn quotient_scale(self, divisor: Self) -> u16 { todo!() }
    /// The quotient cut to an integer: SQL's `div`.
    pub fn div_trunc(self, other: Self, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn rem(self, other: Self, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn round(self, scale: i32, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn trunc(self, scale: i32, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn ceil(self, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn floor(self, arena: &'a Arena) -> Result<Self> { todo!() }
    /// Rounds to `numeric(precision, scale)`, or fails with "numeric field overflow".
    pub fn fit(self, precision: u16, scale: i16, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn sqrt(self, arena: &'a Arena) -> Result<Self> { todo!() }
    /// The square root with `scale` digits after the point, as `stddev` needs it.
    pub fn sqrt_to_scale(self, scale: u16, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn exp(self, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn ln(self, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn log(self, base: Self, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn power(self, exponent: Self, arena: &'a Arena) -> Result<Self> { todo!() }
}
/// An exact sum from which values can be taken out again. It tracks NaNs, infinities and display scales too, so its
/// `value` is what summing the remaining values gives.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NumericSum;
impl NumericSum {
    pub fn add(&mut self, value: Numeric, diff: Diff) { todo!() }
    pub fn add_sum(&mut self, other: &Self) { todo!() }
    pub fn multiply(&mut self, diff: Diff) { todo!() }
    pub fn negate(&mut self) { todo!() }
    /// Whether everything added has been taken out again.
    pub fn is_zero(&self) -> bool { todo!() }
    /// How many values are in the sum.
    pub fn count(&self) -> Diff { todo!() }
    pub fn value<'a>(&self, arena: &'a Arena) -> Result<Numeric<'a>> { todo!() }
}
