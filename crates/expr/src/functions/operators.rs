//! Comparisons, and the operators on numbers and their bits.

use freshet_value::{Datum, Error, Result, Type};

use super::datetime::time_tz::TIME_TZ;
use super::math;
use super::networks::INET;
use crate::call::{Call, float_overflow, float_underflow, ok};
use crate::definition::Pattern::{self, *};
use crate::definition::{Body, Definition, FLOATS, INTEGERS, declare, function, last_constant};
use crate::function::Comparison::{self, *};
use crate::{Scalar, kernel};

const COMPARABLE: &[Pattern] = &[
    Bool,
    Int2,
    Int4,
    Int8,
    Oid,
    Float4,
    Float8,
    Numeric,
    Text,
    Name,
    Char,
    Bytea,
    Uuid,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    TIME_TZ,
    INET,
    Jsonb,
    AnyArray,
    Record,
    Ordered,
];

const fn comparison(comparison: Comparison, doc: &'static str) -> Definition {
    declare(comparison.symbol(), &[T, T], Bool, doc, Body::Compare(comparison)).over(COMPARABLE).mixing_floats()
}

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    comparison(Equal, "Equal."),
    comparison(NotEqual, "Not equal.").also(&["!="]),
    comparison(Less, "Less. Text is ordered by code point."),
    comparison(LessOrEqual, "Less or equal."),
    comparison(Greater, "Greater."),
    comparison(GreaterOrEqual, "Greater or equal."),
    function("num_nulls", &[Any], Int4, "How many arguments are NULL.",
        |call| ok(call.arguments.iter().filter(|argument| argument.is_null()).count() as i64))
        .variadic().sees_nulls().infallible(),
    function("num_nonnulls", &[Any], Int4, "How many arguments are not NULL.",
        |call| ok(call.arguments.iter().filter(|argument| !argument.is_null()).count() as i64))
        .variadic().sees_nulls().infallible(),

    function("+", &[T, T], T, "The sum.", |call| call.integer(call.int(0).checked_add(call.int(1))))
        .over(INTEGERS).kernel(kernel::add),
    function("-", &[T, T], T, "The difference.", |call| call.integer(call.int(0).checked_sub(call.int(1))))
        .over(INTEGERS).kernel(kernel::subtract),
    function("*", &[T, T], T, "The product.", |call| call.integer(call.int(0).checked_mul(call.int(1))))
        .over(INTEGERS).kernel(kernel::multiply),
    function("/", &[T, T], T, "The quotient, cut toward zero.",
        |call| call.integer(call.int(0).checked_div(divisor(call)?)))
        .over(INTEGERS).safe_if(is_safe_divisor).kernel(kernel::divide),
    function("%", &[T, T], T, "The remainder, with the sign of the dividend.",
        |call| ok(call.int(0).wrapping_rem(divisor(call)?)))
        .over(INTEGERS).also(&["mod"]).safe_if(is_safe_divisor).kernel(kernel::remainder),
    function("-", &[T], T, "The negation.", |call| call.integer(call.int(0).checked_neg())).over(INTEGERS),

    function("+", &[T, T], T, "The sum.", |call| float_sum(call, call.float(0) + call.float(1)))
        .over(FLOATS).mixing_floats().kernel(kernel::add),
    function("-", &[T, T], T, "The difference.", |call| float_sum(call, call.float(0) - call.float(1)))
        .over(FLOATS).mixing_floats().kernel(kernel::subtract),
    function("*", &[T, T], T, "The product.", multiply_floats).over(FLOATS).mixing_floats().kernel(kernel::multiply),
    function("/", &[T, T], T, "The quotient.", divide_floats).over(FLOATS).mixing_floats(),
    function("-", &[T], T, "The negation.", |call| ok(-call.float(0))).over(FLOATS).infallible(),
    function("^", &[Float8, Float8], Float8, "The power.", math::power).also(&["power", "pow"]),

    function("+", &[Numeric, Numeric], Numeric, "The sum.",
        |call| ok(call.numeric(0).add(call.numeric(1), call.arena)?))
        .infallible().overflowing().kernel(kernel::add),
    function("-", &[Numeric, Numeric], Numeric, "The difference.",
        |call| ok(call.numeric(0).sub(call.numeric(1), call.arena)?))
        .infallible().overflowing().kernel(kernel::subtract),
    function("*", &[Numeric, Numeric], Numeric, "The product.",
        |call| ok(call.numeric(0).mul(call.numeric(1), call.arena)?))
        .infallible().overflowing().kernel(kernel::multiply),
    function("/", &[Numeric, Numeric], Numeric, "The quotient, with at least 16 significant digits.",
        |call| ok(call.numeric(0).div(call.numeric(1), call.arena)?)),
    function("%", &[Numeric, Numeric], Numeric, "The remainder, with the sign of the dividend.",
        |call| ok(call.numeric(0).rem(call.numeric(1), call.arena)?)).also(&["mod"]),
    function("-", &[Numeric], Numeric, "The negation.", |call| ok(-call.numeric(0))).infallible(),
    function("^", &[Numeric, Numeric], Numeric, "The power.",
        |call| ok(call.numeric(0).power(call.numeric(1), call.arena)?)).also(&["power", "pow"]),
    function("+", &[T], T, "The number itself.", |call| Ok(call.arguments[0]))
        .over(&[Int2, Int4, Int8, Float4, Float8, Numeric]).infallible(),

    function("&", &[T, T], T, "Bitwise and.", |call| ok(call.int(0) & call.int(1))).over(INTEGERS).infallible(),
    function("|", &[T, T], T, "Bitwise or.", |call| ok(call.int(0) | call.int(1))).over(INTEGERS).infallible(),
    function("#", &[T, T], T, "Bitwise exclusive or.", |call| ok(call.int(0) ^ call.int(1)))
        .over(INTEGERS).infallible(),
    function("~", &[T], T, "Bitwise not.", |call| ok(!call.int(0))).over(INTEGERS).infallible(),
    function("<<", &[T, Int4], T, "Shifted left.", |call| shift(call, i64::wrapping_shl)).over(INTEGERS).infallible(),
    function(">>", &[T, Int4], T, "Shifted right.", |call| shift(call, i64::wrapping_shr)).over(INTEGERS).infallible(),
];

fn divisor(call: &Call) -> Result<i64> {
    Some(call.int(1)).filter(|divisor| *divisor != 0).ok_or_else(Error::division_by_zero)
}

fn is_safe_divisor(arguments: &[Scalar], _: &[Type]) -> bool {
    !matches!(last_constant(arguments), None | Some(Datum::Int(0 | -1)))
}

/// `exact` in the precision of the result. It may be infinite only if an argument is, and zero only if allowed.
fn float_result(call: &Call, exact: f64, may_be_zero: bool) -> Result<Datum<'static>> {
    // A `float8` is wide enough that rounding twice gives what `float4` arithmetic would.
    let value = if call.overload.result == Type::Float4 { f64::from(exact as f32) } else { exact };
    if value.is_infinite() && call.float(0).is_finite() && call.float(1).is_finite() {
        Err(float_overflow())
    } else if value == 0.0 && !may_be_zero {
        Err(float_underflow())
    } else {
        ok(value)
    }
}

fn float_sum(call: &Call, exact: f64) -> Result<Datum<'static>> {
    float_result(call, exact, true)
}

fn multiply_floats<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (left, right) = (call.float(0), call.float(1));
    float_result(call, left * right, left == 0.0 || right == 0.0)
}

fn divide_floats<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let (dividend, divisor) = (call.float(0), call.float(1));
    if divisor == 0.0 && !dividend.is_nan() {
        return Err(Error::division_by_zero());
    }
    float_result(call, dividend / divisor, dividend == 0.0 || divisor.is_infinite())
}

/// Bits that leave the type are lost, and the distance counts modulo its width, which is at least 32.
fn shift(call: &Call, operation: fn(i64, u32) -> i64) -> Result<Datum<'static>> {
    let (value, distance) = (call.int(0), call.int(1) as u32);
    ok(match call.ty(0) {
        Type::Int2 => i64::from(operation(value, distance % 32) as i16),
        Type::Int4 => i64::from(operation(value, distance % 32) as i32),
        _ => operation(value, distance),
    })
}
