//! `freshet migrate` and `freshet backup`.

use std::path::PathBuf;

use freshet_value::Result;

use crate::serve::{DEFAULT_DATA_DIRECTORY, DEFAULT_ZONES, allow_more_files};

#[derive(clap::Args)]
pub struct Migrate {
    /// Where the data is kept
    #[arg(long, value_name = "DIR", env = "FRESHET_DATA_DIR", default_value = DEFAULT_DATA_DIRECTORY)]
    data_dir: PathBuf,
    /// Lists the pending rungs and changes nothing; works while a server runs
    #[arg(long)]
    dry_run: bool,
    /// Stops after this rung
    #[arg(long, value_name = "N", conflicts_with = "dry_run")]
    last_rung: Option<u32>,
    /// The zones of any replicas that a rung creates
    #[arg(long, value_name = "ZONE,...", value_delimiter = ',', default_values = DEFAULT_ZONES)]
    availability_zones: Vec<String>,
}

#[derive(clap::Args)]
pub struct Backup {
    /// Where the data is kept
    #[arg(long, value_name = "DIR", env = "FRESHET_DATA_DIR", default_value = DEFAULT_DATA_DIRECTORY)]
    data_dir: PathBuf,
    /// A new or empty directory, which `freshet serve --data-dir` can then serve
    destination: PathBuf,
}

pub fn migrate(Migrate { data_dir, dry_run, last_rung, availability_zones }: Migrate) -> Result<()> {
    allow_more_files();
    // This also refuses a mistyped path, where an upgrade would create a store.
    let mut pending = freshet_server::pending_rungs(&data_dir)?;
    if !dry_run {
        let climbed = freshet_server::migrate(&data_dir, &availability_zones, last_rung)?;
        climbed.iter().for_each(|rung| println!("climbed {rung}"));
        pending = freshet_server::pending_rungs(&data_dir)?;
    }
    pending.iter().for_each(|rung| println!("pending {rung}"));
    if pending.is_empty() {
        println!("the store is up to date");
    }
    Ok(())
}

pub fn backup(Backup { data_dir, destination }: Backup) -> Result<()> {
    allow_more_files();
    let bytes = freshet_server::backup(&data_dir, &destination)?;
    println!("copied {:.1} MB to {}", bytes as f64 / 1e6, destination.display());
    Ok(())
}
