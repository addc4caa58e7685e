//! Torn writes are dropped, damage is reported, and failures stop writes without losing any.

use std::fs;
use std::path::{Path, PathBuf};

use freshet_store::{BlobStore, Limits, Store};
use freshet_value::{Error, SqlState, Timestamp};
use tempfile::TempDir;

use crate::fixture::*;

/// A crashed store that has rows `0..count` in its log, one entry each. Returns the log's segments too.
fn crashed_after(count: u32) -> (TempDir, Vec<PathBuf>) {
    let (directory, store) = new_store(manual_limits());
    (0..count).for_each(|number| write(&store, TABLE, number.into(), &numbered([number], 1)).unwrap());
    let segments = files(&directory.path().join("log"));
    (directory, segments)
}

fn reopen(directory: &TempDir) -> Result<Store, Error> {
    Store::open_with(directory.path(), manual_limits())
}

fn flip(path: &Path, offset: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[offset] ^= 0x10;
    fs::write(path, bytes).unwrap();
}

fn offset_of(path: &Path, text: &str) -> usize {
    fs::read(path).unwrap().windows(text.len()).position(|window| window == text.as_bytes()).unwrap()
}

#[track_caller]
fn assert_damaged<T>(result: Result<T, Error>, path: &Path) {
    let error = result.err().expect("damage went unnoticed");
    assert_eq!(error.code, SqlState::DATA_CORRUPTED, "{error}");
    assert!(error.message.contains(path.to_str().unwrap()), "{error}");
}

#[test]
fn a_torn_tail_is_dropped_and_the_log_goes_on() {
    for (kept, is_cut) in [(0, true), (0, false), (2, true), (2, false)] {
        let (directory, segments) = crashed_after(kept + 1);
        let torn_at = offset_of(&segments[0], &format!("row {kept}"));
        let mut bytes = fs::read(&segments[0]).unwrap();
        bytes[torn_at..].fill(0);
        bytes.truncate(if is_cut { torn_at } else { usize::MAX });
        fs::write(&segments[0], bytes).unwrap();

        let store = reopen(&directory).unwrap();
        assert_eq!(contents(&store, TABLE), numbered(0..kept, 1));
        write(&store, TABLE, 9, &numbered([9], 1)).unwrap();
        drop(store);
        assert_eq!(contents(&reopen(&directory).unwrap(), TABLE), numbered((0..kept).chain([9]), 1));
    }
}

#[test]
fn any_damage_to_an_entry_is_an_error() {
    let (directory, segments) = crashed_after(3);
    for offset in 0..offset_of(&segments[0], "row 2") + 5 {
        flip(&segments[0], offset);
        assert_damaged(reopen(&directory), &segments[0]);
        flip(&segments[0], offset);
    }
    assert_eq!(contents(&reopen(&directory).unwrap(), TABLE), numbered(0..3, 1));
}

#[test]
fn a_gap_between_segments_is_an_error() {
    let (directory, segments) = crashed_after(60);
    assert!(segments.len() >= 3);
    for lost in [1, 0] {
        fs::remove_file(&segments[lost]).unwrap();
        assert_damaged(reopen(&directory), &directory.path().join("log"));
    }
}

#[test]
fn a_failed_recovery_deletes_no_blob() {
    let (directory, store) = new_store(manual_limits());
    write(&store, TABLE, 1, &numbered(0..50, 1)).unwrap();
    (50..52).for_each(|number| write(&store, TABLE, 1, &numbered([number], 1)).unwrap());
    drop(store);
    let segment = &files(&directory.path().join("log"))[0];
    let offset = offset_of(segment, "row 50");
    flip(segment, offset);
    assert_damaged(reopen(&directory), segment);
    flip(segment, offset);
    assert_eq!(contents(&reopen(&directory).unwrap(), TABLE), numbered(0..52, 1));
}

#[test]
fn no_flipped_byte_of_a_blob_is_served() {
    let (directory, store) = new_store(manual_limits());
    write(&store, TABLE, 1, &numbered(0..30, 1)).unwrap();
    let [blob] = &blob_files(&directory)[..] else { panic!("expected one blob") };
    let read_afresh = || read(&store.snapshot(TABLE), &BlobStore::open(store.blobs().location(), "reader")?);
    let bytes = fs::read(blob).unwrap();
    for offset in 0..bytes.len() {
        flip(blob, offset);
        assert_damaged(read_afresh(), blob);
        flip(blob, offset);
    }
    assert_eq!(read_afresh().unwrap(), numbered(0..30, 1));
    fs::write(blob, &bytes[..bytes.len() - 1]).unwrap();
    assert_damaged(read_afresh(), blob);
    fs::remove_file(blob).unwrap();
    assert_damaged(read_afresh(), blob);
}

#[test]
fn a_damaged_or_missing_manifest_is_an_error() {
    let (directory, _) = crashed_after(1);
    let manifest = directory.path().join("blobs/manifest");
    flip(&manifest, 1);
    assert_damaged(reopen(&directory), &manifest);
    fs::remove_file(&manifest).unwrap();
    assert_damaged(reopen(&directory), &manifest);
}

#[test]
fn writes_go_on_after_a_failed_append() {
    let (directory, store) = new_store(manual_limits());
    write(&store, TABLE, 1, &numbered([1], 1)).unwrap();
    store.checkpoint().unwrap();
    let log = directory.path().join("log");
    fs::remove_dir(&log).unwrap();
    assert_eq!(write(&store, TABLE, 2, &numbered([2], 1)).unwrap_err().code, SqlState::IO_ERROR);
    fs::create_dir(&log).unwrap();
    write(&store, TABLE, 3, &numbered([3], 1)).unwrap();
    drop(store);
    assert_eq!(contents(&reopen(&directory).unwrap(), TABLE), numbered([1, 3], 1));
}

#[test]
fn time_does_not_go_back() {
    let (directory, store) = new_store(manual_limits());
    write(&store, TABLE, 5, &Rows::new()).unwrap();
    assert!(write(&store, TABLE, 4, &numbered([1], 1)).is_err());
    write(&store, TABLE, 5, &numbered([2], 1)).unwrap();
    store.append_derived(TABLE, vec![sort(store.blobs(), &numbered([3], 1))[0].at(Timestamp(8))], Timestamp(8));
    store.close().unwrap();
    assert_eq!(reopen(&directory).unwrap().last_time(), Timestamp(8));
}

#[test]
fn failing_checkpoints_refuse_writers_until_one_succeeds() {
    let (directory, store) = new_store(Limits { small_result_bytes: 4000, ..tiny_limits() });
    let (blobs, away) = (directory.path().join("blobs"), directory.path().join("away"));
    fs::rename(&blobs, &away).unwrap();
    (0..4).for_each(|batch| write(&store, TABLE, 1, &numbered(batch * 50..batch * 50 + 50, 1)).unwrap());
    assert_eq!(store.wait_for_room(|| Ok(())).unwrap_err().code, SqlState::IO_ERROR);
    fs::rename(&away, &blobs).unwrap();
    eventually("there is room again", || store.wait_for_room(|| Ok(())).is_ok());
    drop(store);
    assert_eq!(contents(&reopen(&directory).unwrap(), TABLE), numbered(0..200, 1));
}
