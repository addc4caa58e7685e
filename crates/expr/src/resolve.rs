//! Names are in lower case. LIKE is the operator `~~` (`~~*`, `!~~`, `!~~*`), with `like_escape(pattern, escape)` for
//! ESCAPE; SIMILAR TO is `~` with `similar_to_escape(pattern [, escape])`. The other special syntax is functions:
//! `substring`, `position(string, sought)`, `overlay`, `btrim`/`ltrim`/`rtrim`, `extract(field text, x)`,
//! `timezone(zone, x)`, and `current_date`, `current_timestamp`, `localtimestamp`, `localtime`, `current_user`,
//! `session_user`, `current_schema`, `current_catalog` with no arguments. `count(*)` is `count` with none.
#![allow(unused)]
use crate::*;
use freshet_value::*;
/// The overload that a call means.
#[derive(Clone, Debug)]
pub struct Resolved<F> {
    pub function: F,
    /// The type to which each argument must be cast, implicitly.
    pub arguments: Vec<Type>,
    /// For a table function, the type of its one column, or a record of several.
    pub result: Type,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Aggregate,
    Window,
    Table,
}
/// What the functions of this name are, if there are any.
pub fn kind(name: &str) -> Option<Kind> {
    todo!()
}
/// Fails with 42883 if nothing fits, and with 42725 if several do; so do the others.
pub fn function(name: &str, arguments: &[Type]) -> Result<Resolved<Function>> {
    todo!()
}
/// A prefix operator with one argument, or an infix one with two.
pub fn operator(symbol: &str, arguments: &[Type]) -> Result<Resolved<Function>> {
    todo!()
}
pub fn aggregate(name: &str, arguments: &[Type]) -> Result<Resolved<AggregateFunction>> {
    todo!()
}
/// A window function, or an aggregate used as one.
pub fn window(name: &str, arguments: &[Type]) -> Result<Resolved<WindowFunction>> {
    todo!()
}
pub fn table_function(name: &str, arguments: &[Type]) -> Result<Resolved<SetFunction>> {
    todo!()
}
/// The type of a UNION's column, a CASE, an ARRAY and the like: text if all are unknown, and with a modifier only if
/// all have the same. Fails with 42804 "types a and b cannot be matched", before which the caller puts its construct.
pub fn common_type(types: &[Type]) -> Result<Type> {
    todo!()
}
/// A date or a timestamp as the numeric milliseconds since 1970 that `mz_now()` counts, so that the two can be
/// compared; `None` for another type.
pub fn epoch_milliseconds(value: &Scalar, ty: &Type) -> Option<Scalar> {
    todo!()
}
