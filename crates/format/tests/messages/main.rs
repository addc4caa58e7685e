//! The decoders, without a broker or a registry.

mod avro;
mod debezium;
mod protobuf;

use freshet_format::Definition;
use freshet_value::{Column, Result, TimeZone, row, text};

fn definition(text: &str) -> Definition {
    Definition { text: text.into(), ..Definition::default() }
}

/// A row as psql would show it, or the error.
fn show(decoded: Result<(Vec<u8>, Vec<Column>)>) -> String {
    let (packed, columns) = match decoded {
        Ok(decoded) => decoded,
        Err(error) => return format!("ERROR: {}", error.message),
    };
    assert_eq!(row::iter(&packed).count(), columns.len());
    let shown = row::iter(&packed).zip(&columns).map(|(datum, column)| match datum.is_null() {
        true => "NULL".into(),
        false => text::to_string(datum, &column.ty, &TimeZone::UTC),
    });
    shown.collect::<Vec<_>>().join(" | ")
}

fn describe(columns: &[Column]) -> String {
    Vec::from_iter(columns.iter().map(|column| format!("{} {}", column.name, column.ty))).join(", ")
}
