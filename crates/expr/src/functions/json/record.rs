//! Fills the fields of a row from a JSON object.

use freshet_value::json::write_string;
use freshet_value::{Datum, Dimension, Dimensions, Error, Result, SqlState, Type, text};

use super::{Node, Shape};
use crate::call::{Call, invalid_parameter, ok, pack_array, set};
use crate::definition::Pattern::*;
use crate::definition::{Definition, Set, function, set_function};

const ONE: &str = "The row, with each field that the object has taken from that.";
const EACH: &str = "The same for each object in an array.";

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Definition] = &[
    function("json_populate_record", &[Element, Json], Element, ONE, one).sees_nulls(),
    function("jsonb_populate_record", &[Element, Jsonb], Element, ONE, one).sees_nulls(),
    set_function("json_populate_recordset", &[Element, Json], Element, EACH, each).sees_nulls(),
    set_function("jsonb_populate_recordset", &[Element, Jsonb], Element, EACH, each).sees_nulls(),
];

/// The JSON argument, unless it is NULL.
fn source<'a>(call: &Call<'a, '_>) -> Result<Option<Node<'a>>> {
    if call.ty(0).fields().is_none() {
        let message = format!("first argument of {} must be a row type", call.overload.name());
        return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
    }
    Ok(Some(call.arguments[1]).filter(|json| !json.is_null()).map(Node::of))
}

fn one<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    source(call)?.map_or(Ok(call.arguments[0]), |object| row(call, call.arguments[0], object, call.ty(0)))
}

fn each<'a>(call: &Call<'a, '_>) -> Result<Set<'a>> {
    let objects = match source(call)?.map(|array| array.open(call.arena)).transpose()? {
        Some(Shape::Array(objects)) => objects,
        Some(_) => return Err(invalid_parameter(format!("cannot call {} on a non-array", call.overload.name()))),
        None => Vec::new(),
    };
    let rows = objects.into_iter().map(|object| row(call, call.arguments[0], object, call.ty(0)));
    set(rows.collect::<Result<Vec<_>>>()?.into_iter())
}

fn row<'a>(call: &Call<'a, '_>, base: Datum<'a>, object: Node<'a>, ty: &Type) -> Result<Datum<'a>> {
    let Shape::Object(given) = object.open(call.arena)? else {
        return Err(invalid_parameter("cannot fill a row from a value that is not an object"));
    };
    let mut defaults = base.as_array().unwrap_or_default().iter();
    let fields = ty.fields().unwrap_or_default().iter().map(|field| {
        let default = defaults.next().unwrap_or_default();
        given.iter().rfind(|it| it.0 == field.name).map_or(Ok(default), |it| convert(call, default, it.1, &field.ty))
    });
    Ok(Datum::Record(pack_array(fields.collect::<Result<Vec<_>>>()?, call.arena)?))
}

/// A string is read as the text of any type but JSON.
fn convert<'a>(call: &Call<'a, '_>, default: Datum<'a>, node: Node<'a>, ty: &Type) -> Result<Datum<'a>> {
    let is_string = match node.open(call.arena)? {
        Shape::Scalar("null") => return Ok(Datum::Null),
        shape => matches!(shape, Shape::Scalar("string")),
    };
    if !is_string && ty.fields().is_some() {
        return row(call, default, node, ty);
    } else if !is_string && let Some(element) = ty.element() {
        return array(call, node, element);
    }
    let mut written = node.text(call.arena)?.as_str().unwrap_or_default();
    if is_string && matches!(ty, Type::Json | Type::Jsonb) {
        let mut quoted = String::new();
        write_string(written, &mut quoted);
        written = call.arena.alloc_str(&quoted);
    }
    text::parse(written, ty, call.zone(), call.arena)
}

/// It has as many dimensions as there are arrays around its first element.
fn array<'a>(call: &Call<'a, '_>, node: Node<'a>, element: &Type) -> Result<Datum<'a>> {
    let malformed = |message| Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message);
    let (mut level, mut dimensions) = (vec![node], Dimensions::new());
    while let Some(first) = level.first()
        && let Shape::Array(members) = first.open(call.arena)?
    {
        dimensions.push(Dimension::from_one(members.len() as i64));
        Dimension::check_number(dimensions.len())?;
        for node in std::mem::take(&mut level) {
            match node.open(call.arena)? {
                Shape::Array(own) if own.len() == members.len() => level.extend(own),
                _ => {
                    return Err(malformed("malformed JSON array").with_detail("Its arrays must have matching lengths."));
                }
            }
        }
    }
    if dimensions.is_empty() {
        return Err(malformed("expected JSON array"));
    }
    let elements = level.into_iter().map(|node| convert(call, Datum::Null, node, element));
    ok(pack_array(elements.collect::<Result<Vec<_>>>()?, call.arena)?.with_dimensions(&dimensions, call.arena)?)
}
