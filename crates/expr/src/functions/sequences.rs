//! Functions of sequences.

use std::borrow::Cow;

use freshet_value::{Datum, Referent, Result};

use crate::call::{Call, ok};
use crate::definition::Pattern::{self, *};
use crate::definition::{Definition, function};
use crate::reference::oid_of;

const NAMES: &[Pattern] = &[Text, Reference(Referent::Relation)];

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    function("nextval", &[T], Int8, "Takes a sequence's next number.",
        |call| ok(call.context.sequences.host()?.next(&sequence(call))?)).over(NAMES).volatile(),
    function("currval", &[T], Int8, "The number that this session last took from it.",
        |call| ok(call.context.sequences.host()?.current(&sequence(call))?)).over(NAMES).volatile(),
    function("lastval", &[], Int8, "The same, of the sequence that it last took from.",
        |call| ok(call.context.sequences.host()?.last()?)).volatile(),
    function("setval", &[T, Int8, Bool], Int8, "Has a sequence go on after this number; with false, at it.", set)
        .over(NAMES).optional(1).volatile(),
];

fn sequence<'a>(call: &Call<'a, '_>) -> Cow<'a, str> {
    match call.arguments[0] {
        Datum::Text(name) => name.into(),
        _ => oid_of(call.array(0)).to_string().into(),
    }
}

fn set<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let is_given = call.optional(2, Call::bool).unwrap_or(true);
    call.context.sequences.host()?.set(&sequence(call), call.int(1), is_given)?;
    Ok(call.arguments[1])
}
