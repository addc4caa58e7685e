//! Quoted names and strings: from a value to its text, and back.

use freshet_value::{Error, Result, SqlState};

use crate::keywords::{self, Names};

/// Writes a name so that it parses as itself, in quotes only if it needs them.
pub fn quote_identifier(name: &str) -> String {
    let plain = name.starts_with(|first: char| first.is_ascii_lowercase() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
        && keywords::names(name) == Names::Anything;
    if plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// Writes a text as a string literal.
pub fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The value of a whole token in `quote`s, in which a doubled quote stands for one. It may start with `U&`.
pub(crate) fn unquote(token: &str, quote: char) -> Result<String> {
    if !token.starts_with(quote) {
        return expand_code_points(&unquote(&token["U&".len()..], quote)?);
    }
    let mut rest = &token[1..token.len() - 1];
    let mut value = String::with_capacity(rest.len());
    while let Some((before, after)) = rest.split_once(quote) {
        value.push_str(before);
        value.push(quote);
        rest = after.strip_prefix(quote).unwrap_or(after);
    }
    Ok(value + rest)
}

/// Replaces the escapes of `U&` quoting, `\XXXX` and `\+XXXXXX`, by way of those of `E'...'`.
fn expand_code_points(mut rest: &str) -> Result<String> {
    let mut escaped = String::from("'");
    while let Some((before, after)) = rest.split_once('\\') {
        let (escape, length) = match after.as_bytes().first() {
            Some(b'\\') => (r"\\", 1),
            Some(b'+') => (r"\U00", 1),
            _ => (r"\u", 0),
        };
        escaped.extend([&before.replace('\'', "''"), escape]);
        rest = &after[length..];
    }
    escaped.extend([&rest.replace('\'', "''"), "'"]);
    unescape(&escaped).map_err(|error| Error::new(SqlState::SYNTAX_ERROR, error.message.clone()))
}

/// The value of a whole `$tag$...$tag$` token.
pub(crate) fn undollar(token: &str) -> &str {
    let tag_length = token[1..].find('$').map_or(0, |index| index + 2);
    &token[tag_length..token.len() - tag_length]
}

/// The value of a whole `'...'` token in which backslashes escape, as they do in `E'...'`.
pub(crate) fn unescape(token: &str) -> Result<String> {
    let mut rest = &token.as_bytes()[1..token.len() - 1];
    let mut value = Vec::with_capacity(rest.len());
    loop {
        rest = match rest {
            [b'\\', b'u' | b'U', ..] => {
                let character = take_unicode_escape(&mut rest)?;
                value.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                rest
            }
            [b'\\', b'0'..=b'7', ..] => push_byte(&mut value, &rest[1..], 8, 3),
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => push_byte(&mut value, &rest[2..], 16, 2),
            [b'\\', escaped, after @ ..] => {
                value.push(match escaped {
                    b'b' => 0x08,
                    b'f' => 0x0c,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    other => *other,
                });
                after
            }
            [b'\'', byte, after @ ..] | [byte, after @ ..] => {
                value.push(*byte);
                after
            }
            [] => break,
        };
    }
    let invalid_byte = match String::from_utf8(value) {
        Ok(text) if !text.contains('\0') => return Ok(text),
        Ok(_) => 0,
        Err(error) => error.as_bytes()[error.utf8_error().valid_up_to()],
    };
    let message = format!("invalid byte sequence for encoding \"UTF8\": 0x{invalid_byte:02x}");
    Err(Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, message))
}

/// The number that up to `most` leading digits spell, and how many there are.
fn leading_number(bytes: &[u8], radix: u32, most: usize) -> (u32, usize) {
    let digits = bytes.iter().take(most).map_while(|byte| char::from(*byte).to_digit(radix));
    digits.fold((0, 0), |(number, count), digit| (number * radix + digit, count + 1))
}

fn push_byte<'a>(value: &mut Vec<u8>, digits: &'a [u8], radix: u32, most: usize) -> &'a [u8] {
    let (number, count) = leading_number(digits, radix, most);
    value.push(number as u8);
    &digits[count..]
}

fn take_unicode_escape(rest: &mut &[u8]) -> Result<char> {
    let bad_pair = || Error::new(SqlState::SYNTAX_ERROR, "invalid Unicode surrogate pair");
    let code = match take_code_point(rest)? {
        high @ 0xd800..0xdc00 => match take_code_point(rest) {
            Ok(low @ 0xdc00..0xe000) => 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00),
            _ => return Err(bad_pair()),
        },
        0xdc00..0xe000 => return Err(bad_pair()),
        code => code,
    };
    char::from_u32(code)
        .filter(|character| *character != '\0')
        .ok_or_else(|| Error::new(SqlState::SYNTAX_ERROR, "invalid Unicode escape value"))
}

fn take_code_point(rest: &mut &[u8]) -> Result<u32> {
    if let [b'\\', letter @ (b'u' | b'U'), digits @ ..] = *rest {
        let length = if *letter == b'u' { 4 } else { 8 };
        let (code, count) = leading_number(digits, 16, length);
        if count == length {
            *rest = &digits[length..];
            return Ok(code);
        }
    }
    Err(Error::new(SqlState::INVALID_ESCAPE_SEQUENCE, "invalid Unicode escape")
        .with_hint("Write \\u with four hexadecimal digits, or \\U with eight."))
}
