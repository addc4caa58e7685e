//! Makes `jsonb` from text, from SQL values, and from other `jsonb`.

use super::{Jsonb, JsonbParser};
use crate::json::{self, MAX_DEPTH, too_deep};
use crate::{Arena, Array, Datum, Numeric, Result, TimeZone, Type, row};

impl<'a> Jsonb<'a> {
    pub fn parse(text: &str, arena: &'a Arena) -> Result<Self> {
        Ok(Self(arena.alloc_slice_copy(JsonbParser::for_length(text.len()).parse(text, arena)?.0)))
    }

    /// SQL's `to_jsonb`, except that NULL becomes JSON's null.
    pub fn from_datum(datum: Datum<'a>, ty: &Type, zone: &TimeZone, arena: &'a Arena) -> Result<Self> {
        match datum {
            Datum::Jsonb(value) => Ok(value),
            Datum::Text(text) if *ty != Type::Json => Ok(Self::string(text, arena)),
            _ => {
                let mut text = String::new();
                json::write_datum(datum, ty, zone, &mut text);
                Self::parse(&text, arena)
            }
        }
    }

    pub fn string(text: &str, arena: &'a Arena) -> Self {
        Self::scalar(Datum::Text(text), arena)
    }

    pub fn boolean(value: bool, arena: &'a Arena) -> Self {
        Self::scalar(Datum::Bool(value), arena)
    }

    /// It must be finite.
    pub fn number(value: Numeric, arena: &'a Arena) -> Self {
        Self::scalar(Datum::Numeric(value), arena)
    }

    fn scalar(datum: Datum, arena: &'a Arena) -> Self {
        Self(arena.alloc_slice_copy(&row::pack([datum])))
    }

    pub fn array<'e>(elements: impl IntoIterator<Item = Jsonb<'e>>, arena: &'a Arena) -> Result<Self> {
        let members: Vec<u8> = elements.into_iter().flat_map(|element| element.0).copied().collect();
        Self::container(Datum::Array(Array::from_packed(&members)), arena)
    }

    /// Of fields with one key, the last wins.
    pub fn object<'e>(fields: impl IntoIterator<Item = (&'e str, Jsonb<'e>)>, arena: &'a Arena) -> Result<Self> {
        let members = pack_fields(fields.into_iter().map(|(key, value)| (key, value.0)).collect());
        Self::container(Datum::Record(Array::from_packed(&members)), arena)
    }

    fn container(datum: Datum, arena: &'a Arena) -> Result<Self> {
        let value = Self(arena.alloc_slice_copy(&row::pack([datum])));
        if depth(value.datum()) > MAX_DEPTH { Err(too_deep()) } else { Ok(value) }
    }
}

fn depth(datum: Datum) -> usize {
    datum.as_array().map_or(0, |members| 1 + members.iter().map(depth).max().unwrap_or(0))
}

/// Packs keys and packed values in the order of an object.
fn pack_fields(mut fields: Vec<(&str, &[u8])>) -> Vec<u8> {
    // The sort is stable, and `dedup` keeps the first of each run.
    fields.reverse();
    fields.sort_by_key(|&(key, _)| (key.len(), key));
    fields.dedup_by_key(|&mut (key, _)| key);
    let mut members = Vec::new();
    for (key, value) in fields {
        row::push(&mut members, Datum::Text(key));
        members.extend_from_slice(value);
    }
    members
}
