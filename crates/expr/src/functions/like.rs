//! LIKE, ILIKE and SIMILAR TO.

use freshet_batch::{Column, ColumnBuilder};
use freshet_value::{Datum, Error, Result, SqlState, Type};

use crate::Scalar;
use crate::call::{Call, ok};
use crate::definition::Pattern::*;
use crate::definition::{Definition, ScalarBody, function, last_constant};

const fn like(symbol: &'static str, doc: &'static str, body: ScalarBody) -> Definition {
    function(symbol, &[T, Text], Bool, doc, body).over(&[Text, Char]).safe_if(ends_whole)
}

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    like("~~", "`LIKE`: `%` is any text, `_` any character, and a backslash escapes.",
        |call| ok(matches(call.text(0), call.text(1), false)?)).kernel(|arguments, _, _| search(arguments, true)),
    like("!~~", "`NOT LIKE`.", |call| ok(!matches(call.text(0), call.text(1), false)?))
        .kernel(|arguments, _, _| search(arguments, false)),
    like("~~*", "`ILIKE`: the same, with both in lower case.", |call| ok(matches_in_lower_case(call)?)),
    like("!~~*", "`NOT ILIKE`.", |call| ok(!matches_in_lower_case(call)?)),
    function("like_escape", &[Text, Text], Text, "`ESCAPE`: the pattern, with backslashes for its escape character.",
        like_escape),
    function("similar_to_escape", &[Text, Text], Text,
        "The regular expression for a pattern of `SIMILAR TO` and its escape character (a backslash).",
        |call| call.string(&similar_to_regex(call.text(0), escape_character(call, 1)?)?)).optional(1),
];

/// The kernel for a constant pattern whose only wildcard is `%`. It gives `wanted` where a text matches.
fn search(arguments: &[Column], wanted: bool) -> Option<Column> {
    let [texts, pattern @ Column::Constant(..)] = arguments else { return None };
    let pattern = pattern.datum(0).as_str().filter(|pattern| !pattern.contains(['_', '\\']))?;
    let (start, rest) = pattern.split_once('%')?;
    let (middle, end) = rest.rsplit_once('%').unwrap_or(("", rest));
    let finders = Vec::from_iter(middle.split('%').filter(|part| !part.is_empty()).map(memchr::memmem::Finder::new));
    let is_match = |text: &str| {
        let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end)).map(str::as_bytes);
        between
            .and_then(|text| {
                finders.iter().try_fold(text, |text, it| Some(&text[it.find(text)? + it.needle().len()..]))
            })
            .is_some()
    };
    let mut results = ColumnBuilder::new(texts.len());
    (0..texts.len())
        .for_each(|row| results.push(texts.datum(row).as_str().map(|text| is_match(text) == wanted).into()));
    Some(results.finish())
}

pub(super) fn ends_whole(arguments: &[Scalar], _: &[Type]) -> bool {
    last_constant(arguments).and_then(Datum::as_str).is_some_and(|pattern| !pattern.ends_with('\\'))
}

pub(super) fn matches_in_lower_case(call: &Call) -> Result<bool> {
    let [text, pattern] = [call.text(0), call.text(1)];
    if text.is_ascii() && pattern.is_ascii() {
        return matches(text, pattern, true);
    }
    let lower = |text: &str| String::from_iter(text.chars().map(|character| call.overload.collation.lower(character)));
    matches(&lower(text), &lower(pattern), false)
}

/// Only the latest `%` is ever tried again, so the work is at most the product of the two lengths.
fn matches(text: &str, pattern: &str, ignore_ascii_case: bool) -> Result<bool> {
    let (mut text, mut pattern) = (text.as_bytes(), pattern.as_bytes());
    let mut retry = None;
    loop {
        match (pattern, text) {
            ([b'%'], _) | ([], []) => return Ok(true),
            ([b'%', rest @ ..], _) => {
                if let (false, [first, ..]) = (ignore_ascii_case, rest)
                    && !matches!(first, b'%' | b'_' | b'\\')
                {
                    let Some(offset) = memchr::memchr(*first, text) else { return Ok(false) };
                    text = &text[offset..];
                }
                retry = Some((pattern, text));
                pattern = rest;
            }
            (_, []) => return Ok(false),
            ([b'\\'], _) => {
                let message = "LIKE pattern must not end with escape character";
                return Err(Error::new(SqlState::INVALID_ESCAPE_SEQUENCE, message));
            }
            ([b'_', rest @ ..], _) => (pattern, text) = (rest, after_character(text)),
            _ => {
                let literal = pattern.strip_prefix(b"\\").unwrap_or(pattern);
                let same =
                    |wanted: &u8| *wanted == text[0] || ignore_ascii_case && wanted.eq_ignore_ascii_case(&text[0]);
                match (literal.first().is_some_and(same), retry) {
                    (true, _) => (pattern, text) = (&literal[1..], &text[1..]),
                    (false, Some((wildcard, from))) => (pattern, text) = (wildcard, after_character(from)),
                    (false, None) => return Ok(false),
                }
            }
        }
    }
}

fn after_character(text: &[u8]) -> &[u8] {
    let length = text.first().map_or(0, |lead| lead.leading_ones().max(1) as usize);
    text.get(length..).unwrap_or_default()
}

/// The escape character at an argument: a backslash if it is left out, and none if it is empty.
pub(super) fn escape_character(call: &Call, index: usize) -> Result<Option<char>> {
    let mut characters = call.optional(index, Call::text).unwrap_or("\\").chars();
    match (characters.next(), characters.next()) {
        (escape, None) => Ok(escape),
        _ => Err(Error::new(SqlState::INVALID_ESCAPE_SEQUENCE, "invalid escape string")
            .with_hint("Escape string must be empty or one character.")),
    }
}

fn like_escape<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let escape = escape_character(call, 1)?;
    let (mut out, mut escaped) = (String::new(), false);
    for character in call.text(0).chars() {
        let was_escaped = escaped;
        escaped = !was_escaped && Some(character) == escape;
        match character {
            _ if escaped => out.push('\\'),
            '\\' if !was_escaped => out.push_str("\\\\"),
            _ => out.push(character),
        }
    }
    call.string(&out)
}

/// What lies between two escaped double quotes becomes the only capturing group.
pub(super) fn similar_to_regex(pattern: &str, escape: Option<char>) -> Result<String> {
    // What comes before the group matches as little as it can, and the group as much.
    let mut quotes = ["){1,1}?(", "){1,1}(?:"].into_iter();
    let (mut out, mut characters) = ("^(?:".to_owned(), pattern.chars());
    // How many brackets are open, and where the outermost one's characters start.
    let (mut depth, mut class_start) = (0, 0);
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => match characters.next() {
                Some('"') if depth == 0 => {
                    let message = "SQL regular expression may not contain more than two escape-double-quote separators";
                    out.push_str(quotes.next().ok_or_else(|| Error::new(SqlState::INVALID_ESCAPE_CHARACTER, message))?);
                }
                escaped => out.extend(escaped.into_iter().flat_map(|escaped| ['\\', escaped])),
            },
            '\\' => out.push_str("\\\\"),
            '[' => {
                out.push(character);
                class_start = if depth == 0 { out.len() } else { class_start };
                depth += 1;
            }
            _ if depth > 0 => {
                depth -= usize::from(character == ']' && !matches!(&out[class_start..], "" | "^"));
                out.push(character);
            }
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '(' => out.push_str("(?:"),
            '.' | '^' | '$' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    Ok(out + ")$")
}
