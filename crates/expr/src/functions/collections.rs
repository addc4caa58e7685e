//! Functions of Materialize's lists and maps.

use std::collections::HashSet;

use freshet_value::{Array, Datum, Error, Result, SqlState, map_entries, pack_map};

use super::aggregates::aggregate;
use crate::aggregate::Reduction::Whole;
use crate::call::{Call, ok, pack_array, set};
use crate::definition::Pattern::*;
use crate::definition::{Definition, Set, TEXT_ARRAY, function, set_function};

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    function("list", &[Element], AnyList, "`LIST[a, b]`", |call| call.array_of(call.arguments.iter().copied()))
        .variadic().optional(1).sees_nulls(),
    function("array_to_list", &[AnyArray], AnyList, "The elements of an array, as for `LIST(query)`.",
        |call| call.array_of(members(call, 0))),
    function("||", &[AnyList, AnyList], AnyList, "The two joined.", concatenate).also(&["list_cat"]).sees_nulls(),
    function("||", &[AnyList, Element], AnyList, "With an element at the end.",
        |call| call.array_of(members(call, 0).chain([call.arguments[1]]))).also(&["list_append"]).sees_nulls(),
    function("||", &[Element, AnyList], AnyList, "With an element at the start.",
        |call| call.array_of([call.arguments[0]].into_iter().chain(members(call, 1)))).also(&["list_prepend"]).sees_nulls(),
    function("@>", &[AnyList, AnyList], Bool, "Whether the first has every element of the second.",
        |call| has_elements(call, 0, 1)).infallible(),
    function("<@", &[AnyList, AnyList], Bool, "Whether the second has every element of the first.",
        |call| has_elements(call, 1, 0)).infallible(),
    function("list_length", &[AnyList], Int4, "The number of elements.", |call| ok(call.array(0).len() as i64)).infallible(),
    set_function("unnest", &[AnyList], Element, "The elements.", |call| set(call.array(0).iter())),
    aggregate("list_agg", &[Element], AnyList, "The values, NULLs too, as a list.",
        Whole(|group| ok(pack_array(group.rows()?.map(|[value, _]| value), group.env.arena)?))).sees_nulls(),

    function("map", &[TEXT_ARRAY, AnyList], AnyMap, "`MAP['a' => 1]`, from its keys and its values.", map),
    function("->", &[AnyMap, Text], Element, "The value at a key.", |call| ok(value_at(call.arguments[0], call.text(1))))
        .infallible(),
    function("?", &[AnyMap, Text], Bool, "Whether it has a key.",
        |call| ok(value_at(call.arguments[0], call.text(1)).is_some())).infallible(),
    function("?|", &[AnyMap, TEXT_ARRAY], Bool, "Whether it has any of the keys.",
        |call| ok(has_each(call).any(|found| found))).infallible(),
    function("?&", &[AnyMap, TEXT_ARRAY], Bool, "Whether it has all of the keys.",
        |call| ok(has_each(call).all(|found| found))).infallible(),
    function("@>", &[AnyMap, AnyMap], Bool, "Whether the first has every key of the second, with the same value.",
        |call| has_entries(call.arguments[0], call.arguments[1])).infallible(),
    function("<@", &[AnyMap, AnyMap], Bool, "Whether the second has every key of the first, with the same value.",
        |call| has_entries(call.arguments[1], call.arguments[0])).infallible(),
    function("map_length", &[AnyMap], Int4, "The number of keys.", |call| ok(call.array(0).len() as i64 / 2)).infallible(),
    set_function("unnest", &[AnyMap], Record, "The keys and values.", entries).columns(&[("key", Text), ("value", Element)]),
    aggregate("map_agg", &[Text, Element], AnyMap, "The keys and values as a map. The last value of a key wins.",
        Whole(|group| pack_map(group.counted().filter_map(|([key, value], _)| Some((key.as_str()?, value))), group.env.arena)))
        .sees_nulls(),
];

/// None if the argument is NULL.
fn members<'a>(call: &Call<'a, '_>, index: usize) -> impl Iterator<Item = Datum<'a>> + use<'a> {
    call.arguments[index].as_array().unwrap_or_default().iter()
}

fn concatenate<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    if call.arguments.iter().all(Datum::is_null) {
        Ok(Datum::Null)
    } else {
        call.array_of(members(call, 0).chain(members(call, 1)))
    }
}

fn has_elements(call: &Call, whole: usize, part: usize) -> Result<Datum<'static>> {
    let present: HashSet<_> = members(call, whole).collect();
    ok(members(call, part).all(|element| !element.is_null() && present.contains(&element)))
}

fn map<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let keys = members(call, 0).map(Datum::as_str).collect::<Option<Vec<_>>>();
    let keys = keys.ok_or_else(|| Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "a map's key cannot be NULL"))?;
    if keys.len() != call.array(1).len() {
        return Err(Error::new(SqlState::ARRAY_SUBSCRIPT_ERROR, "there must be as many keys as values"));
    }
    pack_map(keys.into_iter().zip(members(call, 1)), call.arena)
}

fn value_at<'a>(map: Datum<'a>, key: &str) -> Option<Datum<'a>> {
    map_entries(map).find(|entry| entry.0 == key).map(|entry| entry.1)
}

fn has_each<'a>(call: &Call<'a, '_>) -> impl Iterator<Item = bool> + use<'a> {
    let map = call.arguments[0];
    members(call, 1).map(move |key| key.as_str().is_some_and(|key| value_at(map, key).is_some()))
}

fn has_entries<'a>(whole: Datum<'a>, part: Datum<'a>) -> Result<Datum<'a>> {
    ok(map_entries(part).all(|(key, value)| value_at(whole, key) == Some(value)))
}

fn entries<'a>(call: &Call<'a, '_>) -> Result<Set<'a>> {
    let arena = call.arena;
    set(map_entries(call.arguments[0]).map(move |(key, value)| Datum::Record(Array::new([key.into(), value], arena))))
}
