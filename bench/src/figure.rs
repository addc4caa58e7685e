//! A figure is one row of the table: what was measured in each round, beside what, and whether the goal is met.

use std::fmt;

use crate::measure::quantile;

pub const HEADER: &str = "| benchmark | figure | Freshet | beside | result (range) | goal |\n|---|---|---|---|---|---|";

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    PerSecond,
    Percent,
    Count,
}

#[derive(Clone, Copy)]
enum Goal {
    AtMost(f64),
    AtLeast(f64),
    Between(f64, f64),
}

pub struct Figure {
    what: String,
    unit: Unit,
    ours: Vec<f64>,
    /// With a peer, the result is the ratio of ours to its, round by round.
    peer: Option<(&'static str, Vec<f64>)>,
    /// Whether the ratio is the other way up.
    is_speedup: bool,
    goal: Option<Goal>,
}

impl Figure {
    pub fn new(what: impl Into<String>, unit: Unit, ours: &[f64]) -> Self {
        Self { what: what.into(), unit, ours: ours.into(), peer: None, is_speedup: false, goal: None }
    }

    pub fn beside(self, name: &'static str, theirs: &[f64]) -> Self {
        assert_eq!(self.ours.len(), theirs.len(), "both sides run every round");
        Self { peer: Some((name, theirs.into())), ..self }
    }

    /// For times so far apart that the peer's over ours is the easier to read.
    pub fn faster_than(self, name: &'static str, theirs: &[f64]) -> Self {
        Self { is_speedup: true, ..self.beside(name, theirs) }
    }

    pub fn at_most(self, limit: f64) -> Self {
        Self { goal: Some(Goal::AtMost(limit)), ..self }
    }

    pub fn at_least(self, limit: f64) -> Self {
        Self { goal: Some(Goal::AtLeast(limit)), ..self }
    }

    pub fn between(self, least: f64, most: f64) -> Self {
        Self { goal: Some(Goal::Between(least, most)), ..self }
    }

    fn results(&self) -> Vec<f64> {
        let ratio = |(ours, theirs): (&f64, &f64)| if self.is_speedup { theirs / ours } else { ours / theirs };
        match &self.peer {
            Some((_, theirs)) => self.ours.iter().zip(theirs).map(ratio).collect(),
            None => self.ours.clone(),
        }
    }

    fn show_result(&self, result: f64) -> String {
        if self.peer.is_some() { format!("{}x", digits(result)) } else { self.unit.show(result) }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let median = |values: &[f64]| self.unit.show(quantile(values, 0.5));
        let peer = self.peer.as_ref().map_or(String::new(), |(name, theirs)| format!("{name}: {}", median(theirs)));
        let results = self.results();
        let [least, middle, most] = [0.0, 0.5, 1.0].map(|fraction| quantile(&results, fraction));
        let mut result = self.show_result(middle) + if self.is_speedup { " as fast" } else { "" };
        if least < most {
            result += &format!(" ({} to {})", self.show_result(least), self.show_result(most));
        }
        let show = |limit| self.show_result(limit);
        let (goal, is_met) = match self.goal {
            Some(Goal::AtMost(limit)) => (format!("≤ {}", show(limit)), middle <= limit),
            Some(Goal::AtLeast(limit)) => (format!("≥ {}", show(limit)), middle >= limit),
            Some(Goal::Between(low, high)) => {
                (format!("{} to {}", show(low), show(high)), (low..=high).contains(&middle))
            }
            None => (String::new(), true),
        };
        let mark = if is_met { "" } else { ", **missed**" };
        write!(formatter, "| {} | {} | {peer} | {result} | {goal}{mark} |", self.what, median(&self.ours))
    }
}

impl Unit {
    fn show(self, value: f64) -> String {
        let multiples: &[(f64, &str)] = match self {
            Self::Seconds => &[(1e-6, " µs"), (1e-3, " ms"), (1.0, " s")],
            Self::Bytes => &[(1.0, " B"), (1e3, " kB"), (1e6, " MB"), (1e9, " GB")],
            Self::PerSecond => &[(1.0, "/s"), (1e3, "k/s"), (1e6, "M/s")],
            Self::Percent => &[(1.0, "%")],
            Self::Count => &[(1.0, "")],
        };
        let (size, suffix) = multiples.iter().rfind(|(size, _)| value >= *size).unwrap_or(&multiples[0]);
        format!("{}{suffix}", digits(value / size))
    }
}

/// About three significant digits.
fn digits(value: f64) -> String {
    let scale = [(100.0, 1.0), (10.0, 10.0)].iter().find(|(least, _)| value >= *least).map_or(100.0, |(_, it)| *it);
    ((value * scale).round() / scale).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_taken_round_by_round_and_judged_by_its_median() {
        let figure = Figure::new("work", Unit::Seconds, &[0.002, 0.009, 0.004]).beside("peer", &[0.002, 0.003, 0.002]);
        assert_eq!(
            figure.at_most(1.5).to_string(),
            "| work | 4 ms | peer: 2 ms | 2x (1x to 3x) | ≤ 1.5x, **missed** |"
        );
    }

    #[test]
    fn a_speedup_is_the_peers_time_over_ours() {
        let figure = Figure::new("work", Unit::Seconds, &[0.002]).faster_than("peer", &[0.5]).at_least(100.0);
        assert_eq!(figure.to_string(), "| work | 2 ms | peer: 500 ms | 250x as fast | ≥ 100x |");
    }

    #[test]
    fn without_a_peer_the_goal_is_in_the_unit() {
        let figure = Figure::new("rate", Unit::PerSecond, &[12_345.0]).at_least(1e4);
        assert_eq!(figure.to_string(), "| rate | 12.3k/s |  | 12.3k/s | ≥ 10k/s |");
    }
}
