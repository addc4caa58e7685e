//! Functions that match regular expressions.

use std::rc::Rc;

use freshet_value::{Datum, Result};
use regex::{Captures, Regex};

use super::like::{escape_character, similar_to_regex};
use super::regex_syntax::{Flags, compile};
use super::strings::split;
use crate::call::{Call, check_size, invalid_parameter, ok, pack_array, set};
use crate::definition::Pattern::*;
use crate::definition::{Definition, ScalarBody, Set, TEXT_ARRAY, function, set_function};

const fn test(symbol: &'static str, doc: &'static str, body: ScalarBody) -> Definition {
    function(symbol, &[T, Text], Bool, doc, body).over(&[Text, Char]).safe_if(compiles)
}

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    test("~", "Whether the pattern matches somewhere.", |call| ok(is_match(call, "")?)),
    test("!~", "Whether it matches nowhere.", |call| ok(!is_match(call, "")?)),
    test("~*", "Whether it matches somewhere, whatever the case.", |call| ok(is_match(call, "i")?)),
    test("!~*", "Whether it matches nowhere, whatever the case.", |call| ok(!is_match(call, "i")?)),
    function("regexp_like", &[Text, Text, Text], Bool, "Whether the pattern matches somewhere, with flags.",
        |call| ok(single(call, 2)?.is_match(call.text(0)))).optional(1),
    function("regexp_count", &[Text, Text, Int4, Text], Int4, "How often it matches from a position (1), with flags.",
        |call| ok(matches_from_position(call, 3)?.count() as i64)).optional(2),
    function("regexp_substr", &[Text, Text, Int4, Int4, Text], Text,
        "The nth match (1) from a position (1), with flags.",
        |call| ok(matches_from_position(call, 4)?.nth(ordinal(call, 3, "n")?))).optional(3),
    function("regexp_match", &[Text, Text, Text], TEXT_ARRAY, "The groups of the first match, with flags.",
        |call| single(call, 2)?.captures(call.text(0)).map_or(Ok(Datum::Null), |found| call.array_of(groups(&found))))
        .optional(1),
    set_function("regexp_matches", &[Text, Text, Text], TEXT_ARRAY,
        "The groups of the first match, or with the flag `g` of each.", regexp_matches).optional(1),
    function("regexp_replace", &[Text, Text, Text, Text], Text,
        "With the first match replaced, or with the flag `g` each. `\\1` stands for a group, and `\\&` for the match.",
        regexp_replace).optional(1),
    function("regexp_split_to_array", &[Text, Text, Text], TEXT_ARRAY, "The pieces between matches, with flags.",
        |call| call.array_of(pieces(call)?)).optional(1),
    set_function("regexp_split_to_table", &[Text, Text, Text], Text, "The same pieces as rows.",
        |call| set(pieces(call)?)).optional(1),
    function("substring", &[Text, Text], Text, "The first group of the first match, or else all of it.",
        |call| first_group(call, call.text(1))),
    function("substring", &[Text, Text, Text], Text,
        "The part that a `SIMILAR TO` pattern has between double quotes, which this character escapes.",
        |call| first_group(call, &similar_to_regex(call.text(1), escape_character(call, 2)?)?)),
];

fn compiles(pattern: Datum) -> bool {
    pattern.as_str().is_some_and(|pattern| compile(pattern, Flags::default()).is_ok())
}

fn is_match(call: &Call, flags: &str) -> Result<bool> {
    Ok(compile(call.text(1), Flags::parse(flags)?)?.is_match(call.text(0)))
}

/// The call's pattern under the flags at an argument, and how many matches those ask for.
fn pattern(call: &Call, flags: usize) -> Result<(Rc<Regex>, usize)> {
    let flags = Flags::parse(call.optional(flags, Call::text).unwrap_or(""))?;
    Ok((compile(call.text(1), flags)?, if flags.global { usize::MAX } else { 1 }))
}

/// The same, for a function that does not take the flag `g`.
fn single(call: &Call, flags: usize) -> Result<Rc<Regex>> {
    match pattern(call, flags)? {
        (regex, 1) => Ok(regex),
        _ => Err(invalid_parameter(format!("{}() does not support the \"global\" option", call.overload.name()))),
    }
}

/// An argument that counts from 1, as an index.
fn ordinal(call: &Call, index: usize, name: &str) -> Result<usize> {
    let number = call.optional(index, Call::int).unwrap_or(1);
    usize::try_from(number - 1)
        .map_err(|_| invalid_parameter(format!("invalid value for parameter \"{name}\": {number}")))
}

fn matches_from_position<'a>(call: &Call<'a, '_>, flags: usize) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
    let offset = split(call.text(0), ordinal(call, 2, "start")? as i64).0.len();
    Ok(each_match(single(call, flags)?, call.text(0), offset).map(|found| found.get_match().as_str()))
}

/// The capturing groups, or the whole match if there are none.
fn groups<'a>(found: &Captures<'a>) -> impl Iterator<Item = Datum<'a>> {
    found.iter().skip(usize::from(found.len() > 1)).map(|group| group.map(|group| group.as_str()).into())
}

fn first_group<'a>(call: &Call<'a, '_>, pattern: &str) -> Result<Datum<'a>> {
    let found = compile(pattern, Flags::default())?.captures(call.text(0));
    Ok(found.as_ref().and_then(|found| groups(found).next()).unwrap_or_default())
}

/// Each match in turn. Unlike the engine's own iterator, it finds an empty match right after another match.
fn each_match(regex: Rc<Regex>, text: &str, offset: usize) -> impl Iterator<Item = Captures<'_>> {
    let mut from = Some(offset);
    std::iter::from_fn(move || {
        let found = regex.captures_at(text, from?)?;
        let whole = found.get_match();
        let step = if whole.is_empty() { text[whole.end()..].chars().next().map(char::len_utf8) } else { Some(0) };
        from = step.map(|step| whole.end() + step);
        Some(found)
    })
}

fn regexp_matches<'a>(call: &Call<'a, '_>) -> Result<Set<'a>> {
    let ((regex, limit), arena) = (pattern(call, 2)?, call.arena);
    let matches = each_match(regex, call.text(0), 0).take(limit);
    Ok(Box::new(matches.map(move |found| pack_array(groups(&found), arena).map(Datum::Array))))
}

fn regexp_replace<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (text, (regex, limit)) = (call.text(0), pattern(call, 3)?);
    let (mut out, mut copied) = (String::new(), 0);
    for found in each_match(regex, text, 0).take(limit) {
        out.push_str(&text[copied..found.get_match().start()]);
        copied = found.get_match().end();
        let group = |index: u8| found.get(index.into()).map_or("", |group| group.as_str());
        let mut replacement = call.text(2);
        while let Some((literal, rest)) = replacement.split_once('\\') {
            let (inserted, length) = match rest.as_bytes() {
                [digit @ b'1'..=b'9', ..] => (group(digit - b'0'), 1),
                [b'&', ..] => (group(0), 1),
                [b'\\', ..] => ("\\", 1),
                _ => ("\\", 0),
            };
            out.extend([literal, inserted]);
            replacement = &rest[length..];
            check_size(out.len())?;
        }
        out.push_str(replacement);
        check_size(out.len())?;
    }
    call.joined([&out, &text[copied..]])
}

/// An empty match does not split at either end of the text, nor right after another match.
fn pieces<'a>(call: &Call<'a, '_>) -> Result<impl Iterator<Item = Datum<'a>> + use<'a>> {
    let text = call.text(0);
    let delimiters = each_match(single(call, 2)?, text, 0).map(|found| Some(found.get_match().range()));
    let mut start = 0;
    Ok(delimiters.chain([None]).filter_map(move |delimiter| match delimiter {
        Some(delimiter) if delimiter.start == text.len() || delimiter.end == start => None,
        Some(delimiter) => Some(Datum::Text(&text[std::mem::replace(&mut start, delimiter.end)..delimiter.start])),
        None => Some(Datum::Text(&text[start..])),
    }))
}
