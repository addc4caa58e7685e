//! Bounds on a date or a timestamp that a filter compares in a wider type, as in `day >= now() - interval '2 days'`.
//!
//! They are loose: every row that passes is within them, so the filter stays to decide about those near an end.

use freshet_expr::{CastContext, Comparison, Scalar, cast, resolve};
use freshet_value::datetime::{FIRST_DAY, MICROS_PER_DAY, MICROS_PER_HOUR};
use freshet_value::{Datum, Interval, Type};

use super::compared_with;

/// No zone is so far from UTC.
const ZONE_SLACK: i64 = 26 * MICROS_PER_HOUR;
/// Between these, a timestamp has room for the slack on either side.
const EARLIEST: i64 = FIRST_DAY * MICROS_PER_DAY + ZONE_SLACK;
const LATEST: i64 = 100_000_000 * MICROS_PER_DAY;

#[derive(Clone, Copy)]
pub(super) enum End {
    Low,
    High,
}

/// An inclusive limit that `filter` implies for `subject`. It fails only if the value in the filter does.
pub(super) fn implied_limit(filter: &Scalar, subject: &Scalar, end: End) -> Option<Scalar> {
    let (_, left, right) = filter.as_comparison()?;
    [left, right].into_iter().find_map(|widened| {
        let (_, from, to) = widened.as_cast().filter(|(operand, ..)| *operand == subject)?;
        let value = match (compared_with(filter, widened)?, end) {
            ((Comparison::Equal, value), _)
            | ((Comparison::Greater | Comparison::GreaterOrEqual, value), End::Low)
            | ((Comparison::Less | Comparison::LessOrEqual, value), End::High) => value,
            _ => return None,
        };
        let local = match (from, to) {
            (Type::Date, Type::Timestamp) => value.clone(),
            (Type::Date | Type::Timestamp, Type::TimestampTz) => in_any_zone(value, end)?,
            _ => return None,
        };
        let mut limit = cast(local, &Type::Timestamp, from, CastContext::Explicit).ok()?;
        limit.fold();
        Some(limit)
    })
}

/// A timestamp that is beyond what the clocks of every zone show at `instant`.
fn in_any_zone(instant: &Scalar, end: End) -> Option<Scalar> {
    let (beyond, edge, infinity, operator) = match end {
        End::Low => (Comparison::Less, EARLIEST, i64::MIN, "-"),
        End::High => (Comparison::Greater, LATEST, i64::MAX, "+"),
    };
    let [edge, infinity] = [edge, infinity].map(|micros| Scalar::literal(Datum::Timestamp(micros)));
    let shift = resolve::operator(operator, &[Type::Timestamp, Type::Interval]).ok()?.function;
    let slack = Scalar::literal(Datum::Interval(Interval::from_micros(ZONE_SLACK)));
    let shifted = Scalar::Call(shift, vec![instant.clone(), slack]);
    Some(Scalar::Case(vec![(Scalar::compare(beyond, instant.clone(), edge), infinity)], Box::new(shifted)))
}
