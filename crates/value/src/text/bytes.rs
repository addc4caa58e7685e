//! `bytea` and `uuid` as text.

use bumpalo::collections::Vec as ArenaVec;

use crate::{Arena, Error, Result, SqlState};

/// Reads `\x` and hexadecimal, or else text in which a backslash starts an octal escape.
pub(super) fn parse_bytea<'a>(text: &str, arena: &'a Arena) -> Result<&'a [u8]> {
    let mut bytes = ArenaVec::with_capacity_in(text.len(), arena);
    match text.strip_prefix("\\x") {
        Some(hex) => parse_hex(hex, &mut bytes)?,
        None => parse_escaped(text.as_bytes(), &mut bytes)?,
    }
    Ok(bytes.into_bump_slice())
}

fn parse_hex(hex: &str, bytes: &mut ArenaVec<u8>) -> Result<()> {
    let invalid =
        |problem: &str| Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid hexadecimal {problem}"));
    let nibble = |digit: char| digit.to_digit(16).ok_or_else(|| invalid(&format!("digit: \"{digit}\"")));
    let mut digits = hex.chars();
    while let Some(high) = digits.find(|digit| !digit.is_ascii_whitespace()) {
        let high = nibble(high)?;
        let low = nibble(digits.next().ok_or_else(|| invalid("data: odd number of digits"))?)?;
        bytes.push((high << 4 | low) as u8);
    }
    Ok(())
}

fn parse_escaped(mut text: &[u8], bytes: &mut ArenaVec<u8>) -> Result<()> {
    loop {
        let (byte, length) = match *text {
            [] => return Ok(()),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4),
            [b'\\', ..] => {
                return Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, "invalid input syntax for type bytea"));
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        text = &text[length..];
    }
}

pub(super) fn write_bytea(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"\\x");
    write_hex(bytes, out);
}

fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(
        bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|nibble| b"0123456789abcdef"[usize::from(nibble)]),
    );
}

/// Reads 32 digits, perhaps in braces, with a hyphen allowed after each group of four.
pub(super) fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let mut rest = text.strip_prefix('{').map_or(Some(text), |braced| braced.strip_suffix('}'))?;
    let mut value = 0_u128;
    for index in 0..8 {
        let (group, after) = rest.split_at_checked(4)?;
        value = group.chars().try_fold(value, |value, digit| Some(value << 4 | u128::from(digit.to_digit(16)?)))?;
        rest = after.strip_prefix('-').filter(|_| index < 7).unwrap_or(after);
    }
    rest.is_empty().then(|| value.to_be_bytes())
}

pub(super) fn write_uuid(uuid: [u8; 16], out: &mut Vec<u8>) {
    write_hex(&uuid[..4], out);
    for group in [4..6, 6..8, 8..10, 10..16] {
        out.push(b'-');
        write_hex(&uuid[group], out);
    }
}
