//! Finds where each row of text or CSV ends: at a line ending that is neither escaped nor quoted.

use freshet_value::Result;
use memchr::{memchr_iter, memchr2, memchr3};

use super::malformed;
use super::options::{Layout, Options};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Newline,
    Return,
    ReturnNewline,
}

pub(super) struct Line<'a> {
    pub content: &'a [u8],
    /// With the ending.
    pub length: usize,
    /// How many line endings stand in quotes inside it.
    pub inner_endings: usize,
}

/// Remembers how far it has looked into a row that is not whole yet, so that no byte is looked at twice.
#[derive(Default)]
pub(super) struct LineFinder {
    /// The first line's, which all others must have.
    ending: Option<Ending>,
    scanned: usize,
    in_quotes: bool,
    saw_quotes: bool,
}

impl LineFinder {
    /// The row that starts `data`, if it is whole. After `None`, call again with the same data and more.
    /// If the data is `complete`, its end is the end of a row too.
    pub fn next<'a>(&mut self, data: &'a [u8], complete: bool, options: &Options) -> Result<Option<Line<'a>>> {
        let (end, ending_length) = match self.find_ending(data, complete, options) {
            Some((end, ending)) => {
                self.check_ending(ending, data[end], options)?;
                (end, if ending == Ending::ReturnNewline { 2 } else { 1 })
            }
            None if complete && !data.is_empty() => (data.len(), 0),
            None => return Ok(None),
        };
        let content = &data[..end];
        let mark = if self.ending == Some(Ending::Return) { b'\r' } else { b'\n' };
        let inner_endings = if self.saw_quotes { memchr_iter(mark, content).count() } else { 0 };
        *self = Self { ending: self.ending, ..Self::default() };
        Ok(Some(Line { content, length: end + ending_length, inner_endings }))
    }

    fn find_ending(&mut self, data: &[u8], complete: bool, options: &Options) -> Option<(usize, Ending)> {
        let csv = options.layout == Layout::Csv;
        let opener = if csv { options.quote } else { b'\\' };
        loop {
            let rest = data.get(self.scanned..)?;
            let found = match self.in_quotes {
                true => memchr2(options.quote, options.escape, rest),
                false => memchr3(b'\n', b'\r', opener, rest),
            };
            self.scanned += found.unwrap_or(rest.len());
            let (byte, following) = (*data.get(self.scanned)?, data.get(self.scanned + 1).copied());
            // Only a newline means the same whatever comes after it.
            if following.is_none() && byte != b'\n' && !complete {
                return None;
            }
            let escapes = match self.in_quotes {
                true => byte != options.quote && [Some(options.quote), Some(options.escape)].contains(&following),
                false if byte == opener => !csv,
                false if byte == b'\n' => return Some((self.scanned, Ending::Newline)),
                false if following == Some(b'\n') && self.ending != Some(Ending::Return) => {
                    return Some((self.scanned, Ending::ReturnNewline));
                }
                false => return Some((self.scanned, Ending::Return)),
            };
            if csv && byte == options.quote {
                self.in_quotes = !self.in_quotes;
                self.saw_quotes = true;
            }
            self.scanned += 1 + usize::from(escapes);
        }
    }

    fn check_ending(&mut self, ending: Ending, first_byte: u8, options: &Options) -> Result<()> {
        if *self.ending.get_or_insert(ending) == ending {
            return Ok(());
        }
        let (name, escape) = if first_byte == b'\n' { ("newline", "\\n") } else { ("carriage return", "\\r") };
        let (kind, remedy) = match options.layout {
            Layout::Csv => ("unquoted", format!("quote a field that holds a {name}")),
            _ => ("literal", format!("write a {name} in a field as {escape}")),
        };
        Err(malformed(format!("{kind} {name} found in data")).with_hint(format!("End all lines alike, and {remedy}.")))
    }
}
