//! Functions of arrays, which have one dimension and start at 1, or at 0 if they are vectors.

use std::collections::HashSet;

use freshet_value::{Array, Datum, Error, Result, SqlState, Type};

use crate::call::{Call, check_size, ok, set};
use crate::definition::Pattern::*;
use crate::definition::{Definition, Set, function, set_function};
use crate::eval::slice;

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    function("||", &[AnyArray, AnyArray], AnyArray, "The two joined.", concatenate).also(&["array_cat"]).sees_nulls(),
    function("||", &[AnyArray, Element], AnyArray, "With an element at the end.",
        |call| call.array_of(elements(call, 0).chain([call.arguments[1]]))).also(&["array_append"]).sees_nulls(),
    function("||", &[Element, AnyArray], AnyArray, "With an element at the start.",
        |call| call.array_of([call.arguments[0]].into_iter().chain(elements(call, 1))))
        .also(&["array_prepend"]).sees_nulls(),
    function("@>", &[AnyArray, AnyArray], Bool, "Whether the first has every element of the second.",
        |call| ok(elements(call, 1).all(member_of(call.array(0))))).infallible(),
    function("<@", &[AnyArray, AnyArray], Bool, "Whether the second has every element of the first.",
        |call| ok(elements(call, 0).all(member_of(call.array(1))))).infallible(),
    function("&&", &[AnyArray, AnyArray], Bool, "Whether they have an element in common.",
        |call| ok(elements(call, 0).any(member_of(call.array(1))))).infallible(),

    function("cardinality", &[AnyArray], Int4, "The number of elements.", |call| ok(call.array(0).len() as i64))
        .infallible(),
    function("array_length", &[AnyArray, Int4], Int4, "The length of a dimension; NULL for an empty array.",
        |call| ok(length(call))).infallible(),
    function("array_upper", &[AnyArray, Int4], Int4, "The last position in a dimension.", |call| ok(last(call)))
        .infallible(),
    function("array_lower", &[AnyArray, Int4], Int4, "The first position in a dimension.",
        |call| ok(length(call).map(|_| first(call)))).infallible(),
    function("array_ndims", &[AnyArray], Int4, "The number of dimensions.", |call| ok(length(call).map(|_| 1)))
        .infallible(),
    function("array_dims", &[AnyArray], Text, "The bounds, as text.",
        |call| last(call).map_or(Ok(Datum::Null), |last| call.string(&format!("[{}:{last}]", first(call)))))
        .infallible(),

    function("array_position", &[AnyArray, Element, Int4], Int4, "Where an element first is, from a position (1).",
        array_position).optional(1).sees_nulls(),
    function("array_positions", &[AnyArray, Element], ArrayOf(&Int4), "Everywhere that an element is.",
        |call| unless_null(call, positions(call).map(Datum::Int))).sees_nulls(),
    function("array_remove", &[AnyArray, Element], AnyArray, "Without the elements equal to this one.",
        |call| unless_null(call, elements(call, 0).filter(|element| *element != call.arguments[1]))).sees_nulls(),
    function("array_replace", &[AnyArray, Element, Element], AnyArray, "With the second element for each of the first.",
        array_replace).sees_nulls(),
    function("trim_array", &[AnyArray, Int4], AnyArray, "Without the last so many elements.", trim_array),
    function("array_fill", &[Element, ArrayOf(&Int4)], AnyArray, "An array of this length, filled with one element.",
        array_fill).sees_nulls(),
    function("array_to_string", &[AnyArray, Text, Text], Text,
        "The elements between separators. NULLs are left out, or shown as the third argument.", array_to_string)
        .optional(1).sees_nulls(),

    set_function("unnest", &[AnyArray], Element, "The elements.", |call| set(call.array(0).iter())),
    set_function("generate_subscripts", &[AnyArray, Int4, Bool], Int4,
        "The positions in a dimension, in reverse if asked.", generate_subscripts).optional(1),
];

/// The elements of an argument; none if it is NULL.
fn elements<'a>(call: &Call<'a, '_>, index: usize) -> impl Iterator<Item = Datum<'a>> + use<'a> {
    call.optional(index, Call::array).unwrap_or_default().iter()
}

/// An array of `elements`, or NULL if the first argument is.
fn unless_null<'a>(call: &Call<'a, '_>, elements: impl Iterator<Item = Datum<'a>>) -> Result<Datum<'a>> {
    if call.arguments[0].is_null() { Ok(Datum::Null) } else { call.array_of(elements) }
}

fn concatenate<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    if call.arguments[0].is_null() {
        return Ok(call.arguments[1]);
    }
    call.array_of(elements(call, 0).chain(elements(call, 1)))
}

/// A test for being among the elements, which NULL never is.
fn member_of<'a>(array: Array<'a>) -> impl Fn(Datum<'a>) -> bool {
    /// A shorter array is scanned sooner than it is hashed.
    const HASHED_BYTES: usize = 512;
    let hashed = (array.packed().len() >= HASHED_BYTES).then(|| array.iter().collect::<HashSet<_>>());
    move |sought| match &hashed {
        _ if sought.is_null() => false,
        Some(elements) => elements.contains(&sought),
        None => array.iter().any(|element| element == sought),
    }
}

/// The length of the dimension that the second argument names, or of the first, if the array has it.
fn length(call: &Call) -> Option<i64> {
    Some(call.array(0).len() as i64).filter(|length| *length > 0 && call.optional(1, Call::int).unwrap_or(1) == 1)
}

fn first(call: &Call) -> i64 {
    i64::from(!call.ty(0).is_vector())
}

fn last(call: &Call) -> Option<i64> {
    length(call).map(|length| first(call) + length - 1)
}

fn positions<'a>(call: &Call<'a, '_>) -> impl Iterator<Item = i64> + use<'a> {
    let sought = call.arguments[1];
    (first(call)..)
        .zip(elements(call, 0))
        .filter_map(move |(position, element)| (element == sought).then_some(position))
}

fn array_position<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let Datum::Int(first) = call.arguments.get(2).copied().unwrap_or(Datum::Int(0)) else {
        return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "initial position must not be null"));
    };
    ok(positions(call).find(|position| *position >= first))
}

fn array_replace<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (old, new) = (call.arguments[1], call.arguments[2]);
    unless_null(call, elements(call, 0).map(|element| if element == old { new } else { element }))
}

fn trim_array<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let length = call.array(0).len() as i64;
    if !(0..=length).contains(&call.int(1)) {
        let message = format!("number of elements to trim must be between 0 and {length}");
        return Err(Error::new(SqlState::ARRAY_SUBSCRIPT_ERROR, message));
    }
    Ok(Datum::Array(slice(call.array(0), 1, length - call.int(1))))
}

fn array_fill<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let mut dimensions = elements(call, 1);
    let length = match (dimensions.next(), dimensions.next()) {
        (_, Some(_)) => return Err(Error::unsupported("an array of more than one dimension")),
        (Some(Datum::Int(length)), _) => usize::try_from(length).unwrap_or(usize::MAX),
        (None, _) if !call.arguments[1].is_null() => 0,
        _ => return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "dimension values cannot be null")),
    };
    check_size(length)?;
    call.array_of(std::iter::repeat_n(call.arguments[0], length))
}

fn array_to_string<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (Some(array), Some(separator)) = (call.optional(0, Call::array), call.optional(1, Call::text)) else {
        return Ok(Datum::Null);
    };
    let ty = call.ty(0).element().unwrap_or(&Type::Text);
    let texts = array.iter().filter_map(|element| call.shown(element, ty).or(call.optional(2, Call::text)));
    call.joined(texts.flat_map(|text| [separator, text]).skip(1))
}

fn generate_subscripts<'a>(call: &Call<'a, '_>) -> Result<Set<'a>> {
    let positions = (first(call)..=last(call).unwrap_or(-1)).map(Datum::Int);
    if call.optional(2, Call::bool).unwrap_or(false) { set(positions.rev()) } else { set(positions) }
}
