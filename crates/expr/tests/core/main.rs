//! Tests of the machinery that every function relies on. What each function returns is tested in SQL.

mod aggregates;
mod evaluation;
mod resolution;
mod windows;

use freshet_expr::{Scalar, resolve};
use freshet_value::{Datum, Type};

fn integer(value: i64) -> Scalar {
    Scalar::literal(Datum::Int(value))
}

/// An operator on two `int4`s.
fn arithmetic(symbol: &str, left: Scalar, right: Scalar) -> Scalar {
    Scalar::Call(resolve::operator(symbol, &[Type::Int4, Type::Int4]).unwrap().function, vec![left, right])
}

/// Small, so that ties and zeros are common, and sometimes NULL.
fn small_datum(random: &mut fastrand::Rng) -> Datum<'static> {
    (random.u8(..5) > 0).then(|| random.i64(-2..4)).into()
}
