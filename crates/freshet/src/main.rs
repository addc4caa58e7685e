//! The command line.

mod access;
mod console;
mod demo;
mod maintain;
mod serve;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use freshet_compute::memory;
use freshet_value::Result;

#[global_allocator]
static ALLOCATOR: memory::Allocator = memory::Allocator;

/// A streaming SQL database that speaks PostgreSQL's protocol.
#[derive(Parser)]
#[command(name = "freshet", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the database
    Serve(serve::Arguments),
    /// Runs a throwaway database with a live shop on three clusters
    Demo(serve::Addresses),
    /// Upgrades a store without serving it, or lists what an upgrade would do
    Migrate(maintain::Migrate),
    /// Copies a consistent store, whether or not a server is running on it
    Backup(maintain::Backup),
    /// Runs one replica; the server starts these itself
    #[command(hide = true)]
    Replica,
}

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    if let Err(error) = memory::release_in_background() {
        tracing::warn!(%error, "freed memory will be slow to leave this process");
    }
    let result = match command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Demo(addresses) => demo::run(addresses),
        Command::Migrate(arguments) => maintain::migrate(arguments),
        Command::Backup(arguments) => maintain::backup(arguments),
        Command::Replica => replica(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {}", error.message);
    for (label, text) in [("detail", &error.detail), ("context", &error.context), ("hint", &error.hint)] {
        text.iter().for_each(|text| eprintln!("{label}: {text}"));
    }
    ExitCode::FAILURE
}

fn replica() -> Result<()> {
    if std::io::stdin().is_terminal() {
        return Err(freshet_value::Error::unsupported("starting a replica by hand"));
    }
    // A replica ends when its server's connection does, but a stopped process would not notice.
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))
        .map_err(std::io::Error::from)?;
    freshet_compute::run_replica()
}
