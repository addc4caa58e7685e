//! Reads the fields of dates, times and intervals, and cuts off the small ones.

use freshet_value::datetime::{self, Civil, Clock, Length, Unit, is_finite, join, split};
use freshet_value::datetime::{MICROS_PER_DAY, MICROS_PER_MINUTE, MICROS_PER_SECOND, UNIX_EPOCH_DAY};
use freshet_value::{self as value, Arena, Datum, Error, Result, SqlState, TimeZone, Type};

use super::time_tz::TIME_TZ;
use super::{TIMESTAMPS, zone_of};
use crate::Scalar;
use crate::call::{Call, invalid_parameter, ok};
use crate::definition::Pattern::{self, *};
use crate::definition::{Definition, function};

const TEMPORAL: &[Pattern] = &[Date, Time, TIME_TZ, Timestamp, TimestampTz, Interval];

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Definition] = &[
    function("extract", &[Text, T], Numeric, "A field, such as `year`, `dow` or `epoch`.",
        |call| ok(extract(call, call.arguments[1])?)).over(TEMPORAL).safe_if(has_unit),
    function("date_part", &[Text, T], Float8, "`extract`, as a float.", date_part).over(TEMPORAL),
    function("date_trunc", &[Text, T], T, "The start of the hour, day, month or other unit.",
        |call| truncate(call, zone_of(call, 1))).over(TIMESTAMPS).safe_if(has_unit).overflowing(),
    function("date_trunc", &[Text, TimestampTz, Text], TimestampTz, "The start of the unit in a time zone.",
        |call| truncate(call, &TimeZone::lookup_region(call.text(2))?)),
    function("date_trunc", &[Text, Interval], Interval, "Without the fields below a unit.", truncate_interval),
    function("datediff", &[Text, T, T], Int8,
        "From one to the other: the months, years and longer units that begin, or the whole shorter units that pass.",
        datediff).over(&[Date, Time, Timestamp, TimestampTz]),
    function("isfinite", &[Date], Bool, "Whether it is not an infinity.",
        |call| ok(datetime::is_finite_date(call.date(0)))).infallible(),
    function("isfinite", &[T], Bool, "Whether it is not an infinity.",
        |call| ok(is_finite(call.timestamp(0)))).over(TIMESTAMPS).infallible(),
    function("isfinite", &[Interval], Bool, "True: every interval is finite.", |_| ok(true)).infallible(),
];

type Number<'a> = value::Numeric<'a>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Unit(Unit),
    Epoch,
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
    Julian,
    Offset,
    OffsetHour,
    OffsetMinute,
}

const FIELDS: [(&str, Field); 9] = [
    ("epoch", Field::Epoch),
    ("dow", Field::Weekday),
    ("isodow", Field::IsoWeekday),
    ("doy", Field::DayOfYear),
    ("isoyear", Field::IsoYear),
    ("julian", Field::Julian),
    ("timezone", Field::Offset),
    ("timezone_hour", Field::OffsetHour),
    ("timezone_minute", Field::OffsetMinute),
];

/// The first argument names something that the second does not have.
fn unit_error(call: &Call, recognized: bool) -> Error {
    let (unit, ty) = (call.text(0).to_lowercase(), call.ty(1));
    if recognized {
        Error::new(SqlState::FEATURE_NOT_SUPPORTED, format!("unit \"{unit}\" not supported for type {ty}"))
    } else {
        invalid_parameter(format!("unit \"{unit}\" not recognized for type {ty}"))
    }
}

/// Whether the first argument is a constant unit, which values of the second's type have.
fn has_unit(arguments: &[Scalar], types: &[Type]) -> bool {
    let unit = arguments.first().and_then(|name| Unit::parse(name.as_literal()?.as_str()?));
    unit.is_some_and(|unit| match types[1] {
        Type::Date => unit >= Unit::Day,
        Type::Time | Type::TimeTz => unit < Unit::Day,
        Type::Interval => unit != Unit::Week,
        _ => true,
    })
}

fn date_part<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let source = match call.arguments[1] {
        Datum::Date(date) => Datum::Timestamp(datetime::date_to_timestamp(date)?),
        other => other,
    };
    ok(extract(call, source)?.map(Number::to_f64).transpose()?)
}

/// `None` for a field of an infinity that does not grow without bound.
fn extract<'a>(call: &Call<'a, '_>, source: Datum) -> Result<Option<Number<'a>>> {
    let name = call.text(0);
    let other_field = || FIELDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|entry| entry.1);
    let field = Unit::parse(name).map(Field::Unit).or_else(other_field).ok_or_else(|| unit_error(call, false))?;
    let number = match source {
        Datum::Date(date) if !datetime::is_finite_date(date) && date_field(field, 0).is_some() => {
            return Ok(infinite_field(field, date < 0));
        }
        Datum::Timestamp(timestamp) if !is_finite(timestamp) => return Ok(infinite_field(field, timestamp < 0)),
        Datum::Date(date) => date_field(field, date.into()).map(Number::from),
        Datum::Time(time) => time_field(field, time),
        Datum::Uuid(_) => match (field, value::TimeTz::of(source)) {
            (Field::Epoch, it) => time_field(field, it.time - it.offset),
            (Field::Offset | Field::OffsetHour | Field::OffsetMinute, it) => {
                timestamp_field(field, 0, Some(it.offset), call.arena)?
            }
            (_, it) => time_field(field, it.time),
        },
        Datum::Timestamp(timestamp) => {
            let offset = (*call.ty(1) == Type::TimestampTz).then(|| call.zone().offset_at(timestamp));
            timestamp_field(field, timestamp, offset, call.arena)?
        }
        _ => interval_field(field, call.interval(1), call.arena)?,
    };
    number.map(Some).ok_or_else(|| unit_error(call, true))
}

fn infinite_field<'a>(field: Field, negative: bool) -> Option<Number<'a>> {
    let grows = match field {
        Field::Unit(unit) => unit >= Unit::Year,
        _ => matches!(field, Field::Epoch | Field::IsoYear | Field::Julian),
    };
    grows.then_some(if negative { Number::NEG_INFINITY } else { Number::INFINITY })
}

/// Which period of `years` a year is in. They count from 1 in both directions: there is no year or century 0.
pub(super) fn period(year: i64, years: i64) -> i64 {
    (year - 1).div_euclid(years) + i64::from(year > 0)
}

fn date_field(field: Field, day: i64) -> Option<i64> {
    let civil = Civil::from_days(day);
    Some(match field {
        Field::Unit(Unit::Day) => civil.day,
        Field::Unit(Unit::Week) => datetime::iso_week(day).1,
        Field::Unit(Unit::Month) => civil.month,
        Field::Unit(Unit::Quarter) => (civil.month + 2) / 3,
        Field::Unit(Unit::Year) => period(civil.year, 1),
        Field::Unit(Unit::Decade) => civil.year.div_euclid(10),
        Field::Unit(Unit::Century) => period(civil.year, 100),
        Field::Unit(Unit::Millennium) => period(civil.year, 1000),
        Field::Epoch => (day - UNIX_EPOCH_DAY) * (MICROS_PER_DAY / MICROS_PER_SECOND),
        Field::Weekday => datetime::weekday(day),
        Field::IsoWeekday => datetime::weekday(day - 1) + 1,
        Field::DayOfYear => civil.day_of_year(),
        Field::IsoYear => period(datetime::iso_week(day).0, 1),
        Field::Julian => day - datetime::FIRST_DAY,
        _ => return None,
    })
}

fn time_field<'a>(field: Field, micros: i64) -> Option<Number<'a>> {
    let within_minute = micros % MICROS_PER_MINUTE;
    Some(match field {
        Field::Unit(Unit::Microsecond) => Number::from(within_minute),
        Field::Unit(Unit::Millisecond) => Number::new(within_minute, 3),
        Field::Unit(Unit::Second) => Number::new(within_minute, 6),
        Field::Unit(Unit::Minute) => Clock::from_micros(micros).minute.into(),
        Field::Unit(Unit::Hour) => Clock::from_micros(micros).hour.into(),
        Field::Epoch => Number::new(micros, 6),
        _ => return None,
    })
}

fn seconds(micros: i128, arena: &Arena) -> Result<Option<Number<'_>>> {
    Number::from(micros).mul(Number::new(1, 6), arena).map(Some)
}

fn timestamp_field(field: Field, timestamp: i64, offset: Option<i64>, arena: &Arena) -> Result<Option<Number<'_>>> {
    let (day, time) = split(timestamp + offset.unwrap_or(0));
    Ok(match field {
        Field::Epoch => seconds(i128::from(timestamp) - i128::from(UNIX_EPOCH_DAY * MICROS_PER_DAY), arena)?,
        Field::Julian => {
            let fraction = Number::from(time).div(MICROS_PER_DAY.into(), arena)?;
            Some(fraction.add((day - datetime::FIRST_DAY).into(), arena)?)
        }
        Field::Offset => offset.map(|offset| (offset / MICROS_PER_SECOND).into()),
        Field::OffsetHour => offset.map(|offset| Clock::from_micros(offset).hour.into()),
        Field::OffsetMinute => offset.map(|offset| Clock::from_micros(offset).minute.into()),
        _ => time_field(field, time).or_else(|| date_field(field, day).map(Number::from)),
    })
}

fn interval_field(field: Field, interval: value::Interval, arena: &Arena) -> Result<Option<Number<'_>>> {
    let months = i64::from(interval.months);
    Ok(match field {
        Field::Epoch => {
            // A year counts 365.25 days here, which is 5.25 more than its twelve months.
            seconds(interval.total_micros() + i128::from(months / 12) * i128::from(MICROS_PER_DAY / 4 * 21), arena)?
        }
        Field::Unit(Unit::Day) => Some(i64::from(interval.days).into()),
        Field::Unit(Unit::Month) => Some((months % 12).into()),
        Field::Unit(Unit::Quarter) => Some((months % 12 / 3 + 1).into()),
        Field::Unit(unit) if let Length::Months(length) = unit.length() => Some((months / length).into()),
        _ => time_field(field, interval.micros),
    })
}

fn datediff<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let unit = Unit::parse(call.text(0)).ok_or_else(|| unit_error(call, false))?;
    let count = |index: usize| -> Result<i128> {
        let moment = match call.arguments[index] {
            Datum::Date(date) => datetime::date_to_timestamp(date)?,
            Datum::Time(time) => time,
            _ => call.timestamp(index),
        };
        let moment = datetime::checked_timestamp(moment.into())?;
        let Length::Months(length) = unit.length() else { return Ok(moment.into()) };
        let civil = Civil::from_days(split(zone_of(call, index).to_local(moment)?).0);
        Ok(((civil.year - i64::from(unit >= Unit::Century)) * 12 + civil.month - 1).div_euclid(length).into())
    };
    let divisor = match unit.length() {
        Length::Micros(length) => length,
        Length::Days(length) => length * MICROS_PER_DAY,
        Length::Months(_) => 1,
    };
    call.integer(i64::try_from((count(2)? - count(1)?) / i128::from(divisor)).ok())
}

fn truncate<'a>(call: &Call<'a, '_>, zone: &TimeZone) -> Result<Datum<'a>> {
    let timestamp = call.timestamp(1);
    if !is_finite(timestamp) {
        return Ok(Datum::Timestamp(timestamp));
    }
    let unit = Unit::parse(call.text(0)).ok_or_else(|| unit_error(call, false))?;
    let (day, time) = split(zone.to_local(timestamp)?);
    let first_day = match unit.length() {
        // Going back by elapsed time tells the two readings of a repeated hour apart.
        Length::Micros(length) => return join(0, timestamp - time % length).map(Datum::Timestamp),
        Length::Days(length) => day - datetime::weekday(day - 1) % length,
        Length::Months(length) => {
            let civil = Civil::from_days(day);
            let first_year = i64::from(unit >= Unit::Century);
            let excess = ((civil.year - first_year) * 12 + civil.month - 1).rem_euclid(length);
            Civil { day: 1, ..civil }.plus_months(-excess).to_days()
        }
    };
    zone.to_utc(join(first_day, 0)?).map(Datum::Timestamp)
}

fn truncate_interval<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let [months, days, micros] = call.interval(1).fields();
    ok(match Unit::parse(call.text(0)).ok_or_else(|| unit_error(call, false))?.length() {
        Length::Micros(length) => value::Interval::new(months, days, micros - micros % i128::from(length))?,
        Length::Days(1) => value::Interval::new(months, days, 0)?,
        Length::Days(_) => return Err(unit_error(call, true)),
        Length::Months(length) => value::Interval::new(months - months % i128::from(length), 0, 0)?,
    })
}
