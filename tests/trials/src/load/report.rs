//! Whether a load's samples level off, and its figures. No I/O.

use std::fmt;
use std::sync::atomic::Ordering;

use super::subscribers::STALL_BYTES;
use super::usage::{GAUGES, Usage};
use super::{Counts, Options};

/// By how much the last third of a run may exceed the middle third, on average, besides the gauge's slack.
const GROWTH: f64 = 0.03;
/// A shorter run says nothing of the slow gauges.
const SETTLING_SECONDS: u64 = 600;
const COLUMNS: usize = 6;

/// What was counted, how much there was, and whether there has to be some.
type Work = (&'static str, u64, bool);

pub struct Report {
    seconds: u64,
    work: Vec<Work>,
    samples: Vec<Usage>,
    alarms: Vec<String>,
}

impl Report {
    pub(super) fn new(options: &Options, counts: &Counts, samples: Vec<Usage>, alarms: Vec<String>) -> Self {
        let has_stalled_long =
            options.stalled > 0 && counts.bulk_bytes.load(Ordering::Relaxed) > 2 * STALL_BYTES as u64;
        let work = [
            ("requests", &counts.requests, true),
            ("reconnections", &counts.reconnections, true),
            ("views made", &counts.views, true),
            ("changes fetched", &counts.changes, options.subscribers > options.stalled),
            ("bytes of changes for each stalled subscriber", &counts.bulk_bytes, true),
            ("subscribers cut off", &counts.cut_off, has_stalled_long),
            ("forgotten transactions ended", &counts.forgotten, true),
        ];
        let work = work.map(|(name, count, is_required)| (name, count.load(Ordering::Relaxed), is_required)).into();
        Self::of_work(options.seconds, work, samples, alarms)
    }

    pub(super) fn of_work(seconds: u64, work: Vec<Work>, samples: Vec<Usage>, alarms: Vec<String>) -> Self {
        Self { seconds, work, samples, alarms }
    }

    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.alarms.clone();
        let missing = self.work.iter().filter(|(_, count, is_required)| *is_required && *count == 0);
        problems.extend(missing.map(|(name, ..)| format!("no {name}")));
        // One that started again would have left its leaks behind.
        if self.samples.windows(2).any(|pair| pair[0].replicas.iter().any(|pid| !pair[1].replicas.contains(pid))) {
            problems.push("a replica ended".into());
        }
        let rising = (0..GAUGES.len()).filter(|gauge| self.verdict(*gauge) == Some(false));
        problems.extend(rising.map(|gauge| format!("{} does not level off", GAUGES[gauge].name)));
        problems
    }

    fn series(&self, gauge: usize) -> Vec<f64> {
        self.samples.iter().map(|sample| sample.values[gauge]).collect()
    }

    fn verdict(&self, gauge: usize) -> Option<bool> {
        let can_tell = !GAUGES[gauge].is_slow || self.seconds >= SETTLING_SECONDS;
        can_tell.then(|| levels_off(&self.series(gauge), GAUGES[gauge].slack))
    }
}

fn means(series: &[f64], parts: usize) -> Vec<f64> {
    series.chunks(series.len().div_ceil(parts)).map(|part| part.iter().sum::<f64>() / part.len() as f64).collect()
}

fn levels_off(series: &[f64], slack: f64) -> bool {
    matches!(means(series, 3)[..], [_, middle, last] if last <= middle * (1.0 + GROWTH) + slack)
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (name, count, _) in &self.work {
            writeln!(formatter, "{count} {name}")?;
        }
        if let [first, .., last] = &self.samples[..] {
            writeln!(formatter, "{:.2} cores", (last.cpu_seconds - first.cpu_seconds) / self.seconds as f64)?;
        }
        writeln!(formatter, "the mean in each {} s, and the most:", self.seconds / COLUMNS as u64)?;
        for (index, gauge) in GAUGES.iter().enumerate() {
            let series = self.series(index);
            let values = means(&series, COLUMNS).into_iter().chain(series.iter().copied().reduce(f64::max));
            let values: String = values.map(|value| format!("{value:8.1}")).collect();
            let verdict = self.verdict(index).map_or("too short to tell", |it| if it { "level" } else { "rising" });
            writeln!(formatter, "{:22}{values}  {verdict}", gauge.name)?;
        }
        Ok(())
    }
}

#[test]
fn a_leak_is_told_from_warming_up_and_from_a_sawtooth() {
    let is_level = |value: fn(f64) -> f64| levels_off(&Vec::from_iter((0..180).map(f64::from).map(value)), 4.0);
    assert!(is_level(|time| (10.0 * time).min(500.0)));
    assert!(is_level(|time| 100.0 + 10.0 * (time % 7.0)));
    assert!(!is_level(|time| 100.0 + 0.2 * time));
    assert!(!is_level(|time| 100.0 + 10.0 * (time % 7.0) + 0.3 * time));
}
