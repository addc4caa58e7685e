//! The Gregorian calendar, extended backwards. SQL's dates reach millions of years, far beyond what libraries cover.

use super::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// In the order of [`weekday`].
pub const DAY_NAMES: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// The calendar repeats after 400 years.
pub(super) const DAYS_PER_CYCLE: i64 = 146_097;
/// Years are reckoned from March, so that the leap day comes last.
const MARCH_FIRST_2000: i64 = 60;

/// A day as a calendar names it. Year 0 is 1 BC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Civil {
    #[inline]
    pub fn from_days(days: i64) -> Self {
        let days = days - MARCH_FIRST_2000;
        let in_cycle = days.rem_euclid(DAYS_PER_CYCLE);
        let years = (in_cycle - in_cycle / 1460 + in_cycle / 36_524 - in_cycle / (DAYS_PER_CYCLE - 1)) / 365;
        let in_year = in_cycle - (365 * years + years / 4 - years / 100);
        let months = (5 * in_year + 2) / 153;
        Self {
            year: 2000 + 400 * days.div_euclid(DAYS_PER_CYCLE) + years + months / 10,
            month: (months + 2) % 12 + 1,
            day: in_year - (153 * months + 2) / 5 + 1,
        }
    }

    /// Days since 2000-01-01. The month must exist; a day beyond its end runs on into the next.
    #[inline]
    pub fn to_days(self) -> i64 {
        let years = self.year - 2000 - i64::from(self.month <= 2);
        let in_year = (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        let leap_days = years.div_euclid(4) - years.div_euclid(100) + years.div_euclid(400);
        MARCH_FIRST_2000 + 365 * years + leap_days + in_year
    }

    /// Whether the calendar has such a day.
    #[inline]
    pub fn exists(self) -> bool {
        (1..=12).contains(&self.month) && (1..=days_in_month(self.year, self.month)).contains(&self.day)
    }

    /// The same day some months later, or the last day of that month if it is too short.
    pub fn plus_months(self, months: i64) -> Self {
        let months = self.year * 12 + self.month - 1 + months;
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12) + 1);
        Self { year, month, day: self.day.min(days_in_month(year, month)) }
    }

    /// Counted from 1.
    pub fn day_of_year(self) -> i64 {
        self.to_days() - Self { month: 1, day: 0, ..self }.to_days()
    }

    /// The year as it is written before "AD" or "BC".
    pub fn year_of_era(self) -> i64 {
        if self.year > 0 { self.year } else { 1 - self.year }
    }
}

#[inline]
pub fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// From 0 for Sunday to 6 for Saturday.
pub fn weekday(days: i64) -> i64 {
    (days + 6).rem_euclid(7)
}

/// The ISO 8601 year and week of a day: a week belongs to the year of its Thursday.
pub fn iso_week(days: i64) -> (i64, i64) {
    let thursday = Civil::from_days(days - weekday(days - 1) + 3);
    (thursday.year, (thursday.day_of_year() + 6) / 7)
}

/// The Monday of the first ISO 8601 week of a year.
pub fn iso_year_start(year: i64) -> i64 {
    let always_in_first_week = Civil { year, month: 1, day: 4 }.to_days();
    always_in_first_week - weekday(always_in_first_week - 1)
}

/// A span of time as a clock shows it. All fields have the sign of the span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub micro: i64,
}

impl Clock {
    #[inline]
    pub fn from_micros(micros: i64) -> Self {
        Self {
            hour: micros / MICROS_PER_HOUR,
            minute: micros / MICROS_PER_MINUTE % 60,
            second: micros / MICROS_PER_SECOND % 60,
            micro: micros % MICROS_PER_SECOND,
        }
    }

    /// Microseconds since midnight, if this is a time of day. A leap second and 24:00:00 are.
    #[inline]
    pub fn time_of_day(self) -> Option<i64> {
        let limits = [(self.hour, 24), (self.minute, 59), (self.second, 60), (self.micro, MICROS_PER_SECOND)];
        let micros = || ((self.hour * 60 + self.minute) * 60 + self.second) * MICROS_PER_SECOND + self.micro;
        let in_range = limits.iter().all(|(field, limit)| (0..=*limit).contains(field));
        in_range.then(micros).filter(|&micros| micros <= super::MICROS_PER_DAY)
    }
}
