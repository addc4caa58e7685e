//! From a plan's bounds on values to ranges of key bytes.

use freshet_expr::{Env, Scalar};
use freshet_plan::{Bounds, ColumnBounds};
use freshet_value::{Datum, KeyRange, Order, Result, allowance, key};

/// The keys that lie within any of `bounds`, as ranges that are not empty, do not overlap, and are in key order.
pub fn key_ranges<'a>(bounds: &'a [Bounds], env: &Env<'a>) -> Result<Vec<KeyRange>> {
    let (mut ranges, mut total_bytes) = (Vec::with_capacity(bounds.len()), 0);
    for bounds in bounds {
        let Some(range) = key_range(bounds, env)?.filter(|range| !range.is_empty()) else { continue };
        // Each range has its own copies of a value that all of them share.
        let bytes = range.start.len() + range.end.as_ref().map_or(0, Vec::len);
        total_bytes += bytes;
        allowance::check_bytes(total_bytes).and_then(|()| allowance::spend(bytes))?;
        ranges.push(range);
    }
    ranges.sort_unstable_by(|a, b| a.start.cmp(&b.start));
    ranges.dedup_by(|later, earlier| {
        let touches = earlier.end.as_ref().is_none_or(|end| later.start <= *end);
        if touches {
            earlier.end = earlier.end.take().zip(later.end.take()).map(|(a, b)| a.max(b));
        }
        touches
    });
    Ok(ranges)
}

/// `None` if no key is within `bounds`.
fn key_range<'a>(bounds: &'a Bounds, env: &Env<'a>) -> Result<Option<KeyRange>> {
    let mut prefix = Vec::new();
    for column in &bounds.equal {
        match column.value.eval(&[], env)? {
            Datum::Null => return Ok(None),
            value => key::push(&mut prefix, value, column.order),
        }
    }
    range_under(prefix, bounds.next.as_ref(), env)
}

/// The keys that start with `prefix`, and whose next column is within `next`. `None` if there is none.
pub(crate) fn range_under<'a>(
    prefix: Vec<u8>,
    next: Option<&'a ColumnBounds>,
    env: &Env<'a>,
) -> Result<Option<KeyRange>> {
    let Some(ColumnBounds { order, low, high }) = next else {
        return Ok(Some(KeyRange { end: key::prefix_end(&prefix), start: prefix }));
    };
    let evaluate = |limit: &'a Option<(Scalar, bool)>| -> Result<_> {
        limit.as_ref().map(|(value, inclusive)| Ok((value.eval(&[], env)?, *inclusive))).transpose()
    };
    let (low, high) = (evaluate(low)?, evaluate(high)?);
    if low.iter().chain(&high).any(|(value, _)| value.is_null()) {
        return Ok(None);
    }
    let (first, last) = if order.descending { (high, low) } else { (low, high) };
    // An open end stops short of the NULLs, if they are on its side.
    let short_of_nulls = |are_here: bool| are_here.then_some((Datum::Null, false));
    let (first, last) = (first.or(short_of_nulls(order.nulls_first)), last.or(short_of_nulls(!order.nulls_first)));
    let end = match last {
        Some((value, inclusive)) => boundary(&prefix, value, *order, inclusive),
        None => key::prefix_end(&prefix),
    };
    let start = match first {
        Some((value, inclusive)) => boundary(&prefix, value, *order, !inclusive),
        None => Some(prefix),
    };
    Ok(start.map(|start| KeyRange { start, end }))
}

/// The place just before, or just after, the keys in which `value` follows `prefix`. `None` is after every key.
fn boundary(prefix: &[u8], value: Datum, order: Order, is_after: bool) -> Option<Vec<u8>> {
    let mut key = prefix.to_vec();
    key::push(&mut key, value, order);
    if is_after { key::prefix_end(&key) } else { Some(key) }
}
