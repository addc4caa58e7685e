//! PostgreSQL does not log a long value that an update left alone. Debezium sends a placeholder of the column's type,
//! and the value is that of the row which the event replaces.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_value::{Arena, Datum, Error, Jsonb, JsonbValue, Result, TimeZone, Type, row, text};

use crate::malformed;

pub const UNAVAILABLE: &str = "__debezium_unavailable_value";
/// The UUID of version 3 of the placeholder.
const UUID: u128 = 0xb68a35a7_17ad_35b3_af2a_ae46edb4545a;

/// What stands for the placeholder where a string does: itself, its bytes in the encodings that Debezium offers, and
/// an `hstore` of it.
static SPELLINGS: LazyLock<[String; 4]> = LazyLock::new(|| {
    let hex = UNAVAILABLE.bytes().map(|byte| format!("{byte:02x}")).collect();
    [UNAVAILABLE.into(), BASE64_STANDARD.encode(UNAVAILABLE), hex, format!(r#"{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}"#)]
});
static UUID_TEXT: LazyLock<String> =
    LazyLock::new(|| text::to_string(Datum::Uuid(UUID.to_be_bytes()), &Type::Uuid, &TimeZone::UTC));

/// `is_json` says that the row is one `jsonb` object, whose fields are the upstream's columns.
pub fn has_unavailable(columns: &[u8], is_json: bool) -> bool {
    row::iter(columns).any(|column| match column.as_jsonb().map(Jsonb::value) {
        Some(JsonbValue::Object(mut fields)) if is_json => fields.any(|(_, value)| is_json_placeholder(value)),
        _ => is_placeholder(column),
    })
}

/// Appends `new`, with each placeholder replaced by what `old` has in its place.
pub fn fill_unavailable(new: &[u8], old: Option<&[u8]>, is_json: bool, arena: &Arena, out: &mut Vec<u8>) -> Result<()> {
    let mut old = row::iter(old.unwrap_or_default());
    for column in row::iter(new) {
        let old = old.next();
        let filled = match column.as_jsonb().map(Jsonb::value) {
            Some(JsonbValue::Object(fields)) if is_json => {
                let fill = |(name, value)| match old.and_then(Datum::as_jsonb).map(Jsonb::value) {
                    _ if !is_json_placeholder(value) => Ok((name, value)),
                    Some(JsonbValue::Object(old)) => Ok((name, old.get(name).ok_or_else(unknown)?)),
                    _ => Err(unknown()),
                };
                Jsonb::object(fields.map(fill).collect::<Result<Vec<_>>>()?, arena)?.into()
            }
            _ if is_placeholder(column) => old.ok_or_else(unknown)?,
            _ => column,
        };
        row::push(out, filled);
    }
    Ok(())
}

fn is_placeholder(column: Datum) -> bool {
    match column {
        Datum::Text(text) => SPELLINGS.iter().any(|spelling| spelling == text),
        Datum::Bytes(bytes) => bytes == UNAVAILABLE.as_bytes(),
        Datum::Jsonb(value) => is_json_placeholder(value),
        Datum::Array(elements) => match (elements.get(0), elements.get(1)) {
            (Some(Datum::Uuid(only)), None) => only == UUID.to_be_bytes(),
            (Some(only), None) => only.as_str() == Some(&UUID_TEXT) || is_placeholder(only),
            _ => spells_it(elements.iter().map(Datum::as_int)),
        },
        _ => false,
    }
}

fn is_json_placeholder(value: Jsonb) -> bool {
    match value.value() {
        JsonbValue::String(text) => is_placeholder(Datum::Text(text)),
        JsonbValue::Object(mut fields) => {
            fields.next().is_some_and(|it| it.0 == UNAVAILABLE) && fields.next().is_none()
        }
        JsonbValue::Array(elements) => match (elements.clone().next(), elements.clone().nth(1)) {
            (Some(only), None) => only.as_str() == Some(&UUID_TEXT) || is_json_placeholder(only),
            _ => spells_it(elements.map(|it| if let JsonbValue::Number(n) = it.value() { n.to_i64() } else { None })),
        },
        _ => false,
    }
}

/// In an array of integers, the placeholder is its bytes.
fn spells_it(elements: impl Iterator<Item = Option<i64>>) -> bool {
    elements.eq(UNAVAILABLE.bytes().map(|byte| Some(byte.into())))
}

fn unknown() -> Error {
    malformed("the event leaves out a long value that did not change, and the source has no earlier row that has it")
}
