//! Reads the keys, or the values, of a source's messages in whichever format it has.

use std::collections::BTreeMap;

use freshet_format::debezium::{Event, JsonReader};
use freshet_format::{Definition, Revision, Role, avro, csv, malformed, protobuf};
use freshet_value::{Arena, Column, Datum, Error, Id, JsonbParser, Result, SqlState, TimeZone, Type, row, text};
use prost_reflect::FileDescriptor;

use super::writers::Writers;
use super::{Arrival, Registry, Undecoded};
use crate::{Connections, CsvColumns, Format, Options};

/// The key or the value of a source's messages.
pub struct Part<'a> {
    /// `key` or `value`. Its schema is pinned under this name.
    pub name: &'a str,
    /// Where a registry has its schemas.
    pub subject: String,
    pub format: &'a Format,
    pub role: Role,
    pub revision: Revision,
}

impl Part<'_> {
    /// Adds the registry's latest schema, if the format has one, to what a new source keeps.
    pub fn pin(&self, pinned: &mut BTreeMap<String, String>, connections: &Connections) -> Result<()> {
        let (Format::Avro { registry, .. } | Format::Protobuf { registry, .. }) = self.format else { return Ok(()) };
        let definition = registry_of(*registry, connections)?.latest(&self.subject)?.ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_OBJECT, format!("the schema registry has no subject \"{}\"", self.subject))
                .with_hint("The source's columns come from that schema: register it first.")
        })?;
        check_language(&definition, if matches!(self.format, Format::Avro { .. }) { AVRO } else { PROTOBUF })?;
        pinned.insert(self.references_name(), serde_json::to_string(&definition.references).map_err(Error::internal)?);
        pinned.insert(self.name.into(), definition.text);
        Ok(())
    }

    fn definition(&self, pinned: &BTreeMap<String, String>) -> Result<Definition> {
        let text = pinned.get(self.name).ok_or_else(|| Error::internal("the source has no schema"))?.clone();
        let references = pinned.get(&self.references_name()).map_or(Ok(Vec::new()), |it| serde_json::from_str(it));
        Ok(Definition { text, references: references.map_err(Error::internal)?, language: None })
    }

    fn references_name(&self) -> String {
        format!("{} references", self.name)
    }

    /// Whether it is a JSON key that is stored with the schema that Kafka Connect sent beside it.
    pub fn keeps_wrapper(&self) -> bool {
        (self.format, self.role, self.revision) == (&Format::Json, Role::DebeziumKey, Revision::First)
    }
}

const AVRO: &str = "AVRO";
const PROTOBUF: &str = "PROTOBUF";

fn check_language(definition: &Definition, wanted: &str) -> Result<()> {
    match definition.language.as_deref() {
        Some(language) if language != wanted => Err(malformed(format!("the schema is {language}, and not {wanted}"))),
        _ => Ok(()),
    }
}

fn registry_of(connection: Id, connections: &Connections) -> Result<Registry> {
    Registry::new(&connections.get(connection)?.options)
}

pub enum Decoder {
    Bytes,
    Text,
    Json(JsonbParser),
    DebeziumJson(JsonReader),
    Csv { columns: usize, delimiter: u8 },
    Avro(Box<avro::Reader>, Writers<avro::Plan>),
    Protobuf(protobuf::Reader, Option<Writers<FileDescriptor>>),
}

impl Decoder {
    /// Reaches nothing.
    pub fn new(part: &Part, pinned: &BTreeMap<String, String>, connections: &Connections) -> Result<Self> {
        let Part { role, revision, .. } = *part;
        Ok(match part.format {
            Format::Json if matches!(role, Role::Row | Role::Key) || part.keeps_wrapper() => {
                Self::Json(JsonbParser::default())
            }
            Format::Json => Self::DebeziumJson(JsonReader::new(role, revision)),
            Format::Avro { registry, options } => {
                options.allow(&[])?;
                let reader = avro::Reader::new(&part.definition(pinned)?, role, revision)?;
                Self::Avro(Box::new(reader), Writers::new(registry_of(*registry, connections)?, part.subject.clone()))
            }
            _ if role == Role::Event => {
                return Err(Error::unsupported("ENVELOPE DEBEZIUM without FORMAT JSON or AVRO"));
            }
            Format::Protobuf { registry, options } => {
                options.allow(&["message"])?;
                let file = protobuf::compile(&part.definition(pinned)?)?;
                let reader = protobuf::Reader::new(protobuf::message_in_file(&file, options.text("message")?)?, role)?;
                Self::Protobuf(reader, Some(Writers::new(registry_of(*registry, connections)?, part.subject.clone())))
            }
            Format::ProtobufMessage { message, descriptors } => {
                let arena = Arena::new();
                let descriptors = text::parse(descriptors, &Type::Bytea, &TimeZone::UTC, &arena)?;
                let message = protobuf::message_in_set(descriptors.as_bytes().unwrap_or_default(), message)?;
                Self::Protobuf(protobuf::Reader::new(message, role)?, None)
            }
            Format::Bytes => Self::Bytes,
            Format::Text => Self::Text,
            Format::Csv { columns: CsvColumns::Header(_), .. } => {
                return Err(Error::unsupported("CSV WITH HEADER")
                    .with_hint("A topic has no first line. Write CREATE SOURCE s (a, b) ... CSV WITH 2 COLUMNS."));
            }
            Format::Csv { columns: CsvColumns::Count(columns), delimiter } => {
                match *delimiter.as_deref().unwrap_or(",").as_bytes() {
                    [delimiter] if !b"\"\n".contains(&delimiter) => Self::Csv { columns: *columns, delimiter },
                    _ => return Err(Options::invalid("delimited by", "one ASCII character, not a quote or a newline")),
                }
            }
        })
    }

    pub fn columns(&self) -> Vec<Column> {
        match self {
            Self::Bytes => vec![Column::new("data", Type::Bytea)],
            Self::Text => vec![Column::new("text", Type::Text)],
            Self::Json(_) | Self::DebeziumJson(_) => vec![Column::new("data", Type::Jsonb)],
            Self::Csv { columns, .. } => {
                (1..=*columns).map(|number| Column::new(format!("column{number}"), Type::Text)).collect()
            }
            Self::Avro(reader, _) => reader.columns(),
            Self::Protobuf(reader, _) => reader.columns(),
        }
    }

    /// Appends a datum for each of the format's columns, unless the event has no row. After an error, what was
    /// appended is incomplete.
    pub fn decode(
        &mut self,
        bytes: &[u8],
        arrival: &Arrival,
        arena: &Arena,
        packed: &mut Vec<u8>,
    ) -> Result<Event, Undecoded> {
        match self {
            Self::Bytes => row::push(packed, Datum::Bytes(bytes)),
            Self::Text => row::push(packed, Datum::Text(text::from_utf8(bytes)?)),
            Self::Json(parser) => row::push(packed, Datum::Jsonb(parser.parse(text::from_utf8(bytes)?, arena)?)),
            Self::DebeziumJson(reader) => return Ok(reader.decode(bytes, arena, packed)?),
            Self::Csv { columns, delimiter } => csv::decode(text::from_utf8(bytes)?, *columns, *delimiter, packed)?,
            Self::Avro(reader, writers) => {
                let resolve = |writer: &Definition| check_language(writer, AVRO).and_then(|()| reader.resolve(writer));
                let (plan, datum) = writers.open(bytes, arrival, resolve)?;
                return Ok(reader.decode(plan, datum, packed)?);
            }
            Self::Protobuf(reader, Some(writers)) => {
                let compile = |it: &Definition| check_language(it, PROTOBUF).and_then(|()| protobuf::compile(it));
                let (file, rest) = writers.open(bytes, arrival, compile)?;
                reader.decode_framed(file, rest, arena, packed)?;
            }
            Self::Protobuf(reader, None) => reader.decode(reader.message.clone(), bytes, arena, packed)?,
        }
        Ok(Event::ROW)
    }
}
