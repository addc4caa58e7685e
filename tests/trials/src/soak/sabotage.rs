//! Real ways to break a promise, which show that a soak would notice.

use std::fs;
use std::process::Command;

use fastrand::Rng;
use tempfile::TempDir;

use super::appender::{Appender, BY_KEY, BY_VIEW, Shelf};
use super::faults::Rig;
use super::stage::Stage;

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum Sabotage {
    /// Read a stopped cluster's view under `serializable` isolation
    StaleRead,
    /// Start the server from an older copy of its data directory
    OldData,
}

impl Sabotage {
    pub(super) fn commit(self, stage: &Stage, rig: &mut Rig) {
        let mut client = Appender::new(stage, Rng::with_seed(0));
        let key = client.key(Shelf::Busy);
        match self {
            Self::StaleRead => {
                client.read_alone(&BY_VIEW, Some(key));
                rig.objects.replicate("transform", 0);
                client.append_alone(key);
                client.link.query("SET transaction_isolation = serializable").unwrap();
                client.read_alone(&BY_VIEW, Some(key));
                rig.objects.replicate("transform", 1);
            }
            Self::OldData => {
                let (data, home) = (rig.server.data_directory(), TempDir::new().unwrap());
                let copy = home.path().join("data");
                rig.restart_server(|server| {
                    server.stop();
                    assert!(Command::new("cp").arg("-a").args([&data, &copy]).status().unwrap().success());
                });
                client.append_alone(key);
                client.read_alone(&BY_KEY, Some(key));
                rig.restart_server(|server| {
                    server.stop();
                    fs::remove_dir_all(&data).and_then(|()| fs::rename(&copy, &data)).unwrap();
                });
            }
        }
    }
}
