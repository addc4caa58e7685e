//! Mathematical functions.

use crate::call::ok;
use crate::definition::Pattern::*;
use crate::definition::{Definition, INTEGERS, function};

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    function("abs", &[T], T, "The absolute value.", |call| call.integer(call.int(0).checked_abs())).over(INTEGERS),
    function("sqrt", &[Numeric], Numeric, "The square root.", |call| ok(call.numeric(0).sqrt(call.arena)?)),
];
