//! Logical types: what a number, a string or some bytes stand for. Avro names some, and Kafka Connect and Debezium
//! name more, in Avro's schemas and in JSON's alike.

use freshet_value::{Arena, Datum, Error, Interval, Jsonb, Numeric, Result, TimeZone, Type, datetime, text};
use num_bigint::BigInt;

use crate::{debezium, malformed};

/// Enough for the longest `numeric`.
const MAX_DECIMAL_BYTES: usize = 64 << 10;
/// What Debezium sends for PostgreSQL's infinite timestamps, in any unit.
const DEBEZIUM_INFINITIES: [i64; 2] = [-9_223_372_036_832_400_000, 9_223_372_036_825_200_000];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Millis,
    Micros,
    Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logical {
    /// Days since 1970.
    Date,
    Time(Unit),
    /// Since 1970, in UTC.
    Timestamp(Unit),
    LocalTimestamp(Unit),
    Span(Unit),
    /// An integer in two's complement, most significant byte first.
    Decimal {
        precision: Option<u16>,
        scale: i32,
    },
    /// Avro's bytes that hold such an integer and then its scale.
    BigDecimal,
    /// Debezium's record of a scale and such an integer.
    VariableScaleDecimal,
    /// Months, days and milliseconds, in four bytes each.
    Duration,
    /// Its text, or its 16 bytes.
    Uuid,
    IsoTimestamp,
    IsoInterval,
    Json,
}

impl Logical {
    /// The type that Kafka Connect or Debezium means by a schema's name. `scale` is the parameter of that name.
    pub fn of_connect(name: &str, scale: Option<&str>) -> Option<Self> {
        let name = name.strip_prefix("org.apache.kafka.connect.data.").or_else(|| {
            let name = name.strip_prefix("io.debezium.")?;
            name.strip_prefix("time.").or(name.strip_prefix("data."))
        })?;
        Some(match name {
            "Date" => Self::Date,
            "Time" => Self::Time(Unit::Millis),
            "MicroTime" => Self::Time(Unit::Micros),
            "NanoTime" => Self::Time(Unit::Nanos),
            "Timestamp" => Self::LocalTimestamp(Unit::Millis),
            "MicroTimestamp" => Self::LocalTimestamp(Unit::Micros),
            "NanoTimestamp" => Self::LocalTimestamp(Unit::Nanos),
            "MicroDuration" => Self::Span(Unit::Micros),
            "NanoDuration" => Self::Span(Unit::Nanos),
            "Decimal" => Self::Decimal { precision: None, scale: scale?.parse().ok()? },
            "VariableScaleDecimal" => Self::VariableScaleDecimal,
            "Uuid" => Self::Uuid,
            "ZonedTimestamp" => Self::IsoTimestamp,
            "Interval" => Self::IsoInterval,
            "Json" => Self::Json,
            _ => return None,
        })
    }

    pub fn ty(self) -> Type {
        match self {
            Self::Date => Type::Date,
            Self::Time(_) => Type::Time,
            Self::Timestamp(_) | Self::IsoTimestamp => Type::TimestampTz,
            Self::LocalTimestamp(_) => Type::Timestamp,
            Self::Span(_) | Self::Duration | Self::IsoInterval => Type::Interval,
            Self::Decimal { .. } | Self::BigDecimal | Self::VariableScaleDecimal => Type::Numeric(None),
            Self::Uuid => Type::Uuid,
            Self::Json => Type::Jsonb,
        }
    }

    /// Whether it is sent as an integer.
    pub fn is_count(self) -> bool {
        matches!(self, Self::Date | Self::Time(_) | Self::Timestamp(_) | Self::LocalTimestamp(_) | Self::Span(_))
    }

    /// The value, of type [`Self::ty`], that an integer, a text or bytes stand for.
    #[inline]
    pub fn read<'a>(self, sent: Datum<'a>, arena: &'a Arena) -> Result<Datum<'a>> {
        Ok(match (self, sent) {
            (Self::Date, Datum::Int(days)) => Datum::Date(date(days)?),
            (Self::Time(unit), Datum::Int(count)) => {
                let micros = i64::try_from(unit.micros(count)).ok();
                let micros = micros.filter(|micros| (0..=datetime::MICROS_PER_DAY).contains(micros));
                Datum::Time(micros.ok_or_else(|| datetime::out_of_range("time"))?)
            }
            (Self::Timestamp(unit) | Self::LocalTimestamp(unit), Datum::Int(count)) => {
                Datum::Timestamp(timestamp(count, unit)?)
            }
            (Self::Span(unit), Datum::Int(count)) => Interval::new(0, 0, unit.micros(count))?.into(),
            (Self::Decimal { scale, .. }, Datum::Bytes(unscaled)) => decimal(unscaled, scale.into(), arena)?.into(),
            (Self::BigDecimal | Self::VariableScaleDecimal, Datum::Numeric(_)) => sent,
            (Self::Duration, Datum::Bytes(bytes)) => {
                let ([months, days, millis], []) = bytes.as_chunks() else { return Err(self.mismatch()) };
                let [months, days, millis] = [months, days, millis].map(|it| i128::from(u32::from_le_bytes(*it)));
                Interval::new(months, days, millis * 1000)?.into()
            }
            (Self::Uuid, Datum::Bytes(bytes)) => Datum::Uuid(bytes.try_into().map_err(|_| self.mismatch())?),
            (Self::IsoTimestamp, Datum::Text(iso)) => iso_timestamp(iso, arena)?,
            (Self::Json, Datum::Text(debezium::UNAVAILABLE)) => Jsonb::string(debezium::UNAVAILABLE, arena).into(),
            (Self::Uuid | Self::IsoInterval | Self::Json, Datum::Text(written)) => {
                text::parse(written, &self.ty(), &TimeZone::UTC, arena)?
            }
            _ => return Err(self.mismatch()),
        })
    }

    #[cold]
    pub fn mismatch(self) -> Error {
        malformed(format!("a value is not the {} that its schema says", self.ty()))
    }
}

impl Unit {
    #[inline]
    fn micros(self, count: i64) -> i128 {
        match self {
            Self::Millis => i128::from(count) * 1000,
            Self::Micros => count.into(),
            Self::Nanos => count.div_euclid(1000).into(),
        }
    }
}

/// A sink writes the infinities as the least and the greatest integer, and Debezium as days of the year ±5877611.
fn date(days: i64) -> Result<i32> {
    match days {
        -2_147_483_648 | -2_147_472_691 => Ok(i32::MIN),
        2_147_483_647 | 2_146_033_979 => Ok(i32::MAX),
        _ => datetime::checked_date(days.saturating_add(datetime::UNIX_EPOCH_DAY)),
    }
}

#[inline]
fn timestamp(count: i64, unit: Unit) -> Result<i64> {
    if DEBEZIUM_INFINITIES.contains(&count) || (!datetime::is_finite(count) && unit != Unit::Nanos) {
        return Ok(if count < 0 { i64::MIN } else { i64::MAX });
    }
    datetime::checked_timestamp(unit.micros(count) + i128::from(datetime::from_unix_micros(0)))
}

/// ISO 8601 gives a sign to years after 9999, and calls 1 BC the year 0.
fn iso_timestamp<'a>(iso: &'a str, arena: &'a Arena) -> Result<Datum<'a>> {
    let year_end = iso.match_indices('-').map(|(place, _)| place).find(|place| *place > 0);
    let (year, rest) = iso.split_at(year_end.unwrap_or(0));
    let written = match year.parse::<i32>() {
        Ok(year @ ..=0) => arena.alloc_str(&format!("{:04}{rest} BC", 1 - i64::from(year))),
        _ => iso.strip_prefix('+').unwrap_or(iso),
    };
    text::parse(written, &Type::TimestampTz, &TimeZone::UTC, arena)
}

/// The integer `unscaled`, divided by 10 to the power of `scale`.
#[inline]
pub fn decimal<'a>(unscaled: &[u8], scale: i64, arena: &'a Arena) -> Result<Numeric<'a>> {
    if let (..=8, Ok(scale)) = (unscaled.len(), u8::try_from(scale)) {
        let sign = unscaled.first().map_or(0, |first| i64::from(*first as i8) >> 8);
        return Ok(Numeric::new(unscaled.iter().fold(sign, |value, byte| value << 8 | i64::from(*byte)), scale));
    }
    if unscaled.len() > MAX_DECIMAL_BYTES {
        return Err(malformed("a decimal is too long"));
    }
    Numeric::parse(&format!("{}e{}", BigInt::from_signed_bytes_be(unscaled), -i128::from(scale)), arena)
}
