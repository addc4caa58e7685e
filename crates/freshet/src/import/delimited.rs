//! Rows of CSV and TSV. Spaces around a value do not count, unless they are inside its quotes.

use freshet_value::{Error, Result};

use super::row::{Form, MAX_ROW_BYTES, Row};
use super::source::{Text, is_line_end};
use super::{shown, unreadable};

/// As many as a spreadsheet has columns.
const MAX_FIELDS: usize = 16_384;

#[derive(Clone, Copy)]
pub struct Dialect {
    /// Absent if there is one column.
    pub separator: Option<u8>,
    pub has_quotes: bool,
}

impl Dialect {
    /// False at the end of the text.
    pub fn read(self, text: &mut Text, row: &mut Row) -> Result<bool> {
        if text.peek()?.is_none() {
            return Ok(false);
        }
        row.start(text.line);
        let mut field = Vec::new();
        loop {
            field.clear();
            let is_quoted = self.read_field(text, &mut field, row)?;
            let value = Text::string(&field, row.line)?;
            match value.trim() {
                _ if is_quoted => row.set(row.width(), value, Form::Quoted),
                "" => row.set(row.width(), "", Form::Null),
                trimmed => row.set(row.width(), trimmed, Form::Bare),
            }
            if row.bytes() > MAX_ROW_BYTES || row.width() > MAX_FIELDS {
                return Err(too_long(row));
            }
            if text.take_if(|byte| Some(byte) == self.separator)?.is_none() {
                return text.end_line().map(|()| true);
            }
        }
    }

    fn ends_field(self, byte: u8) -> bool {
        Some(byte) == self.separator || is_line_end(byte)
    }

    /// Says whether it was quoted.
    fn read_field(self, text: &mut Text, field: &mut Vec<u8>, row: &Row) -> Result<bool> {
        let is_padding = |byte| (byte == b' ' || byte == b'\t') && Some(byte) != self.separator;
        while text.take_if(is_padding)?.is_some() {}
        if self.has_quotes && text.take_if(|byte| byte == b'"')?.is_some() {
            let opened = text.line;
            read_quoted(text, field, row)?;
            let mut tail = vec![b'"'];
            while let Some(byte) = text.take_if(|byte| is_padding(byte) && tail.len() < MAX_ROW_BYTES)? {
                tail.push(byte);
            }
            if text.peek()?.is_none_or(|byte| self.ends_field(byte)) {
                return Ok(true);
            }
            // Most programs that write tabs quote nothing, so this is a text that starts with a quotation.
            if self.separator != Some(b'\t') || text.line != opened || field.iter().any(|it| b"\t\"".contains(it)) {
                return Err(bad_quote("has text after its closing quote", opened, field, row));
            }
            *field = [b"\"", &field[..], &tail].concat();
        }
        text.take_until(self.separator, field, MAX_ROW_BYTES)?;
        if field.len() > MAX_ROW_BYTES { Err(too_long(row)) } else { Ok(false) }
    }
}

fn read_quoted(text: &mut Text, field: &mut Vec<u8>, row: &Row) -> Result<()> {
    let opened = text.line;
    loop {
        text.take_until(Some(b'"'), field, MAX_ROW_BYTES)?;
        match text.take()?.filter(|_| field.len() <= MAX_ROW_BYTES) {
            None => return Err(bad_quote("has no closing quote", opened, field, row)),
            Some(b'"') if text.take_if(|byte| byte == b'"')?.is_none() => return Ok(()),
            Some(byte) => field.push(byte),
        }
    }
}

fn bad_quote(problem: &str, line: u64, field: &[u8], row: &Row) -> Error {
    let (column, value) = (row.width() + 1, shown(&String::from_utf8_lossy(field)));
    unreadable(format!("line {line}, column {column}: the value {value} {problem}"))
        .with_hint("Write a quote inside quotes twice. If the file does not quote its values, add --no-quotes.")
}

fn too_long(row: &Row) -> Error {
    unreadable(format!("line {} has more than {} MiB, or {MAX_FIELDS} fields", row.line, MAX_ROW_BYTES >> 20))
}
