#![allow(unused)]
use crate::*;
impl Scalar {
    /// Evaluates what is constant whatever the context, and simplifies: flattens AND and OR, pushes NOT down, drops
    /// dead CASE arms. A constant that fails becomes a `Failure`.
    pub fn fold(&mut self) {
        todo!()
    }
    /// Folds for one context: also parameters, and what reads the time zone, the session or the statement's time.
    pub fn specialize(&mut self, context: &Context) {
        todo!()
    }
}
