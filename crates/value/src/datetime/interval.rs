//! A span of months, days and microseconds, kept apart because months and days have no fixed length.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::{DAYS_PER_MONTH, MICROS_PER_DAY, MICROS_PER_SECOND, out_of_range};
use crate::datum::compare_by_ord;
use crate::{Error, Result};

/// Intervals compare and hash by [`Interval::total_micros`], so `1 mon` equals `30 days`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub const fn from_micros(micros: i64) -> Self {
        Self { months: 0, days: 0, micros }
    }

    /// Fails if a field is out of range.
    pub fn new(months: i128, days: i128, micros: i128) -> Result<Self> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) => Ok(Self { months, days, micros }),
            _ => Err(out_of_range("interval")),
        }
    }

    /// The months, days and microseconds, with room for arithmetic.
    pub fn fields(self) -> [i128; 3] {
        [self.months.into(), self.days.into(), self.micros.into()]
    }

    /// The length, taking a month as 30 days and a day as 24 hours.
    #[inline]
    pub fn total_micros(self) -> i128 {
        let days = i64::from(self.months) * DAYS_PER_MONTH + i64::from(self.days);
        i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(self.micros)
    }

    pub fn checked_add(self, other: Self) -> Result<Self> {
        self.plus_multiple(other, 1)
    }

    pub fn checked_sub(self, other: Self) -> Result<Self> {
        self.plus_multiple(other, -1)
    }

    pub fn checked_neg(self) -> Result<Self> {
        Self::default().checked_sub(self)
    }

    fn plus_multiple(self, other: Self, factor: i128) -> Result<Self> {
        let (a, b) = (self.fields(), other.fields());
        Self::new(a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2])
    }

    pub fn checked_mul(self, factor: f64) -> Result<Self> {
        self.scale(|field| field * factor)
    }

    pub fn checked_div(self, divisor: f64) -> Result<Self> {
        if divisor == 0.0 { Err(Error::division_by_zero()) } else { self.scale(|field| field / divisor) }
    }

    /// Scales each field. Fractions of months spill into days, and those of days into time; nothing moves upward.
    fn scale(self, apply: impl Fn(f64) -> f64) -> Result<Self> {
        const SECOND: f64 = MICROS_PER_SECOND as f64;
        const SECONDS_PER_DAY: f64 = (MICROS_PER_DAY / MICROS_PER_SECOND) as f64;
        let six_places = |value: f64| (value * SECOND).round_ties_even() / SECOND;
        let [months, days, micros] = self.fields().map(|field| apply(field as f64));
        if !(months + days + micros).is_finite() {
            return Err(out_of_range("interval"));
        }
        let spilled_days = six_places(months.fract() * DAYS_PER_MONTH as f64);
        let spilled_seconds = six_places((days.fract() + spilled_days.fract()) * SECONDS_PER_DAY);
        let days = days.trunc() + spilled_days.trunc() + (spilled_seconds / SECONDS_PER_DAY).trunc();
        let micros = (micros + spilled_seconds % SECONDS_PER_DAY * SECOND).round_ties_even();
        Self::new(months as i128, days as i128, micros as i128)
    }

    /// The protocol's binary form, which packed rows share.
    pub(crate) fn to_bytes(self) -> [u8; 16] {
        let bits =
            u128::from(self.micros as u64) << 64 | u128::from(self.days as u32) << 32 | u128::from(self.months as u32);
        bits.to_be_bytes()
    }

    pub(crate) fn from_bytes(bytes: [u8; 16]) -> Self {
        let bits = u128::from_be_bytes(bytes);
        Self { months: bits as i32, days: (bits >> 32) as i32, micros: (bits >> 64) as i64 }
    }
}

impl Ord for Interval {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.total_micros().cmp(&other.total_micros())
    }
}

compare_by_ord!(Interval);

impl Hash for Interval {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.total_micros().hash(state);
    }
}
