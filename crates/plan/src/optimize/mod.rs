//! The optimizer: passes that each rewrite a [`Relation`] into one with the same rows.
//!
//! They keep one rule about errors. An expression that can fail is never moved to where it would see rows that a
//! join, a filter or an outer query keeps from it, except that a query's own predicates go down to their tables.
//! Even those stop at a [`Relation::Barrier`].

mod count_distinct;
mod decorrelate;
mod fold_constants;
mod hoist_invariants;
mod inline_lets;
mod inline_views;
mod key_joins;
mod latest_matches;
mod limit_ranks;
mod look_up_arrays;
mod look_up_joins;
mod order_joins;
mod predicates;
mod prune_columns;
mod push_filters;
mod remove_redundancy;
mod share_subplans;
mod simplify_semi_joins;
mod strengthen_joins;
mod unroll_products;

use freshet_value::Result;

use crate::planner::Planner;
use crate::{LocalId, Relation};

pub(crate) use simplify_semi_joins::join_distinct_keys;

pub(crate) type Pass = fn(&mut Planner, &mut Relation);

/// After these, views are gone, and so is every `Apply` that is not meant to run as a nested loop.
pub(crate) const DECORRELATION: &[Pass] = &[
    inline_views::run,
    inline_lets::run,
    fold_constants::run,
    strengthen_joins::run,
    push_filters::all,
    decorrelate::run,
    inline_lets::run,
];

pub(crate) const OPTIMIZATION: &[Pass] = &[
    strengthen_joins::run,
    push_filters::infallible,
    fold_constants::run,
    limit_ranks::run,
    simplify_semi_joins::run,
    count_distinct::run,
    remove_redundancy::run,
    order_joins::run,
    look_up_joins::run,
    look_up_arrays::run,
    latest_matches::run,
    key_joins::run,
    share_subplans::run,
    hoist_invariants::run,
    unroll_products::run,
    prune_columns::run,
];

impl Planner<'_> {
    pub fn optimize(&mut self, mut relation: Relation, phases: &[&[Pass]]) -> Result<Relation> {
        inline_views::check_size(&relation, self.objects)?;
        phases.iter().copied().flatten().for_each(|pass| pass(self, &mut relation));
        Ok(relation)
    }
}

/// `body` under a `Let` for each definition. Each may read the ones before it.
fn with_definitions(definitions: Vec<(LocalId, Relation)>, body: Relation) -> Relation {
    definitions.into_iter().rfold(body, |body, (id, value)| value.let_in(id, body))
}

fn has_join(relation: &Relation) -> bool {
    relation.contains(&|operator| matches!(operator, Relation::Join { .. }))
}
