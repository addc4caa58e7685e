//! Arrays and records as text: the text forms of their members, quoted where they could be misread.

use super::{is_space, trim};
use crate::array::check_input_size;
use crate::{Arena, Array, Datum, Error, Result, SqlState, TimeZone, Type, row};

pub(super) fn parse_array<'a>(text: &str, element: &Type, zone: &TimeZone, arena: &'a Arena) -> Result<Array<'a>> {
    let malformed = |detail: &str| {
        Error::new(SqlState::INVALID_TEXT_REPRESENTATION, format!("malformed array literal: \"{text}\""))
            .with_detail(detail)
    };
    let mut rest = match trim(text).split_at_checked(1) {
        Some(("{", rest)) => trim(rest),
        Some(("[", rest)) if rest.contains("]=") => return Err(Error::unsupported("an array with explicit bounds")),
        _ => return Err(malformed("Array value must start with \"{\" or dimension information.")),
    };
    if rest.starts_with('{') {
        return Err(Error::unsupported("an array of more than one dimension"));
    }
    let (mut packed, mut item) = (Vec::new(), String::new());
    while !rest.starts_with('}') || !packed.is_empty() {
        let is_null = read_item(&mut rest, &mut item).map_err(|detail| malformed(&detail))?;
        row::push(&mut packed, if is_null { Datum::Null } else { super::parse(&item, element, zone, arena)? });
        check_input_size(packed.len())?;
        match rest.strip_prefix(',') {
            Some(after) => rest = trim(after),
            None => break,
        }
    }
    if rest != "}" {
        return Err(malformed("Junk after closing right brace."));
    }
    Ok(Array::from_packed(arena.alloc_slice_copy(&packed)))
}

/// Moves an element from `rest` to `item`, up to the `,` or `}` after it, and tells whether it is NULL.
fn read_item(rest: &mut &str, item: &mut String) -> Result<bool, String> {
    const ENDED: &str = "Unexpected end of input.";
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

pub(super) fn parse_vector<'a>(text: &str, element: &Type, arena: &'a Arena) -> Result<Array<'a>> {
    let numbers = text.split_ascii_whitespace().map(|word| super::number::parse_int(word, element).map(Datum::Int));
    Ok(Array::new(numbers.collect::<Result<Vec<_>>>()?, arena))
}

pub(super) fn write_vector(vector: Array, out: &mut Vec<u8>) {
    let numbers: Vec<_> = vector.iter().filter_map(Datum::as_int).map(|number| number.to_string()).collect();
    out.extend_from_slice(numbers.join(" ").as_bytes());
}

pub(super) fn write_array(array: Array, ty: &Type, zone: &TimeZone, out: &mut Vec<u8>) {
    out.push(b'{');
    for (index, element) in array.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        let start = out.len();
        super::format(element, ty.member(index), zone, out);
        if element.is_null() {
            out.extend_from_slice(b"NULL");
        } else if needs_quotes(&out[start..], b"{}") || out[start..].eq_ignore_ascii_case(b"null") {
            quote(out, start, |_| b'\\');
        }
    }
    out.push(b'}');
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

fn needs_quotes(text: &[u8], brackets: &[u8; 2]) -> bool {
    text.is_empty()
        || text.iter().any(|byte| b"\"\\,".contains(byte) || brackets.contains(byte) || is_space((*byte).into()))
}

/// Quotes `out[start..]`, and puts `escape` before each quote and backslash in it.
fn quote(out: &mut Vec<u8>, start: usize, escape: fn(u8) -> u8) {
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
