//! SQL values as JSON text.

use crate::datetime::{Style, write_timestamp};
use crate::{Datum, Error, Result, SqlState, Step, TimeZone, Type, text};

/// Appends what SQL's `to_json` gives, except that NULL becomes JSON's null.
pub fn write_datum(datum: Datum, ty: &Type, zone: &TimeZone, out: &mut String) {
    match (datum, ty) {
        (Datum::Null, _) => out.push_str("null"),
        _ if ty.hides_fields() => write_string(&scalar_text(datum, ty, zone), out),
        (Datum::Array(_) | Datum::Record(_), _) => {
            write_members(datum, ty, out, &|member, ty, out| write_datum(member, ty, zone, out));
        }
        _ if needs_no_quotes(datum, ty) => out.push_str(&scalar_text(datum, ty, zone)),
        (Datum::Text(text), _) => write_string(text, out),
        _ => write_string(&scalar_text(datum, ty, zone), out),
    }
}

/// Appends an array, with a level for each dimension, or a record or a map as an object. `write` appends each member.
pub fn write_members(datum: Datum, ty: &Type, out: &mut String, write: &dyn Fn(Datum, &Type, &mut String)) {
    let members = datum.as_array().unwrap_or_default();
    if let Type::Map(values) = ty {
        out.push('{');
        for (index, (key, value)) in crate::map_entries(datum).enumerate() {
            out.extend((index > 0).then_some(','));
            write_string(key, out);
            out.push(':');
            write(value, values, out);
        }
        return out.push('}');
    }
    let Some(fields) = ty.fields() else {
        return members.walk(|step| match step {
            Step::Open => out.push('['),
            Step::Separator => out.push(','),
            Step::Close => out.push(']'),
            Step::Element(element) => write(element, ty.member(0), out),
        });
    };
    out.push('{');
    for (index, member) in members.iter().enumerate() {
        out.extend((index > 0).then_some(','));
        write_string(fields.get(index).map_or("", |field| &field.name), out);
        out.push(':');
        write(member, ty.member(index), out);
    }
    out.push('}');
}

fn needs_no_quotes(datum: Datum, ty: &Type) -> bool {
    match datum {
        Datum::Bool(_) | Datum::Jsonb(_) => true,
        Datum::Int(_) => *ty != Type::Oid,
        Datum::Float(value) => value.is_finite(),
        Datum::Numeric(value) => value.is_finite() && *ty != Type::Money,
        _ => *ty == Type::Json,
    }
}

fn scalar_text(datum: Datum, ty: &Type, zone: &TimeZone) -> String {
    match datum {
        Datum::Bool(value) => value.to_string(),
        Datum::Timestamp(micros) => {
            let mut text = Vec::new();
            write_timestamp(micros, (*ty == Type::TimestampTz).then_some(zone), Style::Json, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        }
        _ => text::to_string(datum, ty, zone),
    }
}

/// The text that a value has as the key of an object; an error for NULL, and for what is not a scalar.
pub fn key_text(datum: Datum, ty: &Type, zone: &TimeZone) -> Result<String> {
    let problem = match ty {
        _ if datum.is_null() => "field name must not be null",
        _ if ty.fields().is_some() || ty.is_collection() || matches!(ty, Type::Array(_) | Type::Json | Type::Jsonb) => {
            "key value must be scalar, not array, composite, or json"
        }
        _ => return Ok(scalar_text(datum, ty, zone)),
    };
    Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, problem))
}

/// Appends `text` as a JSON string.
pub fn write_string(text: &str, out: &mut String) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            ..' ' => out.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => out.push(character),
        }
    }
    out.push('"');
}
