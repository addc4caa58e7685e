//! What the planner uses to give a key to a join on a band: values as numbers, and buckets of those.

use freshet_value::{Datum, Result};

use crate::Scalar;
use crate::call::{Call, ok};
use crate::definition::Pattern::*;
use crate::definition::{Definition, function};
use crate::span::{ENDLESS, level_of, position};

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

fn level<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let [low, high] = [0, 1].map(|at| call.arguments[at].as_float().unwrap_or(0.0));
    ok((low <= high).then(|| i64::from(level_of(low, high))))
}

fn bucket<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (position, level) = (call.arguments[0].as_float().unwrap_or(0.0), call.arguments[1].as_int().unwrap_or(0));
    ok(if level >= ENDLESS.into() { 0.0 } else { (position / 2f64.powi(level as i32)).floor() + 0.0 })
}
