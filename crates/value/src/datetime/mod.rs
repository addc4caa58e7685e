#![allow(unused)]
use crate::*;
use serde::{Deserialize, Serialize};
pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// The SQL timestamp at a number of microseconds since 1970.
pub fn from_unix_micros(micros: i64) -> i64 { todo!() }
pub fn to_unix_micros(timestamp: i64) -> i64 { todo!() }
/// Midnight of a date; infinities carry over.
pub fn date_to_timestamp(date: i32) -> Result<i64> { todo!() }
pub fn timestamp_to_date(timestamp: i64) -> i32 { todo!() }
/// The time of day; `None` for the infinities.
pub fn timestamp_to_time(timestamp: i64) -> Option<i64> { todo!() }
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Interval { pub months: i32, pub days: i32, pub micros: i64 }
impl Interval {
    pub const fn from_micros(micros: i64) -> Self { Self { months: 0, days: 0, micros } }
    pub fn parse(text: &str) -> Result<Self> { todo!() }
    /// The length by which intervals compare: a month is 30 days, and a day 24 hours.
    pub fn total_micros(self) -> i128 { todo!() }
    pub fn checked_add(self, other: Self) -> Result<Self> { todo!() }
    pub fn checked_sub(self, other: Self) -> Result<Self> { todo!() }
    pub fn checked_neg(self) -> Result<Self> { todo!() }
    pub fn checked_mul(self, factor: f64) -> Result<Self> { todo!() }
    pub fn checked_div(self, divisor: f64) -> Result<Self> { todo!() }
}
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TimeZone(());
impl TimeZone {
    pub const UTC: Self = Self(());
    pub fn parse(name: &str) -> Result<Self> { todo!() }
    pub fn name(&self) -> &str { todo!() }
    /// What the clocks of this zone show at a `timestamptz`. Infinities carry over.
    pub fn to_local(&self, instant: i64) -> Result<i64> { todo!() }
    /// The `timestamptz` at which the clocks of this zone show `local`. Infinities carry over.
    pub fn to_utc(&self, local: i64) -> Result<i64> { todo!() }
}
pub enum Style { Sql }
pub fn parse_date(t: &str) -> Result<i32> { todo!() }
pub fn parse_time(t: &str) -> Result<i64> { todo!() }
pub fn parse_timestamp(t: &str, z: Option<&TimeZone>) -> Result<i64> { todo!() }
pub fn write_date(d: i32, o: &mut Vec<u8>) { todo!() }
pub fn write_time(d: u64, o: &mut Vec<u8>) { todo!() }
pub fn write_timestamp(d: i64, z: Option<&TimeZone>, s: Style, o: &mut Vec<u8>) { todo!() }
pub fn checked_date(d: i64) -> Result<i32> { todo!() }
pub fn checked_timestamp(d: i128) -> Result<i64> { todo!() }
pub fn out_of_range(d: &str) -> Error { todo!() }
impl Interval { pub fn write(self, o: &mut Vec<u8>) { todo!() } pub fn to_bytes(self) -> [u8; 16] { todo!() } pub fn from_bytes(b: [u8; 16]) -> Self { todo!() } }
