//! Reads a date and a time by a template. Spacing and punctuation need not match, and missing fields take defaults.

use freshet_value::datetime::{self, Civil, Clock, DAY_NAMES, MICROS_PER_MINUTE, MICROS_PER_SECOND, MONTH_NAMES};
use freshet_value::{Error, Result, SqlState};

use super::overflow;
use super::template::{self, Keyword, Part, Piece, ROMAN_MONTHS, word_pair};

pub(crate) struct Reading {
    pub day: i64,
    /// Microseconds since midnight.
    pub time: i64,
    /// Microseconds ahead of UTC, if the text says.
    pub offset: Option<i64>,
    /// The decimals of a second that `FF1` to `FF6` keep.
    pub digits: Option<i64>,
}

pub(super) fn read(text: &str, template: &str) -> Result<Reading> {
    let pieces = template::parse(template);
    let mut reader = Reader { text, rest: text, ..Reader::default() };
    for (index, &piece) in pieces.iter().enumerate() {
        if reader.rest.is_empty() {
            break;
        } else if matches!(piece, Piece::Keyword(_)) || index == 0 && !matches!(piece, Piece::Exact) {
            reader.skip_space();
        }
        match piece {
            Piece::Keyword(keyword) => {
                reader.read_keyword(keyword, pieces.get(index + 1))?;
                reader.surplus = 0;
                reader.skip_space();
            }
            Piece::Exact => reader.is_exact = true,
            Piece::Separator(_) if !reader.is_exact => match reader.rest.strip_prefix(template::is_separator) {
                Some(rest) => reader.rest = rest,
                None => reader.surplus -= 1,
            },
            Piece::Literal(_) if !reader.is_exact && reader.surplus > 0 => reader.surplus -= 1,
            Piece::Separator(_) | Piece::Literal(_) => reader.skip_character(),
        }
    }
    reader.finish()
}

/// A template as the SQL standard has them, which the text must match in every character.
pub(crate) struct Template<'t>(Vec<Piece<'t>>);

impl<'t> Template<'t> {
    pub fn new(template: &'t str) -> Result<Self> {
        let pieces = template::parse(template);
        match pieces.iter().find(|piece| matches!(piece, Piece::Separator(mark) if !"-./,':; ".contains(*mark))) {
            Some(Piece::Separator(mark)) => Err(invalid(format!("invalid datetime format separator: \"{mark}\""))),
            _ => Ok(Self(pieces)),
        }
    }

    /// Whether it has fields of a date, of a time and of a zone.
    pub fn kinds(&self) -> [bool; 3] {
        let mut kinds = [false; 3];
        for piece in &self.0 {
            let Piece::Keyword(keyword) = piece else { continue };
            kinds[match keyword.part {
                Part::Hour24 | Part::Hour12 | Part::Minute | Part::Second | Part::SecondOfDay => 1,
                Part::Fraction(_) | Part::Meridiem { .. } => 1,
                Part::ZoneName | Part::Offset | Part::OffsetHour | Part::OffsetMinute => 2,
                _ => 0,
            }] = true;
        }
        kinds
    }

    pub fn read(&self, text: &str) -> Result<Reading> {
        let mut reader = Reader { text, rest: text, is_exact: true, ..Reader::default() };
        for (index, piece) in self.0.iter().enumerate() {
            match *piece {
                _ if reader.rest.is_empty() => return Err(invalid("input string is too short for datetime format")),
                Piece::Keyword(keyword) => reader.read_keyword(keyword, self.0.get(index + 1))?,
                Piece::Separator(mark) | Piece::Literal(mark) => {
                    let unmatched = || invalid(format!("unmatched format character \"{mark}\""));
                    reader.rest = reader.rest.strip_prefix(mark).ok_or_else(unmatched)?;
                }
                Piece::Exact => {}
            }
        }
        if !reader.rest.trim_ascii().is_empty() {
            return Err(invalid("trailing characters remain in input string after datetime format"));
        }
        reader.finish()
    }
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
        Part::SecondOfDay => 4,
        Part::JulianDay => 1,
        Part::Meridiem { .. } | Part::Era { .. } | Part::MonthName { .. } | Part::DayName { .. } => return None,
        Part::RomanMonth | Part::ZoneName | Part::Offset | Part::OffsetHour => return None,
        _ => 2,
    })
}

// Each field is kept under one part, however the template spelled it.
const YEAR: Part = Part::Year(4);
const MILLIS: Part = Part::Fraction(3);
const MICROS: Part = Part::Fraction(6);
const AFTERNOON: Part = Part::Meridiem { dotted: false };
const BEFORE_CHRIST: Part = Part::Era { dotted: false };

/// Whether a part belongs to ISO's weeks or to the calendar, which cannot be mixed.
fn is_iso(part: Part) -> Option<bool> {
    match part {
        Part::IsoYear(_) | Part::IsoWeek | Part::IsoWeekday | Part::IsoDayOfYear => Some(true),
        Part::Year(_) | Part::YearWithComma | Part::Month | Part::MonthName { .. } | Part::RomanMonth => Some(false),
        Part::WeekOfYear | Part::WeekOfMonth | Part::Day | Part::DayOfYear | Part::Weekday => Some(false),
        _ => None,
    }
}

#[derive(Default)]
struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
    /// After `FX`, each character of the template stands for one of the text.
    is_exact: bool,
    /// How many more characters of the text than of the template have been skipped since the last field.
    surplus: i64,
    /// A field that is zero counts as not given.
    fields: Vec<(Part, i64)>,
    is_iso: Option<bool>,
    has_twelve_hours: bool,
    /// Whether the year leaves room for a century.
    is_year_short: bool,
    second_digits: Option<i64>,
    /// The sign of the offset, if there is one.
    offset_sign: Option<i64>,
}

impl Reader<'_> {
    fn finish(&self) -> Result<Reading> {
        let out_of_range = || overflow(format!("date/time field value out of range: \"{}\"", self.text));
        let (time, day) = (self.time()?.ok_or_else(out_of_range)?, self.day()?.ok_or_else(out_of_range)?);
        Ok(Reading { day, time, offset: self.offset()?, digits: self.second_digits })
    }

    fn skip_space(&mut self) {
        if !self.is_exact {
            let rest = self.rest.trim_ascii_start();
            self.surplus += (self.rest.len() - rest.len()) as i64;
            self.rest = rest;
        }
    }

    fn skip_character(&mut self) {
        self.rest = self.rest.strip_prefix(|_| true).unwrap_or("");
    }

    fn get(&self, part: Part) -> Option<i64> {
        self.fields.iter().find(|field| field.0 == part).map(|field| field.1)
    }

    fn read_keyword(&mut self, keyword: Keyword, next: Option<&Piece>) -> Result<()> {
        if is_iso(keyword.part).is_some_and(|is_iso| *self.is_iso.get_or_insert(is_iso) != is_iso) {
            return Err(invalid("invalid combination of date conventions")
                .with_hint("Give either ISO week fields or calendar fields."));
        }
        let digits_follow = match next {
            Some(Piece::Keyword(next)) => width(next.part).is_some(),
            Some(Piece::Literal(literal)) => literal.is_ascii_digit(),
            _ => false,
        };
        let is_packed = digits_follow && !keyword.unpadded && keyword.ordinal.is_none();
        let (part, value) = self.read_field(keyword, is_packed.then(|| width(keyword.part).unwrap_or(2)))?;
        if keyword.ordinal.is_some() && width(keyword.part).is_some_and(|_| keyword.part != Part::OffsetMinute) {
            (0.."th".len()).for_each(|_| self.skip_character());
        }
        match self.get(part) {
            None if value != 0 && part != Part::Quarter => self.fields.push((part, value)),
            Some(earlier) if earlier != value => {
                return Err(invalid(format!(
                    "conflicting values for \"{}\" field in formatting string",
                    keyword.spelling
                )));
            }
            _ => {}
        }
        Ok(())
    }

    fn read_field(&mut self, keyword: Keyword, limit: Option<usize>) -> Result<(Part, i64)> {
        let shorten = |name: &'static str, short| if short { &name[..3] } else { name };
        self.has_twelve_hours |= matches!(keyword.part, Part::Meridiem { .. } | Part::Hour12);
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
                // A minus that was skipped as a separator which the template has no place for is the sign.
                let is_after_minus = self.surplus > 0 && self.text[..self.text.len() - self.rest.len()].ends_with('-');
                let unsigned = self.rest.strip_prefix(['+', '-', ' ']);
                let is_west = if unsigned.is_some() { self.rest.starts_with('-') } else { is_after_minus };
                (self.offset_sign, self.rest) = (Some(if is_west { -1 } else { 1 }), unsigned.unwrap_or(self.rest));
                (Part::OffsetHour, self.number(keyword, limit)?.0)
            }
            Part::OffsetMinute => {
                self.offset_sign.get_or_insert(1);
                (Part::OffsetMinute, self.number(keyword, limit)?.0)
            }
            Part::YearWithComma => {
                let thousands = self.number(keyword, None)?.0;
                self.rest = self.rest.strip_prefix(',').ok_or_else(|| self.invalid_value(keyword))?;
                let digits = self.rest.bytes().take(3).take_while(u8::is_ascii_digit).count();
                self.is_year_short = false;
                (YEAR, thousands * 1000 + self.number(keyword, Some(digits))?.0)
            }
            Part::Year(width) | Part::IsoYear(width) => (YEAR, self.year(keyword, limit, width)?),
            Part::Fraction(width) => {
                let (value, digits) = self.number(keyword, limit)?;
                let is_spelled = |start: &str| keyword.spelling[..2].eq_ignore_ascii_case(start);
                if is_spelled("FF") {
                    self.second_digits = Some(width as i64);
                }
                let (part, places) = if is_spelled("MS") { (MILLIS, 3_usize) } else { (MICROS, 6) };
                (part, value * 10_i64.pow(places.saturating_sub(digits) as u32))
            }
            Part::IsoWeekday => {
                let day = self.number(keyword, limit)?.0;
                (Part::Weekday, if day >= 7 { 1 } else { day + 1 })
            }
            Part::Hour12 => (Part::Hour24, self.number(keyword, limit)?.0),
            Part::IsoWeek => (Part::WeekOfYear, self.number(keyword, limit)?.0),
            Part::IsoDayOfYear => (Part::DayOfYear, self.number(keyword, limit)?.0),
            part => (part, self.number(keyword, limit)?.0),
        })
    }

    /// A year of fewer than four digits, where the template expects that, is the one nearest to 2020.
    fn year(&mut self, keyword: Keyword, limit: Option<usize>, width: usize) -> Result<i64> {
        let (year, digits) = self.number(keyword, limit)?;
        self.is_year_short = width <= 2;
        Ok(match year {
            _ if width == 4 || digits >= 4 => year,
            70..100 => year + 1900,
            520.. => year + 1000,
            _ => year + 2000,
        })
    }

    /// Takes a number, which must fill `limit` characters if there is one, and gives it with the length taken.
    fn number(&mut self, keyword: Keyword, limit: Option<usize>) -> Result<(i64, usize)> {
        let before = self.rest.len();
        self.rest = self.rest.trim_ascii_start();
        let sign = usize::from(self.rest.starts_with(['+', '-']));
        let digits =
            self.rest.bytes().take(limit.unwrap_or(usize::MAX)).skip(sign).take_while(u8::is_ascii_digit).count();
        if limit.is_some_and(|limit| self.rest.len() < limit) {
            let message = format!("source string too short for \"{}\" formatting field", keyword.spelling);
            return Err(invalid(message).with_hint("If the fields are not of fixed width, put FM before them."));
        } else if digits == 0 || limit.is_some_and(|limit| sign + digits < limit) {
            return Err(self.invalid_value(keyword).with_detail("Value must be an integer that fills the field."));
        }
        let (number, rest) = self.rest.split_at(sign + digits);
        self.rest = rest;
        let too_large = |_| overflow(format!("value for \"{}\" in source string is out of range", keyword.spelling));
        Ok((number.parse::<i32>().map_err(too_large)?.into(), before - rest.len()))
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

    /// The year, counting 1 BC as 0.
    fn full_year(&self) -> Option<i64> {
        let era = if self.get(BEFORE_CHRIST).is_some() { -1 } else { 1 };
        let (year, century) = (self.get(YEAR), self.get(Part::Century).map(|century| century * era));
        let year = match (year, century) {
            (Some(year), Some(century)) if self.is_year_short && year % 100 != 0 => {
                (century - century.signum()) * 100 + year % 100 * century.signum()
            }
            (Some(_), Some(century)) if self.is_year_short => century * 100,
            (Some(year), _) => year * era,
            (None, Some(century @ 1..)) => century * 100 - 99,
            (None, century) => century? * 100,
        };
        Some(year + i64::from(year < 0))
    }

    /// `None` if a field is out of range. Where fields contradict each other, the month and its day win.
    fn day(&self) -> Result<Option<i64>> {
        let mut civil = match self.get(Part::JulianDay) {
            Some(julian) => Civil::from_days(julian + datetime::FIRST_DAY),
            None => Civil { year: self.full_year().unwrap_or(0), month: 1, day: 1 },
        };
        let is_iso = self.is_iso == Some(true);
        let first_of_week = |part| self.get(part).map(|week| (week - 1) * 7 + 1);
        let mut day_of_year = self.get(Part::DayOfYear);
        match first_of_week(Part::WeekOfYear) {
            Some(monday) if is_iso => {
                let weekday = self.get(Part::Weekday).map_or(0, |day| if day > 1 { day - 2 } else { 6 });
                civil = Civil::from_days(datetime::iso_year_start(civil.year) + monday - 1 + weekday);
            }
            first => day_of_year = first.or(day_of_year),
        }
        civil.day = first_of_week(Part::WeekOfMonth).or(self.get(Part::Day)).unwrap_or(civil.day);
        civil.month = self.get(Part::Month).unwrap_or(civil.month);
        if let Some(day) = day_of_year.filter(|_| civil.month <= 1 || civil.day <= 1) {
            if civil.year == 0 && self.get(BEFORE_CHRIST).is_none() {
                return Err(invalid("cannot calculate day of year without year information"));
            } else if is_iso {
                return Ok(Some(datetime::iso_year_start(civil.year) + day - 1));
            }
            let counted = Civil::from_days(Civil { month: 1, day, ..civil }.to_days());
            if counted.year != civil.year {
                return Ok(None);
            }
            civil.month = if civil.month <= 1 { counted.month } else { civil.month };
            civil.day = if civil.day <= 1 { counted.day } else { civil.day };
        }
        Ok(civil.exists().then(|| civil.to_days()))
    }

    /// `None` if a field is out of range.
    fn time(&self) -> Result<Option<i64>> {
        let count = |part| self.get(part).unwrap_or(0);
        let base = Clock::from_micros(count(Part::SecondOfDay) * MICROS_PER_SECOND);
        let mut hour = self.get(Part::Hour24).unwrap_or(base.hour);
        if self.has_twelve_hours {
            if !(1..=12).contains(&hour) {
                return Err(invalid(format!("hour \"{hour}\" is invalid for the 12-hour clock"))
                    .with_hint("Read hours beyond 12 with HH24."));
            }
            hour = hour % 12 + 12 * count(AFTERNOON);
        }
        let (minute, second) =
            (self.get(Part::Minute).unwrap_or(base.minute), self.get(Part::Second).unwrap_or(base.second));
        let micro = count(MILLIS) * 1000 + count(MICROS);
        Ok(Clock { hour, minute, second, micro }
            .time_of_day()
            .filter(|_| hour < 24 && second < 60 && micro < MICROS_PER_SECOND))
    }

    fn offset(&self) -> Result<Option<i64>> {
        let [hour, minute] = [Part::OffsetHour, Part::OffsetMinute].map(|part| self.get(part).unwrap_or(0));
        if !(0..16).contains(&hour) || !(0..60).contains(&minute) {
            let message = format!("time zone displacement out of range: \"{}\"", self.text);
            return Err(Error::new(SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE, message));
        }
        Ok(self.offset_sign.map(|sign| sign * (hour * 60 + minute) * MICROS_PER_MINUTE))
    }
}
