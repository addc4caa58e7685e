//! What `SET column[i] = value` does to an array.

use freshet_value::{Array, Datum, Dimension, Dimensions, Error, Result, SqlState};

use crate::call::{Call, pack_array};
use crate::definition::Pattern::*;
use crate::definition::{Definition, function};
use crate::dimensions::subscript_error;

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    function("array_with_element", &[AnyArray, ArrayOf(&Int4), Element], AnyArray,
        "With another element at these subscripts. An array of one dimension grows to have them.", with_element)
        .sees_nulls(),
];

fn with_element<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let null = || Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "array subscript in assignment must not be null");
    let subscripts = call.optional(1, Call::array).ok_or_else(null)?;
    let subscripts = subscripts.iter().map(|it| it.as_int().ok_or_else(null)).collect::<Result<Vec<_>>>()?;
    let array = call.optional(0, Call::array).unwrap_or(Array::EMPTY);
    let (mut dimensions, mut added_before) = (array.dimensions(), 0);
    if array.is_empty() {
        dimensions = subscripts.iter().map(|&lower| Dimension { lower, length: 1 }).collect::<Dimensions>();
    }
    if dimensions.len() != subscripts.len() || subscripts.is_empty() {
        return Err(subscript_error("wrong number of array subscripts"));
    }
    if let ([only], &[at]) = (&mut dimensions[..], &subscripts[..]) {
        let (lower, upper) = (only.lower.min(at), only.upper().max(at));
        added_before = (only.lower - lower) as usize;
        *only = Dimension { lower, length: upper - lower + 1 };
    }
    let place = dimensions.iter().zip(&subscripts).try_fold(0, |place, (dimension, subscript)| {
        let offset = subscript - dimension.lower;
        (0..dimension.length).contains(&offset).then(|| place * dimension.length + offset)
    });
    let place = place.ok_or_else(|| subscript_error("array subscript out of range"))?;
    let padded = std::iter::repeat_n(Datum::Null, added_before).chain(array).chain(std::iter::repeat(Datum::Null));
    let elements = (0..).zip(padded).map(|(at, element)| if at == place { call.arguments[2] } else { element });
    let elements = pack_array(elements.take(Dimension::count(&dimensions)?), call.arena)?;
    Ok(Datum::Array(elements.with_dimensions(&dimensions, call.arena)?))
}
