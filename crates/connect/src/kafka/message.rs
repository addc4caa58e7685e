//! What a message does to a source: its key, its value and its metadata become one row, under the envelope.

use std::panic::{AssertUnwindSafe, catch_unwind};

use freshet_format::debezium::{Event, Op};
use freshet_format::{Revision, Role, malformed};
use freshet_value::{Arena, Array, Column, Datum, Error, Result, SqlState, Type, datetime, key, row};
use rdkafka::Message;
use rdkafka::message::{Header, Headers};

use super::debezium::{Context, Debezium, Truncations};
use crate::codec::{Arrival, Decoder, Part, Undecoded};
use crate::{Connections, Envelope, Format, KafkaSource, Layout, Metadata, Output};

const KEY: &str = "key";
const VALUE: &str = "value";
/// The name under which a source's [`Revision`] is pinned, unless it is the first.
const REVISION: &str = "revision";

/// Pins what a new source's columns come from.
pub fn pin_formats(source: &mut KafkaSource, connections: &Connections) -> Result<()> {
    let mut pinned = source.pinned.clone();
    pinned.insert(REVISION.into(), "2".into());
    let (key, value) = parts(source)?;
    key.iter().chain([&value]).try_for_each(|part| part.pin(&mut pinned, connections))?;
    source.pinned = pinned;
    Ok(())
}

/// The messages' key, if the source reads it, and their value.
fn parts(source: &KafkaSource) -> Result<(Option<Part<'_>>, Part<'_>)> {
    let topic = source.options.required("topic")?;
    let revision = if source.pinned.contains_key(REVISION) { Revision::Second } else { Revision::First };
    let part = |name, format, role| Part { name, subject: format!("{topic}-{name}"), format, role, revision };
    let (key, value) = match source.envelope {
        Envelope::None => (source.include.iter().find(|it| it.0 == Metadata::Key).map(|_| Role::Row), Role::Row),
        Envelope::Upsert => (Some(Role::Key), Role::Row),
        Envelope::Debezium => (Some(Role::DebeziumKey), Role::Event),
    };
    let key_format = source.key_format.as_ref().unwrap_or(&source.value_format);
    Ok((key.map(|role| part(KEY, key_format, role)), part(VALUE, &source.value_format, value)))
}

#[derive(Debug, PartialEq, Eq)]
pub enum Change<'a> {
    Add(&'a [u8]),
    Upsert {
        key: &'a [u8],
        row: Option<&'a [u8]>,
    },
    Truncate,
    /// A later `TRUNCATE` has undone it.
    Outdated,
}

/// A row is the key's columns, the value's, then the metadata in the order of INCLUDE.
pub struct Unpacker {
    pub layout: Layout,
    pub truncations: Truncations,
    key: Option<Key>,
    value: Decoder,
    value_columns: usize,
    debezium: Option<Debezium>,
    metadata: Vec<Metadata>,
    arena: Arena,
    packed_key: Vec<u8>,
    stored_key: Vec<u8>,
    packed: Vec<u8>,
}

struct Key {
    decoder: Decoder,
    place: Place,
}

/// Where a key is in its row.
#[derive(Clone, Copy)]
enum Place {
    /// This many columns.
    Leading(usize),
    /// One column, a record of its fields.
    Record,
    /// The value has each of its fields.
    InValue,
}

impl Unpacker {
    pub fn new(source: &KafkaSource, connections: &Connections) -> Result<Self> {
        let (key_part, value_part) = parts(source)?;
        let value = Decoder::new(&value_part, &source.pinned, connections)?;
        let mut layout = Layout { columns: value.columns(), key: Vec::new() };
        let value_columns = layout.columns.len();
        let (mut key, mut debezium) = (None, None);
        if let Some(part) = key_part {
            let decoder = Decoder::new(&part, &source.pinned, connections)?;
            key = Some(Key { place: place_key(source, part.format, decoder.columns(), &mut layout), decoder });
            let first = layout.columns.len() - value_columns;
            debezium = (part.role == Role::DebeziumKey)
                .then(|| Debezium::new(&part, &value_part, first..first + value_columns));
        }
        let mut metadata = Vec::new();
        for (index, (what, alias)) in source.include.iter().enumerate() {
            if source.include[..index].iter().any(|(earlier, _)| earlier == what) {
                return Err(Error::new(SqlState::SYNTAX_ERROR, "INCLUDE names the same thing more than once"));
            }
            let Some(column) = metadata_column(*what) else { continue };
            layout.columns.push(Column { name: alias.clone().unwrap_or(column.name), ..column });
            metadata.push(*what);
        }
        let (truncations, arena, packed_key, stored_key, packed) = Default::default();
        Ok(Self {
            layout,
            truncations,
            key,
            value,
            value_columns,
            debezium,
            metadata,
            arena,
            packed_key,
            stored_key,
            packed,
        })
    }

    /// `output` has the rows that the message may refer to. If it `was_read` before, they are also its outcome.
    pub fn unpack(
        &mut self,
        message: &impl Message,
        was_read: bool,
        output: &mut Output,
    ) -> Result<Change<'_>, Undecoded> {
        self.arena.reset();
        self.packed.clear();
        let is_keyed = !self.layout.key.is_empty();
        let arrival = Arrival { line: output.line, written_unix_ms: message.timestamp().to_millis() };
        let event = match self.unpack_key(message.key(), is_keyed, &arrival).map_err(|it| it.within(KEY)) {
            Ok(()) => self.unpack_value(message.payload(), is_keyed, &arrival).map_err(|it| it.within(VALUE))?,
            // Debezium gives a truncation no key.
            Err(failure @ Undecoded::Malformed(_)) => self.truncation(message, &arrival)?.ok_or(failure)?,
            Err(unavailable) => return Err(unavailable),
        };
        if !self.truncations.admit(event) {
            return Ok(Change::Outdated);
        } else if event.op == Op::Truncate {
            return Ok(Change::Truncate);
        }
        if let Some(debezium) = &mut self.debezium {
            let is_move = || headers(message).is_ok_and(|all| all.iter().any(|it| Debezium::marks_move(it.key)));
            let (key, row, stored) = (&self.stored_key, &mut self.packed, &mut output.writers[0]);
            debezium
                .complete(event, Context { is_move, was_read }, key, row, stored, &self.arena)
                .map_err(|it| it.within(VALUE))?;
        }
        if !event.has_row() {
            return Ok(Change::Upsert { key: &self.stored_key, row: None });
        }
        for what in &self.metadata {
            row::push(&mut self.packed, metadata(*what, message, &self.arena)?);
        }
        if matches!(self.key, Some(Key { place: Place::InValue, .. })) {
            let datums: Vec<_> = row::iter(&self.packed).collect();
            if key::pack(self.layout.key.iter().map(|column| datums[*column])) != self.stored_key {
                return Err(malformed("the key's fields differ from the value's fields of the same names").into());
            }
        }
        Ok(if is_keyed {
            Change::Upsert { key: &self.stored_key, row: Some(&self.packed) }
        } else {
            Change::Add(&self.packed)
        })
    }

    fn unpack_value(&mut self, bytes: Option<&[u8]>, is_keyed: bool, arrival: &Arrival) -> Result<Event, Undecoded> {
        let Some(bytes) = bytes else {
            push_nulls(&mut self.packed, self.value_columns);
            return Ok(if is_keyed { Event::TOMBSTONE } else { Event::ROW });
        };
        self.value.decode(bytes, arrival, &self.arena, &mut self.packed)
    }

    fn truncation(&mut self, message: &impl Message, arrival: &Arrival) -> Result<Option<Event>, Undecoded> {
        match self.debezium.is_some().then(|| self.unpack_value(message.payload(), true, arrival)) {
            Some(Ok(event)) => Ok(Some(event).filter(|event| event.op == Op::Truncate)),
            Some(Err(Undecoded::Malformed(_))) | None => Ok(None),
            Some(Err(unavailable)) => Err(unavailable),
        }
    }

    fn unpack_key(&mut self, bytes: Option<&[u8]>, is_keyed: bool, arrival: &Arrival) -> Result<(), Undecoded> {
        let Some(Key { decoder, place }) = &mut self.key else { return Ok(()) };
        let Some(bytes) = bytes else {
            push_nulls(&mut self.packed, if let Place::Leading(columns) = place { *columns } else { 1 });
            return if is_keyed {
                Err(malformed("the envelope needs a key, and there is none").into())
            } else {
                Ok(())
            };
        };
        self.packed_key.clear();
        decoder.decode(bytes, arrival, &self.arena, &mut self.packed_key)?;
        match place {
            Place::Leading(_) => self.packed.extend_from_slice(&self.packed_key),
            Place::Record => row::push(&mut self.packed, Datum::Record(Array::from_packed(&self.packed_key))),
            Place::InValue => {}
        }
        if is_keyed {
            let columns = if matches!(place, Place::InValue) { &self.packed_key } else { &self.packed };
            self.stored_key = key::pack(row::iter(columns));
        }
        Ok(())
    }
}

/// Adds the key's columns to a layout that has the value's, and says which are the primary key.
fn place_key(source: &KafkaSource, format: &Format, mut columns: Vec<Column>, layout: &mut Layout) -> Place {
    let is_keyed = source.envelope != Envelope::None;
    let alias = source.include.iter().find(|(what, _)| *what == Metadata::Key).and_then(|(_, alias)| alias.clone());
    let has_fields = match format {
        Format::Avro { .. } => !matches!(&columns[..], [only] if only.name == "data"),
        _ => matches!(format, Format::Protobuf { .. } | Format::ProtobufMessage { .. }),
    };
    if has_fields && is_keyed && alias.is_none() && !columns.is_empty() {
        let in_value = columns.iter().map(|field| layout.columns.iter().position(|column| column == field));
        if let Some(places) = in_value.collect() {
            layout.key = places;
            return Place::InValue;
        }
    }
    let mut place = Place::Leading(columns.len());
    if !has_fields || alias.is_some() || columns.is_empty() {
        let name = alias.unwrap_or(KEY.into());
        if let [only] = &mut columns[..] {
            only.name = name;
        } else {
            (columns, place) = (vec![Column::new(name, Type::Record(columns))], Place::Record);
        }
    }
    layout.key.extend((0..columns.len()).filter(|_| is_keyed));
    layout.columns.splice(..0, columns);
    place
}

fn metadata_column(what: Metadata) -> Option<Column> {
    let header = || Type::Record(vec![Column::new("key", Type::Text), Column::new("value", Type::Bytea)]);
    Some(match what {
        Metadata::Key => return None,
        Metadata::Partition => Column::new("partition", Type::Int4).not_null(),
        Metadata::Offset => Column::new("offset", Type::Int8).not_null(),
        Metadata::Timestamp => Column::new("timestamp", Type::Timestamp),
        Metadata::Headers => Column::new("headers", Type::Array(Box::new(header()))).not_null(),
    })
}

fn metadata<'a>(what: Metadata, message: &impl Message, arena: &'a Arena) -> Result<Datum<'a>> {
    Ok(match what {
        Metadata::Key => Datum::Null,
        Metadata::Partition => Datum::Int(message.partition().into()),
        Metadata::Offset => Datum::Int(message.offset()),
        Metadata::Timestamp => {
            let micros = |millis| i128::from(millis) * 1000 + i128::from(datetime::from_unix_micros(0));
            let time = message.timestamp().to_millis().map(|millis| datetime::checked_timestamp(micros(millis)));
            time.transpose()?.map_or(Datum::Null, Datum::Timestamp)
        }
        Metadata::Headers => {
            let record =
                |header: Header<_>| Datum::Record(Array::new([header.key.into(), Datum::from(header.value)], arena));
            let records: Vec<_> = headers(message)?.into_iter().map(record).collect();
            Datum::Array(Array::new(records, arena))
        }
    })
}

fn headers(message: &impl Message) -> Result<Vec<Header<'_, &[u8]>>> {
    // The library panics at a name that is not UTF-8.
    let headers = || Vec::from_iter(message.headers().into_iter().flat_map(Headers::iter));
    catch_unwind(AssertUnwindSafe(headers)).map_err(|_| malformed("a header's name is not UTF-8"))
}

fn push_nulls(packed: &mut Vec<u8>, count: usize) {
    (0..count).for_each(|_| row::push(packed, Datum::Null));
}

impl Undecoded {
    fn within(self, part: &str) -> Self {
        match self {
            Self::Malformed(error) => Self::Malformed(malformed(match &error.detail {
                Some(detail) => format!("{part}: {}: {detail}", error.message),
                None => format!("{part}: {}", error.message),
            })),
            unavailable => unavailable,
        }
    }
}
