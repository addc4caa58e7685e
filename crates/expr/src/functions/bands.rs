//! What the planner uses to give a key to a join on a band: values as numbers, and buckets of those.

use freshet_value::{Datum, Result, datetime};

use crate::Scalar;
use crate::call::{Call, ok};
use crate::definition::Pattern::*;
use crate::definition::{Definition, function};

/// The level of a band without an end. It has one bucket.
const ENDLESS: i64 = 2000;
/// Fewer levels mean fewer copies of each point, and more pairs that do not match.
const BITS_PER_LEVEL: i64 = 2;

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    function("band_position", &[Element], Float8, "A number that does not decrease as the value grows.",
        |call| ok(position(call.arguments[0]))).infallible(),
    function("band_level", &[Float8, Float8], Int4, "A power of two that is more than the distance between two positions.",
        level).infallible(),
    function("band_bucket", &[Float8, Int4], Float8, "Which stretch of that length a position is in.", bucket).infallible(),
];

impl Scalar {
    pub fn position(self) -> Self {
        Self::untyped_call("band_position", vec![self])
    }

    /// NULL if nothing can lie between the two positions.
    pub fn band_level(low: Self, high: Self) -> Self {
        Self::untyped_call("band_level", vec![low, high])
    }

    pub fn bucket(self, level: Self) -> Self {
        Self::untyped_call("band_bucket", vec![self, level])
    }
}

/// It is never NaN. Values of a type that has no measure are all at 0.
fn position(value: Datum) -> f64 {
    let leading = |bytes: &[u8]| (0..6).fold(0.0, |sum, at| sum * 256.0 + f64::from(*bytes.get(at).unwrap_or(&0)));
    let position = match value {
        Datum::Int(number) | Datum::Time(number) | Datum::Timestamp(number) => number as f64,
        Datum::Date(date) => datetime::date_to_timestamp(date).unwrap_or(i64::MAX) as f64,
        Datum::Float(number) => number,
        Datum::Numeric(number) => number.to_f64().unwrap_or_else(|_| {
            let is_tiny = number.abs() < 1i64.into();
            f64::copysign(if is_tiny { 0.0 } else { f64::INFINITY }, if number.is_negative() { -1.0 } else { 1.0 })
        }),
        Datum::Interval(interval) => interval.total_micros() as f64,
        Datum::Text(text) => leading(text.as_bytes()),
        Datum::Bytes(bytes) => leading(bytes),
        Datum::Uuid(bytes) => leading(&bytes),
        _ => 0.0,
    };
    if position.is_nan() { f64::INFINITY } else { position + 0.0 }
}

fn level<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    const EXPONENT_BIAS: i64 = 1023;
    let [low, high] = [0, 1].map(|at| call.arguments[at].as_float().unwrap_or(0.0));
    let width = (high - low).max(1e-9);
    let level = ((width.to_bits() >> (f64::MANTISSA_DIGITS - 1)) as i64 - EXPONENT_BIAS).div_euclid(BITS_PER_LEVEL) + 1;
    ok((low <= high).then_some(if width < 1e300 { level * BITS_PER_LEVEL } else { ENDLESS }))
}

fn bucket<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (position, level) = (call.arguments[0].as_float().unwrap_or(0.0), call.arguments[1].as_int().unwrap_or(0));
    ok(if level >= ENDLESS { 0.0 } else { (position / 2f64.powi(level as i32)).floor() + 0.0 })
}
