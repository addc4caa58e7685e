//! One CSV record a message. As in COPY, a field that is empty and has no quotes is NULL.

use std::cell::RefCell;
use std::collections::BTreeMap;

use freshet_value::{Datum, Result, row};

use super::{Csv, CsvField};
use crate::malformed;

thread_local! {
    /// By delimiter. A parser takes far longer to build than a message to read.
    static PARSERS: RefCell<BTreeMap<u8, Csv>> = RefCell::default();
}

/// `delimiter` is ASCII.
pub fn decode(record: &str, columns: usize, delimiter: u8, packed: &mut Vec<u8>) -> Result<()> {
    let record = record.strip_suffix('\n').map_or(record, |line| line.strip_suffix('\r').unwrap_or(line));
    let mut count = 0;
    let push = |field: CsvField| {
        count += 1;
        match field {
            CsvField::Bare("") => row::push(packed, Datum::Null),
            CsvField::Bare(value) | CsvField::Quoted(value) => row::push(packed, Datum::Text(value)),
            CsvField::Unclosed(_) => return Err(malformed("unterminated CSV quoted field")),
            CsvField::Overrun(_) => {
                return Err(malformed(format!("CSV field {count} has text after its closing quote")));
            }
        }
        Ok(())
    };
    let has_more = PARSERS.with_borrow_mut(|parsers| {
        let parser = parsers.entry(delimiter).or_insert_with(|| Csv::new(Some(delimiter), true, ""));
        parser.split(&mut record.to_owned(), |_| Ok(false), push)
    })?;
    if has_more {
        return Err(malformed("the message has more than one CSV record"));
    }
    if count == columns { Ok(()) } else { Err(malformed(format!("expected {columns} CSV fields, found {count}"))) }
}
