//! Sums, differences and series of dates, times and intervals.

use freshet_value::datetime::{self, Civil, DAYS_PER_MONTH, MICROS_PER_DAY, is_finite, is_finite_date, join, split};
use freshet_value::{self as value, Datum, Error, Result, TimeZone};

use super::{TIMESTAMPS, overflow, zone_of};
use crate::Scalar;
use crate::call::{Call, invalid_parameter, ok};
use crate::definition::Pattern::*;
use crate::definition::{Definition, Set, function, set_function};

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Definition] = &[
    function("+", &[Date, Int4], Date, "Some days later.", |call| add_days(call.date(0), call.int(1))),
    function("+", &[Int4, Date], Date, "Some days later.", |call| add_days(call.date(1), call.int(0))),
    function("-", &[Date, Int4], Date, "Some days earlier.", |call| add_days(call.date(0), -call.int(1))),
    function("-", &[Date, Date], Int4, "The days between two dates.", days_between),
    function("+", &[Date, Time], Timestamp, "A time on a date.",
        |call| shift(call, 0, value::Interval::from_micros(call.time(1)))),
    function("+", &[Time, Date], Timestamp, "A time on a date.",
        |call| shift(call, 1, value::Interval::from_micros(call.time(0)))),
    function("+", &[Date, Interval], Timestamp, "An interval after midnight.", |call| shift(call, 0, call.interval(1))),
    function("+", &[Interval, Date], Timestamp, "An interval after midnight.", |call| shift(call, 1, call.interval(0))),
    function("-", &[Date, Interval], Timestamp, "An interval before midnight.",
        |call| shift(call, 0, call.interval(1).checked_neg()?)),
    function("+", &[T, Interval], T, "An interval later.", |call| shift(call, 0, call.interval(1))).over(TIMESTAMPS),
    function("+", &[Interval, T], T, "An interval later.", |call| shift(call, 1, call.interval(0))).over(TIMESTAMPS),
    function("-", &[T, Interval], T, "An interval earlier.",
        |call| shift(call, 0, call.interval(1).checked_neg()?)).over(TIMESTAMPS),
    function("-", &[T, T], Interval, "The days and the time between two timestamps.", time_between).over(TIMESTAMPS),
    function("+", &[Time, Interval], Time, "Later, around the clock.",
        |call| turn_clock(call.time(0), 1, call.interval(1))).infallible(),
    function("+", &[Interval, Time], Time, "Later, around the clock.",
        |call| turn_clock(call.time(1), 1, call.interval(0))).infallible(),
    function("-", &[Time, Interval], Time, "Earlier, around the clock.",
        |call| turn_clock(call.time(0), -1, call.interval(1))).infallible(),
    function("-", &[Time, Time], Interval, "The time between two times.",
        |call| ok(value::Interval::from_micros(call.time(0) - call.time(1)))).infallible(),
    function("+", &[Interval, Interval], Interval, "The sum.",
        |call| ok(call.interval(0).checked_add(call.interval(1))?)),
    function("-", &[Interval, Interval], Interval, "The difference.",
        |call| ok(call.interval(0).checked_sub(call.interval(1))?)),
    function("-", &[Interval], Interval, "The negation.", |call| ok(call.interval(0).checked_neg()?)),
    function("*", &[Interval, Float8], Interval, "A multiple.",
        |call| ok(call.interval(0).checked_mul(call.float(1))?)),
    function("*", &[Float8, Interval], Interval, "A multiple.",
        |call| ok(call.interval(1).checked_mul(call.float(0))?)),
    function("/", &[Interval, Float8], Interval, "A fraction.",
        |call| ok(call.interval(0).checked_div(call.float(1))?)),
    function("age", &[T, T], Interval, "The difference in years, months, days and time.",
        |call| age(call.timestamp(0), call.timestamp(1), zone_of(call, 0))).over(TIMESTAMPS),
    function("age", &[T], Interval, "The age at the start of today.", age_today).over(TIMESTAMPS).stable(),
    function("justify_hours", &[Interval], Interval, "With each 24 hours as a day.",
        |call| justify_hours(call.interval(0).fields())),
    function("justify_days", &[Interval], Interval, "With each 30 days as a month.", justify_days),
    function("justify_interval", &[Interval], Interval, "With hours as days, days as months, and one sign throughout.",
        justify_interval),
    function("date_bin", &[Interval, T, T], T,
        "The start of the stride, counted from the last argument, that a timestamp falls in.",
        date_bin).over(TIMESTAMPS).safe_if(has_valid_bins).overflowing(),
    function("timezone", &[Text, TimestampTz], Timestamp, "`AT TIME ZONE`: what the clocks of a zone show.",
        |call| at_zone(call, TimeZone::to_local)),
    function("timezone", &[Text, Timestamp], TimestampTz, "`AT TIME ZONE`: when the clocks of a zone show a time.",
        |call| at_zone(call, TimeZone::to_utc)),
    function("timezone", &[Interval, TimestampTz], Timestamp, "`AT TIME ZONE` with an offset from UTC.",
        |call| at_zone(call, TimeZone::to_local)),
    function("timezone", &[Interval, Timestamp], TimestampTz, "`AT TIME ZONE` with an offset from UTC.",
        |call| at_zone(call, TimeZone::to_utc)),
    set_function("generate_series", &[T, T, Interval], T, "The timestamps from the first to the second, a step apart.",
        series).over(TIMESTAMPS),
];

const DAY: i128 = MICROS_PER_DAY as i128;
const MONTH_DAYS: i128 = DAYS_PER_MONTH as i128;

fn add_days<'a>(date: i32, days: i64) -> Result<Datum<'a>> {
    Ok(Datum::Date(if is_finite_date(date) { datetime::checked_date(i64::from(date) + days)? } else { date }))
}

fn days_between<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let dates = [call.date(0), call.date(1)];
    if !dates.into_iter().all(is_finite_date) {
        return Err(overflow("cannot subtract infinite dates"));
    }
    ok(i64::from(dates[0]) - i64::from(dates[1]))
}

/// Adds an interval to the date or the timestamp at `index`.
pub(super) fn shift<'a>(call: &Call<'a, '_>, index: usize, interval: value::Interval) -> Result<Datum<'a>> {
    let timestamp = match call.arguments[index] {
        Datum::Date(date) => datetime::date_to_timestamp(date)?,
        _ => call.timestamp(index),
    };
    add_interval(timestamp, interval, zone_of(call, index)).map(Datum::Timestamp)
}

/// Months and days move the calendar of `zone` and keep the time on its clocks. The rest is elapsed time.
fn add_interval(mut timestamp: i64, interval: value::Interval, zone: &TimeZone) -> Result<i64> {
    if !is_finite(timestamp) {
        return Ok(timestamp);
    }
    if interval.months != 0 {
        let (day, time) = split(zone.to_local(timestamp)?);
        timestamp = zone.to_utc(join(Civil::from_days(day).plus_months(interval.months.into()).to_days(), time)?)?;
    }
    if interval.days != 0 {
        timestamp = zone.to_utc(join(interval.days.into(), zone.to_local(timestamp)?)?)?;
    }
    datetime::checked_timestamp(i128::from(timestamp) + i128::from(interval.micros))
}

pub(super) fn turn_clock<'a>(time: i64, direction: i64, interval: value::Interval) -> Result<Datum<'a>> {
    Ok(Datum::Time((time + direction * (interval.micros % MICROS_PER_DAY)).rem_euclid(MICROS_PER_DAY)))
}

fn time_between<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (later, earlier) = (call.timestamp(0), call.timestamp(1));
    if !is_finite(later) || !is_finite(earlier) {
        return Err(overflow("cannot subtract infinite timestamps"));
    }
    justify_hours([0, 0, i128::from(later) - i128::from(earlier)])
}

/// Subtracts field by field. A missing day is borrowed from the month of the earlier timestamp.
fn age<'a>(a: i64, b: i64, zone: &TimeZone) -> Result<Datum<'a>> {
    if !is_finite(a) || !is_finite(b) {
        return Err(datetime::out_of_range("timestamp"));
    }
    let (end, start) = (split(zone.to_local(a.max(b))?), split(zone.to_local(a.min(b))?));
    let (to, from) = (Civil::from_days(end.0), Civil::from_days(start.0));
    let (borrowed_days, micros) = split(end.1 - start.1);
    let (mut months, mut days) =
        ((to.year - from.year) * 12 + to.month - from.month, to.day - from.day + borrowed_days);
    if days < 0 {
        months -= 1;
        days += datetime::days_in_month(from.year, from.month);
    }
    let span = value::Interval::new(months.into(), days.into(), micros.into())?;
    ok(if a < b { span.checked_neg()? } else { span })
}

fn age_today<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (today, _) = split(call.zone().to_local(call.context.now)?);
    let zone = zone_of(call, 0);
    age(zone.to_utc(join(today, 0)?)?, call.timestamp(0), zone)
}

fn justify_hours<'a>([months, days, micros]: [i128; 3]) -> Result<Datum<'a>> {
    let micros = days * DAY + micros;
    ok(value::Interval::new(months, micros / DAY, micros % DAY)?)
}

fn justify_days<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let [months, days, micros] = call.interval(0).fields();
    let days = months * MONTH_DAYS + days;
    ok(value::Interval::new(days / MONTH_DAYS, days % MONTH_DAYS, micros)?)
}

fn justify_interval<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let micros = call.interval(0).total_micros();
    ok(value::Interval::new(micros / DAY / MONTH_DAYS, micros / DAY % MONTH_DAYS, micros % DAY)?)
}

fn has_valid_bins(arguments: &[Scalar], _: &[value::Type]) -> bool {
    let [stride, _, origin] = arguments else { return false };
    matches!((stride.as_literal(), origin.as_literal()), (Some(Datum::Interval(stride)), Some(Datum::Timestamp(origin)))
        if stride.months == 0 && stride.total_micros() > 0 && is_finite(origin))
}

fn date_bin<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (stride, timestamp, origin) = (call.interval(0), call.timestamp(1), call.timestamp(2));
    if !is_finite(timestamp) {
        return Ok(Datum::Timestamp(timestamp));
    } else if !is_finite(origin) {
        return Err(datetime::out_of_range("origin"));
    } else if stride.months != 0 {
        let message = "timestamps cannot be binned into intervals containing months or years";
        return Err(Error::new(value::SqlState::FEATURE_NOT_SUPPORTED, message).with_hint("Use date_trunc."));
    } else if stride.total_micros() <= 0 {
        return Err(overflow("stride must be greater than zero"));
    }
    let into_stride = match (timestamp.checked_sub(origin), i64::try_from(stride.total_micros())) {
        // Dividing in 128 bits is several times slower.
        (Some(distance), Ok(stride)) => distance.rem_euclid(stride).into(),
        _ => (i128::from(timestamp) - i128::from(origin)).rem_euclid(stride.total_micros()),
    };
    datetime::checked_timestamp(i128::from(timestamp) - into_stride).map(Datum::Timestamp)
}

/// The zone of `AT TIME ZONE`.
pub(super) fn named_zone(call: &Call) -> Result<TimeZone> {
    Ok(match call.arguments[0] {
        Datum::Interval(value::Interval { months: 0, days: 0, micros }) => TimeZone::fixed(micros)?,
        Datum::Interval(offset) => {
            return Err(invalid_parameter(format!("interval time zone \"{offset}\" must not include months or days")));
        }
        _ => TimeZone::lookup(call.text(0))?,
    })
}

fn at_zone<'a>(call: &Call<'a, '_>, convert: fn(&TimeZone, i64) -> Result<i64>) -> Result<Datum<'a>> {
    convert(&named_zone(call)?, call.timestamp(1)).map(Datum::Timestamp)
}

fn series<'a>(call: &Call<'a, '_>) -> Result<Set<'a>> {
    let (start, stop, step, zone) = (call.timestamp(0), call.timestamp(1), call.interval(2), zone_of(call, 0));
    let direction = step.total_micros().cmp(&0);
    if direction.is_eq() {
        return Err(invalid_parameter("step size cannot equal zero"));
    }
    let advance = move |previous: &Result<i64>| {
        let previous = *previous.as_ref().ok()?;
        // An infinite start, or a step such as "1 month -30 days +1 hour", would otherwise never reach the end.
        Some(add_interval(previous, step, zone).and_then(|next| match next.cmp(&previous) == direction {
            true => Ok(next),
            false => Err(invalid_parameter("the step does not move the series toward its end")),
        }))
    };
    let timestamps = std::iter::successors(Some(Ok(start)), advance);
    let within = timestamps.take_while(move |next| !next.as_ref().is_ok_and(|next| next.cmp(&stop) == direction));
    Ok(Box::new(within.map(|next| next.map(Datum::Timestamp))))
}
