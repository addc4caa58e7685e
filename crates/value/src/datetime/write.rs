//! Dates, times and intervals as text, in PostgreSQL's default styles.

use std::fmt;

use super::{Civil, Clock, Interval, MICROS_PER_HOUR, MICROS_PER_SECOND, TimeZone, is_finite, is_finite_date, split};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// `2024-01-31 12:00:00+01`
    Sql,
    /// `2024-01-31T12:00:00+01:00`
    Json,
}

pub(crate) fn write_date(days: i32, out: &mut Vec<u8>) {
    if is_finite_date(days) { write_day(days.into(), out, |_| ()) } else { write_infinity(days < 0, out) }
}

/// Writes the local time and its offset if there is a `zone`.
pub(crate) fn write_timestamp(timestamp: i64, zone: Option<&TimeZone>, style: Style, out: &mut Vec<u8>) {
    if !is_finite(timestamp) {
        return write_infinity(timestamp < 0, out);
    }
    let offset = zone.map(|zone| zone.offset_at(timestamp));
    let (day, time) = split(timestamp.saturating_add(offset.unwrap_or(0)));
    write_day(day, out, |out| {
        out.push(if style == Style::Json { b'T' } else { b' ' });
        write_time(time.unsigned_abs(), out);
        if let Some(offset) = offset {
            write_offset(offset, style, out);
        }
    });
}

fn write_infinity(negative: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if negative { b"-infinity" } else { b"infinity" });
}

/// The era comes last of all, so the caller writes its part `before_era`.
fn write_day(days: i64, out: &mut Vec<u8>, before_era: impl FnOnce(&mut Vec<u8>)) {
    let civil = Civil::from_days(days);
    write_padded(civil.year_of_era(), 4, out);
    write_field(b'-', civil.month, out);
    write_field(b'-', civil.day, out);
    before_era(out);
    if civil.year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

/// Writes `HH:MM:SS`, and as much of a fraction as there is.
pub(crate) fn write_time(micros: u64, out: &mut Vec<u8>) {
    write_padded((micros / MICROS_PER_HOUR as u64) as i64, 2, out);
    let clock = Clock::from_micros((micros % MICROS_PER_HOUR as u64) as i64);
    write_field(b':', clock.minute, out);
    write_field(b':', clock.second, out);
    if clock.micro != 0 {
        out.push(b'.');
        write_padded(clock.micro, MICROS_PER_SECOND.ilog10() as usize, out);
        while out.ends_with(b"0") {
            out.pop();
        }
    }
}

pub(super) fn write_offset(micros: i64, style: Style, out: &mut Vec<u8>) {
    let clock = Clock::from_micros(micros.abs());
    out.push(if micros < 0 { b'-' } else { b'+' });
    write_padded(clock.hour, 2, out);
    if clock.minute != 0 || clock.second != 0 || style == Style::Json {
        write_field(b':', clock.minute, out);
    }
    if clock.second != 0 {
        write_field(b':', clock.second, out);
    }
}

fn write_field(separator: u8, value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(&[separator, b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]);
}

fn write_padded(value: i64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

impl Interval {
    /// Writes `1 year 2 mons -3 days +04:05:06`. A plus sign shows only after a negative field.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        let mut previous = None;
        let mut start_field = |value: i64, out: &mut Vec<u8>| {
            out.extend_from_slice(match (previous.replace(value), value) {
                (None, ..0) => b"-",
                (None, _) => b"",
                (Some(_), ..0) => b" -",
                (Some(..0), _) => b" +",
                (Some(_), _) => b" ",
            });
        };
        for (count, unit) in [(self.months / 12, " year"), (self.months % 12, " mon"), (self.days, " day")] {
            if count != 0 {
                start_field(count.into(), out);
                write_padded(count.unsigned_abs().into(), 1, out);
                out.extend(unit.bytes().chain((count != 1).then_some(b's')));
            }
        }
        if self.micros != 0 || (self.months, self.days) == (0, 0) {
            start_field(self.micros, out);
            write_time(self.micros.unsigned_abs(), out);
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}
