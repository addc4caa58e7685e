//! Functions that turn values into text.

use std::borrow::Cow;

use freshet_value::{self as value, Datum, Error, Result, SqlState, Type};

use super::number_format;
use crate::call::{Call, check_size, invalid_parameter, out_of_range};
use crate::definition::Pattern::*;
use crate::definition::{Definition, function};

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    function("concat", &[Any], Text, "The arguments that are not NULL, joined.", |call| concat(call, "", 0))
        .variadic().sees_nulls(),
    function("concat_ws", &[Text, Any], Text, "The same, with the first between the others.",
        |call| call.optional(0, Call::text).map_or(Ok(Datum::Null), |separator| concat(call, separator, 1)))
        .variadic().sees_nulls(),
    function("format", &[Text, Any], Text,
        "The template, with its arguments as `%s` strings, `%I` identifiers or `%L` literals.", format)
        .variadic().optional(1).sees_nulls(),
    function("quote_ident", &[Text], Text, "As an SQL identifier, quoted if it must be.",
        |call| call.string(&quote_identifier(call.text(0)))),
    function("quote_literal", &[Any], Text, "As an SQL string literal.", quote_argument),
    function("quote_nullable", &[Any], Text, "As an SQL string literal, or `NULL`.", quote_argument).sees_nulls(),
    function("to_hex", &[T], Text, "In hexadecimal.", to_hex).over(&[Int4, Int8]).infallible(),
    function("to_char", &[T, Text], Text,
        "The number laid out by a template of `9`, `0`, `.`, `,`, `D`, `G`, `S`, `MI`, `PL`, `SG`, `PR`, `L` and `FM`.",
        number_format::to_char).over(&[Int4, Int8, Float4, Float8, Numeric]),
    function("to_number", &[Text, Text], Numeric, "The number that a text spells by such a template.",
        number_format::to_number),
    function("pg_size_pretty", &[T], Text, "A number of bytes in a unit that suits it.", size_pretty)
        .over(&[Int8, Numeric]),
];

/// The words that an identifier cannot be without quotes.
pub(super) const RESERVED_WORDS: &str = "all analyse analyze and any array as asc asymmetric authorization between bigint binary \
    bit boolean both case cast char character check coalesce collate collation column concurrently constraint create \
    cross current_catalog current_date current_role current_schema current_time current_timestamp current_user dec \
    decimal default deferrable desc distinct do else end except exists extract false fetch float for foreign freeze \
    from full grant greatest group grouping having ilike in initially inner inout int integer intersect interval into \
    is isnull join lateral leading least left like limit localtime localtimestamp national natural nchar none \
    normalize not notnull null nullif numeric offset on only or order out outer overlaps overlay placing position \
    precision primary real references returning right row select session_user setof similar smallint some substring \
    symmetric table tablesample then time timestamp to trailing treat trim true union unique user using values varchar \
    variadic verbose when where window with";

fn quote_identifier(name: &str) -> Cow<'_, str> {
    let plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !RESERVED_WORDS.split(' ').any(|word| word == name);
    if plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")).into() }
}

fn quote_literal(text: Option<&str>) -> String {
    let Some(text) = text else { return "NULL".to_owned() };
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\'', "''").replace('\\', "\\\\"))
}

fn quote_argument<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let value = Some(call.arguments[0]).filter(|value| !value.is_null());
    let text = value.map(|value| crate::cast::to_text(value, call.ty(0), &call.env())).transpose()?;
    call.string(&quote_literal(text))
}

fn shown_argument<'a>(call: &Call<'a, '_>, index: usize) -> Option<&'a str> {
    call.shown(call.arguments[index], call.ty(index))
}

fn concat<'a>(call: &Call<'a, '_>, separator: &str, first: usize) -> Result<Datum<'a>> {
    let texts = (first..call.arguments.len()).filter_map(|index| shown_argument(call, index));
    call.joined(texts.flat_map(|text| [separator, text]).skip(1))
}

fn to_hex<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let mask = if *call.ty(0) == Type::Int4 { u32::MAX.into() } else { -1 };
    call.string(&format!("{:x}", call.int(0) & mask))
}

fn size_pretty<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    /// A unit gives way to the next at ten of that one.
    const LIMIT: i64 = 10 * 1024;
    let size = call.arguments[0].as_numeric().unwrap_or_else(|| call.int(0).into());
    if size.abs() < LIMIT.into() {
        return call.string(&format!("{size} bytes"));
    }
    let mut shown = (size, "");
    for (power, unit) in (1..).zip(["kB", "MB", "GB", "TB", "PB"]) {
        let halves = size.div_trunc(value::Numeric::from(1i64 << (10 * power - 1)), call.arena)?;
        shown = (halves.add(halves.sign(), call.arena)?.div_trunc(2i64.into(), call.arena)?, unit);
        if shown.0.abs() < LIMIT.into() {
            break;
        }
    }
    call.string(&format!("{} {}", shown.0, shown.1))
}

fn format<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let Some(rest) = call.optional(0, Call::text) else { return Ok(Datum::Null) };
    let mut template = Template { call, rest, last_argument: 0 };
    let mut out = String::new();
    while let Some((literal, rest)) = template.rest.split_once('%') {
        out.push_str(literal);
        template.rest = rest;
        template.write_specifier(&mut out)?;
    }
    call.joined([&out, template.rest])
}

/// What is left of a `format` template. A specifier is `%[position$][-][width or *[position$]]type`.
struct Template<'a, 'c> {
    call: &'c Call<'a, 'c>,
    rest: &'a str,
    last_argument: usize,
}

impl Template<'_, '_> {
    fn eat(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Result<Option<i32>> {
        let (digits, rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        (!digits.is_empty()).then(|| digits.parse().map_err(|_| out_of_range("number is out of range"))).transpose()
    }

    fn position(&mut self) -> Result<Option<usize>> {
        let start = self.rest;
        match self.number()?.filter(|_| self.eat('$')) {
            Some(0) => Err(invalid_parameter("format specifies argument 0, but arguments are numbered from 1")),
            Some(position) => Ok(Some(position as usize)),
            None => {
                self.rest = start;
                Ok(None)
            }
        }
    }

    /// The argument at `position`, or else the one after the last that was used.
    fn argument(&mut self, position: Option<usize>) -> Result<Option<String>> {
        self.last_argument = position.unwrap_or(self.last_argument + 1);
        if self.last_argument >= self.call.arguments.len() {
            return Err(invalid_parameter("too few arguments for format()"));
        }
        Ok(shown_argument(self.call, self.last_argument).map(str::to_owned))
    }

    /// Negative to align to the left.
    fn width(&mut self) -> Result<i64> {
        let left = std::iter::from_fn(|| self.eat('-').then_some(())).count() > 0;
        let width = if self.eat('*') {
            let position = self.position()?;
            let text = self.argument(position)?.unwrap_or_else(|| "0".to_owned());
            value::text::parse(&text, &Type::Int4, self.call.zone(), self.call.arena)?.as_int()
        } else {
            self.number()?.map(i64::from)
        };
        Ok(width.map_or(0, |width| if left { -width.abs() } else { width }))
    }

    fn write_specifier(&mut self, out: &mut String) -> Result<()> {
        if self.eat('%') {
            out.push('%');
            return Ok(());
        }
        let (position, width) = (self.position()?, self.width()?);
        let hint = "For a single \"%\" use \"%%\".";
        let text = match self.rest.chars().next() {
            Some('s') => self.argument(position)?.unwrap_or_default(),
            Some('L') => quote_literal(self.argument(position)?.as_deref()),
            Some('I') => {
                let message = "null values cannot be formatted as an SQL identifier";
                let name =
                    self.argument(position)?.ok_or_else(|| Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message))?;
                quote_identifier(&name).into_owned()
            }
            Some(other) => {
                return Err(
                    invalid_parameter(format!("unrecognized format() type specifier \"{other}\"")).with_hint(hint)
                );
            }
            None => return Err(invalid_parameter("unterminated format() type specifier").with_hint(hint)),
        };
        self.rest = &self.rest[1..];
        let padding = (width.unsigned_abs() as usize).saturating_sub(text.chars().count());
        check_size(out.len() + text.len() + padding)?;
        let padding = " ".repeat(padding);
        out.extend(if width < 0 { [text, padding] } else { [padding, text] });
        Ok(())
    }
}
