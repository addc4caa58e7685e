#![allow(unused)]
use crate::*;
pub fn parse<'a>(text: &'a str, ty: &Type, zone: &TimeZone, arena: &'a Arena) -> Result<Datum<'a>> { todo!() }
/// NULL has no text form, and appends nothing.
pub fn format(datum: Datum, ty: &Type, zone: &TimeZone, out: &mut Vec<u8>) { todo!() }
pub fn to_string(datum: Datum, ty: &Type, zone: &TimeZone) -> String { todo!() }
/// Checks that bytes from a client are UTF-8 without NUL (22021).
pub fn from_utf8(bytes: &[u8]) -> Result<&str> { todo!() }
/// Fits a string to `varchar(n)`, `char(n)` or `name`. If it is too long, an explicit cast cuts it, an assignment fails.
pub fn fit<'a>(text: &'a str, ty: &Type, explicit: bool, arena: &'a Arena) -> Result<Datum<'a>> { todo!() }
