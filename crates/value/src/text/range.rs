//! Ranges as text: `empty`, or two bounds in brackets.

use super::list::{malformed, needs_quotes, quote, read_field};
use super::trim;
use crate::{Arena, Cut, Datum, Range, RangeOf, Result, TimeZone};

const ENDS: [char; 3] = [',', ')', ']'];

pub(super) fn parse<'a>(text: &str, of: RangeOf, zone: &TimeZone, arena: &'a Arena) -> Result<Datum<'a>> {
    let (trimmed, malformed) = (trim(text), |detail| malformed("range", text, detail));
    if trimmed.eq_ignore_ascii_case("empty") {
        return Ok(Range::EMPTY);
    }
    let (mut lower, mut upper) = (String::new(), String::new());
    let first = trimmed.strip_prefix(['[', '(']).ok_or_else(|| malformed("Missing left parenthesis or bracket."))?;
    let second = read_field(first, &ENDS, &mut lower).and_then(|rest| rest.strip_prefix(','));
    let second = second.ok_or_else(|| malformed("Missing comma after lower bound."))?;
    let Some(close @ (")" | "]")) = read_field(second, &ENDS, &mut upper) else {
        return Err(malformed("It must end with a right parenthesis or bracket after the upper bound."));
    };
    let [lower, upper] = [(first, &lower), (second, &upper)].map(|(written, bound)| match written.starts_with(ENDS) {
        true => Ok(Datum::Null),
        false => super::parse(bound, of.subtype(), zone, arena),
    });
    let lower = Cut::lower(lower?, trimmed.starts_with('['));
    Range { lower, upper: Cut::upper(upper?, close == "]") }.checked(of, arena)
}

pub(super) fn write(value: Datum, of: RangeOf, zone: &TimeZone, out: &mut Vec<u8>) {
    let Some(Range { lower, upper }) = Range::of(value) else { return out.extend_from_slice(b"empty") };
    for (before, bound) in [(if lower.is_before() { b'[' } else { b'(' }, lower.value()), (b',', upper.value())] {
        out.push(before);
        let start = out.len();
        super::format(bound, of.subtype(), zone, out);
        if !bound.is_null() && needs_quotes(&out[start..], b"()[]") {
            quote(out, start, |byte| byte);
        }
    }
    out.push(if upper.is_after() { b']' } else { b')' });
}
