//! Dates, times and intervals.
//!
//! One body serves both kinds of timestamp: it works in the zone of its argument, which for a plain `timestamp` is UTC.

pub(super) mod arithmetic;
pub(super) mod fields;
pub(super) mod formatting;
pub(super) mod make;
pub(super) mod periods;
pub(super) mod read_template;
pub(super) mod template;
pub(super) mod time_tz;
mod write_template;

use freshet_value::{Error, SqlState, TimeZone, Type};

use crate::call::Call;
use crate::definition::Pattern;

const TIMESTAMPS: &[Pattern] = &[Pattern::Timestamp, Pattern::TimestampTz];

/// The zone in whose calendar an argument is reckoned.
fn zone_of<'a>(call: &Call<'a, '_>, index: usize) -> &'a TimeZone {
    static UTC: TimeZone = TimeZone::UTC;
    if matches!(call.ty(index), Type::TimestampTz) { call.zone() } else { &UTC }
}

fn overflow(message: impl Into<String>) -> Error {
    Error::new(SqlState::DATETIME_FIELD_OVERFLOW, message)
}
