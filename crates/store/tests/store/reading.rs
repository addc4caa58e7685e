//! Sorting, splitting and reading from another process's point of view.

use freshet_store::{BlobStore, Limits, Snapshot, Updates};
use freshet_value::{KeyRange, Timestamp};

use crate::fixture::*;

#[test]
fn updates_consolidate_and_survive_serialization() {
    let mut updates = Updates::new();
    for (key, row, time, diff) in [
        ("b", "x", 2, 1),
        ("", "z", u64::MAX, 1),
        ("b", "x", 1, 1),
        ("a", "y", 1, 1),
        ("b", "x", 2, 2),
        ("a", "y", 1, -1),
    ] {
        updates.push(key.as_bytes(), row.as_bytes(), Timestamp(time), diff);
    }
    assert_eq!(sent(&updates), updates);
    updates.consolidate();
    let found: Vec<_> = updates.iter().map(|update| (update.key, update.time.0, update.diff)).collect();
    assert_eq!(found, [(&b""[..], u64::MAX, 1), (b"b", 1, 1), (b"b", 2, 3)]);
}

#[test]
fn a_narrowed_snapshot_keeps_its_ranges_and_little_else() {
    let (_directory, store) = new_store(Limits { sort_buffer_bytes: 400, small_result_bytes: 200, ..manual_limits() });
    let (blobs, key) = (store.blobs(), |number: u32| number.to_be_bytes().to_vec());
    let runs = [numbered(0..100, 1), numbered([5, 20, 90], -1)].map(|rows| sort(blobs, &rows));
    let snapshot = Snapshot { runs: runs.concat().iter().map(|run| run.at(Timestamp(7))).collect() };
    assert!(snapshot.key_range().contains(&key(99)) && !snapshot.key_range().contains(&key(100)));

    let ranges = [(19, 22), (24, 25)].map(|(start, end)| KeyRange { start: key(start), end: Some(key(end)) });
    let narrowed = snapshot.narrowed(&ranges);
    let read = |time, range| drain(narrowed.read_at(blobs, Timestamp(time), range).unwrap()).unwrap();
    assert_eq!([read(7, &ranges[0]), read(7, &ranges[1])], [numbered([19, 21], 1), numbered([24], 1)]);
    assert_eq!(read(6, &ranges[0]), []);
    assert!(narrowed.len() < 30);
    assert_eq!(snapshot.narrowed(&[KeyRange::all()]).len(), snapshot.len());
}

#[test]
fn a_sorter_keeps_little_in_memory_and_bounds_its_runs() {
    let (directory, store) = new_store(Limits { sort_buffer_bytes: 400, small_result_bytes: 200, ..manual_limits() });
    assert!(matches!(&sort(store.blobs(), &numbered(0..3, 1))[..], [run] if !run.is_blob()));
    assert!(sort(store.blobs(), &[numbered(0..2, 1), numbered(0..2, -1)].concat()).is_empty());

    let mut rows = numbered(0..800, 1);
    fastrand::Rng::with_seed(1).shuffle(&mut rows);
    let snapshot = Snapshot { runs: sort(store.blobs(), &rows) };
    assert!(snapshot.runs.len() < 64 && snapshot.runs.iter().all(|run| run.is_blob()));
    assert_eq!(read(&snapshot, store.blobs()).unwrap(), numbered(0..800, 1));
    drop(snapshot);
    assert_eq!(blob_files(&directory).len(), 0);
}

#[test]
fn parts_are_even_and_the_same_everywhere_without_keys() {
    let (_directory, store) = new_store(manual_limits());
    let keyless = |rows: Rows| -> Rows { rows.into_iter().map(|(key, _, diff)| (Vec::new(), key, diff)).collect() };
    let runs = [0..400, 400..420].into_iter().flat_map(|range| sort(store.blobs(), &keyless(numbered(range, 1))));
    let snapshot = Snapshot { runs: runs.collect() };
    let replica = BlobStore::open(&sent(store.blobs().location()), "replica").unwrap();
    let parts = sent(&snapshot).split(&replica, 4).unwrap();
    assert_eq!(parts, snapshot.split(store.blobs(), 4).unwrap());
    for part in parts {
        let rows = drain(snapshot.read_part(&replica, Timestamp::MAX, &part).unwrap()).unwrap();
        assert!((90..120).contains(&rows.len()), "a part of {} rows", rows.len());
    }
}

#[test]
fn one_row_commits_leave_few_runs() {
    let (_directory, store) = new_store(Limits::default());
    for time in 0..400 {
        write(&store, TABLE, time.into(), &numbered([time], 1)).unwrap();
        assert!(store.snapshot(TABLE).runs.len() <= 16);
    }
    assert_eq!(contents(&store, TABLE), numbered(0..400, 1));
}
