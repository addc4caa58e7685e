//! Binary joins: their keys, the indexes that stand in for their inputs, and the columns that each input keeps.

use freshet_expr::{Linear, Scalar, SortKey};
use freshet_value::{Order, Result};

use super::linear::LinearExt;
use crate::access::usable_indexes;
use crate::facts::Facts;
use crate::planner::Planner;
use crate::scalars::{Condition, Equality, ScalarExt, columns_of, overlap};
use crate::{
    DataflowOperator, DataflowPlan, IndexShape, InnerJoin, Join, JoinInput, JoinKind, JoinRows, Plan, QueryOperator,
    QueryPlan, Relation,
};

/// For each side of a join, as [`JoinInput::span`]. They read that side's own columns.
type Spans = [[Scalar; 2]; 2];

/// An index that can be a join's input as it is.
struct Shared<R = JoinRows> {
    rows: R,
    index: IndexShape,
    /// From the index's rows to the input's. It is applied after the join.
    linear: Linear,
    /// For each column of the index's key, the position of the equality that fixes it.
    equalities: Vec<usize>,
}

impl Shared {
    /// Whether two indexes are keyed by the same equalities in the same way.
    fn pairs_with(&self, other: &Self) -> bool {
        let orders = |shared: &Self| shared.index.key.iter().map(|part| part.order).collect::<Vec<_>>();
        self.equalities == other.equalities && orders(self) == orders(other)
    }
}

impl Planner<'_> {
    /// `above` applied to a query's join.
    pub(super) fn lower_join(
        &mut self,
        left: Relation,
        right: Relation,
        kind: JoinKind,
        on: &[Scalar],
        above: Linear,
    ) -> Result<QueryPlan> {
        let condition = Condition::split(on, left.arity());
        let reads_left_first = !condition.keys.is_empty() && self.is_left_smaller(&left, &right, kind);
        let spans = self.spans(&left, &right, on);
        let (InnerJoin { left, right, unmatched_nulls, linear }, on) =
            self.pair([left, right], [None, None], kind, (condition, spans), above, Self::lower)?;
        let join = Join { left, right, unmatched_nulls, reads_left_first, kind, on, linear };
        Ok(Plan::Own(QueryOperator::Join(Box::new(join))))
    }

    /// `above` applied to a dataflow's join.
    pub(super) fn lower_inner_join(
        &mut self,
        left: Relation,
        right: Relation,
        on: &[Scalar],
        above: Linear,
    ) -> Result<DataflowPlan> {
        let condition = Condition::split(on, left.arity());
        let spans = self.spans(&left, &right, on);
        // An index does not have a key's rows in the order of their spans.
        let shared = if spans.is_some() { [None, None] } else { self.shared_indexes(&left, &right, &condition.keys) };
        let lower = |planner: &mut Self, rows| planner.lower(rows).map(JoinRows::Computed);
        let (join, _) = self.pair([left, right], shared, JoinKind::Inner, (condition, spans), above, lower)?;
        Ok(Plan::Own(DataflowOperator::Join(Box::new(join))))
    }

    /// The spans that must overlap for a pair to match, unless the keys alone give a row few pairs.
    pub(super) fn spans(&mut self, left: &Relation, right: &Relation, on: &[Scalar]) -> Option<Spans> {
        let arity = left.arity();
        let is_steady = |value: &Scalar| {
            !value.is_volatile() && !value.reads_clock() && !value.contains(&|it| matches!(it, Scalar::Outer { .. }))
        };
        let [start, other_end, other_start, end] = overlap(on, arity, is_steady)?;
        let keys = Condition::split(on, arity).keys;
        if self.facts(left).is_unique_by(keys.iter().map(|key| &key.left))
            || self.facts(right).is_unique_by(keys.iter().map(|key| &key.right))
        {
            return None;
        }
        let mut spans = [[start, end], [other_start, other_end]];
        if start.reads(|column| column >= arity) {
            spans.reverse();
        }
        Some(spans.map(|ends| ends.map(|end| end.clone().renumbered(|at| at.checked_sub(arity).unwrap_or(at)))))
    }

    /// The pairs, and what else they need in order to match, which is nothing in an inner join. `lower` plans each input that is not `shared`.
    fn pair<R>(
        &mut self,
        [left, right]: [Relation; 2],
        shared: [Option<Shared<R>>; 2],
        kind: JoinKind,
        (Condition { keys, mut residual }, spans): (Condition, Option<Spans>),
        above: Linear,
        lower: fn(&mut Self, Relation) -> Result<R>,
    ) -> Result<(InnerJoin<R>, Vec<Scalar>)> {
        let (arity, right_arity) = (left.arity(), right.arity());
        let layout: Vec<_> = match shared.iter().flatten().next() {
            Some(shared) => {
                shared.equalities.iter().copied().zip(shared.index.key.iter().map(|part| part.order)).collect()
            }
            None => (0..keys.len()).map(|position| (position, Order::ASCENDING)).collect(),
        };
        // Keys match NULL with NULL. `=` does not, so its NULLs are dropped before the join if possible, else after.
        let drops_nulls = [self.is_dataflow(), kind != JoinKind::Full];
        let drops_nulls = [0, 1].map(|side| drops_nulls[side] && shared[side].is_none());
        for (position, key) in keys.iter().enumerate() {
            if !layout.iter().any(|&(used, _)| used == position) {
                residual.push(
                    Equality { right: key.right.clone().renumbered(|at| at + arity), ..key.clone() }.into_predicate(),
                );
            } else if !key.matches_nulls && drops_nulls == [false, false] {
                residual.push(key.left.clone().is_not_null());
            }
        }
        let is_unmatched = |part: &usize| drops_nulls == [false, false] && !keys[layout[*part].0].matches_nulls;
        let unmatched_nulls = (0..layout.len()).filter(is_unmatched).collect();
        let (above, on) = match kind {
            JoinKind::Inner => (Linear::identity(arity + right_arity).filter(residual).then(above), Vec::new()),
            _ => (above, residual),
        };
        let mut demand = above.demand();
        demand.truncate(above.input_arity);
        demand.resize(arity + right_arity, false);
        columns_of(&on).into_iter().for_each(|column| demand[column] = true);
        for (ends, first) in spans.iter().flatten().zip([0, arity]) {
            columns_of(ends).into_iter().for_each(|column| demand[first + column] = true);
        }

        let [left_shared, right_shared] = shared;
        let mut side = |rows: Relation, shared: Option<Shared<R>>, side: usize, demand: &[bool]| {
            if let Some(Shared { rows, index, linear, .. }) = shared {
                return Ok((JoinInput { rows, key: index.key, arity: index.arity, span: None }, linear));
            }
            let mut operands: Vec<_> = keys.iter().map(|key| [&key.left, &key.right][side].clone()).collect();
            let strict = operands.iter_mut().zip(&keys).filter(|(_, key)| drops_nulls[side] && !key.matches_nulls);
            let rows = self.without_nulls(rows, strict.map(|(operand, _)| operand).collect());
            let key = layout.iter().map(|&(at, order)| SortKey { value: operands[at].clone(), order }).collect();
            self.computed_input(rows, key, spans.as_ref().map(|spans| spans[side].clone()), demand, lower)
        };
        let (left, restore_left) = side(left, left_shared, 0, &demand[..arity])?;
        let (right, restore_right) = side(right, right_shared, 1, &demand[arity..])?;
        let restore = restore_left.clone().beside(restore_right);
        let on = on.into_iter().map(|predicate| predicate.renumbered(|column| restore.projection[column])).collect();
        let linear = if kind.keeps_right() { restore } else { restore_left }.then(above);
        Ok((InnerJoin { left, right, unmatched_nulls, linear }, on))
    }

    /// An inner join has its smaller side on the right already, and a full one needs all of both.
    fn is_left_smaller(&mut self, left: &Relation, right: &Relation, kind: JoinKind) -> bool {
        /// A hash table of fewer rows costs too little to be worth making smaller.
        const MANY_ROWS: f64 = 20_000.0;
        if matches!(kind, JoinKind::Inner | JoinKind::Full) {
            return false;
        }
        let right_rows = self.facts(right).rows;
        right_rows >= MANY_ROWS && 2.0 * self.facts(left).rows <= right_rows
    }

    /// The rows for which no operand is NULL. A dataflow appends the computed ones, so as not to compute them again.
    fn without_nulls(&self, rows: Relation, mut operands: Vec<&mut Scalar>) -> Relation {
        let (arity, mut maps) = (rows.arity(), Vec::new());
        for operand in operands.iter_mut().filter(|operand| self.is_dataflow() && operand.as_column().is_none()) {
            maps.push(std::mem::replace(*operand, Scalar::Column(arity + maps.len())));
        }
        rows.map(maps).filter(operands.into_iter().map(|operand| operand.clone().is_not_null()).collect())
    }

    /// An input that keeps only the columns in `demand`, and the step that puts them back where they were.
    /// `rows` may have further columns, for `key`.
    fn computed_input<R>(
        &mut self,
        rows: Relation,
        mut key: Vec<SortKey>,
        mut span: Option<[Scalar; 2]>,
        demand: &[bool],
        lower: fn(&mut Self, Relation) -> Result<R>,
    ) -> Result<(JoinInput<R>, Linear)> {
        let mut columns: Vec<_> = (0..demand.len()).filter(|&column| demand[column]).collect();
        let arity = columns.len();
        columns.extend(
            columns_of(key.iter().map(|part| &part.value)).into_iter().filter(|&at| demand.get(at) != Some(&true)),
        );
        let mut places = vec![arity; rows.arity()];
        columns.iter().enumerate().for_each(|(place, &column)| places[column] = place);
        let scalars = key.iter_mut().map(|part| &mut part.value).chain(span.iter_mut().flatten());
        scalars.for_each(|scalar| scalar.renumber(|column| places[column]));
        // A NULL stands for the columns that nothing reads.
        let projection = places[..demand.len()].iter().map(|&place| place.min(arity)).collect();
        let restore = Linear { input_arity: arity, maps: vec![Scalar::null()], filters: Vec::new(), projection };
        Ok((JoinInput { rows: lower(self, rows.project(columns))?, key, arity, span }, restore))
    }

    /// An index for each input if two go together, else for one of them: the larger, which is on the left.
    fn shared_indexes(&self, left: &Relation, right: &Relation, keys: &[Equality]) -> [Option<Shared>; 2] {
        let mut left = self.indexes_by(left, keys.iter().map(|key| &key.left));
        let mut right = self.indexes_by(right, keys.iter().map(|key| &key.right));
        let partner = |shared: &Shared| right.iter().position(|other| shared.pairs_with(other));
        match left.iter().enumerate().find_map(|(at, shared)| Some((at, partner(shared)?))) {
            Some((at, other)) => [Some(left.swap_remove(at)), Some(right.swap_remove(other))],
            None if left.is_empty() => [None, right.pop()],
            None => [left.pop(), None],
        }
    }

    /// The indexes that arrange `input` by its `operands` of the join's equalities.
    fn indexes_by<'s>(&self, input: &Relation, operands: impl Iterator<Item = &'s Scalar>) -> Vec<Shared> {
        let Some((id, linear)) = self.as_scan(input) else { return Vec::new() };
        let operands: Vec<_> = operands.map(|operand| linear.source_of(operand)).collect();
        let facts = Facts::of_object(self, id, linear.input_arity);
        let share = |index: IndexShape| {
            let fixed_by = |part: &SortKey| operands.iter().position(|operand| operand.as_ref() == Some(&part.value));
            let equalities: Vec<_> = index.key.iter().map(fixed_by).collect::<Option<_>>()?;
            // An index on part of the key could pair far more rows than the join keeps.
            let is_selective = (0..operands.len()).all(|position| equalities.contains(&position))
                || facts.is_unique_by(index.key.iter().map(|part| &part.value));
            is_selective.then(|| Shared {
                rows: JoinRows::Index(index.id),
                linear: linear.clone().widened(index.arity),
                index,
                equalities,
            })
        };
        usable_indexes(self.objects, id, linear.input_arity).into_iter().filter_map(share).collect()
    }
}
