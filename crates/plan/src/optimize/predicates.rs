//! What a predicate implies: its conjuncts, its consequences for one input, and its limits on one column.

use std::collections::HashSet;

use freshet_expr::Scalar;

use crate::scalars::ScalarExt;
use crate::{JoinKind, Relation};

fn terms_of(predicate: &Scalar) -> &[Scalar] {
    if let Scalar::And(terms) = predicate { terms } else { std::slice::from_ref(predicate) }
}

/// `terms` under `connective`, unless there is just one.
fn connect(mut terms: Vec<Scalar>, connective: fn(Vec<Scalar>) -> Scalar) -> Scalar {
    if terms.len() == 1 { terms.remove(0) } else { connective(terms) }
}

/// Adds the conjuncts of `predicate` to `out`. A term that every branch of an OR has is one of them.
pub(super) fn add_conjuncts(predicate: Scalar, out: &mut Vec<Scalar>) {
    match predicate {
        Scalar::And(terms) => terms.into_iter().for_each(|term| add_conjuncts(term, out)),
        Scalar::Or(branches) => factor(branches, out),
        _ => out.push(predicate),
    }
}

fn factor(branches: Vec<Scalar>, out: &mut Vec<Scalar>) {
    let first = branches.first().map(terms_of).unwrap_or_default();
    let mut common: HashSet<_> = first.iter().filter(|term| !term.is_volatile()).collect();
    for branch in branches.iter().skip(1) {
        common = terms_of(branch).iter().filter(|term| common.contains(term)).collect();
    }
    if common.is_empty() {
        return out.push(Scalar::Or(branches));
    }
    out.extend(first.iter().filter(|term| common.contains(term)).cloned());
    let rest = |branch| {
        let terms: Vec<_> = terms_of(branch).iter().filter(|term| !common.contains(term)).cloned().collect();
        (!terms.is_empty()).then(|| connect(terms, Scalar::And))
    };
    out.extend(branches.iter().map(rest).collect::<Option<_>>().map(Scalar::Or));
}

/// A consequence of `predicate` that reads only columns that pass `is_own`, and cannot fail: from
/// `(a1 AND b1) OR (a2 AND b2)` follows `a1 OR a2`.
pub(super) fn implied(predicate: &Scalar, is_own: &impl Fn(usize) -> bool) -> Option<Scalar> {
    match predicate {
        Scalar::Or(branches) => {
            branches.iter().map(|branch| implied(branch, is_own)).collect::<Option<_>>().map(Scalar::Or)
        }
        Scalar::And(terms) => {
            let terms: Vec<_> = terms.iter().filter_map(|term| implied(term, is_own)).collect();
            (!terms.is_empty()).then(|| connect(terms, Scalar::And))
        }
        _ if predicate.can_fail() || predicate.is_volatile() || predicate.reads_clock() => None,
        _ => (predicate.reads(is_own) && !predicate.reads(|column| !is_own(column))).then(|| predicate.clone()),
    }
}

/// The column that `predicate` compares with fixed values. Such a predicate cannot fail, and cannot tell equal values
/// apart, so it holds for any column that is equal to this one.
pub(super) fn limited_column(predicate: &Scalar) -> Option<usize> {
    let is_limit = |value: &Scalar| value.is_fixed() && !value.can_fail() && !value.reads_clock();
    if let Some((subject, list)) = predicate.as_in_list() {
        return subject.as_column().filter(|_| list.iter().all(is_limit));
    }
    let (_, left, right) = predicate.as_comparison()?;
    left.as_column().filter(|_| is_limit(right)).or(right.as_column().filter(|_| is_limit(left)))
}

/// Adds to `out` the predicates within `relation`, which has `arity` columns, that limit its `column`. They read it
/// by whatever number it has there.
pub(super) fn known_limits<'r>(relation: &'r Relation, arity: usize, column: usize, out: &mut Vec<&'r Scalar>) {
    let (input, arity, column) = match relation {
        Relation::Filter { input, predicates } => {
            out.extend(predicates.iter().filter(|predicate| limited_column(predicate) == Some(column)));
            (input, arity, column)
        }
        Relation::TopK { input, .. } | Relation::Let { body: input, .. } => (input, arity, column),
        Relation::Map { input, scalars } => (input, arity - scalars.len(), column),
        Relation::Project { input, columns } => (input, input.arity(), columns[column]),
        Relation::Reduce { input, group, .. } => match group.get(column) {
            Some(&Scalar::Column(column)) => (input, input.arity(), column),
            _ => return,
        },
        Relation::Join { left, right, kind, .. } if *kind != JoinKind::Full => {
            // Joins lean left, so the right arity is the cheap one to find.
            let left_arity = arity - if kind.keeps_right() { right.arity() } else { 0 };
            match column.checked_sub(left_arity) {
                Some(column) if *kind == JoinKind::Inner => (right, arity - left_arity, column),
                _ => (left, left_arity, column),
            }
        }
        _ => return,
    };
    if column < arity {
        known_limits(input, arity, column, out);
    }
}
