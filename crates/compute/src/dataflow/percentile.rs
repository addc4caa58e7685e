//! Percentiles at a cost that follows the change. A group keeps its values in order, and a *pivot* for each fraction:
//! one of the values, with the number of rows before it. That moves only as far as the changes have pushed it.

use freshet_expr::{Aggregate, Env, Pivots};
use freshet_value::{Datum, Diff, Order, Result};

use super::rowwise::after_key;
use crate::arrangement::Values;

/// Rounding decides between the rows that are so near to the place of a fraction.
const NEAR_ROWS: Diff = 2;

/// A value is a key in `order`, then the aggregate's input.
pub fn finish<'a>(
    aggregate: &Aggregate,
    (order, fractions): (Order, &[f64]),
    pivots: &mut Pivots,
    values: &Values,
    env: &Env<'a>,
) -> Result<Datum<'a>> {
    let rows = pivots.rows;
    pivots.each.resize(fractions.len(), Default::default());
    // The values near each fraction, each with the number of rows up to its last copy.
    let mut near = Vec::new();
    for ((pivot, before), fraction) in pivots.each.iter_mut().zip(fractions) {
        let place = (fraction * (rows - 1) as f64) as Diff;
        let (from, mut passed) = (pivot.clone(), *before);
        let (first, mut start) = ((place - NEAR_ROWS).max(0), &from[..]);
        let mut earlier = values.backwards(&from);
        while passed > first
            && let Some((value, count)) = earlier.next()
        {
            (start, passed) = (value, passed - count);
        }
        for (value, count) in values.onwards(start) {
            if passed <= first {
                value.clone_into(pivot);
                *before = passed;
            }
            passed += count;
            near.extend((passed > first).then(|| (passed, &*env.arena.alloc_slice_copy(after_key(value, &[order])))));
            if passed > place + NEAR_ROWS {
                break;
            }
        }
    }
    // Each stands for the rows since the one before, and the last for all the rest.
    near.sort_unstable_by_key(|(passed, _)| *passed);
    near.dedup_by_key(|(passed, _)| *passed);
    near.last_mut().into_iter().for_each(|(passed, _)| *passed = rows);
    let mut previous = 0;
    let inputs = near.into_iter().map(|(passed, input)| (input, passed - std::mem::replace(&mut previous, passed)));
    aggregate.evaluate(&mut Vec::from_iter(inputs), env)
}
