//! `json` and `jsonb`.
//!
//! What only reads is written once for both, over a [`Node`]. What changes a value exists only for `jsonb`.

pub(super) mod build;
pub(super) mod edit;
pub(super) mod path;
pub(super) mod read;
pub(super) mod record;

use freshet_value::json::Json;
use freshet_value::{Arena, Datum, Jsonb, JsonbValue, Result};

/// A `json` or a `jsonb`, or a part of one.
#[derive(Clone, Copy)]
enum Node<'a> {
    Text(&'a str),
    Packed(Jsonb<'a>),
}

/// The outermost level of a [`Node`].
enum Shape<'a> {
    /// With the name of its JSON type.
    Scalar(&'static str),
    Array(Vec<Node<'a>>),
    Object(Vec<(&'a str, Node<'a>)>),
}

impl<'a> Node<'a> {
    fn of(datum: Datum<'a>) -> Self {
        datum.as_jsonb().map_or_else(|| Self::Text(datum.as_str().unwrap_or("null")), Self::Packed)
    }

    fn datum(self) -> Datum<'a> {
        match self {
            Self::Text(text) => Datum::Text(text),
            Self::Packed(value) => Datum::Jsonb(value),
        }
    }

    fn open(self, arena: &'a Arena) -> Result<Shape<'a>> {
        Ok(match self {
            Self::Text(text) => match Json::open(text)? {
                Json::Null => Shape::Scalar("null"),
                Json::Bool(_) => Shape::Scalar("boolean"),
                Json::Number(_) => Shape::Scalar("number"),
                Json::String(_) => Shape::Scalar("string"),
                Json::Array(elements) => Shape::Array(elements.into_iter().map(Self::Text).collect()),
                Json::Object(fields) => Shape::Object(
                    fields.iter().map(|(key, value)| (&*arena.alloc_str(key), Self::Text(value))).collect(),
                ),
            },
            Self::Packed(value) => match value.value() {
                JsonbValue::Null => Shape::Scalar("null"),
                JsonbValue::Bool(_) => Shape::Scalar("boolean"),
                JsonbValue::Number(_) => Shape::Scalar("number"),
                JsonbValue::String(_) => Shape::Scalar("string"),
                JsonbValue::Array(elements) => Shape::Array(elements.map(Self::Packed).collect()),
                JsonbValue::Object(fields) => {
                    Shape::Object(fields.map(|(key, value)| (key, Self::Packed(value))).collect())
                }
            },
        })
    }

    /// The value of a field, if `key` is given and this is an object; an element, if `index` is and this is an array.
    fn child(self, key: Option<&str>, index: Option<i64>, arena: &'a Arena) -> Result<Option<Self>> {
        // The commonest case needs no allocation.
        if let Self::Packed(value) = self
            && let JsonbValue::Object(fields) = value.value()
        {
            return Ok(key.and_then(|key| fields.get(key)).map(Self::Packed));
        }
        Ok(match self.open(arena)? {
            Shape::Scalar(_) => None,
            Shape::Array(elements) => {
                index.and_then(|index| position(index, elements.len())).map(|index| elements[index])
            }
            Shape::Object(fields) => fields.iter().rfind(|field| Some(field.0) == key).map(|field| field.1),
        })
    }

    /// As SQL text: a string without its quotes, and JSON's null as NULL.
    fn text(self, arena: &'a Arena) -> Result<Datum<'a>> {
        Ok(match self {
            Self::Text(text) => match Json::open(text)? {
                Json::Null => Datum::Null,
                Json::String(content) => Datum::Text(arena.alloc_str(&content)),
                _ => Datum::Text(text),
            },
            Self::Packed(value) => match value.value() {
                JsonbValue::Null => Datum::Null,
                JsonbValue::String(content) => Datum::Text(content),
                _ => Datum::Text(arena.alloc_str(&value.to_string())),
            },
        })
    }
}

/// The place in an array of an index, which counts from the end if it is negative.
fn position(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok().filter(|&place| place < length)
}

/// A step of a path as an index.
fn parse_index(step: &str) -> Option<i64> {
    step.trim_ascii_start().parse::<i32>().ok().map(i64::from)
}
