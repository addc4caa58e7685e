//! Bytes to rows and back: COPY, CSV, JSON, Avro, Protobuf, and Debezium's events in those. No I/O happens here.
//!
//! A schema comes as a [`Definition`], which the caller has fetched from wherever it is kept.

pub mod avro;
mod column;
pub mod copy;
pub mod csv;
pub mod debezium;
pub mod json;
mod logical;
pub mod protobuf;

use freshet_value::{Error, SqlState};

/// A message whose schema is in a registry starts with this, and then has the id of its schema in four bytes.
pub const MAGIC: u8 = 0;

/// A schema's text, and that of the schemas that it needs.
#[derive(Clone, Debug, Default)]
pub struct Definition {
    pub text: String,
    /// Names and texts. Each needs only those before it.
    pub references: Vec<(String, String)>,
    /// `AVRO`, `PROTOBUF` or `JSON`, if the registry says.
    pub language: Option<String>,
}

/// What a key or a value is to its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Only some columns.
    Row,
    /// The primary key.
    Key,
    /// The primary key, as Debezium writes it.
    DebeziumKey,
    /// Debezium's change event, which has the row in its field `after`.
    Event,
}

impl Role {
    fn identifies(self) -> bool {
        matches!(self, Self::Key | Self::DebeziumKey)
    }
}

/// The rules by which a source was given its columns. Its stored rows follow them, so it keeps them for life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    /// Kafka Connect's types are the numbers and bytes that carry them, a JSON key includes its schema, and an Avro
    /// decimal has its first schema's precision and scale.
    First,
    Second,
}

/// The error for a message or a schema that is not what its format says.
pub fn malformed(message: impl Into<String>) -> Error {
    Error::new(SqlState::DATA_EXCEPTION, message.into())
}
