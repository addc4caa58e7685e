//! Which directories a store accepts.

use std::fs;

use freshet_store::Store;
use freshet_value::SqlState;
use tempfile::TempDir;

use crate::fixture::*;

#[test]
fn a_second_store_is_refused_until_the_first_is_closed() {
    let (directory, store) = new_store(manual_limits());
    assert_eq!(Store::open(directory.path()).err().unwrap().code, SqlState::OBJECT_IN_USE);
    write(&store, TABLE, 1, &numbered([1], 1)).unwrap();
    store.close().unwrap();
    assert_eq!(write(&store, TABLE, 2, &numbered([2], 1)).unwrap_err().code, SqlState::ADMIN_SHUTDOWN);
    assert_eq!(files(&directory.path().join("log")).len(), 0);
    assert_eq!(contents(&Store::open(directory.path()).unwrap(), TABLE), numbered([1], 1));
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_process_does_not_inherit_the_lock() {
    let (_directory, _store) = new_store(manual_limits());
    let child = std::process::Command::new("ls").args(["-l", "/proc/self/fd"]).output().unwrap();
    let open_files = String::from_utf8(child.stdout).unwrap();
    assert!(open_files.contains("->") && !open_files.contains("freshet.lock"), "{open_files}");
}

#[test]
fn a_newer_format_is_refused() {
    let (directory, store) = new_store(manual_limits());
    drop(store);
    fs::write(directory.path().join("FORMAT"), "freshet 3\n").unwrap();
    assert!(Store::open(directory.path()).err().unwrap().message.contains("format version 3"));
}

#[test]
fn a_foreign_directory_is_refused_and_left_alone() {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("notes.txt"), "mine").unwrap();
    assert!(Store::open(directory.path()).err().unwrap().message.contains("not a Freshet data directory"));
    assert_eq!(files(directory.path()).len(), 1);
}

#[test]
fn a_missing_or_half_initialized_directory_is_made_whole() {
    let parent = TempDir::new().unwrap();
    let path = parent.path().join("new/data");
    drop(Store::open(&path).unwrap());
    fs::remove_file(path.join("FORMAT")).unwrap();
    fs::remove_dir_all(path.join("blobs")).unwrap();
    assert_eq!(Store::open(&path).unwrap().collections(), []);
}
