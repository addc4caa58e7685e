//! Lists and maps as text: `{1,2}` and `{a=>1,b=>2}`. One within another needs no quotes.

use super::list::{malformed, needs_quotes, quote};
use super::{is_space, trim};
use crate::array::check_input_size;
use crate::{Arena, Array, Datum, Error, Result, TimeZone, Type, map_entries, pack_map, row};

pub(super) fn parse<'a>(text: &'a str, ty: &Type, zone: &TimeZone, arena: &'a Arena) -> Result<Datum<'a>> {
    let mut reader = Reader { text, rest: trim(text), ty, zone, arena };
    let value = reader.collection(ty)?;
    if reader.rest.is_empty() { Ok(value) } else { Err(reader.malformed("Junk after closing right brace.")) }
}

struct Reader<'a, 't> {
    text: &'a str,
    /// It does not start with a space.
    rest: &'a str,
    ty: &'t Type,
    zone: &'t TimeZone,
    arena: &'a Arena,
}

impl<'a> Reader<'a, '_> {
    fn malformed(&self, detail: &str) -> Error {
        malformed(&self.ty.catalog_name(), self.text, detail)
    }

    fn eat(&mut self, mark: &str) -> bool {
        self.rest.strip_prefix(mark).map(|rest| self.rest = trim(rest)).is_some()
    }

    fn expect(&mut self, mark: &str) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.malformed(&format!("Expected \"{mark}\"."))) }
    }

    fn collection(&mut self, ty: &Type) -> Result<Datum<'a>> {
        self.expect("{")?;
        let (mut packed, is_map) = (Vec::new(), matches!(ty, Type::Map(_)));
        while !self.eat("}") {
            if !packed.is_empty() {
                self.expect(",")?;
            }
            if is_map {
                let key = self.item("=>")?.ok_or_else(|| self.malformed("A key cannot be NULL."))?;
                row::push(&mut packed, Datum::Text(key));
                self.expect("=>")?;
            }
            let value = match ty.member(1) {
                inner if inner.is_collection() && self.rest.starts_with('{') => self.collection(inner)?,
                inner => {
                    self.item(",")?.map_or(Ok(Datum::Null), |it| super::parse(it, inner, self.zone, self.arena))?
                }
            };
            row::push(&mut packed, value);
            check_input_size(packed.len())?;
        }
        let members = Array::from_packed(self.arena.alloc_slice_copy(&packed));
        if is_map { pack_map(map_entries(Datum::Record(members)), self.arena) } else { Ok(Datum::Array(members)) }
    }

    /// Takes a key or a value, up to `end` or a brace. `None` is NULL.
    fn item(&mut self, end: &str) -> Result<Option<&'a str>> {
        let is_quoted = self.rest.starts_with('"');
        let (mut characters, mut item, mut kept) = (self.rest[usize::from(is_quoted)..].chars(), String::new(), 0);
        while is_quoted || !characters.as_str().starts_with(end) && !characters.as_str().starts_with([',', '}']) {
            match characters.next() {
                Some('"') if is_quoted => break,
                Some('\\') => {
                    item.extend(characters.next());
                    kept = item.len();
                }
                Some(character) if is_quoted || !matches!(character, '{' | '"') => item.push(character),
                Some(character) => return Err(self.malformed(&format!("Unexpected \"{character}\" character."))),
                None => return Err(self.malformed("Unexpected end of input.")),
            }
        }
        self.rest = trim(characters.as_str());
        if !is_quoted {
            item.truncate(item.trim_end_matches(is_space).len().max(kept));
            if item.is_empty() {
                return Err(self.malformed("An element is missing."));
            } else if kept == 0 && item.eq_ignore_ascii_case("null") {
                return Ok(None);
            }
        }
        Ok(Some(self.arena.alloc_str(&item)))
    }
}

pub(super) fn write(members: Array, ty: &Type, zone: &TimeZone, out: &mut Vec<u8>) {
    let is_map = matches!(ty, Type::Map(_));
    out.push(b'{');
    for (index, member) in members.iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(if is_map && index % 2 == 1 { b"=>" } else { b"," });
        }
        let (start, inner) = (out.len(), ty.member(index));
        super::format(member, inner, zone, out);
        let is_unclear = needs_quotes(&out[start..], if is_map { b"{}=>" } else { b"{}" })
            || out[start..].eq_ignore_ascii_case(b"null");
        if member.is_null() {
            out.extend_from_slice(b"NULL");
        } else if is_unclear && !inner.is_collection() {
            quote(out, start, |_| b'\\');
        }
    }
    out.push(b'}');
}
