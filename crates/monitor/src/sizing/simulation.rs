//! The policy on simulated weeks of load, beside fixed sizes. `--nocapture` prints the figures of docs/clusters.md.

use std::f64::consts::PI;
use std::time::Duration;

use freshet_cluster::Size;
use freshet_value::Timestamp;

use super::{Decision, Event, Reading, Situation, Sizing};

const WEEKS: u64 = 4;
const TICK_SECONDS: u64 = 15;
/// Both sizes are billed meanwhile, and the old one does the work.
const RESIZE_SECONDS: u64 = 180;
const PERIOD: Duration = Duration::from_secs(600);
const GIB: f64 = (1u64 << 30) as f64;

/// The cores and the GiB that are wanted, so many hours after a Monday's midnight.
type Load = fn(f64) -> (f64, f64);

fn office_hours(hours: f64) -> (f64, f64) {
    let daylight = (PI * (hours % 24.0 - 7.0) / 12.0).sin().max(0.0);
    (0.3 + daylight * if hours % 168.0 < 120.0 { 4.7 } else { 0.7 }, 2.0)
}

fn nightly_batch(hours: f64) -> (f64, f64) {
    if (2.0..3.5).contains(&(hours % 24.0)) { (5.0, 10.0) } else { (0.3, 1.5) }
}

fn bursts(hours: f64) -> (f64, f64) {
    (if hours % 0.5 < 5.0 / 60.0 { 1.4 } else { 0.2 }, 1.0)
}

fn at_the_edge(_: f64) -> (f64, f64) {
    (0.78, 1.0)
}

fn growing_state(hours: f64) -> (f64, f64) {
    (0.4, 1.0 + 5.0 * hours / 168.0)
}

/// Each figure is for a week.
#[derive(Default)]
struct Outcome {
    credits: f64,
    hours_over: f64,
    resizes: f64,
}

fn simulate(load: Load, min: &str, max: &str) -> Outcome {
    let (mut size, mut random) = (Size::parse(min).unwrap(), fastrand::Rng::with_seed(7));
    let (steps, mut sizing) = (size.steps_to(&Size::parse(max).unwrap()), Sizing::default());
    let (mut outcome, mut pending, mut backlog) = (Outcome::default(), None::<(u64, Size)>, 0.0);
    let (tick, weekly_hours) = (TICK_SECONDS as f64, TICK_SECONDS as f64 / 3600.0 / WEEKS as f64);
    for second in (0..WEEKS * 7 * 86_400).step_by(TICK_SECONDS as usize) {
        size = pending.take_if(|(ready, _)| *ready <= second).map_or(size, |(_, size)| size);
        let (mean, gib) = load(second as f64 / 3600.0);
        let (wanted, memory_bytes) = (mean * (0.75 + 0.5 * random.f64()), (gib * GIB) as u64);
        let cores = f64::min(size.cores as f64, wanted + backlog / tick);
        backlog += (wanted - cores) * tick;
        let is_over = mean > 0.8 * size.cores as f64 || gib * GIB > 0.8 * size.memory_bytes as f64;
        outcome.hours_over += if is_over { weekly_hours } else { 0.0 };
        let billed = pending.iter().map(|(_, size)| size).chain([&size]).map(Size::centicredits_per_hour);
        outcome.credits += billed.sum::<u64>() as f64 / 100.0 * weekly_hours;
        if pending.is_some() {
            continue;
        }
        let lag = Duration::from_secs_f64((backlog / mean).max(0.0));
        let reading = Event::Reading(Reading { cores, memory_bytes, lag, ..Reading::default() });
        let event = if memory_bytes > size.memory_bytes { Event::OutOfMemory } else { reading };
        let at = Situation { now: Timestamp(second * 1000), size: &size, steps: &steps, period: PERIOD };
        pending = sizing.handle(event, &at).map(|decision| (second + RESIZE_SECONDS, decision.size));
        outcome.resizes += if pending.is_some() { 1.0 / WEEKS as f64 } else { 0.0 };
    }
    outcome
}

#[test]
fn weeks_of_load_cost_less_than_the_size_of_their_peak_and_do_not_flap() {
    // Each with the fixed size that stays within the band, and the most of its credits and of resizes that may be taken.
    let loads: [(&str, Load, &str, f64, f64); 5] = [
        ("office hours", office_hours, "200cc", 0.5, 42.0),
        ("a nightly batch", nightly_batch, "200cc", 0.3, 42.0),
        ("a burst every half hour", bursts, "50cc", 1.05, 4.0),
        ("noise at the band's edge", at_the_edge, "50cc", 1.05, 1.0),
        ("growing state", growing_state, "200cc", 0.75, 1.0),
    ];
    for (name, load, peak, share, resizes) in loads {
        let (own, small, large) =
            (simulate(load, "25cc", "400cc"), simulate(load, "25cc", "25cc"), simulate(load, peak, peak));
        let [own_text, small_text, large_text] =
            [&own, &small, &large].map(|it| format!("{:.0}; {:.1} h", it.credits, it.hours_over));
        println!("| {name} | {own_text} | {:.1} | {small_text} | `{peak}`: {large_text} |", own.resizes);
        assert!(own.credits <= share * large.credits && own.resizes <= resizes && own.hours_over < 2.5, "{name}");
    }
}

/// A cluster of `size`, between 25cc and 200cc.
struct Trial {
    sizing: Sizing,
    size: Size,
    minute: u64,
}

impl Trial {
    fn at(size: &str) -> Self {
        Self { sizing: Sizing::default(), size: Size::parse(size).unwrap(), minute: 0 }
    }

    fn handle(&mut self, event: Event) -> Option<String> {
        let steps = Size::parse("25cc").unwrap().steps_to(&Size::parse("200cc").unwrap());
        let at = Situation { now: Timestamp(self.minute * 60_000), size: &self.size, steps: &steps, period: PERIOD };
        self.sizing.handle(event, &at).map(|Decision { size, evidence, .. }| format!("{}: {evidence}", size.name))
    }

    /// The first decision within a day of such readings.
    fn read(&mut self, reading: impl Fn(u64) -> Reading) -> Option<String> {
        (0..24 * 60).find_map(|minute| {
            self.minute += 1;
            self.handle(Event::Reading(reading(minute)))
        })
    }
}

#[test]
fn only_what_a_larger_size_would_cure_makes_it_grow() {
    let first = |reading: &dyn Fn(u64) -> Reading| Trial::at("25cc").read(reading);
    let late = |minute, cores| Reading { cores, lag: Duration::from_secs(60 * minute), ..Reading::default() };
    assert_eq!(first(&|minute| late(minute, 0.6)).unwrap(), "50cc: it fell further behind, to 3 minutes");
    assert_eq!(first(&|minute| late(minute, 0.1)), None);
    assert_eq!(first(&|minute| late(2000 - minute, 1.0)), None);
    assert_eq!(first(&|_| Reading { cores: 1.0, is_hydrating: true, ..Reading::default() }), None);
    assert_eq!(first(&|minute| Reading { cores: (minute % 2) as f64, ..Reading::default() }), None);
    let spilled = first(&|_| Reading { disk_bytes: 24 << 30, ..Reading::default() });
    assert_eq!(spilled.unwrap(), "50cc: disk stayed at 96% or more for 3 minutes");
    assert_eq!(Trial::at("200cc").handle(Event::OutOfMemory), None);
}

#[test]
fn a_size_that_fails_is_skipped_on_the_way_up_and_waited_for_on_the_way_down() {
    let (size, idle) = (|name| Size::parse(name).unwrap(), |_| Reading::default());
    let mut trial = Trial::at("25cc");
    assert!(trial.handle(Event::Undone(size("50cc"))).unwrap().starts_with("100cc"));
    assert_eq!(trial.handle(Event::Undone(size("200cc"))), None);
    assert_eq!(trial.handle(Event::OutOfMemory), None);

    let mut trial = Trial::at("100cc");
    assert_eq!(trial.read(idle).unwrap(), "25cc: for 10 minutes it needed at most 0.00 cores and 0 bytes");
    assert_eq!(trial.handle(Event::Undone(size("25cc"))), None);
    assert!(trial.read(idle).unwrap().starts_with("25cc: for 20 minutes"));
}

#[test]
fn a_cluster_that_had_spilled_returns_to_its_size() {
    let spilled = |cores| Reading { cores, memory_bytes: 2 << 30, disk_bytes: 5 << 30, ..Reading::default() };
    let mut trial = Trial::at("25cc");
    assert!(trial.read(|_| spilled(1.0)).unwrap().starts_with("50cc: CPU stayed at 100%"));
    trial.size = Size::parse("50cc").unwrap();
    assert!(trial.read(|_| spilled(0.1)).unwrap().starts_with("25cc"));
}
