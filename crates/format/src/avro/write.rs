//! Writes rows as Avro. Every field and element is a union with null; a type that Avro lacks is a string.

use freshet_value::{Column, Datum, Error, Result, TimeZone, Type, datetime, text};
use serde_json::{Value, json};

use super::wire::{write_bytes, write_long};
use crate::{MAGIC, malformed};

pub fn schema_of(columns: &[Column]) -> Result<String> {
    let record = Type::Record(columns.to_vec());
    check_names(&record).map_err(|error| error.with_hint("Rename the column in a view."))?;
    Ok(schema(&record, &mut Vec::new()).to_string())
}

/// A registry refuses what the specification does.
fn check_names(ty: &Type) -> Result<()> {
    let Type::Record(fields) = ty else {
        return if let Type::Array(element) = ty { check_names(element) } else { Ok(()) };
    };
    for (place, Column { name, ty, .. }) in fields.iter().enumerate() {
        let is_word = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if !is_word || name.starts_with(|it: char| it.is_ascii_digit()) || name.is_empty() {
            return Err(malformed(format!("\"{name}\" cannot be the name of an Avro field")));
        } else if fields[..place].iter().any(|earlier| earlier.name == *name) {
            return Err(malformed(format!("two Avro fields would be named \"{name}\"")));
        }
        check_names(ty)?;
    }
    Ok(())
}

/// `records` are those defined so far: the same type is named, and not defined again.
fn schema(ty: &Type, records: &mut Vec<Type>) -> Value {
    let logical = |base, name| json!({ "type": base, "logicalType": name });
    match ty {
        Type::Bool => json!("boolean"),
        Type::Int2 | Type::Int4 | Type::Uint2 => json!("int"),
        Type::Int8 | Type::Oid | Type::Uint4 => json!("long"),
        Type::Float4 => json!("float"),
        Type::Float8 => json!("double"),
        Type::Bytea => json!("bytes"),
        Type::Uuid => logical("string", "uuid"),
        Type::Date => logical("int", "date"),
        Type::Time => logical("long", "time-micros"),
        Type::Timestamp => logical("long", "local-timestamp-micros"),
        Type::TimestampTz => logical("long", "timestamp-micros"),
        Type::Array(element) => json!({ "type": "array", "items": ["null", schema(element, records)] }),
        Type::Record(fields) => {
            if let Some(number) = records.iter().position(|record| record == ty) {
                return json!(format!("record{number}"));
            }
            let name = format!("record{}", records.len());
            records.push(ty.clone());
            let field = |field: &Column| json!({ "name": field.name, "type": ["null", schema(&field.ty, records)], "default": null });
            json!({ "type": "record", "name": name, "fields": Vec::from_iter(fields.iter().map(field)) })
        }
        _ => json!("string"),
    }
}

pub fn encode(schema: u32, record: Datum, ty: &Type, is_key: bool) -> Result<Vec<u8>> {
    let mut out = vec![MAGIC];
    out.extend(schema.to_be_bytes());
    write(record, ty, is_key, &mut out)?;
    Ok(out)
}

fn write(datum: Datum, ty: &Type, is_key: bool, out: &mut Vec<u8>) -> Result<()> {
    match datum {
        Datum::Null => {}
        Datum::Bool(value) => out.push(value.into()),
        Datum::Int(value) | Datum::Time(value) => write_long(value, out),
        Datum::Float(value) if *ty == Type::Float4 => out.extend((value as f32).to_le_bytes()),
        Datum::Float(value) => out.extend(value.to_le_bytes()),
        Datum::Bytes(bytes) => write_bytes(bytes, out),
        Datum::Date(days) if !datetime::is_finite_date(days) => write_long(days.into(), out),
        Datum::Date(days) => write_long(i64::from(days) - datetime::UNIX_EPOCH_DAY, out),
        Datum::Timestamp(micros) if !datetime::is_finite(micros) => write_long(micros, out),
        Datum::Timestamp(micros) => {
            let unix = Some(datetime::to_unix_micros(micros)).filter(|unix| datetime::is_finite(*unix));
            write_long(unix.ok_or_else(|| unwritable(datum, ty, "is too late for an Avro timestamp"))?, out)
        }
        Datum::Numeric(amount) if *ty == Type::Money => write_bytes(amount.to_string().as_bytes(), out),
        Datum::Array(array) if is_key && !array.is_list() && matches!(ty, Type::Array(_)) => {
            return Err(unwritable(datum, ty, "cannot be in an Avro key, which has no place for its dimensions"));
        }
        Datum::Array(members) | Datum::Record(members) if matches!(ty, Type::Array(_) | Type::Record(_)) => {
            // An array is one block, after its length, and then an empty one.
            let is_array = matches!(ty, Type::Array(_));
            if is_array && !members.is_empty() {
                write_long(members.len() as i64, out);
            }
            for (index, member) in members.iter().enumerate() {
                write_long((!member.is_null()).into(), out);
                write(member, ty.member(index), is_key, out)?;
            }
            out.extend(is_array.then_some(0));
        }
        _ => write_bytes(text::to_string(datum, ty, &TimeZone::UTC).as_bytes(), out),
    }
    Ok(())
}

#[cold]
fn unwritable(datum: Datum, ty: &Type, reason: &str) -> Error {
    malformed(format!("the value {} {reason}", text::to_string(datum, ty, &TimeZone::UTC)))
        .with_hint("Make the sink again, in JSON or from a view that casts the column to text.")
}
