//! How much to measure, and the clock.

use std::time::{Duration, Instant};

use freshet_support::setting;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Full,
    Quick,
}

impl Effort {
    /// A number of rows or of repetitions, given what it is in a full run.
    pub fn count(self, full: u32) -> u32 {
        match self {
            Self::Full => full,
            Self::Quick => (full / 1000).max(full.min(10)),
        }
    }

    /// How long to watch something, given how long a full run does.
    pub fn duration(self, full: Duration) -> Duration {
        match self {
            Self::Full => full,
            Self::Quick => full / 50,
        }
    }

    /// Repeats a round, in which every side takes its turn, so that a slow spell of the machine touches all alike.
    /// Returns each measurement's values.
    pub fn rounds<const N: usize>(self, full: usize, mut round: impl FnMut() -> [f64; N]) -> [Vec<f64>; N] {
        let rounds: Vec<_> = (0..if self == Self::Full { full } else { 1 }).map(|_| round()).collect();
        std::array::from_fn(|measurement| rounds.iter().map(|round| round[measurement]).collect())
    }
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The seconds that each of `times` repetitions takes.
pub fn latencies(times: u32, mut work: impl FnMut()) -> Vec<f64> {
    (0..times).map(|_| seconds(&mut work)).collect()
}

pub fn median_seconds(times: u32, work: impl FnMut()) -> f64 {
    quantile(&latencies(times, work), 0.5)
}

/// The value nearest to this fraction of the way from the least to the greatest.
pub fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * fraction).round() as usize]
}

/// The geometric mean of several series, round by round.
pub fn geometric_means(series: &[Vec<f64>]) -> Vec<f64> {
    let mean = |round: usize| (series.iter().map(|values| values[round].ln()).sum::<f64>() / series.len() as f64).exp();
    (0..series[0].len()).map(mean).collect()
}

/// Whether the environment variable lists `number`, between commas, or is not set.
pub fn is_chosen(variable: &str, number: u32) -> bool {
    setting::<String>(variable).is_none_or(|list| list.split(',').any(|it| it.trim() == number.to_string()))
}
