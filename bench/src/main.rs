//! Runs Freshet beside its peers, checks that their answers agree, and prints the ratios as a Markdown table.
//!
//! `docs/performance.md` gives the method. A wrong answer is a panic; a missed goal is only a mark in the table.

mod benchmarks;
mod differential;
mod digest;
mod figure;
mod measure;
mod nexmark;
mod plot;
mod process;
mod servers;
mod shop;
mod tpch;

use std::panic::catch_unwind;
use std::process::ExitCode;

use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::benchmarks::BENCHMARKS;
use crate::measure::{Effort, seconds};

/// The server's allocator, so that the dataflow that runs in this process has the same.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs Freshet beside its peers, checks that their answers agree, and prints the ratios.
#[derive(Parser)]
struct Arguments {
    /// The benchmarks to run; all of them if none is named
    #[arg(value_parser = names())]
    names: Vec<String>,
    /// Use tiny data: the answers are checked, but the figures mean nothing
    #[arg(long)]
    quick: bool,
    /// Run nothing: draw the results on standard input as an SVG image, on standard output
    #[arg(long, exclusive = true)]
    plot: bool,
}

fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(BENCHMARKS.iter().map(|it| PossibleValue::new(it.name).help(it.about)))
}

fn main() -> ExitCode {
    let Arguments { names, quick, plot } = Arguments::parse();
    if plot {
        let results = std::io::read_to_string(std::io::stdin()).expect("the results are text");
        print!("{}", plot::draw(&results).expect("a string takes any text"));
        return ExitCode::SUCCESS;
    }
    let effort = if quick { Effort::Quick } else { Effort::Full };
    let mut code = ExitCode::SUCCESS;
    println!("{}\n\n{}", process::machine(), figure::HEADER);
    for benchmark in BENCHMARKS.iter().filter(|it| names.is_empty() || names.iter().any(|name| name == it.name)) {
        let took = seconds(|| match catch_unwind(|| (benchmark.run)(effort)) {
            Ok(figures) => figures.iter().for_each(|figure| println!("| `{}` {figure}", benchmark.name)),
            Err(_) => code = ExitCode::FAILURE,
        });
        eprintln!("{} took {took:.0} s", benchmark.name);
    }
    code
}
