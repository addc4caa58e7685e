//! Formats: how the key or the value of a message stands for some columns of a row.

mod avro;
mod csv;
mod json;
mod registry;

use freshet_value::{Arena, Array, Column, Datum, Error, Jsonb, Result, SqlState, Type, row, text};

pub use self::registry::Registry;
use crate::{Connections, CsvColumns, Format, Options};

/// Why a message gave no row.
#[derive(Debug, PartialEq, Eq)]
pub enum Undecoded {
    /// It never will.
    Malformed(Error),
    /// The registry could not be asked: the message may be good.
    Unavailable(Error),
}

impl From<Error> for Undecoded {
    fn from(error: Error) -> Self {
        Self::Malformed(error)
    }
}

pub struct Decoder(Method);

enum Method {
    Bytes,
    Text,
    Json { change_events: bool },
    Csv { columns: usize, delimiter: u8 },
    Avro(Box<avro::Reader>, Registry),
}

impl Decoder {
    /// Avro is read as `schema`. With `change_events`, the row is what each message has in its field `after`.
    pub fn new(format: &Format, schema: Option<&str>, change_events: bool, connections: &Connections) -> Result<Self> {
        Ok(Self(match format {
            Format::Json => Method::Json { change_events },
            Format::Avro { registry, options } => {
                let schema = schema.ok_or_else(|| Error::internal("FORMAT AVRO has no schema"))?;
                options.allow(&[])?;
                let registry = Registry::new(&connections.get(*registry)?.options)?;
                Method::Avro(Box::new(avro::Reader::new(schema, change_events)?), registry)
            }
            _ if change_events => return Err(Error::unsupported("ENVELOPE DEBEZIUM without FORMAT JSON or AVRO")),
            Format::Bytes => Method::Bytes,
            Format::Text => Method::Text,
            Format::Csv { columns: CsvColumns::Header(_), .. } => {
                return Err(Error::unsupported("CSV WITH HEADER")
                    .with_hint("A topic has no first line. Write CREATE SOURCE s (a, b) ... CSV WITH 2 COLUMNS."));
            }
            Format::Csv { columns: CsvColumns::Count(columns), delimiter } => {
                match *delimiter.as_deref().unwrap_or(",").as_bytes() {
                    [delimiter] if !b"\"\n".contains(&delimiter) => Method::Csv { columns: *columns, delimiter },
                    _ => return Err(Options::invalid("delimited by", "one ASCII character, not a quote or a newline")),
                }
            }
        }))
    }

    pub fn columns(&self) -> Vec<Column> {
        match &self.0 {
            Method::Bytes => vec![Column::new("data", Type::Bytea)],
            Method::Text => vec![Column::new("text", Type::Text)],
            Method::Json { .. } => vec![Column::new("data", Type::Jsonb)],
            Method::Csv { columns, .. } => {
                (1..=*columns).map(|number| Column::new(format!("column{number}"), Type::Text)).collect()
            }
            Method::Avro(reader, _) => reader.columns(),
        }
    }

    /// Appends a datum for each of the format's columns; or nothing, returning false, for a change event that deletes.
    /// After an error, what was appended is incomplete.
    pub fn decode(&mut self, bytes: &[u8], arena: &Arena, packed: &mut Vec<u8>) -> Result<bool, Undecoded> {
        match &mut self.0 {
            Method::Bytes => row::push(packed, Datum::Bytes(bytes)),
            Method::Text => row::push(packed, Datum::Text(text::from_utf8(bytes)?)),
            Method::Json { change_events } => {
                let whole = Jsonb::parse(text::from_utf8(bytes)?, arena)?;
                let Some(value) = (if *change_events { json::after(whole)? } else { Some(whole) }) else {
                    return Ok(false);
                };
                row::push(packed, Datum::Jsonb(value));
            }
            Method::Csv { columns, delimiter } => csv::decode(text::from_utf8(bytes)?, *columns, *delimiter, packed)?,
            Method::Avro(reader, registry) => return reader.decode(bytes, registry, arena, packed),
        }
        Ok(true)
    }
}

/// Writes a sink's keys, or its values: each is a record of the given columns.
pub struct Encoder {
    record: Type,
    /// The registered schema's id, for Avro.
    schema: Option<u32>,
}

impl Encoder {
    /// Fails unless the columns can be written in this format. Reaches nothing.
    pub fn check(format: &Format, columns: &[Column]) -> Result<()> {
        match format {
            Format::Json => Ok(()),
            Format::Avro { options, .. } => options.allow(&[]).and(avro::schema_of(columns)).map(drop),
            _ => Err(Error::unsupported("a sink without FORMAT JSON or AVRO")),
        }
    }

    /// Registers an Avro schema under `subject`.
    pub fn new(format: &Format, columns: Vec<Column>, subject: &str, connections: &Connections) -> Result<Self> {
        let mut schema = None;
        if let Format::Avro { registry, .. } = format {
            let registry = Registry::new(&connections.get(*registry)?.options)?;
            schema = Some(registry.register(subject, &avro::schema_of(&columns)?)?);
        }
        Ok(Self { record: Type::Record(columns), schema })
    }

    pub fn encode(&self, packed: &[u8]) -> Vec<u8> {
        let record = Datum::Record(Array::from_packed(packed));
        match self.schema {
            Some(schema) => avro::encode(schema, record, &self.record),
            None => json::encode(record, &self.record).into_bytes(),
        }
    }
}

pub(crate) fn malformed(message: impl Into<String>) -> Error {
    Error::new(SqlState::DATA_EXCEPTION, message.into())
}
