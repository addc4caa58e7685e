//! What `.datetime()` makes of a string.

use std::cmp::Ordering;
use std::sync::LazyLock;

use freshet_value::datetime::{self, MICROS_PER_DAY};
use freshet_value::{Arena, Datum, Error, Jsonb, Result, SqlState, TimeTz, TimeZone, Type};

use super::{Flow, Stop, misfit};
use crate::functions::{Template, round_seconds};

/// The forms that need no template.
static ISO_TEMPLATES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut templates = vec!["yyyy-mm-dd".to_owned()];
    for date in ["", "yyyy-mm-dd ", "yyyy-mm-dd\"T\""] {
        for fraction in [".US", ""] {
            templates.extend(["TZH:TZM", "TZH", ""].map(|zone| format!("{date}HH24:MI:SS{fraction}{zone}")));
        }
    }
    templates
});

/// A date, a time, or both. Only a time has an offset.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    day: Option<i64>,
    time: Option<i64>,
    offset: Option<i64>,
}

impl Moment {
    pub fn read(text: Option<&str>, template: Option<&str>) -> Flow<Self> {
        let invalid = |message: String| misfit(SqlState::INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION, message);
        let text =
            text.ok_or_else(|| invalid("jsonpath item method .datetime() can only be applied to a string".into()))?;
        let Some(template) = template else {
            let by = |template: &String| Self::read_by(text, &Template::new(template).ok()?).ok();
            return ISO_TEMPLATES
                .iter()
                .find_map(by)
                .ok_or_else(|| invalid(format!("datetime format is not recognized: \"{text}\"")));
        };
        Self::read_by(text, &Template::new(template)?).map_err(Stop::Data)
    }

    fn read_by(text: &str, template: &Template) -> Result<Self> {
        let (reading, [is_dated, is_timed, is_zoned]) = (template.read(text)?, template.kinds());
        if !is_timed && (is_zoned || !is_dated) {
            let problem = if is_zoned { "zoned but not timed" } else { "not dated and not timed" };
            return Err(Error::new(SqlState::INVALID_DATETIME_FORMAT, format!("datetime format is {problem}")));
        }
        match (is_dated, is_timed) {
            (true, true) => drop(datetime::join(reading.day, reading.time - reading.offset.unwrap_or(0))?),
            (true, false) => drop(datetime::checked_date(reading.day)?),
            _ => {}
        }
        let Datum::Time(time) = round_seconds(Datum::Time(reading.time), reading.digits.unwrap_or(6))? else {
            return Err(Error::internal("a time was rounded to another type"));
        };
        Ok(Self { day: is_dated.then_some(reading.day), time: is_timed.then_some(time), offset: reading.offset })
    }

    pub fn type_name(self) -> &'static str {
        match (self.day, self.time, self.offset) {
            (_, None, _) => "date",
            (None, _, None) => "time without time zone",
            (None, ..) => "time with time zone",
            (_, _, None) => "timestamp without time zone",
            _ => "timestamp with time zone",
        }
    }

    pub fn to_json(self, arena: &Arena) -> Result<Jsonb<'_>> {
        let (value, ty) = match (self.day, self.time, self.offset) {
            (day, None, _) => (Datum::Date(day.unwrap_or(0) as i32), Type::Date),
            (None, Some(time), None) => (Datum::Time(time), Type::Time),
            (None, Some(time), Some(offset)) => return Ok(Jsonb::string(&TimeTz { time, offset }.to_iso(), arena)),
            (Some(day), Some(time), None) => (Datum::Timestamp(datetime::join(day, time)?), Type::Timestamp),
            (Some(day), Some(time), Some(offset)) => {
                (Datum::Timestamp(datetime::join(day, time - offset)?), Type::TimestampTz)
            }
        };
        Jsonb::from_datum(value, &ty, &self.offset.map_or(Ok(TimeZone::UTC), TimeZone::fixed)?, arena)
    }

    /// Nothing for a time of day against what has a date.
    pub fn compare(self, other: Self, zone: Option<(&TimeZone, i64)>) -> Result<Option<Ordering>> {
        if self.day.is_some() != other.day.is_some() {
            return Ok(None);
        }
        let place = |it: Self, beside: Self| -> Result<(i128, i64)> {
            let local = i128::from(it.day.unwrap_or(0)) * i128::from(MICROS_PER_DAY) + i128::from(it.time.unwrap_or(0));
            let offset = match (it.offset, beside.offset, zone) {
                (Some(offset), ..) => offset,
                (None, None, _) => 0,
                (None, _, None) => {
                    let (from, to) = (it.type_name(), beside.type_name());
                    let message = format!("cannot convert value from {from} to {to} without time zone usage");
                    return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
                        .with_hint("Use the function whose name ends in _tz."));
                }
                (None, _, Some((zone, today))) => datetime::join(it.day.unwrap_or(today), it.time.unwrap_or(0))
                    .and_then(|local| Ok(local - zone.to_utc(local)?))
                    .unwrap_or(0),
            };
            // Times of day at different offsets are never equal.
            Ok((local - i128::from(offset), if it.day.is_some() { 0 } else { -offset }))
        };
        Ok(Some(place(self, other)?.cmp(&place(other, self)?)))
    }
}
