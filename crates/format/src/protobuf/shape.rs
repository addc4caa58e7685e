//! What a Protobuf message is in SQL.

use freshet_value::{Arena, Array, Column, Datum, Jsonb, Numeric, Result, TimeZone, Type, row, text};
use prost_reflect::{
    Cardinality, DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value,
};

use crate::column::{Parts, assign, cannot_read, is_assignable, key_has_grown, too_large, within_field};
use crate::malformed;

/// Well-known types that stand for JSON. They are recursive, so they could not be records.
const JSON_TYPES: [&str; 3] = ["google.protobuf.Struct", "google.protobuf.Value", "google.protobuf.ListValue"];

pub struct Shape {
    pub ty: Type,
    form: Form,
}

enum Form {
    Scalar,
    Json,
    Message(Vec<(FieldDescriptor, Shape)>),
    List(Box<Shape>),
    Map(Box<Shape>),
}

impl Shape {
    pub fn of(message: &MessageDescriptor) -> Result<Self> {
        Self::of_message(message, 0, &mut Parts::default())
    }

    fn of_message(message: &MessageDescriptor, depth: usize, parts: &mut Parts) -> Result<Self> {
        let mut fields = Vec::new();
        for field in message.fields() {
            parts.count(text::from_utf8(field.name().as_bytes())?, depth + 1)?;
            let one = Self::of_kind(&value_kind(&field), depth + 1, parts)?;
            let shape = match field.cardinality() {
                _ if field.is_map() => Self { ty: Type::Jsonb, form: Form::Map(Box::new(one)) },
                Cardinality::Repeated => Self { ty: Type::Array(one.ty.clone().into()), form: Form::List(one.into()) },
                _ => one,
            };
            fields.push((field, shape));
        }
        let columns = fields.iter().map(|(field, shape)| Column::new(field.name(), shape.ty.clone()));
        Ok(Self { ty: Type::Record(columns.collect()), form: Form::Message(fields) })
    }

    fn of_kind(kind: &Kind, depth: usize, parts: &mut Parts) -> Result<Self> {
        match kind {
            Kind::Message(it) if JSON_TYPES.contains(&it.full_name()) => Ok(Self { ty: Type::Jsonb, form: Form::Json }),
            Kind::Message(message) => Self::of_message(message, depth, parts),
            _ => Ok(Self { ty: scalar_type(kind), form: Form::Scalar }),
        }
    }
}

/// That of a map's values, a list's elements, or a single value.
fn value_kind(field: &FieldDescriptor) -> Kind {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => entry.get_field(2).map_or(Kind::Bool, |value| value.kind()),
        kind => kind,
    }
}

fn scalar_type(kind: &Kind) -> Type {
    match kind {
        Kind::Bool => Type::Bool,
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Type::Int4,
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => Type::Int8,
        Kind::Uint64 | Kind::Fixed64 => Type::Numeric(Some((20, 0))),
        Kind::Float => Type::Float4,
        Kind::Double => Type::Float8,
        Kind::String | Kind::Enum(_) => Type::Text,
        Kind::Bytes => Type::Bytea,
        Kind::Message(_) => Type::Record(Vec::new()),
    }
}

/// Packs one message.
pub struct Packer<'a> {
    pub arena: &'a Arena,
    pub is_key: bool,
    /// How many more bytes it may make.
    pub fuel: usize,
}

impl Packer<'_> {
    /// As in Protobuf itself, a field that is not set has its default. One that is a message is NULL.
    pub fn fields(&mut self, message: &DynamicMessage, shape: &Shape, out: &mut Vec<u8>) -> Result<()> {
        let Form::Message(fields) = &shape.form else { return Err(cannot_read("a Protobuf message", &shape.ty)) };
        let writer = message.descriptor();
        if self.is_key {
            let set = message.fields().map(|(field, _)| field.number());
            let mut set = set.chain(message.unknown_fields().map(|field| field.number()));
            if let Some(new) = set.find(|number| fields.iter().all(|(field, _)| field.number() != *number)) {
                return Err(within_field(&new.to_string(), key_has_grown()));
            }
        }
        for (ours, shape) in fields {
            let outcome = match writer.get_field(ours.number()) {
                Some(theirs) if message.has_field(&theirs) => {
                    self.value(&message.get_field(&theirs), &value_kind(&theirs), shape, out)
                }
                Some(theirs) if theirs.cardinality() == Cardinality::Required => Err(malformed("it is required")),
                None if self.is_key => Err(malformed("the message's key does not have it")),
                _ if matches!(shape.form, Form::Message(_) | Form::Json) => self.push(Datum::Null, out),
                _ => self.value(&Value::default_value_for_field(ours), &value_kind(ours), shape, out),
            };
            outcome.map_err(|error| within_field(ours.name(), error))?;
        }
        Ok(())
    }

    /// `kind` is the writer's.
    fn value(&mut self, value: &Value, kind: &Kind, shape: &Shape, out: &mut Vec<u8>) -> Result<()> {
        let (arena, mut members) = (self.arena, Vec::new());
        match (value, &shape.form) {
            (Value::List(elements), Form::List(element)) => {
                elements.iter().try_for_each(|it| self.value(it, kind, element, &mut members))?;
                row::push(out, Datum::Array(Array::from_packed(&members)));
            }
            // A field may become repeated, or stop being so.
            (_, Form::List(element)) => {
                self.value(value, kind, element, &mut members)?;
                row::push(out, Datum::Array(Array::from_packed(&members)));
            }
            (Value::List(elements), _) if elements.len() == 1 => self.value(&elements[0], kind, shape, out)?,
            (Value::Map(entries), Form::Map(each)) => {
                let mut object = Vec::new();
                for (key, value) in entries {
                    members.clear();
                    self.value(value, kind, each, &mut members)?;
                    let value = row::iter(&members).next().unwrap_or_default().copy_into(arena);
                    let value = Jsonb::from_datum(value, &each.ty, &TimeZone::UTC, arena)?;
                    self.spend(value.size())?;
                    object.push((text::from_utf8(arena.alloc_str(&key_text(key)).as_bytes())?, value));
                }
                self.push(Jsonb::object(object, arena)?.into(), out)?;
            }
            (Value::Message(message), Form::Json) => {
                let json = serde_json::to_string(message).map_err(|error| malformed(error.to_string()))?;
                self.push(Jsonb::parse(&json, arena)?.into(), out)?;
            }
            (Value::Message(message), _) => {
                self.fields(message, shape, &mut members)?;
                self.spend(1)?;
                row::push(out, Datum::Record(Array::from_packed(&members)));
            }
            _ => self.push(scalar(value, kind, &shape.ty, arena)?, out)?,
        }
        Ok(())
    }

    fn push(&mut self, datum: Datum, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        row::push(out, datum);
        self.spend(out.len() - start)
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.fuel = self.fuel.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }
}

fn scalar<'a>(value: &'a Value, kind: &Kind, column: &Type, arena: &'a Arena) -> Result<Datum<'a>> {
    let datum = match value {
        Value::String(text) if *column == Type::Bytea => return Ok(Datum::Bytes(text.as_bytes())),
        Value::Bytes(bytes) if *column == Type::Text => return text::from_utf8(bytes).map(Datum::Text),
        Value::EnumNumber(number) if matches!(column, Type::Int4 | Type::Int8) => {
            return Ok(Datum::Int((*number).into()));
        }
        Value::Bool(value) => Datum::Bool(*value),
        Value::I32(value) => Datum::Int((*value).into()),
        Value::I64(value) => Datum::Int(*value),
        Value::U32(value) => Datum::Int((*value).into()),
        Value::U64(value) => Numeric::from(i128::from(*value)).into(),
        Value::F32(value) => Datum::Float((*value).into()),
        Value::F64(value) => Datum::Float(*value),
        Value::String(text) => Datum::Text(text::from_utf8(text.as_bytes())?),
        Value::Bytes(bytes) => Datum::Bytes(bytes),
        Value::EnumNumber(number) => {
            let name = match kind.as_enum().and_then(|values| values.get_value(*number)) {
                Some(value) => arena.alloc_str(value.name()),
                None => arena.alloc_str(&number.to_string()),
            };
            Datum::Text(text::from_utf8(name.as_bytes())?)
        }
        Value::Message(_) | Value::List(_) | Value::Map(_) => return Err(cannot_read("a repeated field", column)),
    };
    match scalar_type(kind) {
        sent if sent == *column => Ok(datum),
        sent if is_assignable(&sent, column) => assign(datum, column, arena),
        sent => Err(cannot_read(sent, column)),
    }
}

fn key_text(key: &MapKey) -> String {
    match key {
        MapKey::Bool(key) => key.to_string(),
        MapKey::I32(key) => key.to_string(),
        MapKey::I64(key) => key.to_string(),
        MapKey::U32(key) => key.to_string(),
        MapKey::U64(key) => key.to_string(),
        MapKey::String(key) => key.clone(),
    }
}
