//! A short run of each trial.

use clap::Parser;
use freshet_trials::check::{self, Kind};
use freshet_trials::{load, soak};

fn options<T: Parser>(flags: &str) -> T {
    T::parse_from(["trial"].into_iter().chain(flags.split(' ')))
}

#[test]
fn a_short_soak_finds_nothing() {
    let history = soak::record(&options("--faults 25 --seconds 5"));
    let found: Vec<_> = check::violations(&history).iter().map(ToString::to_string).collect();
    assert!(found.is_empty() && history.progress[soak::RESTORING] > 0, "{history}\n{}", found.join("\n"));
}

#[test]
fn a_soak_finds_a_stale_read_and_a_lost_write_that_really_happen() {
    let history = soak::record(&options("--faults 0 --sabotage stale-read --sabotage old-data"));
    let found = check::violations(&history);
    let kinds: Vec<_> = found.iter().map(|violation| violation.kind).collect();
    assert_eq!(kinds, [Kind::LostWrite, Kind::LostWrite, Kind::StaleRead], "{found:#?}");
}

#[test]
fn a_short_load_leaks_no_files_or_threads() {
    let report = load::run(&options("--seconds 12 --subscribers 40 --stalled 4 --rate 50"));
    assert_eq!(report.problems(), [""; 0], "{report}");
}

#[test]
fn a_short_stream_of_events_expires_under_a_right_view() {
    let report = load::events::run(&options("--seconds 6 --rate 500 --retention 2"));
    assert_eq!(report.problems(), [""; 0], "{report}");
}
