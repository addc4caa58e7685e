//! Reads dates, times and timestamps.
//!
//! The text is a loose sequence of pieces: date fields, a time, a zone, an era. One pass collects them in any order,
//! and each type then takes the pieces it needs. Where the order of a date is unclear, the month comes first.

use smallvec::SmallVec;

use super::scanner::Scanner;
use super::{Civil, Clock, DAY_NAMES, MICROS_PER_MINUTE, MICROS_PER_SECOND, MONTH_NAMES, TimeZone, UNIX_EPOCH_DAY};
use super::{TimeTz, checked_date, join};
use crate::text::trim;
use crate::{Error, Result, SqlState};

const MAX_OFFSET_HOURS: i64 = 15;

pub(crate) fn parse_date(text: &str) -> Result<i32> {
    if let Some(days) = plain_date(text.as_bytes()) {
        return Ok(days as i32);
    }
    let read = || match infinity(text) {
        Some(negative) => Ok(if negative { i32::MIN } else { i32::MAX }),
        None => {
            let pieces = Pieces::read(text, false)?;
            pieces.time()?;
            checked_date(pieces.day()?).map_err(|_| Problem::ValueRange("date"))
        }
    };
    read().map_err(|problem| problem.explain("date", text))
}

pub(crate) fn parse_time(text: &str) -> Result<i64> {
    let read = || {
        let pieces = Pieces::read(text, true)?;
        if !pieces.date.is_empty() {
            pieces.day()?;
        }
        pieces.time()?.filter(|_| pieces.clock.is_some()).ok_or(Problem::Syntax)
    };
    read().map_err(|problem| problem.explain("time", text))
}

/// In `session` unless the text has its own zone. A zone whose offset changes needs a date.
pub(crate) fn parse_time_tz(text: &str, session: &TimeZone) -> Result<TimeTz> {
    let read = || {
        let pieces = Pieces::read(text, true)?;
        let day = (!pieces.date.is_empty()).then(|| pieces.day()).transpose()?;
        let time = pieces.time()?.filter(|_| pieces.clock.is_some()).ok_or(Problem::Syntax)?;
        let zone = match &pieces.zone {
            Some(Zone::Offset(offset)) => return Ok(TimeTz { time, offset: *offset }),
            Some(Zone::Named(zone)) => zone,
            None if pieces.implies_utc => return Ok(TimeTz { time, offset: 0 }),
            None => session,
        };
        let offset = match (day, zone.standing_offset()) {
            (Some(day), _) => {
                join(day, time).and_then(|local| Ok(local - zone.to_utc(local)?)).map_err(Problem::Other)?
            }
            (None, Some(offset)) => offset,
            (None, None) if pieces.zone.is_some() => return Err(Problem::Syntax),
            (None, None) => {
                // It would depend on today's date, and text must give the same value at every time.
                let error = Error::unsupported(format_args!("in the zone {}, a timetz without an offset", zone.name()));
                return Err(Problem::Other(error.with_hint("Write the offset, as in '12:00+02', or cast from time.")));
            }
        };
        let is_in_range = offset.abs() < (MAX_OFFSET_HOURS + 1) * 60 * MICROS_PER_MINUTE;
        if is_in_range { Ok(TimeTz { time, offset }) } else { Err(Problem::OffsetRange) }
    };
    read().map_err(|problem| problem.explain("time with time zone", text))
}

/// With a `zone` this reads a `timestamptz`, in that zone unless the text has its own. Without, zones are ignored.
pub(crate) fn parse_timestamp(text: &str, zone: Option<&TimeZone>) -> Result<i64> {
    let read = || match infinity(text) {
        Some(negative) => Ok(if negative { i64::MIN } else { i64::MAX }),
        None => {
            let pieces = Pieces::read(text, false)?;
            let (day, time) = (pieces.day()?, pieces.time()?.unwrap_or(0));
            let timestamp = match (zone, &pieces.zone) {
                (None, _) => join(day, time),
                (_, None) if pieces.implies_utc => join(day, time),
                (Some(_), Some(Zone::Offset(offset))) => join(day, time - offset),
                (Some(_), Some(Zone::Named(zone))) | (Some(zone), None) => {
                    join(day, time).and_then(|local| zone.to_utc(local))
                }
            };
            timestamp.map_err(|_| Problem::ValueRange("timestamp"))
        }
    };
    read()
        .map_err(|problem| problem.explain(if zone.is_some() { "timestamp with time zone" } else { "timestamp" }, text))
}

/// Reads exactly `YYYY-MM-DD`.
#[inline]
fn plain_date(text: &[u8]) -> Option<i64> {
    let [year @ .., b'-', m1, m2, b'-', d1, d2] = *<&[u8; 10]>::try_from(text).ok()? else { return None };
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |value, digit| digit.is_ascii_digit().then(|| value * 10 + i64::from(digit - b'0')))
    };
    let civil = Civil { year: number(&year)?, month: number(&[m1, m2])?, day: number(&[d1, d2])? };
    (civil.year > 0 && civil.exists()).then(|| civil.to_days())
}

/// If the text is an infinity, whether it is the negative one.
fn infinity(text: &str) -> Option<bool> {
    let mut scanner = Scanner(trim(text));
    let negative = scanner.eat('-');
    scanner.0.eq_ignore_ascii_case("infinity").then_some(negative)
}

enum Problem {
    Syntax,
    FieldRange,
    /// A month or a day that no year has: perhaps the two are the wrong way round.
    MonthOrDayRange,
    OffsetRange,
    ValueRange(&'static str),
    Other(Error),
}

impl Problem {
    fn explain(self, ty: &str, text: &str) -> Error {
        let error = |code, problem: &str| Error::new(code, format!("{problem}: \"{text}\""));
        match self {
            Self::Syntax => error(SqlState::INVALID_DATETIME_FORMAT, &format!("invalid input syntax for type {ty}")),
            Self::FieldRange => error(SqlState::DATETIME_FIELD_OVERFLOW, "date/time field value out of range"),
            Self::MonthOrDayRange => Self::FieldRange.explain(ty, text).with_hint("Write the date as YYYY-MM-DD."),
            Self::OffsetRange => {
                error(SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE, "time zone displacement out of range")
            }
            Self::ValueRange(ty) => error(SqlState::DATETIME_FIELD_OVERFLOW, &format!("{ty} out of range")),
            Self::Other(error) => error,
        }
    }
}

#[derive(Clone, Copy)]
enum DateField {
    /// A value, and how many digits it was written with.
    Number(i64, usize),
    MonthName(i64),
}

enum Zone {
    /// Microseconds ahead of UTC.
    Offset(i64),
    Named(TimeZone),
}

#[derive(Default)]
struct Pieces {
    date: SmallVec<[DateField; 3]>,
    clock: Option<Clock>,
    afternoon: Option<bool>,
    before_christ: Option<bool>,
    zone: Option<Zone>,
    implies_utc: bool,
}

/// Fills a piece that may be given only once.
fn set<T>(piece: &mut Option<T>, value: T) -> Result<(), Problem> {
    piece.replace(value).map_or(Ok(()), |_| Err(Problem::Syntax))
}

/// Whether `word` is `name`, or an abbreviation of it.
fn abbreviates(word: &str, name: &str) -> bool {
    word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

impl Pieces {
    /// `time_expected` decides what a run of digits such as `040506` is.
    fn read(text: &str, time_expected: bool) -> Result<Self, Problem> {
        let (mut pieces, mut scanner) = (Self::default(), Scanner(text));
        loop {
            scanner.skip_separators();
            match scanner.peek() {
                None => return Ok(pieces),
                Some(b'0'..=b'9') => pieces.read_digits(&mut scanner, time_expected)?,
                Some(b'+' | b'-') => set(&mut pieces.zone, Zone::Offset(read_offset(&mut scanner)?))?,
                Some(b'a'..=b'z' | b'A'..=b'Z') => pieces.read_word(&mut scanner)?,
                Some(_) => return Err(Problem::Syntax),
            }
        }
    }

    fn read_digits(&mut self, scanner: &mut Scanner, time_expected: bool) -> Result<(), Problem> {
        let (value, digits) = scanner.digits().ok_or(Problem::Syntax)?;
        if scanner.eat(':') {
            return set(&mut self.clock, scanner.clock(value).ok_or(Problem::Syntax)?);
        }
        let date_goes_on = scanner.0.starts_with(['-', '/']);
        if matches!(digits, 4 | 6) && (self.date.len() == 3 || time_expected && self.date.is_empty() && !date_goes_on) {
            let value = if digits == 4 { value * 100 } else { value };
            let micro = scanner.micros().unwrap_or(0);
            return set(
                &mut self.clock,
                Clock { hour: value / 10_000, minute: value / 100 % 100, second: value % 100, micro },
            );
        }
        if digits >= 6 && self.date.is_empty() && !date_goes_on {
            let fields = [(value / 100 % 100, 2), (value % 100, 2), (value / 10_000, digits - 4)];
            self.date.extend(fields.map(|(value, digits)| DateField::Number(value, digits)));
            return Ok(());
        }
        self.push_date_field(DateField::Number(value, digits), scanner)
    }

    fn push_date_field(&mut self, field: DateField, scanner: &mut Scanner) -> Result<(), Problem> {
        self.date.push(field);
        match self.date.len() {
            ..3 => scanner.0 = scanner.0.strip_prefix(['-', '/', '.']).unwrap_or(scanner.0),
            3 => {}
            _ => return Err(Problem::Syntax),
        }
        Ok(())
    }

    fn read_word(&mut self, scanner: &mut Scanner) -> Result<(), Problem> {
        let start = scanner.0;
        let word = scanner.take_while(u8::is_ascii_alphabetic);
        let is = |name: &str| word.eq_ignore_ascii_case(name);
        if is("t") || is("at") || is("on") || DAY_NAMES.iter().any(|name| abbreviates(word, name)) {
            Ok(())
        } else if let Some(index) = MONTH_NAMES.iter().position(|name| abbreviates(word, name)) {
            self.push_date_field(DateField::MonthName(index as i64 + 1), scanner)
        } else if is("am") || is("pm") {
            set(&mut self.afternoon, is("pm"))
        } else if is("ad") || is("bc") {
            set(&mut self.before_christ, is("bc"))
        } else if is("allballs") {
            self.implies_utc = true;
            set(&mut self.clock, Clock::default())
        } else if is("epoch") {
            let Civil { year, month, day } = Civil::from_days(UNIX_EPOCH_DAY);
            self.date.extend([year, month, day].map(|value| DateField::Number(value, 4)));
            set(&mut self.zone, Zone::Offset(0))
        } else if ["now", "today", "tomorrow", "yesterday"].into_iter().any(is) {
            // Reading text must give the same value on every replica, at every time.
            let error = Error::unsupported(format_args!("the date/time input \"{word}\""));
            Err(Problem::Other(error.with_hint("Use now() or current_date.")))
        } else {
            scanner.0 = start;
            let name = scanner.take_while(|byte| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte));
            let unknown = |error| if name.contains('/') { Problem::Other(error) } else { Problem::Syntax };
            set(&mut self.zone, Zone::Named(TimeZone::lookup(&name.to_ascii_lowercase()).map_err(unknown)?))
        }
    }

    /// Days since 2000-01-01.
    fn day(&self) -> Result<i64, Problem> {
        use DateField::{MonthName, Number};
        let (year, year_digits, month, day) = match self.date[..] {
            [Number(year, digits @ 3..), Number(month, _) | MonthName(month), Number(day, _)]
            | [Number(year, digits @ 3..), Number(day, _), MonthName(month)]
            | [MonthName(month), Number(year, digits @ 3..), Number(day, _)]
            | [Number(month, _) | MonthName(month), Number(day, _), Number(year, digits)]
            | [Number(day, _), MonthName(month), Number(year, digits)]
            | [Number(day, _), Number(year, digits), MonthName(month)] => (year, digits, month, day),
            _ => return Err(Problem::Syntax),
        };
        let year = match year {
            _ if year > i32::MAX.into() => return Err(Problem::FieldRange),
            1.. if self.before_christ == Some(true) => 1 - year,
            ..70 if year_digits <= 2 => year + 2000,
            _ if year_digits <= 2 => year + 1900,
            0 => return Err(Problem::FieldRange),
            _ => year,
        };
        match (Civil { year, month, day }) {
            civil if civil.exists() => Ok(civil.to_days()),
            Civil { month: 1..=12, day: 1..=31, .. } => Err(Problem::FieldRange),
            _ => Err(Problem::MonthOrDayRange),
        }
    }

    /// Microseconds since midnight, if a time was given.
    fn time(&self) -> Result<Option<i64>, Problem> {
        let Some(mut clock) = self.clock.or(self.afternoon.map(|_| Clock::default())) else { return Ok(None) };
        match self.afternoon {
            Some(_) if clock.hour > 12 => return Err(Problem::FieldRange),
            Some(afternoon) => clock.hour = clock.hour % 12 + if afternoon { 12 } else { 0 },
            None => {}
        }
        clock.time_of_day().map(Some).ok_or(Problem::FieldRange)
    }
}

/// Reads `+H`, `+HHMM`, `+HH:MM` or `+HH:MM:SS`.
fn read_offset(scanner: &mut Scanner) -> Result<i64, Problem> {
    let sign = scanner.sign();
    let clock = match scanner.digits().ok_or(Problem::Syntax)? {
        (hour, _) if scanner.eat(':') => scanner.clock(hour).ok_or(Problem::Syntax)?,
        (hour, ..=2) => Clock { hour, ..Clock::default() },
        (both, _) => Clock { hour: both / 100, minute: both % 100, ..Clock::default() },
    };
    match clock {
        Clock { hour: ..=MAX_OFFSET_HOURS, minute: ..60, second: ..60, micro: 0 } => {
            Ok(sign * ((clock.hour * 60 + clock.minute) * MICROS_PER_MINUTE + clock.second * MICROS_PER_SECOND))
        }
        _ => Err(Problem::OffsetRange),
    }
}
