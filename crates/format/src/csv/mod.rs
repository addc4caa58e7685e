//! CSV as other programs than PostgreSQL write it, for files and messages: a quote counts only at a field's start.
//!
//! `csv_core` does the parsing. It accepts anything, and does not say what was quoted, so that is read off the text
//! which it has taken for each field.

mod message;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};
use freshet_value::{Error, Result};

pub use self::message::decode;

/// UTF-8 never has this byte.
const NO_SEPARATOR: u8 = 0xff;

pub enum CsvField<'a> {
    Bare(&'a str),
    Quoted(&'a str),
    /// As it is written, like the next.
    Unclosed(&'a str),
    /// It has text after its closing quote.
    Overrun(&'a str),
}

pub struct Csv {
    core: Box<Reader>,
    separator: u8,
    has_quotes: bool,
    padding: Vec<char>,
    value: Vec<u8>,
}

impl Csv {
    /// The `separator` and the `padding`, which does not count around a field, are ASCII.
    pub fn new(separator: Option<u8>, has_quotes: bool, padding: &str) -> Self {
        let separator = separator.unwrap_or(NO_SEPARATOR);
        let core =
            ReaderBuilder::new().delimiter(separator).quoting(has_quotes).terminator(Terminator::Any(b'\n')).build();
        let padding = padding.chars().filter(|it| *it != char::from(separator)).collect();
        Self { core: Box::new(core), separator, has_quotes, padding, value: Vec::new() }
    }

    /// Gives `take` each field of the record that starts `text`, and says whether anything follows the record. While
    /// `text` ends inside quotes, `more` is asked to add to it, and says whether it has.
    pub fn split(
        &mut self,
        text: &mut String,
        mut more: impl FnMut(&mut String) -> Result<bool>,
        mut take: impl FnMut(CsvField) -> Result<()>,
    ) -> Result<bool> {
        // At the very start, the parser would pass over an empty line or a byte-order mark.
        self.core.reset();
        self.core.read_field(&[self.separator], &mut [0]);
        let mut end = 0;
        loop {
            let start = text.len() - text[end..].trim_start_matches(&self.padding[..]).len();
            let mut length = 0;
            end = start;
            let is_last = loop {
                self.value.resize(self.value.len().max(text.len() + 1), 0);
                let is_spent = end == text.len();
                let input = if is_spent { &b"\n"[..] } else { &text.as_bytes()[end..] };
                let (result, read, written) = self.core.read_field(input, &mut self.value[length..]);
                if let ReadFieldResult::Field { record_end } = result {
                    (end, length) = (end + read, length + written);
                    break record_end;
                } else if !is_spent {
                    (end, length) = (end + read, length + written);
                } else if !more(text)? {
                    return take(CsvField::Unclosed(&text[start..])).map(|()| false);
                }
            };
            take(self.field(&text[start..end - 1], length)?)?;
            if is_last {
                return Ok(end <= text.len());
            }
        }
    }

    /// `length` is that of the value which the parser made of `padded`.
    fn field<'a>(&'a self, padded: &'a str, length: usize) -> Result<CsvField<'a>> {
        let written = padded.trim_end_matches(&self.padding[..]);
        if !self.has_quotes || !written.starts_with('"') {
            return Ok(CsvField::Bare(written));
        }
        let value = str::from_utf8(&self.value[..length - (padded.len() - written.len())]).map_err(Error::internal)?;
        let is_whole = written.ends_with('"') && written.len() == value.len() + value.matches('"').count() + 2;
        Ok(if is_whole { CsvField::Quoted(value) } else { CsvField::Overrun(written) })
    }
}
