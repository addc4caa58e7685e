//! Ranges for a filter with OR in it, one for each way that a row can pass.
//!
//! This is what makes keyset pagination one descent. The page after `(x, y)` is `a > x OR (a = x AND b > y)`, in
//! whichever spelling and directions: the rest of `x`, and then everything after it.

use freshet_expr::{Comparison, Scalar, SortKey};

use super::{Request, compared_with};
use crate::Bounds;

/// How many conjunctions are looked at for one key.
const MOST_BRANCHES: usize = 64;

impl Request<'_> {
    /// Ranges of `key` that hold every row that passes the filters, if some OR gives each of its terms one.
    pub(super) fn ranges_of_terms(&self, key: &[SortKey]) -> Option<Vec<Bounds>> {
        split(self, key, &mut { MOST_BRANCHES })
    }
}

fn split(request: &Request, key: &[SortKey], budget: &mut usize) -> Option<Vec<Bounds>> {
    let is_on_key = |term: &Scalar| key.iter().any(|part| compared_with(term, &part.value).is_some());
    let (position, terms) = request.filters.iter().enumerate().find_map(|(position, filter)| match filter {
        Scalar::Or(terms) if terms.iter().all(|term| conjuncts(term).iter().any(is_on_key)) => Some((position, terms)),
        _ => None,
    })?;
    let mut others = request.filters.to_vec();
    others.remove(position);
    let mut ranges = Vec::new();
    for term in terms {
        *budget = budget.checked_sub(1)?;
        let filters = [conjuncts(term), &others].concat();
        let branch = Request { filters: &filters, ..*request };
        ranges.extend(split(&branch, key, budget).or_else(|| ranges_of_conjunction(&branch, key))?);
        others.extend(tie(term, key, &others));
    }
    Some(ranges)
}

fn ranges_of_conjunction(request: &Request, key: &[SortKey]) -> Option<Vec<Bounds>> {
    let mut enforced = Vec::new();
    let prefixes = request.prefixes(key, &mut enforced);
    let next = key.get(enforced.len()).and_then(|part| request.limits(part, &mut enforced));
    (!enforced.is_empty()).then(|| prefixes.into_iter().map(|equal| Bounds { equal, next: next.clone() }).collect())
}

/// `a = x`, which is what `a >= x` among the `filters` leaves for the terms after `a > x`.
fn tie(term: &Scalar, key: &[SortKey], filters: &[Scalar]) -> Option<Scalar> {
    key.iter().find_map(|part| {
        let (loose, value) = match compared_with(term, &part.value)? {
            (Comparison::Greater, value) => (Comparison::GreaterOrEqual, value),
            (Comparison::Less, value) => (Comparison::LessOrEqual, value),
            _ => return None,
        };
        let is_bounded = filters.iter().any(|filter| compared_with(filter, &part.value) == Some((loose, value)));
        is_bounded.then(|| Scalar::compare(Comparison::Equal, part.value.clone(), value.clone()))
    })
}

fn conjuncts(term: &Scalar) -> &[Scalar] {
    if let Scalar::And(parts) = term { parts } else { std::slice::from_ref(term) }
}
