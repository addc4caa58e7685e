//! Compiled expressions together with the scratch space that they reuse from row to row.

use freshet_expr::{Context, Evaluator, Linear, Scalar, SortKey};
use freshet_value::{Arena, Datum, Diff, Order, Result, key, row};

use crate::flow::{Emit, Flow, Scope};

/// Turns a row into another row, or into a key.
pub(crate) struct Transform {
    evaluator: Evaluator,
    arena: Arena,
    output: Vec<u8>,
}

impl Transform {
    fn new(evaluator: Evaluator) -> Self {
        Self { evaluator, arena: Arena::new(), output: Vec::new() }
    }

    pub fn linear(linear: &Linear, context: &Context) -> Self {
        Self::new(linear.compile(context))
    }

    pub fn values(scalars: &[Scalar], context: &Context) -> Self {
        Self::new(Evaluator::for_scalars(scalars, context))
    }

    pub fn sort_key(keys: &[SortKey], context: &Context) -> Self {
        Self::new(Evaluator::for_keys(keys, context))
    }

    /// Gives a key that is equal for the rows on which `scalars` are.
    pub fn group_key(scalars: &[Scalar], context: &Context) -> Self {
        let ascending = |value: &Scalar| SortKey { value: value.clone(), order: Order::ASCENDING };
        Self::sort_key(&scalars.iter().map(ascending).collect::<Vec<_>>(), context)
    }

    /// The result for `row`, unless a filter drops it.
    #[inline]
    pub fn apply(&mut self, row: &[u8], scope: Scope) -> Result<Option<&[u8]>> {
        self.output.clear();
        let passes = self.evaluator.apply(row, &scope.env(&mut self.arena), &mut self.output)?;
        Ok(passes.then_some(&self.output))
    }

    /// The result of a transform that has no filter.
    #[inline]
    pub fn compute(&mut self, row: &[u8], scope: Scope) -> Result<&[u8]> {
        Ok(self.apply(row, scope)?.unwrap_or_default())
    }

    /// As [`apply`](Self::apply), for two rows side by side. Columns that `right` lacks are NULL.
    #[inline]
    pub fn apply_pair(&mut self, left: &[u8], right: &[u8], scope: Scope) -> Result<Option<&[u8]>> {
        self.output.clear();
        let passes = self.evaluator.apply_pair(left, right, &scope.env(&mut self.arena), &mut self.output)?;
        Ok(passes.then_some(&self.output))
    }

    /// Emits the result for a pair, if there is one.
    #[inline]
    pub fn emit_pair(&mut self, left: &[u8], right: &[u8], count: Diff, scope: Scope, emit: &mut Emit) -> Flow {
        self.apply_pair(left, right, scope)?.map_or(Ok(()), |row| emit(row, count))
    }
}

/// The key of all of a row's columns, written over `buffer`.
#[inline]
pub(crate) fn whole_key<'b>(row: &[u8], buffer: &'b mut Vec<u8>) -> &'b [u8] {
    buffer.clear();
    row::iter(row).for_each(|datum| key::push(buffer, datum, Order::ASCENDING));
    buffer
}

/// The first `arity` columns of a row.
#[inline]
pub(crate) fn first_columns(row: &[u8], arity: usize) -> &[u8] {
    let mut columns = row::iter(row);
    for _ in 0..arity {
        columns.skip_datum();
    }
    &row[..row.len() - columns.rest().len()]
}

pub(crate) fn nulls(arity: usize) -> Vec<u8> {
    row::pack(std::iter::repeat_n(Datum::Null, arity))
}
