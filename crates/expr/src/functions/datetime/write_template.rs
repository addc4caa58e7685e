//! Writes a timestamp or an interval by a template.

use freshet_value::datetime::{self, Civil, Clock, DAY_NAMES, DAYS_PER_MONTH, MONTH_NAMES};
use freshet_value::{Error, Interval, Result, SqlState, TimeZone};

use super::fields::period;
use super::template::{self, Keyword, Part, Piece, ROMAN_MONTHS, ordinal_suffix, word_pair};

/// The fields that a template can ask for.
pub(super) struct Moment {
    civil: Civil,
    clock: Clock,
    /// `None` for an interval, which is nowhere in the calendar.
    day: Option<i64>,
    offset: i64,
    zone_name: String,
}

/// A value, and the width to which it is padded.
enum Shown<'a> {
    Number(i64, usize),
    Word(&'a str, usize),
    Text(String),
}

impl Moment {
    pub(super) fn of_timestamp(timestamp: i64, zone: Option<&TimeZone>) -> Self {
        let offset = zone.map_or(0, |zone| zone.offset_at(timestamp));
        let (day, time) = datetime::split(timestamp + offset);
        let zone_name = zone.map(|zone| zone.abbreviation_at(timestamp)).unwrap_or_default();
        Self { civil: Civil::from_days(day), clock: Clock::from_micros(time), day: Some(day), offset, zone_name }
    }

    pub(super) fn of_interval(Interval { months, days, micros }: Interval) -> Self {
        let civil = Civil { year: (months / 12).into(), month: (months % 12).into(), day: days.into() };
        Self { civil, clock: Clock::from_micros(micros), day: None, offset: 0, zone_name: String::new() }
    }

    pub(super) fn write(&self, template: &str) -> Result<String> {
        let mut out = String::new();
        for piece in template::parse(template) {
            match piece {
                Piece::Keyword(keyword) => self.write_keyword(keyword, &mut out)?,
                Piece::Literal(character) => out.push(character),
                Piece::Exact => {}
            }
        }
        Ok(out)
    }

    fn write_keyword(&self, keyword: Keyword, out: &mut String) -> Result<()> {
        let padded = |width| if keyword.unpadded { 0 } else { width };
        match self.show(keyword.part, padded(2))? {
            Shown::Number(value, width) => {
                let digits = format!("{value:0width$}", width = padded(width + usize::from(value < 0)));
                out.push_str(&digits);
                out.extend(keyword.ordinal.map(|case| case.apply(ordinal_suffix(&digits))));
            }
            Shown::Word(word, width) => {
                out.push_str(&format!("{:width$}", keyword.case.apply(word), width = padded(width)))
            }
            Shown::Text(text) => out.push_str(&text),
        }
        Ok(())
    }

    fn day(&self) -> Result<i64> {
        self.day.ok_or_else(|| {
            Error::new(SqlState::INVALID_DATETIME_FORMAT, "invalid format specification for an interval value")
                .with_hint("Intervals are not tied to specific calendar dates.")
        })
    }

    /// Shows the last `digits` of a year; four stands for all of them.
    fn year(&self, year: i64, digits: usize) -> Shown<'_> {
        let year = if self.day.is_some() { period(year, 1).abs() } else { year };
        Shown::Number(if digits == 4 { year } else { year % 10_i64.pow(digits as u32) }, digits)
    }

    fn show(&self, part: Part, offset_hour_width: usize) -> Result<Shown<'_>> {
        use Shown::{Number, Text, Word};
        let (Self { civil, clock, .. }, offset) = (self, Clock::from_micros(self.offset.abs()));
        let sign = if self.offset < 0 { '-' } else { '+' };
        let name = |name: &'static str, short| if short { Word(&name[..3], 0) } else { Word(name, "September".len()) };
        let day_of_year = || match self.day {
            Some(_) => civil.day_of_year(),
            None => (civil.year * 12 + civil.month) * DAYS_PER_MONTH + civil.day,
        };
        Ok(match part {
            Part::Hour24 => Number(clock.hour, 2),
            Part::Hour12 => Number(if clock.hour % 12 == 0 { 12 } else { clock.hour % 12 }, 2),
            Part::Minute => Number(clock.minute, 2),
            Part::Second => Number(clock.second, 2),
            Part::SecondOfDay => Number((clock.hour * 60 + clock.minute) * 60 + clock.second, 0),
            Part::Fraction(digits) => Text(format!("{:0digits$}", clock.micro / 10_i64.pow(6 - digits as u32))),
            Part::Meridiem { .. } => Word(word_pair(part)[usize::from(clock.hour % 24 >= 12)], 0),
            Part::Year(digits) => self.year(civil.year, digits),
            Part::YearWithComma => Text(format!("{},{:03}", civil.year_of_era() / 1000, civil.year_of_era() % 1000)),
            Part::IsoYear(digits) => self.year(datetime::iso_week(self.day()?).0, digits),
            Part::Era { .. } => Word(word_pair(part)[usize::from(Civil::from_days(self.day()?).year <= 0)], 0),
            Part::Century => Number(if self.day.is_some() { period(civil.year, 100) } else { civil.year / 100 }, 2),
            Part::Quarter => Number((civil.month + 2) / 3, 0),
            Part::Month => Number(civil.month, 2),
            Part::MonthName { short } => name(MONTH_NAMES[Civil::from_days(self.day()?).month as usize - 1], short),
            Part::RomanMonth => Word(ROMAN_MONTHS[(civil.month - 1).rem_euclid(12) as usize], "VIII".len()),
            Part::WeekOfYear => Number((day_of_year() - 1) / 7 + 1, 2),
            Part::IsoWeek => Number(datetime::iso_week(self.day()?).1, 2),
            Part::WeekOfMonth => Number((civil.day - 1) / 7 + 1, 0),
            Part::Day => Number(civil.day, 2),
            Part::DayName { short } => name(DAY_NAMES[datetime::weekday(self.day()?) as usize], short),
            Part::DayOfYear => Number(day_of_year(), 3),
            Part::IsoDayOfYear => {
                Number(self.day()? - datetime::iso_year_start(datetime::iso_week(self.day()?).0) + 1, 3)
            }
            Part::Weekday => Number(datetime::weekday(self.day()?) + 1, 0),
            Part::IsoWeekday => Number(datetime::weekday(self.day()? - 1) + 1, 0),
            Part::JulianDay => Number(self.day()? - datetime::FIRST_DAY, 0),
            Part::ZoneName => Word(&self.zone_name, 0),
            Part::Offset if offset.minute != 0 => {
                Text(format!("{sign}{:0offset_hour_width$}:{:02}", offset.hour, offset.minute))
            }
            Part::Offset | Part::OffsetHour => Text(format!("{sign}{:0offset_hour_width$}", offset.hour)),
            Part::OffsetMinute => Number(offset.minute, 2),
        })
    }
}
