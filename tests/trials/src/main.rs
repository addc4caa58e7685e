//! Runs one trial, prints its figures, and fails if it found anything wrong.

use std::process::ExitCode;

use clap::Parser;
use freshet_trials::{check, load, soak};

/// Long runs against the server that FRESHET_BIN names, or else the one beside this program.
#[derive(Parser)]
enum Trial {
    /// Records what clients see while things are killed, frozen, resized and dropped, and checks it
    Soak(soak::Options),
    /// Keeps a full server busy, and checks that its memory, disk, files and threads level off
    Load(load::Options),
    /// Streams events into a table whose rows expire, under a view of the latest, and checks the same
    Events(load::events::Options),
}

const MAX_SHOWN: usize = 20;

fn judge(report: &load::Report) -> Vec<String> {
    println!("{report}");
    report.problems()
}

fn main() -> ExitCode {
    let problems: Vec<String> = match Trial::parse() {
        Trial::Soak(options) => {
            let history = soak::record(&options);
            println!("{history}");
            check::violations(&history).iter().map(ToString::to_string).collect()
        }
        Trial::Load(options) => judge(&load::run(&options)),
        Trial::Events(options) => judge(&load::events::run(&options)),
    };
    problems.iter().take(MAX_SHOWN).for_each(|problem| println!("{problem}"));
    println!("{} violations", problems.len());
    if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
