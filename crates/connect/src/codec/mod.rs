//! A message's key or value in the format that its source or sink names, with the schemas that a registry has for it.

mod decoder;
mod registry;
mod writers;

use freshet_format::{avro, json};
use freshet_value::{Array, Column, Datum, Error, Result, Type};

pub(crate) use self::decoder::{Decoder, Part};
pub(crate) use self::registry::Registry;
pub(crate) use self::writers::Arrival;
use crate::{Connections, Format};

/// Why a message gave no row.
#[derive(Debug, PartialEq, Eq)]
pub enum Undecoded {
    /// It never will.
    Malformed(Error),
    /// The registry or the store could not be asked: the message may be good.
    Unavailable(Error),
}

impl From<Error> for Undecoded {
    fn from(error: Error) -> Self {
        Self::Malformed(error)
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

    /// Different keys never get the same bytes.
    pub fn key(&self, packed: &[u8]) -> Result<Vec<u8>> {
        self.encode(packed, true)
    }

    pub fn value(&self, packed: &[u8]) -> Result<Vec<u8>> {
        self.encode(packed, false)
    }

    fn encode(&self, packed: &[u8], is_key: bool) -> Result<Vec<u8>> {
        let record = Datum::Record(Array::from_packed(packed));
        match self.schema {
            Some(schema) => avro::encode(schema, record, &self.record, is_key),
            None => Ok(json::encode(record, &self.record, is_key).into_bytes()),
        }
    }
}
