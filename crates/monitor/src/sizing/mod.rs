//! When a cluster with a MAX SIZE grows and shrinks. It has no I/O and no clock, so weeks of load are tested in a moment.
//!
//! Time is cut into *slices*, a tenth of the sizing period each. Three full slices make a cluster grow, and a whole period
//! of quiet ones makes it shrink. It does not flap: it leaves a size above 80% and enters one only below 60%, and a
//! shrink that it regrets doubles the wait for the next.

#[cfg(test)]
mod simulation;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use freshet_cluster::Size;
use freshet_value::Timestamp;

use crate::wording;

const TOO_FULL: f64 = 0.8;
const ROOMY: f64 = 0.6;
const SLICES_IN_A_PERIOD: u32 = 10;
const MIN_SLICE: Duration = Duration::from_millis(100);
const FULL_SLICES: usize = 3;
/// Growing within so many periods of a shrink shows that the shrink was a mistake.
const REGRET_PERIODS: u32 = 6;
const MAX_DOUBLINGS: u32 = 6;
/// Lag is measured in whole seconds.
const MIN_LAG: Duration = Duration::from_secs(2);
/// A cluster that lags with less work than this is held up by something that more cores would not cure.
const BUSY_CORES: f64 = 0.5;

/// How the fullest replica is doing. One of several processes counts as if all were as full as its fullest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub cores: f64,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    /// What it adds itself to that of its inputs.
    pub lag: Duration,
    /// Hydration takes all the CPU that there is, at any size.
    pub is_hydrating: bool,
}

pub enum Event {
    /// It holds until the next.
    Reading(Reading),
    OutOfMemory,
    /// The size that was last decided on could not take over.
    Undone(Size),
}

pub struct Situation<'a> {
    pub now: Timestamp,
    /// The one in force.
    pub size: &'a Size,
    /// From SIZE to MAX SIZE.
    pub steps: &'a [Size],
    pub period: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub size: Size,
    pub is_growth: bool,
    pub evidence: String,
}

#[derive(Clone, Default)]
pub struct Sizing {
    last: Option<(Timestamp, Reading)>,
    open: Slice,
    /// Newest first, since the last decision.
    slices: VecDeque<Slice>,
    /// How often the wait before a shrink has been doubled.
    doublings: u32,
    shrunk_at: Option<Timestamp>,
    /// It does not try again before this, once even the largest size has failed.
    rests_until: Timestamp,
    /// The bytes that each size is known to have held in comfort, with its scratch disk.
    known_to_hold: HashMap<String, u64>,
}

#[derive(Clone, Copy, Default)]
struct Slice {
    seconds: f64,
    /// Of cores, of memory and of disk, each times the seconds for which it was used.
    sums: [f64; 3],
    peak_bytes: u64,
    /// At its end.
    lag: Duration,
    has_hydrated: bool,
}

impl Slice {
    fn add(&mut self, reading: Reading, seconds: f64) {
        let amounts = [reading.cores, reading.memory_bytes as f64, reading.disk_bytes as f64];
        self.sums.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount * seconds);
        self.seconds += seconds;
        self.peak_bytes = self.peak_bytes.max(reading.memory_bytes.saturating_add(reading.disk_bytes));
        self.lag = reading.lag;
        self.has_hydrated |= reading.is_hydrating;
    }

    fn means(&self) -> [f64; 3] {
        self.sums.map(|sum| sum / self.seconds)
    }
}

/// How often a cluster should be read, at least.
pub fn slice_length(period: Duration) -> Duration {
    (period / SLICES_IN_A_PERIOD).max(MIN_SLICE)
}

fn total_disk_bytes(size: &Size) -> u64 {
    size.disk_bytes.saturating_mul(size.processes as u64)
}

impl Situation<'_> {
    /// The smallest step that has more of something than `size` has.
    fn step_above(&self, size: &Size, amount: fn(&Size) -> u64) -> Option<&Size> {
        self.steps.iter().find(|step| size.is_within(step) && amount(step) > amount(size))
    }

    fn after(&self, length: Duration) -> Timestamp {
        Timestamp(self.now.0.saturating_add(length.as_millis() as u64))
    }

    fn is_late(&self, slice: &Slice) -> bool {
        slice.lag >= slice_length(self.period).max(MIN_LAG)
    }
}

impl Sizing {
    pub fn handle(&mut self, event: Event, at: &Situation) -> Option<Decision> {
        let decision = match event {
            Event::Reading(reading) => {
                let is_news = self.take(reading, at);
                is_news.then(|| self.relief(at).or_else(|| self.saving(at))).flatten()
            }
            Event::OutOfMemory => {
                self.interrupt();
                self.known_to_hold.remove(&at.size.name);
                let evidence = format!("a replica ran out of its {} of memory", wording::bytes(at.size.memory_bytes));
                growth(at.step_above(at.size, Size::total_memory_bytes), evidence)
            }
            Event::Undone(tried) if tried.is_within(at.size) => {
                self.known_to_hold.remove(&tried.name);
                (self.doublings, self.shrunk_at) = (MAX_DOUBLINGS.min(self.doublings + 1), None);
                None
            }
            Event::Undone(tried) => {
                let larger = at.step_above(&tried, Size::total_memory_bytes);
                if larger.is_none() {
                    self.rests_until = at.after(at.period * REGRET_PERIODS);
                }
                growth(larger, format!("the replicas of size '{}' could not take over", tried.name))
            }
        };
        let decision = decision.filter(|it| !it.is_growth || at.now >= self.rests_until)?;
        self.interrupt();
        if !decision.is_growth {
            self.shrunk_at = Some(at.now);
        } else if let Some(shrunk) = self.shrunk_at.take() {
            let is_regretted = Duration::from_millis(at.now.0.saturating_sub(shrunk.0)) < at.period * REGRET_PERIODS;
            self.doublings =
                if is_regretted { MAX_DOUBLINGS.min(self.doublings + 1) } else { self.doublings.saturating_sub(1) };
        }
        Some(decision)
    }

    /// What was read so far no longer tells of the cluster: it is being resized, or has no replica.
    pub fn interrupt(&mut self) {
        (self.last, self.open) = Default::default();
        self.slices.clear();
    }

    /// Returns whether a slice has ended.
    fn take(&mut self, reading: Reading, at: &Situation) -> bool {
        if let Some((then, earlier)) = self.last.replace((at.now, reading)) {
            self.open.add(earlier, at.now.0.saturating_sub(then.0) as f64 / 1000.0);
        }
        if self.open.seconds < slice_length(at.period).as_secs_f64() {
            return false;
        }
        self.slices.push_front(std::mem::take(&mut self.open));
        self.slices.truncate(self.quiet_slices());
        true
    }

    fn quiet_slices(&self) -> usize {
        (SLICES_IN_A_PERIOD << self.doublings) as usize
    }

    /// A larger size, if this one is too full or too slow.
    fn relief(&mut self, at: &Situation) -> Option<Decision> {
        let newest = Vec::from_iter(self.slices.iter().take(FULL_SLICES));
        let [later, .., earlier] = *newest.get(..FULL_SLICES)? else { return None };
        let [cores, memory, disk] =
            std::array::from_fn(|place| newest.iter().map(|it| it.means()[place]).fold(f64::MAX, f64::min));
        let lasted = wording::span(Duration::from_secs_f64(newest.iter().map(|slice| slice.seconds).sum()));
        let above = |what: &str, used: f64, amount: fn(&Size) -> u64| {
            let share = Some(used / amount(at.size) as f64).filter(|share| *share > TOO_FULL)?;
            growth(
                at.step_above(at.size, amount),
                format!("{what} stayed at {:.0}% or more for {lasted}", 100.0 * share),
            )
        };
        let for_room =
            above("memory", memory, Size::total_memory_bytes).or_else(|| above("disk", disk, total_disk_bytes));
        if for_room.is_some() {
            self.known_to_hold.remove(&at.size.name);
            return for_room;
        }
        // Catching up takes all the CPU too, and shows that the size is enough.
        if newest.iter().any(|slice| slice.has_hydrated) || later.lag + MIN_LAG < earlier.lag {
            return None;
        }
        let falls_behind = at.is_late(earlier) && later.lag > earlier.lag && cores >= BUSY_CORES;
        let for_work = above("CPU", cores, Size::total_cores).or_else(|| {
            let evidence = format!("it fell further behind, to {}", wording::span(later.lag));
            growth(at.step_above(at.size, Size::total_cores).filter(|_| falls_behind), evidence)
        })?;
        self.known_to_hold.insert(at.size.name.clone(), later.peak_bytes);
        Some(for_work)
    }

    /// The smallest size that would have had room all through the wait.
    fn saving(&self, at: &Situation) -> Option<Decision> {
        if self.slices.len() < self.quiet_slices() || self.slices.iter().any(|it| it.has_hydrated || at.is_late(it)) {
            return None;
        }
        let cores = self.slices.iter().map(|slice| slice.means()[0]).fold(0.0, f64::max);
        let bytes = self.slices.iter().map(|slice| slice.peak_bytes).max()?;
        let has_room = |size: &Size| {
            // A larger process takes a little more for the same rows.
            let has_held = self.known_to_hold.get(&size.name).is_some_and(|known| bytes <= known + known / 10);
            cores <= ROOMY * size.total_cores() as f64
                && (has_held || bytes as f64 <= ROOMY * size.total_memory_bytes() as f64)
        };
        let size = at.steps.iter().find(|step| step.is_within(at.size) && *step != at.size && has_room(step))?;
        let waited = wording::span(Duration::from_secs_f64(self.slices.iter().map(|slice| slice.seconds).sum()));
        let evidence = format!("for {waited} it needed at most {cores:.2} cores and {}", wording::bytes(bytes));
        Some(Decision { size: size.clone(), is_growth: false, evidence })
    }
}

fn growth(size: Option<&Size>, evidence: String) -> Option<Decision> {
    size.map(|size| Decision { size: size.clone(), is_growth: true, evidence })
}
