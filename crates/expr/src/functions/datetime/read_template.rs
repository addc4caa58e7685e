//! Reads a date and a time by a template. Spacing and punctuation need not match, and missing fields take defaults.

use freshet_value::datetime::{self, Civil, Clock, DAY_NAMES, MICROS_PER_MINUTE, MICROS_PER_SECOND, MONTH_NAMES};
use freshet_value::{Error, Result, SqlState};

use super::overflow;
use super::template::{self, Keyword, Part, Piece, ROMAN_MONTHS, word_pair};

pub(super) struct Reading {
    pub day: i64,
    /// Microseconds since midnight.
    pub time: i64,
    /// Microseconds ahead of UTC, if the text says.
    pub offset: Option<i64>,
}

pub(super) fn read(text: &str, template: &str) -> Result<Reading> {
    let pieces = template::parse(template);
    let exact = matches!(pieces.first(), Some(Piece::Exact));
    let mut reader = Reader { rest: text, fields: Vec::new(), west: false };
    // Whether space has just been skipped, which then stands for the next literal.
    let mut spaced = false;
    for (index, &piece) in pieces.iter().enumerate() {
        let next = pieces.get(index + 1);
        match piece {
            _ if reader.rest.is_empty() => break,
            Piece::Keyword(keyword) => {
                reader.skip_space(exact);
                reader.read_keyword(keyword, next)?;
                spaced = reader.skip_space(exact);
            }
            Piece::Literal(literal) if spaced && literal.is_alphanumeric() => spaced = false,
            Piece::Literal(literal) => {
                let before_offset = matches!(next, Some(Piece::Keyword(Keyword { part: Part::OffsetHour, .. })));
                let is_skipped = |found: char| match found {
                    '+' | '-' if before_offset => false,
                    _ => exact || literal.is_alphanumeric() || !found.is_alphanumeric(),
                };
                reader.rest = reader.rest.strip_prefix(is_skipped).unwrap_or(reader.rest);
                spaced = false;
            }
            Piece::Exact => {}
        }
    }
    let out_of_range = || overflow(format!("date/time field value out of range: \"{text}\""));
    let (day, time) = (reader.day()?.ok_or_else(out_of_range)?, reader.time()?.ok_or_else(out_of_range)?);
    Ok(Reading { day, time, offset: reader.offset(text)? })
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_DATETIME_FORMAT, message)
}

/// How many digits a part has where nothing separates it from the next; `None` if it is not a number.
fn width(part: Part) -> Option<usize> {
    Some(match part {
        Part::Year(digits) | Part::IsoYear(digits) | Part::Fraction(digits) => digits,
        Part::Quarter | Part::WeekOfMonth | Part::Weekday | Part::IsoWeekday | Part::YearWithComma => 1,
        Part::DayOfYear | Part::IsoDayOfYear => 3,
        Part::SecondOfDay => 5,
        Part::JulianDay => 7,
        Part::Meridiem { .. } | Part::Era { .. } | Part::MonthName { .. } | Part::DayName { .. } => return None,
        Part::RomanMonth | Part::ZoneName | Part::Offset | Part::OffsetHour => return None,
        _ => 2,
    })
}

/// Whether some date has this value for the part.
fn is_plausible(part: Part, value: i64) -> bool {
    match part {
        YEAR | ISO_YEAR | Part::Century => true,
        Part::Weekday | Part::IsoWeekday => (1..=7).contains(&value),
        _ => value >= 0,
    }
}

// Each field is kept under one part, however the template spelled it.
const YEAR: Part = Part::Year(4);
const ISO_YEAR: Part = Part::IsoYear(4);
const MICROS: Part = Part::Fraction(6);
const AFTERNOON: Part = Part::Meridiem { dotted: false };
const BEFORE_CHRIST: Part = Part::Era { dotted: false };

struct Reader<'a> {
    rest: &'a str,
    fields: Vec<(Part, i64)>,
    /// The sign of the offset, which an hour of zero could not carry.
    west: bool,
}

impl Reader<'_> {
    /// Whether there was any.
    fn skip_space(&mut self, exact: bool) -> bool {
        let length = self.rest.len();
        if !exact {
            self.rest = self.rest.trim_ascii_start();
        }
        self.rest.len() < length
    }

    fn get(&self, part: Part) -> Option<i64> {
        self.fields.iter().find(|field| field.0 == part).map(|field| field.1)
    }

    fn read_keyword(&mut self, keyword: Keyword, next: Option<&Piece>) -> Result<()> {
        let digits_follow = match next {
            Some(Piece::Keyword(next)) => width(next.part).is_some(),
            Some(Piece::Literal(literal)) => literal.is_ascii_digit(),
            _ => false,
        };
        let limit = width(keyword.part).filter(|_| digits_follow && !keyword.unpadded && keyword.ordinal.is_none());
        let (part, value) = self.read_field(keyword, limit)?;
        if keyword.ordinal.is_some() {
            self.rest = self.rest.get(2..).unwrap_or("");
        }
        match self.get(part) {
            None => self.fields.push((part, value)),
            Some(earlier) if earlier == value => {}
            Some(_) => {
                return Err(invalid(format!(
                    "conflicting values for \"{}\" field in formatting string",
                    keyword.spelling
                )));
            }
        }
        Ok(())
    }

    fn read_field(&mut self, keyword: Keyword, limit: Option<usize>) -> Result<(Part, i64)> {
        let shorten = |name: &'static str, short| if short { &name[..3] } else { name };
        Ok(match keyword.part {
            Part::Meridiem { .. } => (AFTERNOON, self.word(keyword, &word_pair(keyword.part))?),
            Part::Era { .. } => (BEFORE_CHRIST, self.word(keyword, &word_pair(keyword.part))?),
            Part::MonthName { short } => {
                (Part::Month, 1 + self.word(keyword, &MONTH_NAMES.map(|name| shorten(name, short)))?)
            }
            Part::RomanMonth => (Part::Month, 1 + self.word(keyword, &ROMAN_MONTHS)?),
            Part::DayName { short } => {
                (Part::Weekday, 1 + self.word(keyword, &DAY_NAMES.map(|name| shorten(name, short)))?)
            }
            Part::ZoneName | Part::Offset => {
                return Err(Error::unsupported(format_args!("reading the formatting field \"{}\"", keyword.spelling)));
            }
            Part::OffsetHour => {
                self.west = self.rest.starts_with('-');
                self.rest = self.rest.strip_prefix(['+', '-']).unwrap_or(self.rest);
                (Part::OffsetHour, self.number(keyword, Some(2))?.0)
            }
            Part::YearWithComma => {
                let thousands = self.number(keyword, None)?.0;
                self.rest = self.rest.strip_prefix(',').unwrap_or(self.rest);
                (YEAR, thousands * 1000 + self.number(keyword, Some(3))?.0)
            }
            Part::Year(width) => (YEAR, self.year(keyword, limit, width)?),
            Part::IsoYear(width) => (ISO_YEAR, self.year(keyword, limit, width)?),
            Part::Fraction(width) => {
                let (value, digits) = self.number(keyword, limit)?;
                (MICROS, value * 10_i64.pow(6 - digits.min(width) as u32))
            }
            part => (part, self.number(keyword, limit)?.0),
        })
    }

    /// A year of fewer than four digits, where the template expects that, is the one nearest to 2020.
    fn year(&mut self, keyword: Keyword, limit: Option<usize>, width: usize) -> Result<i64> {
        let (year, digits) = self.number(keyword, limit)?;
        Ok(match year {
            _ if width == 4 || digits >= 4 => year,
            70..100 => year + 1900,
            520.. => year + 1000,
            _ => year + 2000,
        })
    }

    /// Takes a number of at most `limit` digits, and gives it with its length.
    fn number(&mut self, keyword: Keyword, limit: Option<usize>) -> Result<(i64, usize)> {
        let sign = usize::from(self.rest.starts_with(['+', '-']));
        let digits = self.rest[sign..].bytes().take(limit.unwrap_or(usize::MAX)).take_while(u8::is_ascii_digit).count();
        if digits == 0 {
            return Err(self.invalid_value(keyword).with_detail("Value must be an integer."));
        }
        let (number, rest) = self.rest.split_at(sign + digits);
        self.rest = rest;
        let too_large = |_| overflow(format!("value for \"{}\" in source string is out of range", keyword.spelling));
        Ok((number.parse::<i32>().map_err(too_large)?.into(), digits))
    }

    /// Takes the longest of `words` that the text starts with, and gives its index.
    fn word(&mut self, keyword: Keyword, words: &[&str]) -> Result<i64> {
        let is_next = |word: &str| self.rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        let found = words.iter().zip(0..).filter(|(word, _)| is_next(word)).max_by_key(|(word, _)| word.len());
        let (word, index) = found.ok_or_else(|| self.invalid_value(keyword))?;
        self.rest = &self.rest[word.len()..];
        Ok(index)
    }

    fn invalid_value(&self, keyword: Keyword) -> Error {
        let found = self.rest.split(' ').next().unwrap_or("");
        let found: String = found.chars().take(width(keyword.part).unwrap_or(usize::MAX)).collect();
        invalid(format!("invalid value \"{found}\" for \"{}\"", keyword.spelling))
    }

    /// `None` if a field is out of range.
    fn day(&self) -> Result<Option<i64>> {
        let any_given = |parts: &[Part]| parts.iter().any(|&part| self.get(part).is_some());
        let is_iso = any_given(&[ISO_YEAR, Part::IsoWeek, Part::IsoWeekday, Part::IsoDayOfYear]);
        if is_iso && any_given(&[YEAR, Part::Month, Part::Day, Part::DayOfYear, Part::WeekOfYear]) {
            return Err(invalid("invalid combination of date conventions")
                .with_hint("Give either ISO week fields or calendar fields."));
        } else if self.fields.iter().any(|&(part, value)| !is_plausible(part, value)) {
            return Ok(None);
        } else if let Some(julian) = self.get(Part::JulianDay) {
            return Ok(Some(julian + datetime::FIRST_DAY));
        }
        let year = match (self.get(YEAR).or(self.get(ISO_YEAR)), self.get(Part::Century)) {
            (Some(year), Some(century)) => (century - 1) * 100 + (year - 1).rem_euclid(100) + 1,
            (None, Some(century)) => (century - 1) * 100 + 1,
            (year, None) => year.unwrap_or(0),
        };
        let year = if self.get(BEFORE_CHRIST) == Some(1) { -year } else { year };
        let year = year + i64::from(year < 0);
        let after_first = |part| self.get(part).map(|count| count.max(1) - 1);
        if is_iso {
            let weekday = after_first(Part::IsoWeekday).or(self.get(Part::Weekday).map(|day| (day + 5) % 7));
            let by_week = after_first(Part::IsoWeek).unwrap_or(0) * 7 + weekday.unwrap_or(0);
            return Ok(Some(datetime::iso_year_start(year) + after_first(Part::IsoDayOfYear).unwrap_or(by_week)));
        }
        if let Some(days) = after_first(Part::DayOfYear).or(after_first(Part::WeekOfYear).map(|weeks| weeks * 7)) {
            let day = Civil { year, month: 1, day: 1 + days }.to_days();
            return Ok((Civil::from_days(day).year == year).then_some(day));
        }
        let day = after_first(Part::Day).or(after_first(Part::WeekOfMonth).map(|weeks| weeks * 7)).unwrap_or(0) + 1;
        let civil = Civil { year, month: after_first(Part::Month).unwrap_or(0) + 1, day };
        Ok(civil.exists().then(|| civil.to_days()))
    }

    /// `None` if a field is out of range.
    fn time(&self) -> Result<Option<i64>> {
        let base = Clock::from_micros(self.get(Part::SecondOfDay).unwrap_or(0) * MICROS_PER_SECOND);
        let mut hour = self.get(Part::Hour12).or(self.get(Part::Hour24)).unwrap_or(base.hour);
        if self.get(Part::Hour12).or(self.get(AFTERNOON)).is_some() {
            if !(1..=12).contains(&hour) {
                return Err(invalid(format!("hour \"{hour}\" is invalid for the 12-hour clock"))
                    .with_hint("Read hours beyond 12 with HH24."));
            }
            hour = hour % 12 + 12 * self.get(AFTERNOON).unwrap_or(0);
        }
        let (minute, second) =
            (self.get(Part::Minute).unwrap_or(base.minute), self.get(Part::Second).unwrap_or(base.second));
        let micro = self.get(MICROS).unwrap_or(0);
        Ok(Clock { hour, minute, second, micro }
            .time_of_day()
            .filter(|_| hour < 24 && second < 60 && micro < MICROS_PER_SECOND))
    }

    fn offset(&self, text: &str) -> Result<Option<i64>> {
        let (hours, minutes) = (self.get(Part::OffsetHour), self.get(Part::OffsetMinute));
        let (hour, minute) = (hours.unwrap_or(0), minutes.unwrap_or(0));
        if !(0..16).contains(&hour) || !(0..60).contains(&minute) {
            let message = format!("time zone displacement out of range: \"{text}\"");
            return Err(Error::new(SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE, message));
        }
        Ok(hours.or(minutes).map(|_| (hour * 60 + minute) * MICROS_PER_MINUTE * if self.west { -1 } else { 1 }))
    }
}
