//! `timetz`: a time of day, and an offset from UTC.

use super::write::{Style, write_offset, write_time};
use super::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_SECOND, out_of_range};
use crate::{Datum, Error, Result, SqlState};

/// Keeps both halves of a packed value above zero.
const BIAS: i64 = 1 << 48;

/// Both in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeTz {
    pub time: i64,
    /// Ahead of UTC.
    pub offset: i64,
}

impl TimeTz {
    pub fn of(value: Datum) -> Self {
        let packed = if let Datum::Uuid(bytes) = value { u128::from_be_bytes(bytes) } else { 0 };
        let offset = BIAS - packed as i64;
        Self { time: (packed >> 64) as i64 - BIAS + offset, offset }
    }

    /// Sixteen bytes that sort by the time in UTC, and then from east to west.
    pub fn pack(self) -> Datum<'static> {
        let [utc, west] = [self.time - self.offset, -self.offset].map(|half| (half + BIAS) as u128);
        Datum::Uuid((utc << 64 | west).to_be_bytes())
    }

    /// The same moment, on the clocks at another offset.
    pub fn at_offset(self, offset: i64) -> Self {
        Self { time: (self.time - self.offset + offset).rem_euclid(MICROS_PER_DAY), offset }
    }

    /// As XML Schema writes it, with the minutes of every offset.
    pub fn to_iso(self) -> String {
        let mut text = Vec::new();
        self.write(Style::Json, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    pub(crate) fn write(self, style: Style, out: &mut Vec<u8>) {
        write_time(self.time.unsigned_abs(), out);
        write_offset(self.offset, style, out);
    }

    /// The time, and then the seconds west of Greenwich.
    pub(crate) fn decode(bytes: [u8; 12]) -> Result<Self> {
        let [time @ .., a, b, c, d] = bytes;
        let (time, west) = (i64::from_be_bytes(time), i64::from(i32::from_be_bytes([a, b, c, d])) * MICROS_PER_SECOND);
        if west.abs() >= 16 * MICROS_PER_HOUR {
            let code = SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE;
            return Err(Error::new(code, "time zone displacement out of range"));
        }
        (0..=MICROS_PER_DAY).contains(&time).then_some(Self { time, offset: -west }).ok_or_else(|| out_of_range("time"))
    }

    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        out.extend(self.time.to_be_bytes());
        out.extend(((-self.offset / MICROS_PER_SECOND) as i32).to_be_bytes());
    }
}
