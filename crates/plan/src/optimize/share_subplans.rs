//! Computes once what a plan says several times, if it is more than a scan.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::with_definitions;
use crate::planner::Planner;
use crate::{LocalId, Relation};

pub(super) fn run(planner: &mut Planner, relation: &mut Relation) {
    if !relation.contains(&|operator| operator.children().nth(1).is_some()) || !may_repeat(relation) {
        return;
    }
    let mut counts = HashMap::new();
    count(relation, &mut counts);
    let repeated = counts.into_iter().filter(|&(subplan, count)| count > 1 && stands_alone(subplan));
    let locals: HashMap<_, _> = repeated.map(|(subplan, _)| (subplan.clone(), None)).collect();
    if !locals.is_empty() {
        let mut sharer = Sharer { planner, locals, definitions: Vec::new() };
        sharer.rewrite(relation);
        *relation = with_definitions(sharer.definitions, relation.take());
    }
}

fn is_costly(operator: &Relation) -> bool {
    match operator {
        Relation::Join { .. } | Relation::Reduce { .. } | Relation::Window { .. } | Relation::Except { .. } => true,
        Relation::TopK { limit, .. } => limit.is_some(),
        _ => false,
    }
}

/// False only if there is nothing to share. It goes over each operator once, and [`count`] once for each one above it.
fn may_repeat(relation: &Relation) -> bool {
    let mut digests = Vec::new();
    digest(relation, &mut digests);
    digests.sort_unstable();
    digests.windows(2).any(|pair| pair[0] == pair[1])
}

/// The same for equal subplans, and nothing for one that reads a local. Notes those of the `costly` ones.
fn digest(relation: &Relation, costly: &mut Vec<u64>) -> Option<u64> {
    let (mut hasher, mut reads_local) = (DefaultHasher::new(), matches!(relation, Relation::Local { .. }));
    for child in relation.children() {
        match digest(child, costly) {
            Some(digest) => hasher.write_u64(digest),
            None => reads_local = true,
        }
    }
    if reads_local {
        return None;
    }
    std::mem::discriminant(relation).hash(&mut hasher);
    if let Relation::Get { id, .. } = relation {
        id.hash(&mut hasher);
    }
    relation.scalars(|scalar| scalar.hash(&mut hasher));
    costly.extend(is_costly(relation).then(|| hasher.finish()));
    Some(hasher.finish())
}

/// Whether it means the same at the top of the plan.
fn stands_alone(subplan: &Relation) -> bool {
    !subplan.contains(&|operator| matches!(operator, Relation::Local { .. }))
        && !subplan.reads_outer(|_| true)
        && !subplan.is_volatile()
}

/// The parts of a repeated subplan count once, since it will be computed once.
fn count<'r>(relation: &'r Relation, counts: &mut HashMap<&'r Relation, usize>) {
    if is_costly(relation) && *counts.entry(relation).and_modify(|count| *count += 1).or_insert(1) > 1 {
        return;
    }
    relation.children().for_each(|child| count(child, counts));
}

struct Sharer<'p, 'o> {
    planner: &'p mut Planner<'o>,
    /// The repeated subplans, each with its name once it has been met.
    locals: HashMap<Relation, Option<LocalId>>,
    definitions: Vec<(LocalId, Relation)>,
}

impl Sharer<'_, '_> {
    fn rewrite(&mut self, relation: &mut Relation) {
        let Some(name) = is_costly(relation).then(|| self.locals.get_mut(relation)).flatten() else {
            return relation.children_mut().for_each(|child| self.rewrite(child));
        };
        let is_first = name.is_none();
        let id = *name.get_or_insert_with(|| self.planner.fresh_local());
        let mut value = std::mem::replace(relation, Relation::Local { id, arity: relation.arity() });
        if is_first {
            value.children_mut().for_each(|child| self.rewrite(child));
            self.definitions.push((id, value));
        }
    }
}
