#![allow(unused)]
use crate::*;
use freshet_value::*;
/// The first `arity` datums of a packed row, in the arena. Columns that the row lacks are NULL.
pub fn unpack<'a>(row: &'a [u8], arity: usize, arena: &'a Arena) -> &'a [Datum<'a>] {
    todo!()
}
impl Scalar {
    pub fn eval<'a>(&'a self, columns: &[Datum<'a>], env: &Env<'a>) -> Result<Datum<'a>> {
        todo!()
    }
}
