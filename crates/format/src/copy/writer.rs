//! Rows to COPY data.

use freshet_value::{Column, Datum, Result, TimeZone, binary, row, text};

use super::encoding::Encoder;
use super::options::{Header, Layout, Options};
use super::{END_MARKER, Encoding, LETTER_ESCAPES, tuples};

/// Each slice that it gives is the content of one message.
pub struct Writer {
    options: Options,
    columns: Vec<Column>,
    zone: TimeZone,
    encoder: Encoder,
    wrote_binary_header: bool,
    line: Vec<u8>,
    /// One value's text, before it is quoted.
    value: Vec<u8>,
}

impl Writer {
    /// `columns` are those that `options` were checked against.
    pub fn new(options: Options, columns: Vec<Column>, zone: TimeZone) -> Self {
        let encoder = Encoder::new(options.encoding.unwrap_or(Encoding::UTF8));
        Self { options, columns, zone, encoder, wrote_binary_header: false, line: Vec::new(), value: Vec::new() }
    }

    /// The line of column names, if the options ask for one.
    pub fn header(&mut self) -> Result<Option<&[u8]>> {
        if self.options.header == Header::Absent {
            return Ok(None);
        }
        self.line.clear();
        for (index, column) in self.columns.iter().enumerate() {
            self.line.extend((index > 0).then_some(self.options.delimiter));
            push_field(&mut self.line, column.name.as_bytes(), false, &self.options);
        }
        self.line.push(b'\n');
        self.encoder.encode(&self.line).map(Some)
    }

    pub fn row(&mut self, packed: &[u8]) -> Result<&[u8]> {
        if self.options.layout == Layout::Binary {
            self.start_binary(&(self.columns.len() as u16).to_be_bytes());
            for (datum, column) in row::iter(packed).zip(&self.columns) {
                binary::encode_with_length(datum, &column.ty, &mut self.line);
            }
            return Ok(&self.line);
        }
        self.line.clear();
        for (index, (datum, column)) in row::iter(packed).zip(&self.columns).enumerate() {
            self.line.extend((index > 0).then_some(self.options.delimiter));
            if matches!(datum, Datum::Null) {
                self.line.extend_from_slice(self.options.null.as_bytes());
            } else {
                self.value.clear();
                text::format(datum, &column.ty, &self.zone, &mut self.value);
                push_field(&mut self.line, &self.value, self.options.forced[index].quote, &self.options);
            }
        }
        self.line.push(b'\n');
        self.encoder.encode(&self.line)
    }

    pub fn trailer(&mut self) -> Option<&[u8]> {
        if self.options.layout != Layout::Binary {
            return None;
        }
        self.start_binary(tuples::TRAILER);
        Some(&self.line)
    }

    /// The binary header shares a message with what follows it, which drivers rely on.
    fn start_binary(&mut self, field_count: &[u8]) {
        self.line.clear();
        if !std::mem::replace(&mut self.wrote_binary_header, true) {
            tuples::write_header(&mut self.line);
        }
        self.line.extend_from_slice(field_count);
    }
}

fn push_field(line: &mut Vec<u8>, value: &[u8], force_quotes: bool, options: &Options) {
    if options.layout == Layout::Text {
        push_escaped(line, value, options.delimiter);
    } else if force_quotes || needs_quotes(value, options) {
        push_quoted(line, value, options);
    } else {
        line.extend_from_slice(value);
    }
}

/// Adds a field of the text format.
pub fn push_escaped(line: &mut Vec<u8>, mut value: &[u8], delimiter: u8) {
    while let Some(index) = value.iter().position(|&byte| matches!(byte, 0x08..=0x0d | b'\\') || byte == delimiter) {
        let byte = value[index];
        let letter = LETTER_ESCAPES.iter().find(|(control, _)| *control == byte).map_or(byte, |(_, letter)| *letter);
        line.extend_from_slice(&value[..index]);
        line.extend_from_slice(&[b'\\', letter]);
        value = &value[index + 1..];
    }
    line.extend_from_slice(value);
}

fn needs_quotes(value: &[u8], options: &Options) -> bool {
    value == options.null.as_bytes()
        || (value == END_MARKER && options.forced.len() == 1)
        || value.iter().any(|&byte| matches!(byte, b'\n' | b'\r') || byte == options.delimiter || byte == options.quote)
}

fn push_quoted(line: &mut Vec<u8>, value: &[u8], options: &Options) {
    line.push(options.quote);
    for &byte in value {
        if byte == options.quote || byte == options.escape {
            line.push(options.escape);
        }
        line.push(byte);
    }
    line.push(options.quote);
}
