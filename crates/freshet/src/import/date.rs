//! Dates as people write them: `31/01/2024`, `1.31.24`, `31-Jan-2024`, `January 31st, 2024`; perhaps with a time.

use freshet_value::{Arena, Datum, TimeZone, Type, text};

use super::number::is_digits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// 31/01/2024
    Dmy,
    /// 01/31/2024
    Mdy,
    /// 24/01/31
    Ymd,
    /// 45322, a spreadsheet's count of days
    Serial,
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// A year of two digits is in this century if it is less than this, as in SQL.
const CENTURY_PIVOT: u32 = 70;
/// Spares the search through long texts.
const MAX_BYTES: usize = 80;
const SERIAL_OF_2000: f64 = 36_526.0;
/// The year 10000.
const SERIAL_END: f64 = 2_958_466.0;

/// As SQL writes it: `YYYY-MM-DD`, and then any time. A year of four digits that comes first needs no `order`.
pub fn read(written: &str, order: DateOrder) -> Option<String> {
    let (first, mark, rest) = part(Some(written).filter(|it| it.len() <= MAX_BYTES)?)?;
    let (second, second_mark, rest) = part(rest)?;
    let (third, time) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit()).unwrap_or(rest.len()));
    let (year, month, day) = match (month_named(first), month_named(second)) {
        (Some(month), _) => (third, month, second),
        (_, Some(month)) if is_year(first) || (order == DateOrder::Ymd && !is_year(third)) => (first, month, third),
        (_, Some(month)) => (third, month, first),
        _ if mark != second_mark || !matches!(mark, "-" | "/" | "." | ". ") => return None,
        _ if is_year(first) => (first, second.parse().ok()?, third),
        // Such as version 1.2.10.
        _ if mark == "." && !is_year(third) && first.len() + second.len() < 4 => return None,
        _ => match order {
            DateOrder::Dmy => (third, second.parse().ok()?, first),
            DateOrder::Mdy => (third, first.parse().ok()?, second),
            DateOrder::Ymd | DateOrder::Serial => (first, second.parse().ok()?, third),
        },
    };
    let year = match (year.len(), year.parse::<u32>().ok()?) {
        (2, year) => year + if year < CENTURY_PIVOT { 2000 } else { 1900 },
        (4, year) => year,
        _ => return None,
    };
    let day = ["st", "nd", "rd", "th"].iter().find_map(|suffix| day.strip_suffix(suffix)).unwrap_or(day);
    let mut date = format!("{year:04}-{month:02}-{day:0>2}");
    if !time.is_empty() {
        date = format!("{date} {}", read_time(time.trim_start_matches(['T', ',', ' ']))?);
    }
    (is_digits(day) && day.len() <= 2 && is_valid(&date, &Type::TimestampTz)).then_some(date)
}

/// Whether it could be an ISO date with a year of two digits. With other marks than dashes, people put the year last.
pub fn is_short_iso(written: &str) -> bool {
    let is_short = matches!(written.as_bytes(), [_, _, b'-', b'0'..=b'9', _, b'-', ..]);
    is_short && read(written, DateOrder::Ymd).is_some()
}

/// Spreadsheets count from 1900, and take that for a leap year, so the days before March 1900 are left out.
pub fn read_serial(written: &str) -> Option<String> {
    let days = written.replace(',', ".").parse::<f64>().ok().filter(|days| (61.0..SERIAL_END).contains(days))?;
    let micros = ((days - SERIAL_OF_2000) * 86_400.0).round() as i64 * 1_000_000;
    Some(text::to_string(Datum::Timestamp(micros), &Type::Timestamp, &TimeZone::UTC))
}

/// Letters or digits, the marks after them, and the rest.
fn part(text: &str) -> Option<(&str, &str, &str)> {
    let (part, rest) = text.split_at(text.find(|it: char| !it.is_ascii_alphanumeric())?);
    let after = rest.trim_start_matches(['-', '/', '.', ',', ' ']);
    Some((part, &rest[..rest.len() - after.len()], after))
}

fn is_year(part: &str) -> bool {
    part.len() == 4 && is_digits(part)
}

fn month_named(word: &str) -> Option<usize> {
    let is_named = |name: &&str| name.get(..word.len().max(3)).is_some_and(|start| start.eq_ignore_ascii_case(word));
    MONTHS.iter().position(is_named).map(|place| place + 1)
}

/// Hours and minutes, and whatever follows. Newer systems put a narrow space before `PM`.
pub fn read_time(written: &str) -> Option<String> {
    let (hours, rest) = written.split_once(':')?;
    (is_digits(hours) && hours.len() <= 2 && is_digits(rest.get(..2)?))
        .then(|| written.replace(['\u{a0}', '\u{202f}'], " ").replace(',', "."))
}

pub fn has_zone(time: &str) -> bool {
    let rest = time.trim_start_matches(|it: char| it.is_ascii_digit() || ":. ".contains(it));
    !(rest.is_empty() || rest.eq_ignore_ascii_case("am") || rest.eq_ignore_ascii_case("pm"))
}

/// What follows the day in a date that [`read`] gave.
pub fn time_of(date: &str) -> Option<&str> {
    date.split_once(' ').map(|(_, time)| time)
}

/// A date that [`read`] gave, as a clock in UTC shows it.
pub fn in_utc(date: &str) -> Option<String> {
    let arena = Arena::new();
    let instant = text::parse(date, &Type::TimestampTz, &TimeZone::UTC, &arena).ok()?;
    Some(text::to_string(instant, &Type::Timestamp, &TimeZone::UTC))
}

pub fn is_valid(written: &str, ty: &Type) -> bool {
    text::parse(written, ty, &TimeZone::UTC, &Arena::new()).is_ok()
}
