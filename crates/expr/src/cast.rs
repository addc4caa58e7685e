#![allow(unused)]
use crate::*;
use freshet_value::*;
use serde::*;
/// Where a conversion happens. Each allows what those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CastContext {
    Implicit,
    Assignment,
    Explicit,
}
pub fn can_cast(from: &Type, to: &Type, context: CastContext) -> bool {
    todo!()
}
/// Converts `value` to `to`, modifier included, or fails with 42846. Adds no node if only the label changes.
/// A literal of type `Unknown` is parsed at once, so that bad text is an error here.
pub fn cast(value: Scalar, from: &Type, to: &Type, context: CastContext) -> Result<Scalar> {
    todo!()
}
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Cast;
impl Cast {
    pub fn can_fail(&self) -> bool {
        todo!()
    }
    pub fn reads_zone(&self) -> bool {
        todo!()
    }
}
