//! Whether two periods overlap, and times with fewer digits.

use std::cmp::Ordering;

use freshet_value::{self as value, Datum, Result, datetime};

use super::arithmetic::{shift, turn_clock};
use super::time_tz::{TIME_TZ, turned};
use crate::call::{Call, invalid_parameter, ok};
use crate::definition::Pattern::{self, *};
use crate::definition::{Definition, function};

const MICROSECOND_DIGITS: i64 = 6;

const fn overlap(parameters: &'static [Pattern]) -> Definition {
    function("overlaps", parameters, Bool, "`(a, b) OVERLAPS (c, d)`: whether two periods share a moment.", overlaps)
        .over(&[Time, TIME_TZ, Timestamp, TimestampTz])
        .sees_nulls()
}

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Definition] = &[
    overlap(&[T, T, T, T]),
    overlap(&[T, T, T, Interval]),
    overlap(&[T, Interval, T, T]),
    overlap(&[T, Interval, T, Interval]),
    function("round_seconds", &[T, Int4], T, "With so many decimals of a second, as by a cast to `timestamp(3)`.",
        |call| round_seconds(call.arguments[0], call.int(1))).over(&[Time, TIME_TZ, Timestamp, TimestampTz, Interval]),
];

/// The earlier end of the period at `index`, and then the later one. If only one is known, that comes first.
fn period<'a>(call: &Call<'a, '_>, index: usize) -> Result<[Datum<'a>; 2]> {
    let start = call.arguments[index];
    let end = match (start, call.arguments[index + 1]) {
        (Datum::Null, Datum::Interval(_)) => Datum::Null,
        (Datum::Time(time), Datum::Interval(length)) => turn_clock(time, 1, length)?,
        (Datum::Uuid(_), Datum::Interval(length)) => turned(start, length.micros),
        (_, Datum::Interval(length)) => shift(call, index, length)?,
        (_, end) => end,
    };
    Ok([start.min(end), start.max(end)])
}

fn overlaps<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let mut periods = [period(call, 0)?, period(call, 2)?];
    periods.sort_unstable();
    let [[start, end], [next_start, next_end]] = periods;
    match start.cmp(&next_start) {
        _ if end.is_null() || next_start.is_null() => Ok(Datum::Null),
        Ordering::Less if next_start < end => ok(true),
        _ if next_end.is_null() => Ok(Datum::Null),
        ordering => ok(ordering.is_eq()),
    }
}

pub fn round_seconds(value: Datum, digits: i64) -> Result<Datum> {
    if digits < 0 {
        return Err(invalid_parameter(format!("precision {digits} must not be negative")));
    }
    let unit = 10_i128.pow((MICROSECOND_DIGITS - digits).max(0) as u32);
    let round = |micros: i64| (i128::from(micros) + i128::from(micros.signum()) * (unit / 2)) / unit * unit;
    Ok(match value {
        Datum::Time(time) => Datum::Time(round(time) as i64),
        Datum::Uuid(_) => {
            let value::TimeTz { time, offset } = value::TimeTz::of(value);
            value::TimeTz { time: round(time) as i64, offset }.pack()
        }
        Datum::Timestamp(timestamp) if datetime::is_finite(timestamp) => {
            Datum::Timestamp(datetime::checked_timestamp(round(timestamp))?)
        }
        Datum::Interval(length) => {
            Datum::Interval(value::Interval::new(length.months.into(), length.days.into(), round(length.micros))?)
        }
        infinite => infinite,
    })
}
