//! Arrays and records as text: the text forms of their members, quoted where they could be misread.

use super::{is_space, trim};
use crate::array::check_input_size;
use crate::{Arena, Array, Column, Datum, Dimension, Dimensions, Error, Result, SqlState, Step, TimeZone, Type, row};

const ENDED: &str = "Unexpected end of input.";

pub(super) fn malformed(what: &str, text: &str, detail: &str) -> Error {
    Error::new(SqlState::INVALID_TEXT_REPRESENTATION, format!("malformed {what} literal: \"{text}\""))
        .with_detail(detail)
}

pub(super) fn parse_array<'a>(text: &str, element: &Type, zone: &TimeZone, arena: &'a Arena) -> Result<Array<'a>> {
    let (mut packed, mut reader) = (Vec::new(), ArrayReader { text, rest: trim(text), item: String::new() });
    let stated = reader.bounds()?;
    let found = reader.list(1, &mut |item| {
        row::push(&mut packed, item.map_or(Ok(Datum::Null), |item| super::parse(item, element, zone, arena))?);
        check_input_size(packed.len())
    })?;
    if !reader.rest.is_empty() {
        return Err(reader.malformed("Junk after closing right brace."));
    }
    if !stated.is_empty() && stated.iter().map(|it| it.length).ne(found.iter().map(|it| it.length)) {
        return Err(reader.malformed("Specified array dimensions do not match array contents."));
    }
    Array::from_packed(arena.alloc_slice_copy(&packed))
        .with_dimensions(if stated.is_empty() { &found } else { &stated }, arena)
}

struct ArrayReader<'t> {
    text: &'t str,
    /// It does not start with a space.
    rest: &'t str,
    item: String,
}

impl ArrayReader<'_> {
    fn malformed(&self, detail: &str) -> Error {
        malformed("array", self.text, detail)
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest.strip_prefix(mark).map(|rest| self.rest = trim(rest)).is_some()
    }

    /// Reads `[0:1][3]=`, if that is next.
    fn bounds(&mut self) -> Result<Dimensions> {
        let mut dimensions = Dimensions::new();
        while self.eat('[') {
            Dimension::check_number(dimensions.len() + 1)?;
            let missing = || self.malformed("Missing \"]\" after array dimensions.");
            let (bounds, rest) = self.rest.split_once(']').ok_or_else(missing)?;
            let (lower, upper) = bounds.split_once(':').unwrap_or(("1", bounds));
            let (Ok(lower), Ok(upper)) = (lower.parse::<i32>(), upper.parse::<i32>()) else {
                return Err(self.malformed("Missing array dimension value."));
            };
            if upper < lower {
                return Err(Error::new(SqlState::ARRAY_SUBSCRIPT_ERROR, "upper bound cannot be less than lower bound"));
            }
            dimensions.push(Dimension { lower: lower.into(), length: i64::from(upper) - i64::from(lower) + 1 });
            self.rest = trim(rest);
        }
        if !dimensions.is_empty() && !self.eat('=') {
            return Err(self.malformed("Missing \"=\" after array dimensions."));
        }
        Ok(dimensions)
    }

    /// Reads a list in braces, gives `take` each element in it, and tells its dimensions.
    fn list(&mut self, depth: usize, take: &mut dyn FnMut(Option<&str>) -> Result<()>) -> Result<Dimensions> {
        if !self.eat('{') {
            return Err(self.malformed("Array value must start with \"{\" or dimension information."));
        }
        Dimension::check_number(depth)?;
        let (mut length, mut inner) = (0, Dimensions::new());
        while length == 0 && depth > 1 || !self.eat('}') {
            if length > 0 && !self.eat(',') {
                return Err(self.malformed(if self.rest.is_empty() { ENDED } else { "Unexpected array element." }));
            }
            let own = if self.rest.starts_with('{') {
                self.list(depth + 1, take)?
            } else {
                let is_null = read_item(&mut self.rest, &mut self.item).map_err(|detail| self.malformed(&detail))?;
                take((!is_null).then_some(&self.item))?;
                Dimensions::new()
            };
            if length > 0 && own != inner {
                return Err(self.malformed("Multidimensional arrays must have sub-arrays with matching dimensions."));
            }
            (length, inner) = (length + 1, own);
        }
        inner.insert(0, Dimension::from_one(length));
        Ok(inner)
    }
}

/// Moves an element from `rest` to `item`, up to the `,` or `}` after it, and tells whether it is NULL.
fn read_item(rest: &mut &str, item: &mut String) -> Result<bool, String> {
    item.clear();
    let quoted = rest.starts_with('"');
    let mut characters = rest[usize::from(quoted)..].chars();
    let mut escaped_length = None;
    loop {
        let before = characters.as_str();
        match characters.next().ok_or(ENDED)? {
            '\\' => {
                item.push(characters.next().ok_or(ENDED)?);
                escaped_length = Some(item.len());
            }
            '"' => {
                *rest = trim(characters.as_str());
                return match rest.chars().next().ok_or(ENDED)? {
                    ',' | '}' if quoted => Ok(false),
                    _ => Err("Unexpected array element.".into()),
                };
            }
            ',' | '}' if !quoted && !item.is_empty() => {
                *rest = before;
                item.truncate(item.trim_end_matches(is_space).len().max(escaped_length.unwrap_or(0)));
                return Ok(escaped_length.is_none() && item.eq_ignore_ascii_case("null"));
            }
            mark @ (',' | '}' | '{') if !quoted => return Err(format!("Unexpected \"{mark}\" character.")),
            character => item.push(character),
        }
    }
}

pub(super) fn parse_record<'a>(text: &str, fields: &[Column], zone: &TimeZone, arena: &'a Arena) -> Result<Array<'a>> {
    let malformed = |detail| malformed("record", text, detail);
    let mut rest = trim(text).strip_prefix('(').ok_or_else(|| malformed("Missing left parenthesis."))?;
    let (mut packed, mut item) = (Vec::new(), String::new());
    for (index, field) in fields.iter().enumerate() {
        if index > 0 {
            rest = rest.strip_prefix(',').ok_or_else(|| malformed("Too few columns."))?;
        }
        let is_null = rest.starts_with([',', ')']);
        rest = read_field(rest, &[',', ')'], &mut item).ok_or_else(|| malformed(ENDED))?;
        row::push(&mut packed, if is_null { Datum::Null } else { super::parse(&item, &field.ty, zone, arena)? });
        check_input_size(packed.len())?;
    }
    match rest.strip_prefix(')') {
        Some("") => Ok(Array::from_packed(arena.alloc_slice_copy(&packed))),
        Some(_) => Err(malformed("Junk after right parenthesis.")),
        None => Err(malformed("Too many columns.")),
    }
}

/// Copies a field from `text` to `item`, and gives the text from the one of `ends` after it.
pub(super) fn read_field<'t>(text: &'t str, ends: &[char], item: &mut String) -> Option<&'t str> {
    item.clear();
    let (mut characters, mut quoted) = (text.chars(), false);
    loop {
        let before = characters.as_str();
        match characters.next()? {
            end if !quoted && ends.contains(&end) => return Some(before),
            '\\' => item.push(characters.next()?),
            '"' if quoted && characters.as_str().starts_with('"') => item.push(characters.next()?),
            '"' => quoted = !quoted,
            character => item.push(character),
        }
    }
}

pub(super) fn parse_vector<'a>(text: &str, element: &Type, arena: &'a Arena) -> Result<Array<'a>> {
    let numbers = text.split_ascii_whitespace().map(|word| super::number::parse_int(word, element).map(Datum::Int));
    Array::new(numbers.collect::<Result<Vec<_>>>()?, arena).numbered_from(0, arena)
}

pub(super) fn write_vector(vector: Array, out: &mut Vec<u8>) {
    let numbers: Vec<_> = vector.iter().filter_map(Datum::as_int).map(|number| number.to_string()).collect();
    out.extend_from_slice(numbers.join(" ").as_bytes());
}

pub(super) fn write_array(array: Array, ty: &Type, zone: &TimeZone, out: &mut Vec<u8>) {
    if !array.is_list() && array.dimensions().iter().any(|dimension| dimension.lower != 1) {
        out.extend(array.dimensions().iter().flat_map(|dimension| dimension.to_string().into_bytes()));
        out.push(b'=');
    }
    array.walk(|step| match step {
        Step::Open => out.push(b'{'),
        Step::Separator => out.push(b','),
        Step::Close => out.push(b'}'),
        Step::Element(Datum::Null) => out.extend_from_slice(b"NULL"),
        Step::Element(element) => {
            let start = out.len();
            super::format(element, ty.member(0), zone, out);
            if needs_quotes(&out[start..], b"{}") || out[start..].eq_ignore_ascii_case(b"null") {
                quote(out, start, |_| b'\\');
            }
        }
    });
}

pub(super) fn write_record(fields: Array, ty: &Type, zone: &TimeZone, out: &mut Vec<u8>) {
    out.push(b'(');
    for (index, field) in fields.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        let start = out.len();
        super::format(field, ty.member(index), zone, out);
        if !field.is_null() && needs_quotes(&out[start..], b"()") {
            quote(out, start, |byte| byte);
        }
    }
    out.push(b')');
}

pub(super) fn needs_quotes(text: &[u8], brackets: &[u8]) -> bool {
    text.is_empty()
        || text.iter().any(|byte| b"\"\\,".contains(byte) || brackets.contains(byte) || is_space((*byte).into()))
}

/// Quotes `out[start..]`, and puts `escape` before each quote and backslash in it.
pub(super) fn quote(out: &mut Vec<u8>, start: usize, escape: fn(u8) -> u8) {
    let text = out.split_off(start);
    out.push(b'"');
    for byte in text {
        if matches!(byte, b'"' | b'\\') {
            out.push(escape(byte));
        }
        out.push(byte);
    }
    out.push(b'"');
}
