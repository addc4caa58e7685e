//! JSON messages: the row in a change event, and a sink's output.

use freshet_value::json::{write_datum, write_string};
use freshet_value::{Datum, Jsonb, JsonbValue, Result, TimeZone, Type, datetime};

use super::malformed;

/// The row after a change, unless it was deleted. Kafka Connect may wrap the event in `payload`, beside its schema.
pub fn after(event: Jsonb) -> Result<Option<Jsonb>> {
    let after = field(event, "after").or_else(|| field(field(event, "payload")?, "after"));
    let after = after.ok_or_else(|| malformed("the change event has no field \"after\""))?;
    Ok(Some(after).filter(|after| !matches!(after.value(), JsonbValue::Null)))
}

fn field<'a>(value: Jsonb<'a>, name: &str) -> Option<Jsonb<'a>> {
    if let JsonbValue::Object(object) = value.value() { object.get(name) } else { None }
}

pub fn encode(datum: Datum, ty: &Type) -> String {
    let mut out = String::new();
    write(datum, ty, &mut out);
    out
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
        Datum::Array(members) | Datum::Record(members) if matches!(ty, Type::Array(_) | Type::Record(_)) => {
            let fields = if let Type::Record(fields) = ty { Some(fields) } else { None };
            let [open, close] = if fields.is_some() { ['{', '}'] } else { ['[', ']'] };
            out.push(open);
            for (index, member) in members.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                if let Some(field) = fields.and_then(|fields| fields.get(index)) {
                    write_string(&field.name, out);
                    out.push(':');
                }
                write(member, ty.member(index), out);
            }
            out.push(close);
        }
        _ => write_datum(datum, ty, &TimeZone::UTC, out),
    }
}
