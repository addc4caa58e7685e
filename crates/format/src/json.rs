//! A sink's output as JSON.

use freshet_value::json::{write_datum, write_members, write_string};
use freshet_value::{Array, Datum, JsonbValue, TimeZone, Type, datetime, text};

pub fn encode(datum: Datum, ty: &Type, is_key: bool) -> String {
    let mut out = String::new();
    (if is_key { write_key } else { write })(datum, ty, &mut out);
    out
}

/// As [`write`], except where that would give two keys the same bytes, so that deleting one would delete the other.
fn write_key(datum: Datum, ty: &Type, out: &mut String) {
    match (datum, ty, ty.fields()) {
        (Datum::Array(array), Type::Array(element), _) if is_ambiguous(array, element) => {
            write_string(&text::to_string(datum, ty, &TimeZone::UTC), out)
        }
        (Datum::Array(_), Type::Array(_), _) => write_members(datum, ty, out, &write_key),
        (Datum::Record(members), _, Some(fields)) => {
            out.push('{');
            let kept = members.iter().zip(fields).filter(|(member, field)| !is_json_null(*member, &field.ty));
            for (index, (member, field)) in kept.enumerate() {
                out.extend((index > 0).then_some(','));
                write_string(&field.name, out);
                out.push(':');
                write_key(member, &field.ty, out);
            }
            out.push('}');
        }
        _ => write(datum, ty, out),
    }
}

/// JSON has no bounds, and does not tell an array's own nulls and dimensions from those of documents in it.
fn is_ambiguous(array: Array, element: &Type) -> bool {
    match element {
        Type::Json | Type::Jsonb => !array.is_list() || array.iter().any(|it| is_json_null(it, element)),
        _ => array.dimensions().iter().any(|it| it.lower != 1),
    }
}

fn is_json_null(datum: Datum, ty: &Type) -> bool {
    match datum {
        Datum::Jsonb(value) => matches!(value.value(), JsonbValue::Null),
        Datum::Text(text) => *ty == Type::Json && text == "null",
        _ => false,
    }
}

/// As `to_json`, but for the values that a reader would round: numerics and timestamps are strings of digits.
fn write(datum: Datum, ty: &Type, out: &mut String) {
    match datum {
        Datum::Numeric(number) => write_string(&number.to_string(), out),
        Datum::Timestamp(micros) if datetime::is_finite(micros) => {
            let micros = i128::from(micros) + i128::from(datetime::to_unix_micros(0));
            let sign = if micros < 0 { "-" } else { "" };
            out.push_str(&format!("\"{sign}{}.{:03}\"", micros.abs() / 1000, micros.abs() % 1000));
        }
        Datum::Array(_) | Datum::Record(_) if !ty.hides_fields() => write_members(datum, ty, out, &write),
        _ => write_datum(datum, ty, &TimeZone::UTC, out),
    }
}
