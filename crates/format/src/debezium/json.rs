//! Debezium's keys and events in JSON. Kafka Connect may wrap each in `{"schema": ..., "payload": ...}`, and only that
//! schema tells that a string is a decimal, or a number a date.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_value::json::Json;
use freshet_value::{Arena, Datum, Jsonb, JsonbValue, Result, TimeZone, row, text};
use serde_json::Value;

use super::{Event, ORDER_FIELDS};
use crate::column::within_field;
use crate::logical::{self, Logical};
use crate::{Revision, Role, malformed};

pub const WRAPPED_SCHEMA: &str = "schema";
pub const WRAPPED_PAYLOAD: &str = "payload";

pub struct JsonReader {
    role: Role,
    revision: Revision,
    /// The last message's schema, which the next nearly always repeats, and what it says of the row.
    schema: (String, Option<Conversion>),
}

/// The parts of a value that do not mean what they look like.
enum Conversion {
    Value(Logical),
    Struct(HashMap<String, Conversion>),
    /// Of an array's elements, or of a map's values.
    Each(Box<Conversion>),
}

/// An object's fields, each still text: what is not used is never parsed, and so cannot be refused.
struct Fields<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Fields<'a> {
    fn open(text: &'a str) -> Result<Self> {
        Ok(Self(if let Json::Object(fields) = Json::open(text)? { fields } else { Vec::new() }))
    }

    fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().rfind(|field| field.0 == name).map(|field| field.1)
    }
}

impl JsonReader {
    pub fn new(role: Role, revision: Revision) -> Self {
        Self { role, revision, schema: Default::default() }
    }

    /// Appends one `jsonb`, unless the event has no row.
    pub fn decode(&mut self, bytes: &[u8], arena: &Arena, packed: &mut Vec<u8>) -> Result<Event> {
        let whole = text::from_utf8(bytes)?;
        let outer = Fields::open(whole)?;
        let (schema, payload) = (outer.get(WRAPPED_SCHEMA), outer.get(WRAPPED_PAYLOAD));
        let (event, value, schema) = if self.role == Role::Event {
            let payload = payload.filter(|_| outer.get("after").is_none());
            let (event, after) = match payload {
                // A tombstone, as some converters write it.
                Some("null") => (Event::TOMBSTONE, "null"),
                Some(payload) => event(&Fields::open(payload)?)?,
                None => event(&outer)?,
            };
            (event, after, payload.and(schema))
        } else {
            // A table's key may itself be two columns of these names.
            let is_schema = |schema: &&str| schema.starts_with('{') || *schema == "null";
            let wrapper = schema.filter(is_schema).zip(payload).filter(|_| outer.0.len() == 2);
            wrapper.map_or((Event::ROW, whole, None), |(schema, payload)| (Event::ROW, payload, Some(schema)))
        };
        if event.has_row() {
            let mut value = Jsonb::parse(value, arena)?;
            if let Some(conversion) = self.conversion(schema)? {
                value = conversion.apply(value, arena)?;
            }
            row::push(packed, Datum::Jsonb(value));
        }
        Ok(event)
    }

    fn conversion(&mut self, schema: Option<&str>) -> Result<Option<&Conversion>> {
        let Some(text) = schema.filter(|_| self.revision > Revision::First) else { return Ok(None) };
        if self.schema.0 != text {
            let whole: Value = serde_json::from_str(text).map_err(|why| malformed(format!("invalid schema: {why}")))?;
            let after = || fields(&whole).find(|field| field["field"] == "after");
            let row = if self.role == Role::Event { after() } else { Some(&whole) };
            self.schema = (text.into(), row.and_then(Conversion::of));
        }
        Ok(self.schema.1.as_ref())
    }
}

/// With the text of the row.
fn event<'a>(fields: &Fields<'a>) -> Result<(Event, &'a str)> {
    let op = fields.get("op").map(|op| op.trim_matches('"'));
    let after = fields.get("after").or(matches!(op, Some("t" | "d")).then_some("null"));
    let after = after.ok_or_else(|| malformed("the change event has no field \"after\""))?;
    let source = Fields::open(fields.get("source").unwrap_or("null"))?;
    let order = ORDER_FIELDS.into_iter().map(|name| source.get(name)?.parse().ok());
    Ok((Event::new(op, after != "null", order), after))
}

fn fields(schema: &Value) -> impl Iterator<Item = &Value> {
    schema["fields"].as_array().into_iter().flatten()
}

impl Conversion {
    /// `None` if there is nothing to convert. What is sent as text is already readable.
    fn of(schema: &Value) -> Option<Self> {
        let named = |name| Logical::of_connect(name, schema["parameters"]["scale"].as_str());
        match (schema["name"].as_str().and_then(named), schema["type"].as_str()?) {
            (_, "string") => None,
            (Some(logical), _) => Some(Self::Value(logical)),
            (None, "array") => Self::of(&schema["items"]).map(|each| Self::Each(Box::new(each))),
            (None, "map") if schema["keys"]["type"] == "string" => {
                Self::of(&schema["values"]).map(|each| Self::Each(Box::new(each)))
            }
            (None, _) => {
                let field = |field: &Value| Some((field["field"].as_str()?.to_owned(), Self::of(field)?));
                Some(fields(schema).filter_map(field).collect()).filter(|it| !HashMap::is_empty(it)).map(Self::Struct)
            }
        }
    }

    fn apply<'a>(&self, value: Jsonb<'a>, arena: &'a Arena) -> Result<Jsonb<'a>> {
        match (self, value.value()) {
            (_, JsonbValue::Null) => Ok(value),
            (Self::Value(logical), _) => convert(*logical, value, arena),
            (Self::Each(each), JsonbValue::Array(elements)) => {
                Jsonb::array(elements.map(|it| each.apply(it, arena)).collect::<Result<Vec<_>>>()?, arena)
            }
            (_, JsonbValue::Object(fields)) => {
                let field = |(name, value)| match self.of_member(name) {
                    Some(inner) => Ok((name, inner.apply(value, arena).map_err(|error| within_field(name, error))?)),
                    None => Ok((name, value)),
                };
                Jsonb::object(fields.map(field).collect::<Result<Vec<_>>>()?, arena)
            }
            _ => Ok(value),
        }
    }

    fn of_member(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Value(_) => None,
            Self::Struct(fields) => fields.get(name),
            Self::Each(each) => Some(each),
        }
    }
}

/// Gives what `to_jsonb` would for the upstream's value.
fn convert<'a>(mut logical: Logical, value: Jsonb<'a>, arena: &'a Arena) -> Result<Jsonb<'a>> {
    let integer = |value: Jsonb| if let JsonbValue::Number(number) = value.value() { number.to_i64() } else { None };
    let bytes = |value: Jsonb| BASE64_STANDARD.decode(value.as_str()?).ok();
    let datum = match (logical, value.value()) {
        // With `decimal.format=NUMERIC`.
        (Logical::Decimal { .. }, JsonbValue::Number(_)) => return Ok(value),
        (Logical::Decimal { scale, .. }, _) => {
            logical::decimal(&bytes(value).ok_or_else(|| logical.mismatch())?, scale.into(), arena)?.into()
        }
        (Logical::VariableScaleDecimal, JsonbValue::Object(parts)) => {
            let parts = parts.get("value").and_then(bytes).zip(parts.get("scale").and_then(integer));
            let (unscaled, scale) = parts.ok_or_else(|| logical.mismatch())?;
            logical::decimal(&unscaled, scale, arena)?.into()
        }
        _ => {
            let count = Datum::Int(integer(value).ok_or_else(|| logical.mismatch())?);
            // MySQL's TIME runs from -838 hours to 838.
            if let (Logical::Time(unit), Err(_)) = (logical, logical.read(count, arena)) {
                logical = Logical::Span(unit);
            }
            logical.read(count, arena)?
        }
    };
    Jsonb::from_datum(datum, &logical.ty(), &TimeZone::UTC, arena)
}
