#![allow(unused)]
use crate::*;
use freshet_value::*;
/// Goes from a packed row to a packed row or a key. It unpacks only the columns that it computes with, and copies
/// the bytes of those that it passes on. Its scratch space is in the arena of the `Env`: reset that between rows.
///
/// It is specialized to the context that it was compiled with, and must be applied in the same one.
#[derive(Clone, Debug)]
pub struct Evaluator;
impl Linear {
    pub fn compile(&self, context: &Context) -> Evaluator {
        todo!()
    }
}
impl Evaluator {
    /// Gives the values of `scalars` as a packed row, and drops no row.
    pub fn for_scalars(scalars: &[Scalar], context: &Context) -> Self {
        todo!()
    }
    /// Gives the values of `keys` as a key, and drops no row.
    pub fn for_keys(keys: &[SortKey], context: &Context) -> Self {
        todo!()
    }
    /// Appends the result to `out` and returns true, unless a filter drops the row. Otherwise, and on an error, `out`
    /// is untouched. Extra columns of `row` are ignored, and those that it lacks are NULL.
    pub fn apply(&self, row: &[u8], env: &Env, out: &mut Vec<u8>) -> Result<bool> {
        todo!()
    }
    /// As `apply`, on all the columns of `left` followed by those of `right`.
    pub fn apply_pair(&self, left: &[u8], right: &[u8], env: &Env, out: &mut Vec<u8>) -> Result<bool> {
        todo!()
    }
}
