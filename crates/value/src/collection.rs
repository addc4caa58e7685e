//! Materialize's lists and maps. A list is an array whose elements may be lists. A map is a record of keys and values
//! by turns, in the order of the keys.

use std::collections::BTreeMap;

use crate::array::check_input_size;
use crate::{Arena, Array, Datum, Result, row};

/// The map of `entries`. Of those with one key, the last wins.
pub fn pack_map<'a, 'e>(
    entries: impl IntoIterator<Item = (&'e str, Datum<'e>)>,
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    let mut sorted = BTreeMap::new();
    sorted.extend(entries);
    let mut packed = Vec::new();
    for (key, value) in sorted {
        row::push(&mut packed, Datum::Text(key));
        row::push(&mut packed, value);
        check_input_size(packed.len())?;
    }
    Ok(Datum::Record(Array::from_packed(arena.alloc_slice_copy(&packed))))
}

pub fn map_entries(map: Datum<'_>) -> impl Iterator<Item = (&str, Datum<'_>)> {
    let mut members = map.as_array().unwrap_or_default().iter();
    std::iter::from_fn(move || Some((members.next()?.as_str()?, members.next()?)))
}
