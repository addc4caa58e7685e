#![allow(unused)]
use crate::*;
use freshet_value::*;
use serde::*;
#[derive(Clone, Copy)]
pub(crate) enum Reduction {}
/// A resolved aggregate function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateFunction(());
impl AggregateFunction {
    pub fn name(&self) -> &'static str {
        todo!()
    }
}
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aggregate {
    pub function: AggregateFunction,
    pub arguments: Vec<Scalar>,
    pub distinct: bool,
    pub filter: Option<Scalar>,
    pub order: Vec<SortKey>,
}
/// What it takes to maintain an aggregate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// The sum of an [`Accumulator`] for each [`Aggregate::value`]. With `distinct`, the caller gives it equal values
    /// only once: the one with the least bytes.
    Accumulate,
    /// The first [`Aggregate::value`] in this order, which has NULLs last. Of equal ones, that with the least bytes.
    Extreme(Order),
    /// [`Aggregate::evaluate`] on each [`Aggregate::input`] of the group.
    Whole,
}
impl Aggregate {
    /// With no DISTINCT, FILTER or ORDER BY.
    pub fn new(function: AggregateFunction, arguments: Vec<Scalar>) -> Self {
        todo!()
    }
    /// `count(*)`.
    pub fn count_rows() -> Self {
        todo!()
    }
    /// The value, of any type, in a group's only row. A second row is an error (21000).
    pub fn only_value(value: Scalar) -> Self {
        todo!()
    }
    pub fn strategy(&self) -> Strategy {
        todo!()
    }
    /// The arguments, the filter and the ordering.
    pub fn scalars(&self) -> impl Iterator<Item = &Scalar> {
        self.arguments.iter()
    }
    pub fn scalars_mut(&mut self) -> impl Iterator<Item = &mut Scalar> {
        self.arguments.iter_mut()
    }
    /// The result for a group with no rows.
    pub fn empty(&self) -> Datum<'static> {
        todo!()
    }
    /// Whether it could fail on some group, even if its scalars do not.
    pub fn can_fail(&self) -> bool {
        todo!()
    }
    /// What a row gives an `Accumulate` or `Extreme` aggregate: NULL, which they ignore, if the filter drops it.
    pub fn value<'a>(&'a self, columns: &[Datum<'a>], env: &Env<'a>) -> Result<Datum<'a>> {
        todo!()
    }
    /// The accumulator of one `value`; zero for NULL.
    pub fn accumulator(&self, value: Datum, arena: &Arena) -> Result<Accumulator> {
        todo!()
    }
    /// The result for the values in `accumulator`; `empty()` if it is zero.
    pub fn finish<'a>(&self, accumulator: &Accumulator, arena: &'a Arena) -> Result<Datum<'a>> {
        todo!()
    }
    /// Appends what a row gives the aggregate, packed, and returns true; or returns false if it gives nothing.
    pub fn input(&self, columns: &[Datum], env: &Env, out: &mut Vec<u8>) -> Result<bool> {
        todo!()
    }
    /// The result of an aggregate of any strategy, from each `input` of a group with its positive count. It applies
    /// DISTINCT and ORDER BY, with ties by bytes, so the order of `inputs` does not matter.
    pub fn evaluate<'a>(&self, inputs: &mut [(&'a [u8], Diff)], env: &Env<'a>) -> Result<Datum<'a>> {
        todo!()
    }
    /// The state of a group that has no rows yet.
    pub fn start(&self) -> AggregateState {
        todo!()
    }
}
/// An exact abelian group. The default is its zero, whatever the aggregate.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Accumulator(());
impl Accumulator {
    /// Adds an accumulator of the same aggregate.
    pub fn add(&mut self, other: &Self) {
        todo!()
    }
    pub fn multiply(&mut self, factor: Diff) {
        todo!()
    }
    pub fn is_zero(&self) -> bool {
        todo!()
    }
}
/// One group of an aggregate that is computed once, whatever its strategy: rows come, and never go.
#[derive(Clone, Debug)]
pub struct AggregateState(());
impl AggregateState {
    /// Adds `count` copies of a row, which is positive.
    pub fn update(&mut self, aggregate: &Aggregate, columns: &[Datum], count: Diff, env: &Env) -> Result<()> {
        todo!()
    }
    pub fn finish<'a>(&'a self, aggregate: &Aggregate, env: &Env<'a>) -> Result<Datum<'a>> {
        todo!()
    }
}
