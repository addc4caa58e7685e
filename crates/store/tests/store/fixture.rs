//! Small stores, and shorthand for writing and reading them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use freshet_store::{BlobStore, Commit, Cursor, Limits, Run, Snapshot, Sorter, Store};
use freshet_value::{Diff, Id, KeyRange, Result, Timestamp};
use tempfile::TempDir;

pub const TABLE: Id = Id::User(1);

pub type Rows = Vec<(Vec<u8>, Vec<u8>, Diff)>;

/// Limits at which a few dozen rows spill, fill several blocks, and start checkpoints.
pub fn tiny_limits() -> Limits {
    Limits {
        block_bytes: 1500,
        page_bytes: 300,
        merge_threads: 2,
        merge_delay: Duration::from_millis(2),
        cache_bytes: 4000,
        sort_buffer_bytes: 4000,
        small_result_bytes: 1000,
        foreground_merge_bytes: 400,
        inline_run_bytes: 600,
        inline_total_bytes: 1000,
        checkpoint_bytes: 3000,
        checkpoint_delay: Duration::from_millis(20),
        memory_bytes: 6000,
        segment_bytes: 1000,
        retry_delay: Duration::from_millis(5),
        ..Limits::default()
    }
}

/// Tiny limits, but with checkpoints only on request.
pub fn manual_limits() -> Limits {
    let checkpoint_delay = Duration::from_secs(3600);
    Limits { checkpoint_bytes: usize::MAX, memory_bytes: usize::MAX, checkpoint_delay, ..tiny_limits() }
}

pub fn new_store(limits: Limits) -> (TempDir, Store) {
    let directory = TempDir::new().unwrap();
    let store = Store::open_with(directory.path(), limits).unwrap();
    (directory, store)
}

pub fn numbered(numbers: impl IntoIterator<Item = u32>, diff: Diff) -> Rows {
    numbers.into_iter().map(|number| (number.to_be_bytes().into(), format!("row {number}").into(), diff)).collect()
}

pub fn sort(blobs: &BlobStore, rows: &Rows) -> Vec<Run> {
    let mut sorter = Sorter::new(blobs);
    rows.iter().for_each(|(key, row, diff)| sorter.push(key, row, *diff).unwrap());
    sorter.finish().unwrap()
}

pub fn commit(store: &Store, commit: Commit) -> Result<()> {
    store.log(&[commit]).map(|logged| store.apply(logged))
}

pub fn write(store: &Store, id: Id, time: u64, rows: &Rows) -> Result<()> {
    let writes = sort(store.blobs(), rows).into_iter().map(|run| (id, run)).collect();
    commit(store, Commit { time: Timestamp(time), writes, drops: Vec::new() })
}

pub fn drop_collection(store: &Store, id: Id, time: u64) {
    commit(store, Commit { time: Timestamp(time), writes: Vec::new(), drops: vec![id] }).unwrap();
}

pub fn drain(mut cursor: Cursor) -> Result<Rows> {
    let mut rows = Rows::new();
    while let Some((key, row, diff)) = cursor.next()? {
        rows.push((key.into(), row.into(), diff));
    }
    Ok(rows)
}

pub fn read(snapshot: &Snapshot, blobs: &BlobStore) -> Result<Rows> {
    drain(snapshot.read_at(blobs, Timestamp::MAX, &KeyRange::all())?)
}

pub fn contents(store: &Store, id: Id) -> Rows {
    read(&store.snapshot(id), store.blobs()).unwrap()
}

/// A copy as another process would receive it.
pub fn sent<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    postcard::from_bytes(&postcard::to_stdvec(value).unwrap()).unwrap()
}

pub fn files(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// The blobs of runs in a data directory.
pub fn blob_files(directory: &TempDir) -> Vec<PathBuf> {
    let mut paths = files(&directory.path().join("blobs"));
    paths.retain(|path| path.file_stem().unwrap() != "manifest");
    paths
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::park_timeout(Duration::from_millis(2));
    }
}
