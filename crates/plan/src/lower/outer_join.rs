//! Outer, semi and anti joins in a dataflow, which has only inner ones.
//!
//! All come from an input's matched rows: those that have a match, each as often as the input has it. The unmatched
//! rows are the input minus those.

use freshet_expr::{Linear, Scalar};
use freshet_value::Result;

use super::linear::{LinearExt, on_top};
use crate::optimize::join_distinct_keys;
use crate::planner::Planner;
use crate::scalars::{Condition, ScalarExt, columns_of, swapped};
use crate::{DataflowOperator, DataflowPlan, JoinKind, LocalId, Plan, Relation};

type Definitions = Vec<(LocalId, DataflowPlan)>;

impl Planner<'_> {
    pub(super) fn lower_outer_join(
        &mut self,
        mut left: Relation,
        mut right: Relation,
        kind: JoinKind,
        on: Vec<Scalar>,
    ) -> Result<DataflowPlan> {
        let (arity, right_arity) = (left.arity(), right.arity());
        let mut definitions = Definitions::new();
        self.compute_once(&mut left, &mut definitions)?;
        if kind.keeps_right() {
            self.compute_once(&mut right, &mut definitions)?;
        }
        let mut pairs = left.clone().join(right.clone(), JoinKind::Inner, on.clone());
        let body = match kind {
            JoinKind::Semi => {
                let matched = self.matched(left, right, &on, pairs);
                self.lower(matched)?
            }
            JoinKind::Anti => self.unmatched(left, right, &on, pairs)?,
            _ => {
                self.compute_once(&mut pairs, &mut definitions)?;
                let mut inputs = vec![self.lower(pairs.clone())?];
                let padded = |own, others| Linear::identity(own).map(vec![Scalar::null(); others]);
                if kind == JoinKind::Full {
                    let on: Vec<_> =
                        on.iter().map(|test| test.clone().renumbered(swapped(arity, right_arity))).collect();
                    let columns = |first, second| (0..first + second).map(swapped(first, second)).collect::<Vec<_>>();
                    let pairs = pairs.clone().project(columns(right_arity, arity));
                    let unmatched = self.unmatched(right.clone(), left.clone(), &on, pairs)?;
                    inputs.push(on_top(unmatched, padded(right_arity, arity).project(&columns(arity, right_arity))));
                }
                inputs.push(on_top(self.unmatched(left, right, &on, pairs)?, padded(arity, right_arity)));
                Plan::Union { inputs }
            }
        };
        let define = |body, (id, value)| Plan::Let { id, value: Box::new(value), body: Box::new(body) };
        Ok(definitions.into_iter().rfold(body, define))
    }

    /// Makes `relation` cheap to read several times. A scan already is, and may have an index to offer.
    fn compute_once(&mut self, relation: &mut Relation, definitions: &mut Definitions) -> Result<()> {
        if !matches!(relation.core(), Relation::Get { .. } | Relation::Local { .. }) {
            let id = self.fresh_local();
            self.define(id, relation);
            let value = std::mem::replace(relation, Relation::Local { id, arity: relation.arity() });
            definitions.push((id, self.lower(value)?));
        }
        Ok(())
    }

    fn unmatched(&mut self, rows: Relation, other: Relation, on: &[Scalar], pairs: Relation) -> Result<DataflowPlan> {
        let matched = self.matched(rows.clone(), other, on, pairs);
        Ok(Plan::Union {
            inputs: vec![self.lower(rows)?, Plan::Own(DataflowOperator::Negate { input: self.lower_boxed(matched)? })],
        })
    }

    /// `pairs` is the inner join of `rows` and `other`.
    fn matched(&mut self, rows: Relation, other: Relation, on: &[Scalar], pairs: Relation) -> Relation {
        let arity = rows.arity();
        let condition = Condition::split(on, arity);
        if self.facts(&other).is_unique_by(condition.keys.iter().map(|key| &key.right)) {
            return pairs.project((0..arity).collect());
        }
        if condition.reads_right_only_by_key(arity) {
            // Pairs that are computed anyway, and are no more than `other`, spare reading that again.
            let has_few_pairs = matches!(pairs.core(), Relation::Local { .. })
                && self.facts(&rows).is_unique_by(condition.keys.iter().map(|key| &key.left));
            let other = if has_few_pairs { pairs.project((arity..arity + other.arity()).collect()) } else { other };
            return join_distinct_keys(rows, other, condition);
        }
        // Whether a row has a match depends only on the exact values of the columns that the condition reads.
        let read = columns_of(on).into_iter().filter(|&column| column < arity);
        let values: Vec<_> = read.map(|column| Scalar::Column(column).identity()).collect();
        let on =
            values.iter().zip(arity..).map(|(value, at)| Scalar::is_not_distinct(value.clone(), Scalar::Column(at)));
        let on = on.collect();
        rows.join(pairs.select(values).distinct(), JoinKind::Inner, on).project((0..arity).collect())
    }
}
