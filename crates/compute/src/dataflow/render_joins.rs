//! Which side of a join keeps what, and who sees whose changes.

use freshet_expr::{Evaluator, Span};
use freshet_plan::{DeltaPath, DistinctKeys, InnerJoin, JoinInput, JoinRows};
use freshet_value::{Result, row};

use super::combine::Combine;
use super::join::{Join, Memory, Pairing, Side};
use super::operator::Collection;
use super::reduce::Inputs;
use super::render::{Renderer, union};
use super::route::route_rows;
use super::rowwise::route;
use super::source::Reading;
use super::time::Settling;
use crate::saved::Partition;

impl<'scope> Renderer<'_, 'scope> {
    pub(super) fn join(&mut self, join: &InnerJoin) -> Result<Collection<'scope>> {
        let [left_is_index, right_is_index] =
            [&join.left, &join.right].map(|side| matches!(side.rows, JoinRows::Index(_)));
        // Beside an index, one side leads: it alone streams its first rows, and it alone sees the other's changes at
        // its own time. So an index that does not lead is never read from end to end.
        let (left_leads, right_leads) = (right_is_index, left_is_index && !right_is_index);
        let changes = vec![self.join_changes(&join.left, left_leads)?, self.join_changes(&join.right, right_leads)?];
        let (left, right) = (self.join_side(&join.left, left_leads)?, self.join_side(&join.right, right_leads)?);
        let left_arity = left_is_index.then_some(join.left.arity);
        let pairing = Pairing {
            linear: join.linear.compile(self.context),
            left_arity,
            unmatched: join.unmatched_keys(),
            has_spans: join.left.span.is_some(),
        };
        let join = Join::new([left, right], pairing, self.shard.as_of);
        Ok(self.install("join", changes, Box::new(join)))
    }

    /// A recursion relies on each round's changes being final, which only a `Reduce` ensures.
    fn counted<'p>(&self, input: &'p JoinInput<JoinRows>) -> Option<DistinctKeys<'p>> {
        input.as_distinct_keys().filter(|_| matches!(self.settling(), Settling::AfterStage(_)))
    }

    fn join_changes(&mut self, input: &JoinInput<JoinRows>, leads: bool) -> Result<Collection<'scope>> {
        if let Some(DistinctKeys { rows, key, .. }) = self.counted(input) {
            let rows = self.plan(rows)?;
            let counts = Combine::new(Inputs::keys(&key, self.context), &key, self.settling(), self.context);
            return Ok(self.route(rows, Box::new(counts)));
        }
        match &input.rows {
            JoinRows::Index(id) => self.read_index(*id, leads, Reading::Rows),
            JoinRows::Computed(plan) => {
                let rows = self.plan(plan)?;
                let (key, arity) = (Evaluator::for_keys(&input.key, self.context), input.arity);
                let Some(ends) = input.span.as_ref().map(|ends| Evaluator::for_scalars(ends, self.context)) else {
                    return Ok(self.route(rows, route_rows(key, None, Some(arity))));
                };
                let after_span = route(move |packed, env, key_bytes, value| {
                    let span = Span::of_row(&ends, packed, env, value);
                    value.clear();
                    span.push(value);
                    value.extend_from_slice(row::split_at(packed, arity).0);
                    key.apply(packed, env, key_bytes).map(|_| true)
                });
                Ok(self.route(rows, after_span))
            }
        }
    }

    fn join_side(&self, input: &JoinInput<JoinRows>, leads: bool) -> Result<Side> {
        let memory = match &input.rows {
            JoinRows::Index(id) => Memory::Shared(self.import(*id)?),
            JoinRows::Computed(_) => Memory::Own(self.shard.new_trace(Partition::BY_KEY)),
        };
        Ok(Side { memory, lags: leads, is_distinct: self.counted(input).is_some() })
    }

    /// The first path alone computes the first rows: at `as_of` it sees all of every other input.
    pub(super) fn delta_join(&mut self, paths: &[DeltaPath]) -> Result<Collection<'scope>> {
        let paths = paths.iter().enumerate().map(|(position, path)| self.delta_path(position, path));
        Ok(union(paths.collect::<Result<Vec<_>>>()?))
    }

    fn delta_path(&self, position: usize, path: &DeltaPath) -> Result<Collection<'scope>> {
        let mut rows =
            self.read_index(path.index, position == 0, Reading::Through(path.linear.compile(self.context)))?;
        for step in &path.steps {
            let changes = self.route(rows, route_rows(Evaluator::for_keys(&step.key, self.context), None, None));
            let index = Side {
                memory: Memory::Shared(self.import(step.index)?),
                lags: step.input > position,
                is_distinct: false,
            };
            let sides = [Side { memory: Memory::Nowhere, lags: false, is_distinct: false }, index];
            let pairing = Pairing {
                linear: step.linear.compile(self.context),
                left_arity: None,
                unmatched: Default::default(),
                has_spans: false,
            };
            rows = self.install("delta join", vec![changes], Box::new(Join::new(sides, pairing, self.shard.as_of)));
        }
        Ok(rows)
    }
}
