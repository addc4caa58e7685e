//! Disk and memory follow live data, and nothing that is in use is deleted.

use std::time::Duration;

use freshet_store::{BlobStore, Limits, Run, Store};
use freshet_value::{Id, KeyRange, Timestamp};

use crate::fixture::*;

#[test]
fn history_waits_on_disk_and_goes_once_since_allows() {
    let (directory, store) = new_store(tiny_limits());
    let version = |time: u32, diff| numbered(time * 10..time * 10 + 10, diff);
    write(&store, TABLE, 0, &version(0, 1)).unwrap();
    for time in 1..=100 {
        store.wait_for_room(|| Ok(())).unwrap();
        let memory: usize = store.snapshot(TABLE).runs.iter().filter(|run| !run.is_blob()).map(Run::bytes).sum();
        assert!(memory < tiny_limits().memory_bytes);
        write(&store, TABLE, time.into(), &[version(time - 1, -1), version(time, 1)].concat()).unwrap();
    }
    let early = store.snapshot(TABLE).read_at(store.blobs(), Timestamp(7), &KeyRange::all()).unwrap();
    assert_eq!(drain(early).unwrap(), version(7, 1));

    store.allow_compaction(TABLE, Timestamp(99));
    let bytes_on_disk =
        || blob_files(&directory).iter().flat_map(|path| path.metadata()).map(|file| file.len()).sum::<u64>();
    eventually("history is merged away", || store.snapshot(TABLE).len() <= 30 && bytes_on_disk() < 1000);
    eventually("the log is truncated", || files(&directory.path().join("log")).is_empty());
    assert_eq!(contents(&store, TABLE), version(100, 1));
}

#[test]
fn deleting_every_row_frees_every_blob() {
    let (directory, store) = new_store(tiny_limits());
    write(&store, TABLE, 1, &numbered(0..500, 1)).unwrap();
    write(&store, TABLE, 2, &numbered(0..500, -1)).unwrap();
    store.allow_compaction(TABLE, Timestamp(2));
    eventually("the blobs are gone", || blob_files(&directory).is_empty());
    assert!(store.snapshot(TABLE).is_empty());
}

#[test]
fn a_reader_outlives_a_drop() {
    let (directory, store) = new_store(manual_limits());
    write(&store, TABLE, 1, &numbered(0..50, 1)).unwrap();
    let cursor = store.snapshot(TABLE).read_at(store.blobs(), Timestamp(1), &KeyRange::all()).unwrap();
    drop_collection(&store, TABLE, 2);
    store.checkpoint().unwrap();
    assert_eq!(drain(cursor).unwrap(), numbered(0..50, 1));
    eventually("the blob is gone", || blob_files(&directory).is_empty());
}

#[test]
fn derived_output_does_not_resurrect_a_collection() {
    let (directory, store) = new_store(manual_limits());
    drop_collection(&store, TABLE, 1);
    store.allow_compaction(Id::User(2), Timestamp(1));
    store.append_derived(TABLE, sort(store.blobs(), &numbered(0..50, 1)), Timestamp::MIN);
    assert_eq!(store.collections(), []);
    eventually("the blob is gone", || blob_files(&directory).is_empty());
}

#[test]
fn a_crash_keeps_derived_output_up_to_the_last_checkpoint() {
    let (directory, store) = new_store(manual_limits());
    store.append_derived(TABLE, sort(store.blobs(), &numbered(0..50, 1)), Timestamp::MIN);
    store.checkpoint().unwrap();
    store.append_derived(TABLE, sort(store.blobs(), &numbered(50..100, 1)), Timestamp::MIN);
    assert_eq!(contents(&store, TABLE), numbered(0..100, 1));
    sort(store.blobs(), &numbered(0..50, 1)).iter().for_each(Run::hand_over);
    drop(store);
    let store = Store::open(directory.path()).unwrap();
    assert_eq!(contents(&store, TABLE), numbered(0..50, 1));
    assert_eq!(blob_files(&directory).len(), 1);
}

#[test]
fn only_a_dead_writers_unadopted_blobs_are_orphans() {
    let (directory, store) = new_store(manual_limits());
    let from_replica = |name| {
        let blobs = BlobStore::open_with(store.blobs().location(), name, tiny_limits()).unwrap();
        let run = sort(&blobs, &numbered(0..50, 1)).remove(0);
        run.hand_over();
        sent(&run)
    };
    let (adopted, orphan, other) = (from_replica("r1"), from_replica("r1"), from_replica("r10"));
    store.append_derived(TABLE, vec![store.adopt(adopted).unwrap()], Timestamp::MIN);
    store.remove_orphans("r1").unwrap();
    assert!(store.adopt(orphan).is_err());
    assert_eq!(blob_files(&directory).len(), 2);
    drop(store.adopt(other).unwrap());
    assert_eq!(blob_files(&directory).len(), 1);
    assert_eq!(contents(&store, TABLE), numbered(0..50, 1));
}

#[test]
fn tiny_collections_need_no_blobs() {
    let (directory, store) = new_store(Limits { checkpoint_delay: Duration::from_secs(3600), ..Limits::default() });
    (0..1000).for_each(|number| {
        store.append_derived(Id::User(number.into()), sort(store.blobs(), &numbered([number], 1)), Timestamp::MIN)
    });
    store.close().unwrap();
    assert_eq!(blob_files(&directory).len(), 0);
    let store = Store::open(directory.path()).unwrap();
    assert_eq!(store.collections().len(), 1000);
    assert_eq!(contents(&store, Id::User(999)), numbered([999], 1));
}
