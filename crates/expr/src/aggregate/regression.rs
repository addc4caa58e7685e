//! What the statistics of two variables are computed from.

use super::accumulator::Total;
use super::dyadic::Dyadic;

/// The sums of x and y, and those of the products of their deviations from their means.
pub(crate) struct Moments {
    pub count: f64,
    pub x: f64,
    pub y: f64,
    pub xx: f64,
    pub yy: f64,
    pub xy: f64,
}

impl Moments {
    /// The totals are exact, so (n Σxy − Σx Σy) / n loses nothing to cancellation.
    pub(super) fn of(totals: &[Total; 5]) -> Self {
        let count = totals[0].count();
        let sum = |at: usize| if let Total::Float { sum, .. } = &totals[at] { sum } else { &Dyadic::ZERO };
        // What the values that are not finite add up to.
        let beyond = |at: usize| match totals[at] {
            Total::Float { counts: [_, 0, 0, 0, _], .. } => None,
            Total::Float { counts: [_, _, 0, 0, _], .. } => Some(f64::INFINITY),
            Total::Float { counts: [_, 0, _, 0, _], .. } => Some(f64::NEG_INFINITY),
            _ => Some(f64::NAN),
        };
        let deviations = |first: usize, second: usize, products: usize| {
            let crossed = sum(first).times(sum(second)).times(&Dyadic::from_integer(-1));
            let exact = sum(products).times(&Dyadic::from_integer(count)).plus(&crossed);
            beyond(first).or(beyond(second)).map_or_else(|| exact.divided_by(count as f64), |_| f64::NAN)
        };
        let [x, y] = [0, 1].map(|at| beyond(at).unwrap_or_else(|| sum(at).divided_by(1.0)));
        Self { count: count as f64, x, y, xx: deviations(0, 0, 2), yy: deviations(1, 1, 3), xy: deviations(0, 1, 4) }
    }
}
