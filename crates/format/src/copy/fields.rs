//! Cuts a row of text or CSV into fields. A field is a slice of its row unless it has escapes to remove.

use freshet_value::{Arena, Result, text};
use memchr::{memchr, memchr2};

use super::options::{Layout, Options};
use super::{LETTER_ESCAPES, malformed};

/// A loop finds the end of a field this short sooner than a call to `memchr` does.
const SHORT_FIELD_BYTES: usize = 12;

#[derive(Clone, Copy, Default)]
pub(super) struct Field<'a> {
    pub text: &'a str,
    /// It was written exactly as the NULL option is.
    pub is_null: bool,
}

/// The fields of one row. There is always at least one.
pub(super) struct Fields<'a> {
    /// `None` after the last field.
    rest: Option<&'a str>,
    options: &'a Options,
    arena: &'a Arena,
    scratch: &'a mut Vec<u8>,
}

impl<'a> Fields<'a> {
    pub fn new(line: &'a str, options: &'a Options, arena: &'a Arena, scratch: &'a mut Vec<u8>) -> Self {
        Self { rest: Some(line), options, arena, scratch }
    }

    #[inline(always)]
    fn take_field(&mut self, line: &'a str) -> Result<Field<'a>> {
        let Options { layout, delimiter, quote, .. } = *self.options;
        let bytes = line.as_bytes();
        let opener = if layout == Layout::Csv { quote } else { b'\\' };
        let (start, rest) = bytes.split_at(bytes.len().min(SHORT_FIELD_BYTES));
        let plain = (start.iter().position(|byte| *byte == delimiter || *byte == opener))
            .or_else(|| Some(start.len() + memchr2(delimiter, opener, Some(rest).filter(|rest| !rest.is_empty())?)?))
            .unwrap_or(bytes.len());
        let (text, length) =
            if bytes.get(plain) == Some(&opener) { self.decode(line)? } else { (&line[..plain], plain) };
        self.rest = line.get(length + 1..);
        let null = self.options.null.as_bytes();
        Ok(Field { text, is_null: length == null.len() && bytes.iter().zip(null).all(|(byte, null)| byte == null) })
    }

    /// The value of the field that starts `line`, without its quotes or escapes, and the length that it had.
    fn decode(&mut self, line: &'a str) -> Result<(&'a str, usize)> {
        self.scratch.clear();
        let is_csv = self.options.layout == Layout::Csv;
        let length = if is_csv { self.unquote(line.as_bytes())? } else { self.unescape(line.as_bytes())? };
        if !is_csv && line[..length] == self.options.null {
            return Ok(("", length));
        }
        Ok((text::from_utf8(self.arena.alloc_slice_copy(self.scratch))?, length))
    }

    /// Copies `rest` up to the first `one` or `other`, and takes that byte.
    fn copy_until(&mut self, rest: &mut &[u8], one: u8, other: u8) -> Option<u8> {
        let found = if one == other { memchr(one, rest) } else { memchr2(one, other, rest) };
        let (plain, after) = rest.split_at(found.unwrap_or(rest.len()));
        self.scratch.extend_from_slice(plain);
        *rest = after;
        rest.split_off_first().copied()
    }

    /// Puts the value of the CSV field that starts `line` in `scratch`, and gives the length that it had.
    fn unquote(&mut self, line: &[u8]) -> Result<usize> {
        let Options { delimiter, quote, escape, .. } = *self.options;
        let mut rest = line;
        loop {
            match self.copy_until(&mut rest, delimiter, quote) {
                None => return Ok(line.len()),
                Some(byte) if byte == delimiter => return Ok(line.len() - rest.len() - 1),
                Some(_) => {}
            }
            loop {
                let byte = self.copy_until(&mut rest, quote, escape);
                match (byte.ok_or_else(|| malformed("unterminated CSV quoted field"))?, rest) {
                    (byte, [escaped, after @ ..]) if byte == escape && [quote, escape].contains(escaped) => {
                        self.scratch.push(*escaped);
                        rest = after;
                    }
                    (byte, _) if byte == quote => break,
                    (byte, _) => self.scratch.push(byte),
                }
            }
        }
    }

    /// The same for a field of the text format.
    fn unescape(&mut self, line: &[u8]) -> Result<usize> {
        let mut rest = line;
        loop {
            match self.copy_until(&mut rest, self.options.delimiter, b'\\') {
                None => return Ok(line.len()),
                Some(b'\\') => {}
                Some(_) => return Ok(line.len() - rest.len() - 1),
            }
            let (byte, length) = match *rest {
                [] => return Ok(line.len()),
                [b'.', ..] => return Err(malformed("end-of-copy marker corrupt")),
                [b'0'..=b'7', ..] => leading_byte(rest, 8, 3),
                [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                    rest = &rest[1..];
                    leading_byte(rest, 16, 2)
                }
                [other, ..] => {
                    (LETTER_ESCAPES.iter().find(|(_, letter)| *letter == other).map_or(other, |(byte, _)| *byte), 1)
                }
            };
            self.scratch.push(byte);
            rest = &rest[length..];
        }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<Field<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let line = self.rest.take()?;
        Some(self.take_field(line))
    }
}

/// The byte that up to `most` leading digits spell, and how many there are.
fn leading_byte(bytes: &[u8], radix: u8, most: usize) -> (u8, usize) {
    let digits = bytes.iter().take(most).map_while(|byte| char::from(*byte).to_digit(radix.into()));
    digits.fold((0, 0), |(byte, count), digit| (byte.wrapping_mul(radix).wrapping_add(digit as u8), count + 1))
}
