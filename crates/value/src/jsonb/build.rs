//! Makes `jsonb` from text, from SQL values, and from other `jsonb`.

use super::Jsonb;
use crate::array::check_input_size;
use crate::json::{self, MAX_DEPTH, Reader, Start, too_deep, unescape};
use crate::{Arena, Array, Datum, Numeric, Result, TimeZone, Type, row};

impl<'a> Jsonb<'a> {
    pub fn parse(text: &str, arena: &'a Arena) -> Result<Self> {
        let (mut reader, mut packed) = (Reader::new(text), Vec::with_capacity(text.len()));
        push_parsed(&mut reader, &mut packed, &mut text.len(), arena)?;
        reader.finish()?;
        Ok(Self(arena.alloc_slice_copy(&packed)))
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
        Self(arena.alloc_slice_copy(&row::pack([Datum::Text(text)])))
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

/// `size` grows by the room that numbers take, which their text does not bound.
fn push_parsed(reader: &mut Reader, packed: &mut Vec<u8>, size: &mut usize, arena: &Arena) -> Result<()> {
    match reader.start_value()? {
        Start::Null => row::push(packed, Datum::Null),
        Start::Bool(value) => row::push(packed, Datum::Bool(value)),
        Start::Number(text) => {
            let (number, start) = (Numeric::parse(text, arena)?, packed.len());
            row::push(packed, Datum::Numeric(number));
            *size += packed.len() - start + usize::from(number.scale());
            check_input_size(*size)?;
        }
        Start::String(escaped) => row::push(packed, Datum::Text(&unescape(escaped)?)),
        Start::Array => {
            let mut members = Vec::new();
            reader.each_element(|reader| push_parsed(reader, &mut members, size, arena))?;
            row::push(packed, Datum::Array(Array::from_packed(&members)));
        }
        Start::Object => {
            let (mut fields, mut values) = (Vec::new(), Vec::new());
            reader.each_field(|reader, key| {
                let start = values.len();
                push_parsed(reader, &mut values, size, arena)?;
                fields.push((unescape(key)?, start..values.len()));
                Ok(())
            })?;
            let members = pack_fields(fields.iter().map(|(key, place)| (&**key, &values[place.clone()])).collect());
            row::push(packed, Datum::Record(Array::from_packed(&members)));
        }
    }
    Ok(())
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
