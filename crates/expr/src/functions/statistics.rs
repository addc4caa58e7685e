//! Aggregates that describe a distribution: percentiles, and the relation between two variables.

use freshet_value::{Datum, Diff, Result};

use super::aggregates::aggregate;
use crate::aggregate::Reduction::{Accumulate, Whole};
use crate::aggregate::{Group, Statistic};
use crate::call::{ok, out_of_range, pack_array};
use crate::definition::Definition;
use crate::definition::Pattern::*;

/// An aggregate of the rows in which both of two `float8`s, y and then x, are present.
macro_rules! of_pairs {
    ($name:literal, $doc:literal, $result:expr) => {
        aggregate($name, &[Float8, Float8], Float8, $doc, Accumulate(Statistic::OfPairs($result))).infallible()
    };
}

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    aggregate("mode", &[Element], Element, "The most frequent value; the first of several.", Whole(mode)).infallible(),
    aggregate("percentile_disc", &[Element, Float8], Element, "The first value at or beyond a fraction of the rows.",
        Whole(|group| percentiles(group, discrete))),
    aggregate("percentile_disc", &[Element, ArrayOf(&Float8)], AnyArray, "The same for each fraction.",
        Whole(|group| percentiles(group, discrete))),
    aggregate("percentile_cont", &[T, Float8], T, "The value at a fraction of the rows, interpolated.",
        Whole(|group| percentiles(group, continuous))).over(&[Float8, Interval]),
    aggregate("percentile_cont", &[Float8, ArrayOf(&Float8)], ArrayOf(&Float8), "The same for each fraction.",
        Whole(|group| percentiles(group, continuous))),
    aggregate("percentile_cont", &[Interval, ArrayOf(&Float8)], ArrayOf(&Interval), "The same for each fraction.",
        Whole(|group| percentiles(group, continuous))),

    aggregate("regr_count", &[Float8, Float8], Int8, "The number of rows that have both y and x.",
        Accumulate(Statistic::PairCount)).infallible(),
    of_pairs!("corr", "The correlation of y and x.",
        |it| (it.xx != 0.0 && it.yy != 0.0).then(|| it.xy / (it.xx * it.yy).sqrt())),
    of_pairs!("covar_pop", "The covariance of a population.", |it| Some(it.xy / it.count)),
    of_pairs!("covar_samp", "The covariance of a sample.", |it| (it.count > 1.0).then(|| it.xy / (it.count - 1.0))),
    of_pairs!("regr_avgx", "The mean of x.", |it| Some(it.x / it.count)),
    of_pairs!("regr_avgy", "The mean of y.", |it| Some(it.y / it.count)),
    of_pairs!("regr_slope", "The slope of the least-squares line.", |it| (it.xx != 0.0).then(|| it.xy / it.xx)),
    of_pairs!("regr_intercept", "Its y where x is 0.",
        |it| (it.xx != 0.0).then(|| (it.y - it.x * it.xy / it.xx) / it.count)),
    of_pairs!("regr_r2", "The square of the correlation.",
        |it| (it.xx != 0.0).then(|| if it.yy == 0.0 { 1.0 } else { it.xy * it.xy / (it.xx * it.yy) })),
    of_pairs!("regr_sxx", "The sum of the squared deviations of x.", |it| Some(it.xx)),
    of_pairs!("regr_syy", "The sum of the squared deviations of y.", |it| Some(it.yy)),
    of_pairs!("regr_sxy", "The sum of the products of the deviations.", |it| Some(it.xy)),
];

fn mode<'a>(group: &Group<'a, '_>) -> Result<Datum<'a>> {
    let (mut best, mut run): ((Datum, Diff), (Datum, Diff)) = Default::default();
    for ([value, _], count) in group.counted() {
        run = if run.0 == value { (run.0, run.1.saturating_add(count)) } else { (value, count) };
        if run.1 > best.1 {
            best = run;
        }
    }
    Ok(best.0)
}

/// Finds the value at a fraction of a group, given its number of rows.
type Percentile = for<'a> fn(&Group<'a, '_>, f64, Diff) -> Result<Datum<'a>>;

fn percentiles<'a>(group: &Group<'a, '_>, percentile: Percentile) -> Result<Datum<'a>> {
    let rows = group.counted().map(|(_, count)| count).fold(0, Diff::saturating_add);
    let at = |fraction: Datum| match fraction.as_float() {
        None => Ok(Datum::Null),
        Some(fraction @ 0.0..=1.0) => percentile(group, fraction, rows),
        Some(fraction) => Err(out_of_range(format!("percentile value {fraction} is not between 0 and 1"))),
    };
    match group.counted().next().map(|([_, fraction], _)| fraction).unwrap_or_default() {
        Datum::Array(fractions) => {
            let values = pack_array(fractions.iter().map(at).collect::<Result<Vec<_>>>()?, group.env.arena)?;
            values.shaped_like(fractions, group.env.arena).map(Datum::Array)
        }
        fraction => at(fraction),
    }
}

/// The value in a row, counted from 0.
fn nth<'a>(group: &Group<'a, '_>, mut row: Diff) -> Datum<'a> {
    let found = group.counted().find(|(_, count)| {
        row -= count;
        row < 0
    });
    found.map(|([value, _], _)| value).unwrap_or_default()
}

fn discrete<'a>(group: &Group<'a, '_>, fraction: f64, rows: Diff) -> Result<Datum<'a>> {
    Ok(nth(group, ((fraction * rows as f64).ceil() as Diff - 1).max(0)))
}

fn continuous<'a>(group: &Group<'a, '_>, fraction: f64, rows: Diff) -> Result<Datum<'a>> {
    let place = fraction * (rows - 1) as f64;
    let share = place.fract();
    match [place.floor(), place.ceil()].map(|row| nth(group, row as Diff)) {
        [Datum::Float(low), Datum::Float(high)] if share > 0.0 => ok(low + share * (high - low)),
        [Datum::Interval(low), Datum::Interval(high)] => {
            ok(high.checked_sub(low)?.checked_mul(share)?.checked_add(low)?)
        }
        [value, _] => Ok(value),
    }
}
