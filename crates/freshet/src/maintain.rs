//! `freshet migrate`, `freshet backup` and `freshet check`.

use std::path::PathBuf;

use freshet_store::Location;
use freshet_value::Result;

use crate::logging;
use crate::serve::{DEFAULT_ZONES, allow_more_files};
use crate::storage::Storage;

#[derive(clap::Args)]
pub struct Migrate {
    #[command(flatten)]
    storage: Storage,
    /// Lists the pending migrations and changes nothing; works while a server runs
    #[arg(long)]
    dry_run: bool,
    /// Stops after this migration
    #[arg(long, alias = "last-rung", value_name = "N", conflicts_with = "dry_run")]
    last_migration: Option<u32>,
    /// The zones of any replicas that a migration creates
    #[arg(long, value_name = "ZONE,...", value_delimiter = ',', default_values = DEFAULT_ZONES)]
    availability_zones: Vec<String>,
}

#[derive(clap::Args)]
pub struct Backup {
    #[command(flatten)]
    storage: Storage,
    /// A new or empty directory, which `freshet serve --data-dir` can then serve. Without it, the store in
    /// --data-dir is copied to --blob-url and --metadata-url
    #[arg(required_unless_present = "blob_url")]
    destination: Option<PathBuf>,
}

pub fn migrate(Migrate { storage, dry_run, last_migration, availability_zones }: Migrate) -> Result<()> {
    allow_more_files();
    let location = storage.location()?;
    // This also refuses a mistyped path, where an upgrade would create a store.
    let mut pending = freshet_coordinator::pending_migrations(&location)?;
    if !dry_run {
        let applied = freshet_coordinator::migrate(&location, &availability_zones, last_migration)?;
        applied.iter().for_each(|migration| println!("applied {migration}"));
        pending = freshet_coordinator::pending_migrations(&location)?;
    }
    pending.iter().for_each(|migration| println!("pending {migration}"));
    if pending.is_empty() {
        println!("the store is up to date");
    }
    Ok(())
}

pub fn backup(Backup { storage, destination }: Backup) -> Result<()> {
    allow_more_files();
    let named = storage.location()?;
    let (source, copy, name) = match destination {
        Some(path) => (named, Location::directory(&path)?, path.display().to_string()),
        None => (Location::directory(&storage.data_dir)?, named, "the shared store".into()),
    };
    println!("copied {} to {name}", megabytes(freshet_catalog::backup::backup(&source, &copy)?));
    Ok(())
}

pub fn check(storage: &Storage) -> Result<()> {
    allow_more_files();
    let (bytes, mut damage) = freshet_catalog::backup::check(&storage.location()?)?;
    let last = damage.pop();
    damage.iter().for_each(logging::print_error);
    last.map_or(Ok(()), Err).map(|()| println!("checked {}: no damage found", megabytes(bytes)))
}

fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
