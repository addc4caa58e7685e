//! Cuts a path into tokens.

use std::str::Chars;

use crate::text::is_space;
use crate::{Error, Result, SqlState};

/// Each before those that are a prefix of it.
const SYMBOLS: &[&str] = &[
    "&&", "||", "**", "<=", ">=", "==", "<>", "!=", "!", "<", ">", "?", "%", "$", ".", "[", "]", "{", "}", "(", ")",
    "@", ",", "*", "-", "+", "/",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Symbol(&'static str),
    Word(String),
    String(String),
    Variable(String),
    Number(&'a str),
    End,
}

pub(super) fn syntax_error(problem: &str, rest: &str) -> Error {
    let message = match rest {
        "" => format!("{problem} at end of jsonpath input"),
        _ => format!("{problem} at or near \"{}\" of jsonpath input", &rest[..rest.floor_char_boundary(20)]),
    };
    Error::new(SqlState::SYNTAX_ERROR, message)
}

fn is_in_word(character: char) -> bool {
    !is_space(character) && !"?%$.[]{}()|&!=<>@#,*:-+/\\\"".contains(character)
}

/// `text` without the spaces and comments at its start.
pub(super) fn skip_blanks(mut text: &str) -> Result<&str> {
    loop {
        text = text.trim_start_matches(is_space);
        let Some(comment) = text.strip_prefix("/*") else { return Ok(text) };
        text = comment.split_once("*/").ok_or_else(|| syntax_error("unexpected end of comment", ""))?.1;
    }
}

/// The token that `text` starts with, and what follows it.
pub(super) fn token(text: &str) -> Result<(Token<'_>, &str)> {
    if text.strip_prefix('.').unwrap_or(text).starts_with(|it: char| it.is_ascii_digit()) {
        return number(text);
    } else if let Some(inside) = text.strip_prefix("$\"") {
        return characters(inside, true).map(|(name, rest)| (Token::Variable(name), rest));
    } else if let Some(inside) = text.strip_prefix('"') {
        return characters(inside, true).map(|(content, rest)| (Token::String(content), rest));
    } else if let Some(name) = text.strip_prefix('$').filter(|name| name.starts_with(is_in_word)) {
        let (name, rest) = name.split_at(name.find(|it| !is_in_word(it)).unwrap_or(name.len()));
        return Ok((Token::Variable(name.into()), rest));
    }
    match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
        Some(symbol) => Ok((Token::Symbol(symbol), &text[symbol.len()..])),
        None if text.is_empty() => Ok((Token::End, text)),
        None if text.starts_with(|it| it == '\\' || is_in_word(it)) => {
            characters(text, false).map(|(word, rest)| (Token::Word(word), rest))
        }
        None => Err(syntax_error("syntax error", text)),
    }
}

fn number(text: &str) -> Result<(Token<'_>, &str)> {
    fn after_digits(text: &str) -> &str {
        text.trim_start_matches(|it: char| it.is_ascii_digit())
    }
    let mut rest = text.strip_prefix('0').unwrap_or_else(|| after_digits(text));
    rest = rest.strip_prefix('.').map_or(rest, after_digits);
    if let Some(exponent) = rest.strip_prefix(['e', 'E']).map(|it| it.strip_prefix(['+', '-']).unwrap_or(it))
        && exponent.starts_with(|it: char| it.is_ascii_digit())
    {
        rest = after_digits(exponent);
    }
    if rest.starts_with(is_in_word) {
        return Err(syntax_error("trailing junk after numeric literal", text));
    }
    Ok((Token::Number(&text[..text.len() - rest.len()]), rest))
}

/// The content of a string after its first quote, or a word. Both may have escapes.
fn characters(text: &str, is_quoted: bool) -> Result<(String, &str)> {
    let (mut content, mut rest) = (String::new(), text.chars());
    loop {
        let before = rest.as_str();
        match rest.next() {
            Some('\\') => content.push(escape(&mut rest)?),
            Some('"') if is_quoted => return Ok((content, rest.as_str())),
            Some(character) if is_quoted || is_in_word(character) => content.push(character),
            _ if is_quoted => return Err(syntax_error("unexpected end of quoted string", "")),
            _ => return Ok((content, before)),
        }
    }
}

/// Takes what follows a backslash.
fn escape(rest: &mut Chars) -> Result<char> {
    let start = rest.as_str();
    let invalid = || syntax_error("invalid escape sequence", start);
    let code = match rest.next().ok_or_else(invalid)? {
        'b' => 8,
        'f' => 12,
        'n' => 10,
        'r' => 13,
        't' => 9,
        'v' => 11,
        'x' => hexadecimal(rest, 2).ok_or_else(invalid)?,
        'u' => match code_unit(rest).ok_or_else(invalid)? {
            high @ 0xd800..0xdc00 if rest.as_str().starts_with("\\u") => {
                rest.nth(1);
                match code_unit(rest).ok_or_else(invalid)? {
                    low @ 0xdc00..0xe000 => 0x1_0000 + ((high - 0xd800) << 10) + (low - 0xdc00),
                    _ => high,
                }
            }
            code => code,
        },
        other => other.into(),
    };
    match char::from_u32(code) {
        Some('\0') => Err(Error::new(SqlState::UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence")
            .with_detail("\\u0000 cannot be converted to text.")),
        Some(character) => Ok(character),
        None => Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, "invalid input syntax for type jsonpath")
            .with_detail("An escape stands for no character.")),
    }
}

/// Four digits, or up to six in braces.
fn code_unit(rest: &mut Chars) -> Option<u32> {
    let Some(inside) = rest.as_str().strip_prefix('{') else { return hexadecimal(rest, 4) };
    let length = inside.find('}').filter(|length| (1..=6).contains(length))?;
    rest.next();
    hexadecimal(rest, length).filter(|_| rest.next().is_some())
}

fn hexadecimal(rest: &mut Chars, digits: usize) -> Option<u32> {
    (0..digits).try_fold(0, |code, _| Some(code << 4 | rest.next()?.to_digit(16)?))
}
