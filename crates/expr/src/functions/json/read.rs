//! Looks into JSON values, and takes them apart.

use freshet_value::{self as value, Arena, Array, Datum, JsonbValue, Result};

use super::{Node, Shape, parse_index};
use crate::call::{Call, invalid_parameter, ok, set};
use crate::definition::Pattern::{self, *};
use crate::definition::{Definition, Set, TEXT_ARRAY, function, set_function};

const BOTH: &[Pattern] = &[Json, Jsonb];
const AS_COLUMNS: &str = "In `FROM`, with an alias such as `t(a int, b text)`: an object's fields as those columns.";

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Definition] = &[
    function("->", &[T, Text], T, "The field with a key.", |call| child(call, AS_JSON)).over(BOTH),
    function("->", &[T, Int4], T, "An element, counted from 0, or from the end if negative.",
        |call| child(call, AS_JSON)).over(BOTH),
    function("->>", &[T, Text], Text, "The field with a key, as text.", |call| child(call, AS_TEXT)).over(BOTH),
    function("->>", &[T, Int4], Text, "An element, as text.", |call| child(call, AS_TEXT)).over(BOTH),
    function("#>", &[T, TEXT_ARRAY], T, "What is at a path.",
        |call| follow(call, call.array(1).iter(), AS_JSON)).over(BOTH),
    function("#>>", &[T, TEXT_ARRAY], Text, "What is at a path, as text.",
        |call| follow(call, call.array(1).iter(), AS_TEXT)).over(BOTH),
    function("json_extract_path", &[Json, Text], Json, "What is at a path.",
        |call| follow_arguments(call, AS_JSON)).variadic(),
    function("jsonb_extract_path", &[Jsonb, Text], Jsonb, "What is at a path.",
        |call| follow_arguments(call, AS_JSON)).variadic(),
    function("json_extract_path_text", &[Json, Text], Text, "What is at a path, as text.",
        |call| follow_arguments(call, AS_TEXT)).variadic(),
    function("jsonb_extract_path_text", &[Jsonb, Text], Text, "What is at a path, as text.",
        |call| follow_arguments(call, AS_TEXT)).variadic(),
    function("?", &[Jsonb, Text], Bool, "Whether a string is a key or an element.",
        |call| ok(has(call.jsonb(0), call.text(1)))).also(&["jsonb_exists"]).infallible(),
    function("?|", &[Jsonb, TEXT_ARRAY], Bool, "Whether any of the strings is a key or an element.",
        |call| ok(has_each(call).any(|found| found))).also(&["jsonb_exists_any"]).infallible(),
    function("?&", &[Jsonb, TEXT_ARRAY], Bool, "Whether all of the strings are keys or elements.",
        |call| ok(has_each(call).all(|found| found))).also(&["jsonb_exists_all"]).infallible(),
    function("@>", &[Jsonb, Jsonb], Bool, "Whether the first contains the second.",
        |call| ok(contains(call.jsonb(0), call.jsonb(1), true))).infallible(),
    function("<@", &[Jsonb, Jsonb], Bool, "Whether the second contains the first.",
        |call| ok(contains(call.jsonb(1), call.jsonb(0), true))).infallible(),
    function("json_typeof", &[Json], Text, "`object`, `array`, `string`, `number`, `boolean` or `null`.", type_name),
    function("jsonb_typeof", &[Jsonb], Text, "`object`, `array`, `string`, `number`, `boolean` or `null`.",
        type_name).infallible(),
    function("json_array_length", &[Json], Int4, "The number of elements.", array_length),
    function("jsonb_array_length", &[Jsonb], Int4, "The number of elements.", array_length),
    function("jsonb_pretty", &[Jsonb], Text, "The text, indented.", |call| call.string(&call.jsonb(0).pretty())),
    set_function("json_array_elements", &[Json], Json, "The elements.",
        |call| elements(call, AS_JSON)).columns(&[("value", Json)]),
    set_function("jsonb_array_elements", &[Jsonb], Jsonb, "The elements.",
        |call| elements(call, AS_JSON)).columns(&[("value", Jsonb)]),
    set_function("json_array_elements_text", &[Json], Text, "The elements, as text.",
        |call| elements(call, AS_TEXT)).columns(&[("value", Text)]),
    set_function("jsonb_array_elements_text", &[Jsonb], Text, "The elements, as text.",
        |call| elements(call, AS_TEXT)).columns(&[("value", Text)]),
    set_function("json_each", &[Json], Record, "The fields.",
        |call| each(call, AS_JSON)).columns(&[("key", Text), ("value", Json)]),
    set_function("jsonb_each", &[Jsonb], Record, "The fields.",
        |call| each(call, AS_JSON)).columns(&[("key", Text), ("value", Jsonb)]),
    set_function("json_each_text", &[Json], Record, "The fields, as text.",
        |call| each(call, AS_TEXT)).columns(&[("key", Text), ("value", Text)]),
    set_function("jsonb_each_text", &[Jsonb], Record, "The fields, as text.",
        |call| each(call, AS_TEXT)).columns(&[("key", Text), ("value", Text)]),
    set_function("json_to_record", &[Json], Json, AS_COLUMNS, lone_object).sees_nulls(),
    set_function("jsonb_to_record", &[Jsonb], Jsonb, AS_COLUMNS, lone_object).sees_nulls(),
    set_function("json_to_recordset", &[Json], Json, "The same for each object in an array.", listed_objects),
    set_function("jsonb_to_recordset", &[Jsonb], Jsonb, "The same for each object in an array.", listed_objects),
    set_function("json_object_keys", &[Json], Text, "The keys.", keys),
    set_function("jsonb_object_keys", &[Jsonb], Text, "The keys.", keys),
];

/// The form in which a function returns what it found.
type Output = for<'a> fn(Node<'a>, &'a Arena) -> Result<Datum<'a>>;

const AS_JSON: Output = |node, _| Ok(node.datum());
const AS_TEXT: Output = |node, arena| node.text(arena);

fn open<'a>(call: &Call<'a, '_>) -> Result<Shape<'a>> {
    Node::of(call.arguments[0]).open(call.arena)
}

fn child<'a>(call: &Call<'a, '_>, output: Output) -> Result<Datum<'a>> {
    let (parent, step) = (Node::of(call.arguments[0]), call.arguments[1]);
    let found = match (parent, step) {
        // To this operator a scalar `jsonb` is an array of one.
        (Node::Packed(value), Datum::Int(0 | -1)) if value.is_scalar() => Some(parent),
        _ => parent.child(step.as_str(), step.as_int(), call.arena)?,
    };
    found.map_or(Ok(Datum::Null), |node| output(node, call.arena))
}

fn follow<'a>(call: &Call<'a, '_>, path: impl Iterator<Item = Datum<'a>>, output: Output) -> Result<Datum<'a>> {
    let mut node = Node::of(call.arguments[0]);
    for step in path.map(Datum::as_str) {
        match node.child(step, step.and_then(parse_index), call.arena)? {
            Some(child) => node = child,
            None => return Ok(Datum::Null),
        }
    }
    output(node, call.arena)
}

fn follow_arguments<'a>(call: &Call<'a, '_>, output: Output) -> Result<Datum<'a>> {
    follow(call, call.arguments[1..].iter().copied(), output)
}

fn has(value: value::Jsonb, key: &str) -> bool {
    match value.value() {
        JsonbValue::Object(fields) => fields.get(key).is_some(),
        JsonbValue::Array(mut elements) => elements.any(|element| element.as_str() == Some(key)),
        _ => value.as_str() == Some(key),
    }
}

fn has_each<'a>(call: &Call<'a, '_>) -> impl Iterator<Item = bool> + 'a {
    let value = call.jsonb(0);
    call.array(1).iter().filter_map(Datum::as_str).map(move |key| has(value, key))
}

/// Only an `outermost` array contains a bare scalar.
fn contains(whole: value::Jsonb, part: value::Jsonb, outermost: bool) -> bool {
    match (whole.value(), part.value()) {
        (JsonbValue::Object(fields), JsonbValue::Object(mut wanted)) => {
            wanted.all(|(key, part)| fields.get(key).is_some_and(|whole| contains(whole, part, false)))
        }
        (JsonbValue::Array(elements), JsonbValue::Array(mut wanted)) => {
            wanted.all(|part| elements.clone().any(|whole| contains(whole, part, false)))
        }
        (JsonbValue::Array(mut elements), _) if outermost && part.is_scalar() => {
            elements.any(|element| element == part)
        }
        _ => whole == part,
    }
}

fn type_name<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    ok(match open(call)? {
        Shape::Scalar(name) => name,
        Shape::Array(_) => "array",
        Shape::Object(_) => "object",
    })
}

fn array_length<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    match open(call)? {
        Shape::Array(elements) => ok(elements.len() as i64),
        Shape::Scalar(_) => Err(invalid_parameter("cannot get array length of a scalar")),
        Shape::Object(_) => Err(invalid_parameter("cannot get array length of a non-array")),
    }
}

fn elements<'a>(call: &Call<'a, '_>, output: Output) -> Result<Set<'a>> {
    let arena = call.arena;
    match open(call)? {
        Shape::Array(elements) => Ok(Box::new(elements.into_iter().map(move |element| output(element, arena)))),
        Shape::Scalar(_) => Err(invalid_parameter("cannot extract elements from a scalar")),
        Shape::Object(_) => Err(invalid_parameter("cannot extract elements from an object")),
    }
}

fn fields<'a>(call: &Call<'a, '_>) -> Result<std::vec::IntoIter<(&'a str, Node<'a>)>> {
    match open(call)? {
        Shape::Object(fields) => Ok(fields.into_iter()),
        _ => Err(invalid_parameter(format!("cannot call {} on a non-object", call.overload.name()))),
    }
}

fn each<'a>(call: &Call<'a, '_>, output: Output) -> Result<Set<'a>> {
    let arena = call.arena;
    let record = move |(key, value)| Ok(Datum::Record(Array::new([Datum::Text(key), output(value, arena)?], arena)));
    Ok(Box::new(fields(call)?.map(record)))
}

fn keys<'a>(call: &Call<'a, '_>) -> Result<Set<'a>> {
    set(fields(call)?.map(|(key, _)| Datum::Text(key)))
}

fn checked_object<'a>(call: &Call<'a, '_>, value: Datum<'a>) -> Result<Datum<'a>> {
    if value.is_null() || matches!(Node::of(value).open(call.arena)?, Shape::Object(_)) {
        return Ok(value);
    }
    Err(invalid_parameter(format!("cannot call {} on a value that is not an object", call.overload.name())))
}

fn lone_object<'a>(call: &Call<'a, '_>) -> Result<Set<'a>> {
    set(std::iter::once(checked_object(call, call.arguments[0])?))
}

fn listed_objects<'a>(call: &Call<'a, '_>) -> Result<Set<'a>> {
    let objects = elements(call, AS_JSON)?.map(|element| checked_object(call, element?));
    set(objects.collect::<Result<Vec<_>>>()?.into_iter())
}
