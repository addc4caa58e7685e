//! A source's columns are fixed when it is made, while its topic's schema goes on changing. This puts a value of the
//! type that was sent into a column of the type that was fixed, and bounds what a schema and a message may become.

use std::fmt::Display;

use freshet_value::{Arena, Datum, Error, Numeric, Result, Type, datetime};

use crate::malformed;

/// Named types can be used many times over, so a short schema may stand for a vast one.
const MAX_PARTS: usize = 10_000;
const MAX_DEPTH: usize = 32;

/// Counts the parts of a schema as it is spelled out.
#[derive(Default)]
pub struct Parts(usize);

impl Parts {
    pub fn count(&mut self, name: &str, depth: usize) -> Result<()> {
        self.0 += 1 + name.len() / 1024;
        if depth > MAX_DEPTH || self.0 > MAX_PARTS {
            return Err(Error::unsupported("a schema that is recursive, or very deep or large"));
        }
        Ok(())
    }
}

/// How many bytes a message's row may have, and how many values the message. A few bytes can announce a vast array of
/// nulls, or of records that defaults fill.
pub fn max_expansion(message: &[u8]) -> usize {
    ((1 << 20) + 100 * message.len()).min(256 << 20)
}

#[cold]
pub fn too_large() -> Error {
    malformed("the message stands for too large a row")
}

#[cold]
pub fn cannot_read(sent: impl Display, column: impl Display) -> Error {
    malformed(format!("{sent} cannot be read as {column}"))
}

#[cold]
pub fn within_field(name: &str, mut error: Error) -> Error {
    error.message = format!("field \"{name}\": {}", error.message);
    error
}

/// A key that has a field for which the source has no column would take the place of other keys.
#[cold]
pub fn key_has_grown() -> Error {
    malformed("the source's key does not have it")
}

/// Whether [`assign`] has a meaning for these scalar types.
pub fn is_assignable(sent: &Type, column: &Type) -> bool {
    let is_number = |ty: &Type| matches!(ty, Type::Int4 | Type::Int8 | Type::Float4 | Type::Float8 | Type::Numeric(_));
    let is_instant = |ty: &Type| matches!(ty, Type::Date | Type::Timestamp | Type::TimestampTz);
    sent == column || (is_number(sent) && is_number(column)) || (is_instant(sent) && is_instant(column))
}

/// The same value as the column's type, or an error if that does not have it. Only a float is rounded.
pub fn assign<'a>(sent: Datum<'a>, column: &Type, arena: &'a Arena) -> Result<Datum<'a>> {
    let exact = match (sent, column) {
        (Datum::Int(value), Type::Int4) => i32::try_from(value).ok().map(|_| sent),
        (Datum::Int(value), Type::Float4) => Some(Datum::Float((value as f32).into())),
        (Datum::Int(value), Type::Float8) => Some(Datum::Float(value as f64)),
        (Datum::Int(value), Type::Numeric(_)) => return assign(Numeric::from(value).into(), column, arena),
        (Datum::Float(value), Type::Float4) => {
            Some(f64::from(value as f32)).filter(|narrow| narrow.is_finite() == value.is_finite()).map(Datum::Float)
        }
        (Datum::Float(value), Type::Int4 | Type::Int8 | Type::Numeric(_)) => {
            return assign(Numeric::parse(&value.to_string(), arena)?.into(), column, arena);
        }
        (Datum::Numeric(value), Type::Int4 | Type::Int8) => {
            let whole = value.to_i64().filter(|whole| Numeric::from(*whole) == value);
            whole.map(|whole| assign(Datum::Int(whole), column, arena)).transpose()?
        }
        (Datum::Numeric(value), Type::Float4) => Some(Datum::Float(value.to_f32()?.into())),
        (Datum::Numeric(value), Type::Float8) => Some(Datum::Float(value.to_f64()?)),
        (Datum::Numeric(value), Type::Numeric(Some((precision, scale)))) => {
            value.fit(*precision, *scale, arena).ok().filter(|fitted| *fitted == value).map(Datum::Numeric)
        }
        (Datum::Date(days), Type::Timestamp | Type::TimestampTz) => {
            Some(Datum::Timestamp(datetime::date_to_timestamp(days)?))
        }
        (Datum::Timestamp(micros), Type::Date) => {
            let is_midnight = datetime::timestamp_to_time(micros).is_none_or(|time| time == 0);
            is_midnight.then(|| Datum::Date(datetime::timestamp_to_date(micros)))
        }
        _ => Some(sent),
    };
    exact.ok_or_else(|| malformed(format!("the value does not fit the type {column}")))
}
