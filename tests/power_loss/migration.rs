//! Power lost while a new store is made, or an old one is migrated.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use freshet_catalog::builtin;
use freshet_store::{Disk, Limits, Store};
use freshet_value::{Diff, Id, KeyRange, Timestamp, row};
use tempfile::TempDir;

use super::LOSSES;
use super::disk::{Contents, SimulatedDisk};
use super::workload::location;
use crate::upgrades::{STORED_VERSIONS, fixture, tar};

/// Gives the migrations applied, the ids of all objects, and the users' rows.
fn migrate(disk: &SimulatedDisk) -> Vec<(Id, Vec<u8>, Diff)> {
    freshet_coordinator::migrate(&location(disk), &["zone".into()], None).unwrap();
    let (store, mut found) = (Store::open_at(&location(disk), Limits::default()).unwrap(), Vec::new());
    let of_users = store.collections().into_iter().filter(|id| matches!(id, Id::User(_)));
    for id in of_users.chain([builtin::VERSION, builtin::RECORDS]) {
        let mut cursor = store.snapshot(id).read_at(store.blobs(), Timestamp::MAX, &KeyRange::all()).unwrap();
        while let Some((_, packed, count)) = cursor.next().unwrap() {
            let first = || format!("{:?}", row::iter(packed).next()).into_bytes();
            found.push((id, if matches!(id, Id::User(_)) { packed.to_vec() } else { first() }, count));
        }
    }
    found
}

fn cut_at_every_step(disk: &SimulatedDisk, losses_per_step: usize) -> Vec<(Id, Vec<u8>, Diff)> {
    let moments = Arc::new(Mutex::new(Vec::new()));
    let recording = moments.clone();
    disk.set_hook(move |contents, changes| {
        recording.lock().unwrap().extend(changes.then(|| contents.clone()));
        Ok(())
    });
    let (whole, mut random) = (migrate(disk), Rng::with_seed(1));
    for (step, contents) in moments.lock().unwrap().iter().enumerate() {
        for loss in random.choose_multiple(LOSSES, losses_per_step) {
            let recovered = migrate(&SimulatedDisk::new(contents.after_power_loss(loss, &mut random)));
            assert!(recovered == whole, "step {step}, {loss:?}");
        }
    }
    whole
}

fn copy(from: &Path, disk: &SimulatedDisk, to: &Path) {
    if from.is_dir() {
        disk.create_directory(to).unwrap();
        for name in fs::read_dir(from).unwrap().map(|entry| entry.unwrap().file_name()) {
            copy(&from.join(&name), disk, &to.join(&name));
        }
    } else {
        let file = disk.create(to).unwrap();
        file.write(&fs::read(from).unwrap(), 0).and_then(|()| file.sync()).unwrap();
    }
    disk.sync_directory(to.parent().unwrap()).unwrap();
}

#[test]
fn power_may_be_lost_while_a_store_is_made() {
    let whole = cut_at_every_step(&SimulatedDisk::new(Contents::default()), LOSSES.len());
    for collection in [builtin::VERSION, builtin::RECORDS] {
        assert!(whole.iter().filter(|(id, ..)| *id == collection).count() > 1);
    }
}

#[test]
fn power_may_be_lost_while_an_older_store_is_migrated() {
    for version in STORED_VERSIONS {
        let (unpacked, disk) = (TempDir::new().unwrap(), SimulatedDisk::new(Contents::default()));
        tar("--extract", &fixture(version), unpacked.path());
        copy(unpacked.path(), &disk, Path::new("/data"));
        assert!(cut_at_every_step(&disk, 1).iter().any(|(id, ..)| matches!(id, Id::User(_))));
    }
}
