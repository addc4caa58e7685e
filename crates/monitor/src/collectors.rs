//! The periodic jobs: one entry each.

use std::time::Duration;

use freshet_coordinator::settings::Values;
use freshet_value::{Result, Timestamp};

use crate::publisher::Billing;
use crate::rows::Rows;
use crate::{Monitor, evidence, pruning, samples};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
pub const ARRANGEMENT_SIZES: &str = "arrangement_sizes";

/// The collectors of a lane take turns on one thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Sampling,
    /// For what waits on a cluster, and so must delay no sample.
    Querying,
}

pub const LANES: [Lane; 2] = [Lane::Sampling, Lane::Querying];

impl Lane {
    pub fn collectors(self) -> impl Iterator<Item = &'static Collector> {
        COLLECTORS.iter().filter(move |collector| collector.lane == self)
    }
}

pub struct Collector {
    pub name: &'static str,
    /// Zero turns it off.
    pub cadence: fn(&Values) -> Duration,
    /// It also runs at every start, whenever it last ran.
    pub at_start: bool,
    pub lane: Lane,
    pub run: fn(&Monitor, &mut Run) -> Result<()>,
}

pub struct Run<'a> {
    /// The same for the collectors that are due together.
    pub time: Timestamp,
    pub settings: &'a Values,
    /// Committed together with the run's own row in the log, so that a crash loses both or neither.
    pub rows: Rows,
    /// The rows that it has committed by itself.
    pub committed: usize,
}

const fn every(
    name: &'static str,
    cadence: fn(&Values) -> Duration,
    run: fn(&Monitor, &mut Run) -> Result<()>,
) -> Collector {
    Collector { name, cadence, at_start: false, lane: Lane::Sampling, run }
}

/// Those that may take long come last.
pub const COLLECTORS: &[Collector] = &[
    every(ARRANGEMENT_SIZES, |settings| settings.history_interval, samples::sizes),
    every("object_cpu", |settings| settings.history_interval, samples::cpu),
    every("lag", |settings| settings.history_interval, samples::lag),
    every("replica_metrics", |_| 5 * MINUTE, samples::replica_metrics),
    every("usage", |_| MINUTE, bill),
    every("compaction", |_| HOUR, |monitor, _| monitor.coordinator.store.checkpoint()),
    Collector { at_start: true, lane: Lane::Querying, ..every("advice", |_| 5 * MINUTE, evidence::gather) },
    Collector { at_start: true, lane: Lane::Querying, ..every("pruning", pruning_cadence, pruning::prune) },
];

fn bill(monitor: &Monitor, run: &mut Run) -> Result<()> {
    monitor.publish(Billing::Now).map(|published| run.committed = published.usage_rows)
}

/// So that a sample outstays a short retention period by little.
fn pruning_cadence(settings: &Values) -> Duration {
    (settings.history_retention / 10).clamp(Duration::from_secs(1), HOUR)
}
