//! Reads messages, whatever schema wrote them, as rows of one schema.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema_compatibility::SchemaCompatibility;
use apache_avro::types::Value;
use freshet_value::{Arena, Column, Datum, Error, Result, Type, row};

use super::MAGIC;
use super::shape::Shape;
use crate::format::{Registry, Undecoded, malformed};

const MAX_CACHED_SCHEMAS: usize = 1000;
/// A few bytes can announce a vast array.
const MAX_VALUE_BYTES: usize = 64 << 20;

pub struct Reader {
    schema: Schema,
    /// Of the row, which in a change event is one field.
    shape: Shape,
    /// The place of `after` in a change event.
    after: Option<usize>,
    /// By id: a schema that differs from ours, none if it is ours, or why its messages cannot be read.
    writers: HashMap<u32, Result<Option<Schema>>>,
}

impl Reader {
    pub fn new(schema: &str, change_events: bool) -> Result<Self> {
        apache_avro::util::max_allocation_bytes(MAX_VALUE_BYTES);
        let schema = parse(schema)?;
        let (mut shape, mut after) = (Shape::of(&schema)?, None);
        if change_events {
            let fields = if let Schema::Record(record) = &schema { &record.fields[..] } else { &[] };
            let place = fields.iter().position(|field| field.name == "after");
            let place =
                place.ok_or_else(|| malformed("the Avro schema has no field \"after\": it is not Debezium's"))?;
            (shape, after) = (shape.parts.swap_remove(place), Some(place));
        }
        Ok(Self { schema, shape, after, writers: HashMap::new() })
    }

    pub fn columns(&self) -> Vec<Column> {
        match &self.shape.ty {
            Type::Record(fields) => fields.clone(),
            ty => vec![Column::new("data", ty.clone())],
        }
    }

    pub fn decode(
        &mut self,
        bytes: &[u8],
        registry: &Registry,
        arena: &Arena,
        packed: &mut Vec<u8>,
    ) -> Result<bool, Undecoded> {
        let Some((&[MAGIC, id @ ..], datum)) = bytes.split_first_chunk::<5>() else {
            return Err(malformed("the message does not start with a zero byte and a schema's id").into());
        };
        let whole = self.read(u32::from_be_bytes(id), datum, registry)?;
        let value = match (&whole, self.after) {
            (Value::Record(fields), Some(after)) => fields.get(after).map_or(&Value::Null, |(_, value)| value),
            _ => &whole,
        };
        match (self.shape.datum(value, arena)?, &self.shape.ty) {
            (Datum::Null, _) if self.after.is_some() => return Ok(false),
            (Datum::Record(fields), _) => packed.extend_from_slice(fields.packed()),
            (_, Type::Record(fields)) => fields.iter().for_each(|_| row::push(packed, Datum::Null)),
            (datum, _) => row::push(packed, datum),
        }
        Ok(true)
    }

    fn read(&mut self, id: u32, mut datum: &[u8], registry: &Registry) -> Result<Value, Undecoded> {
        if !self.writers.contains_key(&id) {
            let text = registry.schema(id).map_err(Undecoded::Unavailable)?;
            // The absence is not remembered: the id may yet be given out.
            let text = text.ok_or_else(|| malformed(format!("the registry has no schema with the id {id}")))?;
            if self.writers.len() >= MAX_CACHED_SCHEMAS {
                self.writers.clear();
            }
            self.writers.insert(id, self.writer(&text));
        }
        let writer = self.writers[&id].as_ref().map_err(Error::clone)?.as_ref();
        let reader = GenericDatumReader::builder(writer.unwrap_or(&self.schema));
        let reader = reader.maybe_reader_schema(writer.map(|_| &self.schema)).build();
        let value = reader.and_then(|reader| reader.read_value(&mut datum));
        let value = value.map_err(|error| malformed(format!("invalid Avro: {error}")))?;
        if datum.is_empty() { Ok(value) } else { Err(malformed("invalid Avro: bytes follow the value").into()) }
    }

    fn writer(&self, text: &str) -> Result<Option<Schema>> {
        let writer = parse(text)?;
        SchemaCompatibility::can_read(&writer, &self.schema)
            .map_err(|error| malformed(format!("the message's schema cannot be read as the source's: {error}")))?;
        let same = serde_json::to_string(&writer).ok() == serde_json::to_string(&self.schema).ok();
        Ok((!same).then_some(writer))
    }
}

pub(super) fn parse(text: &str) -> Result<Schema> {
    Schema::parse_str(text).map_err(|error| malformed(format!("invalid Avro schema: {error}")))
}
