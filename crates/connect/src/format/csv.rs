//! One CSV record a message. As in COPY, a field that is empty and has no quotes is NULL.

use freshet_value::{Datum, Result, row};

use super::malformed;

/// `delimiter` is ASCII.
pub fn decode(record: &str, columns: usize, delimiter: u8, packed: &mut Vec<u8>) -> Result<()> {
    let record = record.strip_suffix('\n').map_or(record, |line| line.strip_suffix('\r').unwrap_or(line));
    let (mut rest, mut count) = (Some(record), 0);
    while let Some(text) = rest {
        let after = match text.strip_prefix('"') {
            Some(quoted) => push_quoted(quoted, packed)?,
            None => {
                let (field, after) = text.split_at(text.find([char::from(delimiter), '\n']).unwrap_or(text.len()));
                row::push(packed, if field.is_empty() { Datum::Null } else { Datum::Text(field) });
                after
            }
        };
        count += 1;
        rest = after.strip_prefix(char::from(delimiter));
        if rest.is_none() && !after.is_empty() {
            return Err(malformed(format!("CSV field {count} is followed by neither a delimiter nor the end")));
        }
    }
    if count == columns { Ok(()) } else { Err(malformed(format!("expected {columns} CSV fields, found {count}"))) }
}

/// Takes what follows an opening quote, and returns what follows the closing one.
fn push_quoted<'a>(mut rest: &'a str, packed: &mut Vec<u8>) -> Result<&'a str> {
    let mut field = String::new();
    loop {
        let (plain, after) = rest.split_once('"').ok_or_else(|| malformed("unterminated CSV quoted field"))?;
        field.push_str(plain);
        let Some(more) = after.strip_prefix('"') else {
            row::push(packed, Datum::Text(&field));
            return Ok(after);
        };
        field.push('"');
        rest = more;
    }
}
