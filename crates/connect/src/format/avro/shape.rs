//! What an Avro schema is in SQL. What SQL has no type for (maps, real unions, arrays of arrays) is `jsonb`.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::Name;
use apache_avro::types::Value;
use freshet_value::{
    Arena, Array, Column, Datum, Error, Interval, Jsonb, Numeric, Result, TimeZone, Type, datetime, text,
};
use num_bigint::BigInt;

use crate::format::malformed;

/// Named types can be used many times over, so a short schema may stand for a vast one.
const MAX_PARTS: usize = 10_000;
const MAX_DEPTH: usize = 32;
const MAX_PRECISION: u16 = 1000;

pub struct Shape {
    pub ty: Type,
    kind: Kind,
    /// A record's fields, a union's variants, or the one element of an array or a map.
    pub parts: Vec<Shape>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Null,
    Plain,
    /// Its parts become JSON.
    Json,
}

impl Shape {
    pub fn of(schema: &Schema) -> Result<Self> {
        Resolver { named: HashMap::new(), parts: 0 }.shape(schema, 0)
    }

    /// `value` must be of the shape's schema.
    pub fn datum<'a>(&self, value: &'a Value, arena: &'a Arena) -> Result<Datum<'a>> {
        let timestamp = |micros: i128| datetime::checked_timestamp(micros + i128::from(datetime::from_unix_micros(0)));
        Ok(match *value {
            Value::Null => Datum::Null,
            Value::Boolean(value) => Datum::Bool(value),
            Value::Int(value) => Datum::Int(value.into()),
            Value::Long(value) => Datum::Int(value),
            Value::Float(value) => Datum::Float(value.into()),
            Value::Double(value) => Datum::Float(value),
            Value::Bytes(ref bytes) | Value::Fixed(_, ref bytes) => Datum::Bytes(bytes),
            Value::String(ref string) | Value::Enum(_, ref string) => Datum::Text(text::from_utf8(string.as_bytes())?),
            Value::Uuid(value) => Datum::Uuid(value.into_bytes()),
            Value::Date(days) => Datum::Date(datetime::checked_date(i64::from(days) + datetime::UNIX_EPOCH_DAY)?),
            Value::TimeMillis(millis) => time(i64::from(millis) * 1000)?,
            Value::TimeMicros(micros) => time(micros)?,
            Value::TimestampMillis(millis) | Value::LocalTimestampMillis(millis) => {
                Datum::Timestamp(timestamp(i128::from(millis) * 1000)?)
            }
            Value::TimestampMicros(micros) | Value::LocalTimestampMicros(micros) => {
                Datum::Timestamp(timestamp(micros.into())?)
            }
            Value::TimestampNanos(nanos) | Value::LocalTimestampNanos(nanos) => {
                Datum::Timestamp(timestamp(nanos.div_euclid(1000).into())?)
            }
            Value::Duration(span) => {
                let [months, days, millis] = [span.months().into(), span.days().into(), span.millis().into()];
                let wide = <i128 as From<u32>>::from;
                Datum::Interval(Interval::new(wide(months), wide(days), wide(millis) * 1000)?)
            }
            Value::Decimal(ref decimal) => self.decimal(&Vec::try_from(decimal).unwrap_or_default(), arena)?,
            Value::BigDecimal(ref decimal) => Numeric::parse(&decimal.to_scientific_notation(), arena)?.into(),
            Value::Union(variant, ref value) => self.part(variant as usize, value, arena)?,
            Value::Record(ref fields) => {
                let fields = fields.iter().enumerate().map(|(index, (_, value))| self.part(index, value, arena));
                Datum::Record(Array::new(fields.collect::<Result<Vec<_>>>()?, arena))
            }
            Value::Array(ref elements) => {
                let elements: Vec<_> = elements.iter().map(|it| self.part(0, it, arena)).collect::<Result<_>>()?;
                match self.kind {
                    Kind::Json => Jsonb::array(elements.into_iter().map(or_json_null), arena)?.into(),
                    _ => Datum::Array(Array::new(elements, arena)),
                }
            }
            Value::Map(ref entries) => {
                let entry = |(key, value): (&'a String, _)| {
                    Ok((text::from_utf8(key.as_bytes())?, or_json_null(self.part(0, value, arena)?)))
                };
                Jsonb::object(entries.iter().map(entry).collect::<Result<Vec<_>>>()?, arena)?.into()
            }
        })
    }

    fn part<'a>(&self, index: usize, value: &'a Value, arena: &'a Arena) -> Result<Datum<'a>> {
        let part = self.parts.get(index).ok_or_else(|| malformed("an Avro value does not match its schema"))?;
        let datum = part.datum(value, arena)?;
        if self.kind != Kind::Json || datum.is_null() {
            return Ok(datum);
        }
        Jsonb::from_datum(datum, &part.ty, &TimeZone::UTC, arena).map(Datum::Jsonb)
    }

    fn decimal<'a>(&self, unscaled: &[u8], arena: &'a Arena) -> Result<Datum<'a>> {
        match self.ty {
            Type::Numeric(Some((precision, scale))) if unscaled.len() <= usize::from(MAX_PRECISION) => {
                let text = format!("{}e-{scale}", BigInt::from_signed_bytes_be(unscaled));
                Ok(Numeric::parse(&text, arena)?.fit(precision, scale, arena)?.into())
            }
            _ => Err(malformed("an Avro decimal is too long")),
        }
    }
}

fn or_json_null(datum: Datum) -> Jsonb {
    datum.as_jsonb().unwrap_or(Jsonb::NULL)
}

fn time(micros: i64) -> Result<Datum<'static>> {
    let valid = (0..=datetime::MICROS_PER_DAY).contains(&micros);
    if valid { Ok(Datum::Time(micros)) } else { Err(datetime::out_of_range("time")) }
}

struct Resolver<'s> {
    named: HashMap<&'s Name, &'s Schema>,
    parts: usize,
}

impl<'s> Resolver<'s> {
    fn shape(&mut self, schema: &'s Schema, depth: usize) -> Result<Shape> {
        self.parts += 1;
        if depth > MAX_DEPTH || self.parts > MAX_PARTS {
            return Err(Error::unsupported("an Avro schema that is recursive, or very deep or large"));
        }
        if let Schema::Ref { name } = schema {
            let found =
                self.named.get(name).ok_or_else(|| malformed(format!("the Avro type {name} is not defined")))?;
            return self.shape(found, depth);
        }
        self.named.extend(schema.name().map(|name| (name, schema)));
        let inner = match schema {
            Schema::Array(array) => vec![&*array.items],
            Schema::Map(map) => vec![&*map.types],
            Schema::Union(union) => union.variants().iter().collect(),
            Schema::Record(record) => record.fields.iter().map(|field| &field.schema).collect(),
            _ => Vec::new(),
        };
        let parts: Vec<_> = inner.into_iter().map(|part| self.shape(part, depth + 1)).collect::<Result<_>>()?;
        let present: Vec<_> = parts.iter().filter(|part| part.kind != Kind::Null).map(|part| &part.ty).collect();
        let (ty, kind) = match (schema, &present[..]) {
            (Schema::Null, _) => (Type::Text, Kind::Null),
            (Schema::Union(_), [only]) => ((*only).clone(), Kind::Plain),
            (Schema::Array(_), [element]) if !matches!(element, Type::Array(_)) => {
                (Type::Array(Box::new((*element).clone())), Kind::Plain)
            }
            (Schema::Union(_) | Schema::Array(_) | Schema::Map(_), _) => (Type::Jsonb, Kind::Json),
            (Schema::Record(record), _) => {
                let fields = record.fields.iter().zip(&parts);
                let fields = fields.map(|(field, part)| Column::new(field.name.clone(), part.ty.clone()));
                (Type::Record(fields.collect()), Kind::Plain)
            }
            _ => (scalar_type(schema)?, Kind::Plain),
        };
        Ok(Shape { ty, kind, parts })
    }
}

fn scalar_type(schema: &Schema) -> Result<Type> {
    Ok(match schema {
        Schema::Boolean => Type::Bool,
        Schema::Int => Type::Int4,
        Schema::Long => Type::Int8,
        Schema::Float => Type::Float4,
        Schema::Double => Type::Float8,
        Schema::Bytes | Schema::Fixed(_) => Type::Bytea,
        Schema::Uuid(_) => Type::Uuid,
        Schema::Date => Type::Date,
        Schema::TimeMillis | Schema::TimeMicros => Type::Time,
        Schema::TimestampMillis | Schema::TimestampMicros | Schema::TimestampNanos => Type::TimestampTz,
        Schema::LocalTimestampMillis | Schema::LocalTimestampMicros | Schema::LocalTimestampNanos => Type::Timestamp,
        Schema::Duration(_) => Type::Interval,
        Schema::BigDecimal => Type::Numeric(None),
        Schema::Decimal(decimal) => {
            let precision = u16::try_from(decimal.precision.get()).ok().filter(|precision| *precision <= MAX_PRECISION);
            let modifier = precision.zip(i16::try_from(decimal.scale).ok());
            Type::Numeric(Some(modifier.ok_or_else(|| Error::unsupported("an Avro decimal of over 1000 digits"))?))
        }
        _ => Type::Text,
    })
}
