//! Arithmetic on Materialize's unsigned integers. Any other function takes them as a wider signed type.

use freshet_value::{Datum, Error, Result, Type};

use crate::call::{Call, fit_unsigned};
use crate::definition::Pattern::{self, *};
use crate::definition::{Definition, ScalarBody, function};

const UNSIGNED: &[Pattern] = &[Of(&Type::Uint2), Of(&Type::Uint4), Of(&Type::Uint8)];

const fn infix(name: &'static str, doc: &'static str, body: ScalarBody) -> Definition {
    function(name, &[T, T], T, doc, body).over(UNSIGNED)
}

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    infix("+", "The sum.", |call| compute(call, i128::checked_add)),
    infix("-", "The difference.", |call| compute(call, i128::checked_sub)),
    infix("*", "The product.", |call| compute(call, i128::checked_mul)),
    infix("/", "The quotient, cut toward zero.", |call| divide(call, i128::checked_div)),
    infix("%", "The remainder.", |call| divide(call, i128::checked_rem)).also(&["mod"]),
    infix("&", "Bitwise and.", |call| compute(call, |a, b| Some(a & b))),
    infix("|", "Bitwise or.", |call| compute(call, |a, b| Some(a | b))),
    infix("#", "Bitwise exclusive or.", |call| compute(call, |a, b| Some(a ^ b))),
    function("~", &[T], T, "Bitwise not.", |call| wrapped(call, !(whole(call, 0) as u64))).over(UNSIGNED),
    function("<<", &[T, Int4], T, "Shifted left.", |call| shift(call, u64::wrapping_shl)).over(UNSIGNED),
    function(">>", &[T, Int4], T, "Shifted right.", |call| shift(call, u64::wrapping_shr)).over(UNSIGNED),
];

fn whole(call: &Call, index: usize) -> i128 {
    match call.arguments[index] {
        Datum::Numeric(value) => value.to_i128(call.arena).unwrap_or(0),
        _ => call.int(index).into(),
    }
}

fn compute(call: &Call, operation: fn(i128, i128) -> Option<i128>) -> Result<Datum<'static>> {
    fit_unsigned(operation(whole(call, 0), whole(call, 1)), call.ty(0))
}

fn divide(call: &Call, operation: fn(i128, i128) -> Option<i128>) -> Result<Datum<'static>> {
    if whole(call, 1) == 0 { Err(Error::division_by_zero()) } else { compute(call, operation) }
}

/// Without the bits that the type has no room for.
fn wrapped(call: &Call, bits: u64) -> Result<Datum<'static>> {
    fit_unsigned(call.ty(0).unsigned_max().map(|max| (bits & max).into()), call.ty(0))
}

/// The distance counts as it does for a signed integer.
fn shift(call: &Call, operation: fn(u64, u32) -> u64) -> Result<Datum<'static>> {
    let width = if *call.ty(0) == Type::Uint8 { 64 } else { 32 };
    wrapped(call, operation(whole(call, 0) as u64, call.int(1) as u32 % width))
}
