//! What the optimizer asks of an expression, and how it moves one to where columns are numbered differently.

use std::collections::{BTreeSet, HashSet};

use freshet_expr::{Comparison, Scalar, Volatility};
use freshet_value::Datum;

/// How many nodes an expression may gain by having definitions put in place of its columns. Without a limit, a stack
/// of `x + x` would double at each level.
const INLINING_BUDGET: usize = 128;

pub(crate) trait ScalarExt: Sized {
    /// Whether it reads any column that passes `test`.
    fn reads(&self, test: impl Fn(usize) -> bool) -> bool;
    /// Whether it has one value for all the rows of its operator.
    fn is_fixed(&self) -> bool;
    fn is_volatile(&self) -> bool;
    fn reads_clock(&self) -> bool;
    /// Whether it reads the row of the nearest enclosing `Apply`.
    fn is_correlated(&self) -> bool;
    /// Whether it can fail only by overflowing in `+`, `-` or `*`. No query guards against that by a join.
    fn only_overflows(&self) -> bool;
    fn as_integer(&self) -> Option<i64>;
    fn renumber(&mut self, place: impl Fn(usize) -> usize);
    fn renumbered(self, place: impl Fn(usize) -> usize) -> Self;
    /// The same value without the columns from `base` on, which `maps` defines. `None` if that would be too large,
    /// or would evaluate something volatile again.
    fn inlined(&self, base: usize, maps: &[Self]) -> Option<Self>;
    /// The same value, where each column is the expression at its position in `columns`. `None` as for `inlined`.
    fn substituted(&self, columns: &[Self]) -> Option<Self>;
}

impl ScalarExt for Scalar {
    fn reads(&self, test: impl Fn(usize) -> bool) -> bool {
        self.contains(&|node| node.as_column().is_some_and(&test))
    }

    fn is_fixed(&self) -> bool {
        !self.reads(|_| true) && !self.is_volatile()
    }

    fn is_volatile(&self) -> bool {
        self.volatility() == Volatility::Volatile
    }

    fn reads_clock(&self) -> bool {
        self.contains(&Self::is_mz_now)
    }

    fn is_correlated(&self) -> bool {
        self.contains(&|node| matches!(node, Self::Outer { level: 0, .. }))
    }

    fn only_overflows(&self) -> bool {
        match self {
            Self::Call(function, arguments)
                if matches!(function.name(), "+" | "-" | "*") || function.as_comparison().is_some() =>
            {
                arguments.iter().all(Self::only_overflows)
            }
            Self::And(terms) | Self::Or(terms) => terms.iter().all(Self::only_overflows),
            _ => !self.can_fail(),
        }
    }

    fn as_integer(&self) -> Option<i64> {
        if let Datum::Int(value) = self.as_literal()? { Some(value) } else { None }
    }

    fn renumber(&mut self, place: impl Fn(usize) -> usize) {
        self.visit_mut(&mut |node| {
            if let Self::Column(column) = node {
                *column = place(*column);
            }
        });
    }

    fn renumbered(mut self, place: impl Fn(usize) -> usize) -> Self {
        self.renumber(place);
        self
    }

    fn inlined(&self, base: usize, maps: &[Self]) -> Option<Self> {
        fn inline(scalar: &mut Scalar, base: usize, maps: &[Scalar], budget: &mut usize) -> Option<()> {
            match scalar.as_column() {
                Some(column) if column >= base => {
                    *scalar = copy_within(&maps[column - base], budget)?;
                    inline(scalar, base, maps, budget)
                }
                _ => scalar.children_mut().try_for_each(|child| inline(child, base, maps, budget)),
            }
        }
        let (mut scalar, mut budget) = (self.clone(), INLINING_BUDGET);
        inline(&mut scalar, base, maps, &mut budget).map(|()| scalar)
    }

    fn substituted(&self, columns: &[Self]) -> Option<Self> {
        fn substitute(scalar: &mut Scalar, columns: &[Scalar], budget: &mut usize) -> Option<()> {
            match scalar.as_column() {
                Some(column) => copy_within(&columns[column], budget).map(|copy| *scalar = copy),
                None => scalar.children_mut().try_for_each(|child| substitute(child, columns, budget)),
            }
        }
        let (mut scalar, mut budget) = (self.clone(), INLINING_BUDGET);
        substitute(&mut scalar, columns, &mut budget).map(|()| scalar)
    }
}

/// A copy of a definition, paid for from `budget`. A single node is free.
fn copy_within(definition: &Scalar, budget: &mut usize) -> Option<Scalar> {
    let mut size = 0;
    definition.visit(&mut |_| size += 1);
    *budget = budget.checked_sub(size - 1)?;
    (!definition.is_volatile()).then(|| definition.clone())
}

/// The columns that any of `scalars` reads.
pub(crate) fn columns_of<'s>(scalars: impl IntoIterator<Item = &'s Scalar>) -> BTreeSet<usize> {
    let mut columns = BTreeSet::new();
    for scalar in scalars {
        scalar.visit(&mut |node| columns.extend(node.as_column()));
    }
    columns
}

pub(crate) fn column_range(columns: std::ops::Range<usize>) -> Vec<Scalar> {
    columns.map(Scalar::Column).collect()
}

/// Where a column of `first ++ second` is in `second ++ first`, given the arities of the two.
pub(crate) fn swapped(first: usize, second: usize) -> impl Fn(usize) -> usize + Copy {
    move |column| if column < first { column + second } else { column - first }
}

/// Drops repeated predicates, keeping the order.
pub(crate) fn deduplicated(mut predicates: Vec<Scalar>) -> Vec<Scalar> {
    if predicates.len() > 1 {
        let mut seen = HashSet::new();
        let fresh: Vec<_> = predicates.iter().map(|term| seen.insert(term) || term.is_volatile()).collect();
        let mut fresh = fresh.into_iter();
        predicates.retain(|_| fresh.next() == Some(true));
    }
    predicates
}

/// `left = right`, or `left IS NOT DISTINCT FROM right`.
#[derive(Clone, Debug)]
pub(crate) struct Equality {
    pub left: Scalar,
    pub right: Scalar,
    pub matches_nulls: bool,
}

impl Equality {
    /// The two operands of an equality, and whether it matches NULLs.
    pub fn operands(predicate: &Scalar) -> Option<(&Scalar, &Scalar, bool)> {
        match predicate.as_comparison() {
            Some((Comparison::Equal, left, right)) => Some((left, right, false)),
            _ => predicate.as_is_not_distinct().map(|(left, right)| (left, right, true)),
        }
    }

    /// The same, for an equality of two bare columns.
    pub fn columns(predicate: &Scalar) -> Option<(usize, usize, bool)> {
        let (left, right, matches_nulls) = Self::operands(predicate)?;
        Some((left.as_column()?, right.as_column()?, matches_nulls))
    }

    /// `predicate` as a join key: one operand reads only columns that pass `is_left`, and the other only the rest.
    pub fn across(predicate: &Scalar, is_left: impl Fn(usize) -> bool) -> Option<Self> {
        let (first, second, matches_nulls) = Self::operands(predicate)?;
        let sides = |operand: &Scalar| (operand.reads(&is_left), operand.reads(|column| !is_left(column)));
        let (left, right) = match (sides(first), sides(second)) {
            _ if predicate.is_volatile() || predicate.reads_clock() => return None,
            ((true, false), (false, true)) => (first, second),
            ((false, true), (true, false)) => (second, first),
            _ => return None,
        };
        Some(Self { left: left.clone(), right: right.clone(), matches_nulls })
    }

    pub fn into_predicate(self) -> Scalar {
        if self.matches_nulls {
            Scalar::is_not_distinct(self.left, self.right)
        } else {
            Scalar::compare(Comparison::Equal, self.left, self.right)
        }
    }
}

/// A test that a value of one side is below one of the other: the lesser, the greater, and whether they may be equal.
pub(crate) fn inequality(test: &Scalar, arity: usize) -> Option<(&Scalar, &Scalar, bool)> {
    let (comparison, first, second) = test.as_comparison()?;
    let side = |value: &Scalar| (value.reads(|column| column < arity), value.reads(|column| column >= arity));
    if !matches!((side(first), side(second)), ((true, false), (false, true)) | ((false, true), (true, false))) {
        return None;
    }
    match comparison {
        Comparison::Less | Comparison::LessOrEqual => Some((first, second, comparison != Comparison::Less)),
        Comparison::Greater | Comparison::GreaterOrEqual => Some((second, first, comparison != Comparison::Greater)),
        Comparison::Equal | Comparison::NotEqual => None,
    }
}

/// Two of the tests, which say that an interval of one side overlaps one of the other, and whose values are `usable`:
/// the first's start, the second's end, the second's start and the first's end. The second is a point if it can be.
pub(crate) fn overlap(on: &[Scalar], arity: usize, usable: impl Fn(&Scalar) -> bool) -> Option<[&Scalar; 4]> {
    let is_left = |value: &Scalar| value.reads(|column| column < arity);
    let tests = on.iter().filter_map(|test| inequality(test, arity));
    let tests = Vec::from_iter(tests.filter(|(low, high, _)| usable(low) && usable(high)));
    let both = tests.iter().flat_map(|first| tests.iter().map(move |second| [first.0, first.1, second.0, second.1]));
    both.filter(|[start, _, other_start, _]| is_left(start) != is_left(other_start))
        .min_by_key(|[_, other_end, other_start, _]| other_end != other_start)
}

/// A join's condition, split into the part that can be hashed and the rest.
pub(crate) struct Condition {
    /// Each operand reads its own input's columns, counted from 0.
    pub keys: Vec<Equality>,
    pub residual: Vec<Scalar>,
}

impl Condition {
    /// A key is computed for rows that find no match too, so one that may fail is a last resort.
    pub fn split(on: &[Scalar], left_arity: usize) -> Self {
        let across = |predicate| Equality::across(predicate, |column| column < left_arity);
        let has_safe_key = on.iter().any(|predicate| predicate.only_overflows() && across(predicate).is_some());
        let mut condition = Self { keys: Vec::new(), residual: Vec::new() };
        for predicate in on {
            match across(predicate) {
                Some(mut key) if !has_safe_key || predicate.only_overflows() => {
                    key.right.renumber(|column| column - left_arity);
                    condition.keys.push(key);
                }
                _ => condition.residual.push(predicate.clone()),
            }
        }
        condition
    }

    /// Whether the keys alone decide which right rows matter to a left row.
    pub fn reads_right_only_by_key(&self, left_arity: usize) -> bool {
        !self.residual.iter().any(|predicate| predicate.reads(|column| column >= left_arity))
    }
}
