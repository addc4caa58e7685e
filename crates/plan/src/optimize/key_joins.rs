//! Gives keys to the joins that have none, and so would compare every pair of rows.
//!
//! | condition | becomes |
//! |---|---|
//! | `a = b OR c = d` | a join for each term, without the pairs of the earlier ones |
//! | `x BETWEEN low AND high` | a join on buckets of about the band's width, for each width that occurs |
//! | two intervals that overlap | two bands: either's start within the other |
//!
//! The whole condition is still tested on the pairs that the keys bring together. A band beside an equality needs no
//! rewrite: both executors seek within a key, by [`freshet_expr::Span`].

use freshet_expr::{Comparison, Scalar};

use super::with_definitions;
use crate::planner::Planner;
use crate::scalars::{Equality, ScalarExt, column_range, columns_of, overlap};
use crate::{JoinKind, LocalId, Relation, Target};

/// With more terms, the joins would cost more than they save.
const MOST_TERMS: usize = 8;
/// A query compares each row with so few others sooner than it would make keys.
const FEW_ROWS: f64 = 16.0;

/// Some of a join's pairs. Its scalars read the columns of both sides.
struct Branch {
    tests: Vec<Scalar>,
    band: Option<Band>,
}

/// `point`, of one side, lies between two values of the other.
struct Band {
    point: Scalar,
    bounds: [Scalar; 2],
}

pub(super) fn run(planner: &mut Planner, relation: &mut Relation) {
    if !matches!(relation, Relation::Recursive { .. }) {
        planner.descend(relation, run);
    }
    let Relation::Join { left, right, kind, on } = relation else { return };
    let (kind, arity) = (*kind, left.arity());
    if kind == JoinKind::Full || on.is_empty() || on.iter().any(|test| is_key(test, arity)) {
        return;
    }
    let mut is_fit = |side: &Relation| {
        let is_small = planner.target == Target::OneShot && planner.facts(side).rows < FEW_ROWS;
        !is_small && is_repeatable(side)
    };
    if !is_fit(left) || !is_fit(right) || !on.iter().all(is_steady) {
        return;
    }
    if let Some(branches) = alternatives(on, arity).or_else(|| bands(on, arity)) {
        let (on, mut definitions) = (std::mem::take(on), Vec::new());
        let sides = [left.take(), right.take()].map(|side| name(planner, side, &mut definitions));
        let joined = match kind {
            JoinKind::Inner => pairs(planner, sides, &on, branches, &mut definitions),
            _ => outer(planner, sides, kind, on, &mut definitions),
        };
        *relation = with_definitions(definitions, joined);
    } else if planner.target == Target::OneShot && matches!(kind, JoinKind::Semi | JoinKind::Anti) {
        // As a key, a test of the left row alone is made once, and not for each right row.
        let is_own = |test: &mut Scalar| !test.reads(|column| column >= arity) && !test.is_fixed() && !test.can_fail();
        let is_wanted = on.iter().any(|test| test.reads(|column| column >= arity));
        let own = Vec::from_iter(on.extract_if(.., |test| is_wanted && is_own(test)));
        if !own.is_empty() {
            on.push(Scalar::compare(Comparison::Equal, Scalar::And(own), Scalar::Column(arity + right.arity())));
            **right = right.take().map(vec![Scalar::boolean(true)]);
        }
    }
}

fn is_steady(scalar: &Scalar) -> bool {
    !scalar.is_volatile() && !scalar.reads_clock() && !scalar.is_correlated()
}

/// Whether it gives the same rows wherever it is put, and however often.
pub(super) fn is_repeatable(relation: &Relation) -> bool {
    !relation.contains(&|operator| operator.has_scalar(|scalar| scalar.is_volatile() || scalar.is_correlated()))
}

type Definitions = Vec<(LocalId, Relation)>;

/// What can be read several times. Only what is costly to compute is kept for that.
fn name(planner: &mut Planner, value: Relation, definitions: &mut Definitions) -> Relation {
    use Relation::{Filter, Get, Local, Map, Project};
    if !value.contains(&|it| !matches!(it, Get { .. } | Local { .. } | Map { .. } | Filter { .. } | Project { .. })) {
        return value;
    }
    let (id, arity) = (planner.fresh_local(), value.arity());
    planner.define(id, &value);
    definitions.push((id, value));
    Relation::Local { id, arity }
}

fn is_key(test: &Scalar, arity: usize) -> bool {
    Equality::across(test, |column| column < arity).is_some()
}

fn alternatives(on: &[Scalar], arity: usize) -> Option<Vec<Branch>> {
    let parts = |term: &Scalar| if let Scalar::And(parts) = term { parts.clone() } else { vec![term.clone()] };
    let has_key = |term: &Scalar| term.only_overflows() && parts(term).iter().any(|part| is_key(part, arity));
    let terms = on.iter().find_map(|test| match test {
        Scalar::Or(terms) if terms.len() <= MOST_TERMS && terms.iter().all(has_key) => Some(terms),
        _ => None,
    })?;
    let branch = |(number, term): (usize, &Scalar)| {
        let earlier = terms[..number]
            .iter()
            .map(|it| Scalar::Case(vec![(it.clone(), Scalar::boolean(false))], Box::new(Scalar::boolean(true))));
        Branch { tests: parts(term).into_iter().chain(earlier).collect(), band: None }
    };
    Some(terms.iter().enumerate().map(branch).collect())
}

fn bands(on: &[Scalar], arity: usize) -> Option<Vec<Branch>> {
    let [start, other_end, other_start, end] = overlap(on, arity, Scalar::only_overflows)?;
    let band = |point: &Scalar, low: &Scalar, high: &Scalar| {
        Some(Band { point: point.clone().position(), bounds: [low, high].map(|it| it.clone().position()) })
    };
    if other_start == other_end {
        return Some(vec![Branch { tests: Vec::new(), band: band(other_start, start, end) }]);
    }
    let order =
        |comparison| vec![Scalar::compare(comparison, start.clone().position(), other_start.clone().position())];
    Some(vec![
        Branch { tests: order(Comparison::LessOrEqual), band: band(other_start, start, end) },
        Branch { tests: order(Comparison::Greater), band: band(start, other_start, other_end) },
    ])
}

fn pairs(
    planner: &mut Planner,
    [left, right]: [Relation; 2],
    on: &[Scalar],
    branches: Vec<Branch>,
    definitions: &mut Definitions,
) -> Relation {
    let branch = |Branch { tests, band }| {
        let (sides, on) = ([left.clone(), right.clone()], [&tests, on].concat());
        match band {
            Some(band) => band_join(planner, sides, on, band, definitions),
            None => left.clone().join(right.clone(), JoinKind::Inner, on),
        }
    };
    branches.into_iter().map(branch).reduce(Relation::union).unwrap_or_else(|| Relation::empty(0))
}

/// A band lies in one or two buckets of its level, and a point is in one of each level.
fn band_join(
    planner: &mut Planner,
    [left, right]: [Relation; 2],
    on: Vec<Scalar>,
    Band { point, bounds }: Band,
    definitions: &mut Definitions,
) -> Relation {
    let (arity, total, is_point_left) =
        (left.arity(), left.arity() + right.arity(), point.reads(|it| it < left.arity()));
    let own = |scalar: Scalar| scalar.renumbered(|column| column.checked_sub(arity).unwrap_or(column));
    let (point, [low, high]) = (own(point), bounds.map(own));
    let (points, bands) = if is_point_left { (left, right) } else { (right, left) };
    let (point_arity, band_arity) = (points.arity(), bands.arity());

    let level = Scalar::Column(band_arity);
    let bands =
        bands.map(vec![Scalar::band_level(low.clone(), high.clone())]).filter(vec![level.clone().is_not_null()]);
    let bands = name(planner, bands, definitions);
    let [first, last] = [low, high].map(|bound| bound.bucket(level.clone()));
    let spills_over = Scalar::compare(Comparison::NotEqual, first.clone(), last.clone());
    let buckets = bands.clone().map(vec![first]).union(bands.clone().filter(vec![spills_over]).map(vec![last]));
    let levels = bands.reduce(vec![level], Vec::new());
    let points = points.join(levels, JoinKind::Inner, Vec::new()).map(vec![point.bucket(Scalar::Column(point_arity))]);

    // Each side has gained a level and a bucket.
    let place = |column: usize| if column < arity { column } else { column + 2 };
    let same =
        |at: usize| Scalar::compare(Comparison::Equal, Scalar::Column(arity + at), Scalar::Column(total + 2 + at));
    let on = [same(0), same(1)].into_iter().chain(on.into_iter().map(|test| test.renumbered(place))).collect();
    let (left, right) = if is_point_left { (points, buckets) } else { (buckets, points) };
    left.join(right, JoinKind::Inner, on).project((0..total).map(place).collect())
}

/// Finds the right rows for each distinct combination of the left columns that matter, and joins on that.
fn outer(
    planner: &mut Planner,
    [left, right]: [Relation; 2],
    kind: JoinKind,
    on: Vec<Scalar>,
    definitions: &mut Definitions,
) -> Relation {
    let (arity, right_arity) = (left.arity(), right.arity());
    let used = Vec::from_iter(columns_of(&on).into_iter().filter(|column| *column < arity));
    let values = Vec::from_iter(used.iter().copied().map(Scalar::Column));
    // Values that are equal may yet differ to the condition, as 1.0 and 1.00 do.
    let identity = Scalar::record(values.clone()).identity();
    let keys = left.clone().reduce(values.into_iter().chain([identity.clone()]).collect(), Vec::new());
    let (keys, width) = (name(planner, keys, definitions), used.len() + 1);
    let place = |column: usize| used.iter().position(|it| *it == column).unwrap_or_else(|| column - arity + width);
    let on = Vec::from_iter(on.into_iter().map(|test| test.renumbered(place)));
    let branches = alternatives(&on, width).or_else(|| bands(&on, width)).unwrap_or_default();
    let found = pairs(planner, [keys, right], &on, branches, definitions);
    let found = found.project((width..width + right_arity).chain([used.len()]).collect());
    let joined =
        left.join(found, kind, vec![Scalar::compare(Comparison::Equal, identity, Scalar::Column(arity + right_arity))]);
    if kind.keeps_right() { joined.select(column_range(0..arity + right_arity)) } else { joined }
}
