#![allow(unused)]
use crate::*;
pub fn decode<'a>(bytes: &'a [u8], ty: &Type, arena: &'a Arena) -> Result<Datum<'a>> { todo!() }
/// Appends the value without a length before it. NULL appends nothing.
pub fn encode(datum: Datum, ty: &Type, out: &mut Vec<u8>) { todo!() }
