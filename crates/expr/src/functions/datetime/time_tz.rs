//! Functions of `timetz`.

use freshet_value::datetime::{self, MICROS_PER_DAY};
use freshet_value::{Datum, Result, TimeTz, TimeZone, Type};

use super::arithmetic::named_zone;
use super::periods::round_seconds;
use crate::call::Call;
use crate::definition::Pattern::{self, *};
use crate::definition::{Definition, function};

pub(crate) const TIME_TZ: Pattern = Of(&Type::TimeTz);

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Definition] = &[
    function("+", &[TIME_TZ, Interval], TIME_TZ, "Later, around the clock.",
        |call| Ok(turned(call.arguments[0], call.interval(1).micros % MICROS_PER_DAY))).infallible(),
    function("+", &[Interval, TIME_TZ], TIME_TZ, "Later, around the clock.",
        |call| Ok(turned(call.arguments[1], call.interval(0).micros % MICROS_PER_DAY))).infallible(),
    function("-", &[TIME_TZ, Interval], TIME_TZ, "Earlier, around the clock.",
        |call| Ok(turned(call.arguments[0], -(call.interval(1).micros % MICROS_PER_DAY)))).infallible(),
    function("+", &[Date, TIME_TZ], TimestampTz, "The time on a date.", |call| on_date(call.date(0), call.arguments[1])),
    function("+", &[TIME_TZ, Date], TimestampTz, "The time on a date.", |call| on_date(call.date(1), call.arguments[0])),
    function("timezone", &[Text, TIME_TZ], TIME_TZ, "`AT TIME ZONE`: at the offset that a zone has now.", at_zone).stable(),
    function("timezone", &[Interval, TIME_TZ], TIME_TZ, "`AT TIME ZONE`: at another offset.", at_zone),
    function("current_time", &[Int4], TIME_TZ, "When the transaction began, to so many decimals of a second (6).",
        |call| round_seconds(of_instant(call.context.now, call.zone())?, call.optional(0, Call::int).unwrap_or(6)))
        .optional(1).stable(),
];

pub(super) fn turned(value: Datum, micros: i64) -> Datum<'static> {
    let TimeTz { time, offset } = TimeTz::of(value);
    TimeTz { time: (time + micros % MICROS_PER_DAY).rem_euclid(MICROS_PER_DAY), offset }.pack()
}

/// NULL for an infinity.
pub(crate) fn of_instant(instant: i64, zone: &TimeZone) -> Result<Datum<'static>> {
    let time = datetime::timestamp_to_time(zone.to_local(instant)?);
    Ok(time.map_or(Datum::Null, |time| TimeTz { time, offset: zone.offset_at(instant) }.pack()))
}

fn on_date(date: i32, time: Datum) -> Result<Datum<'static>> {
    let TimeTz { time, offset } = TimeTz::of(time);
    match datetime::is_finite_date(date) {
        true => datetime::join(date.into(), time - offset).map(Datum::Timestamp),
        false => datetime::date_to_timestamp(date).map(Datum::Timestamp),
    }
}

fn at_zone<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    Ok(TimeTz::of(call.arguments[1]).at_offset(named_zone(call)?.offset_at(call.context.now)).pack())
}
