//! Runs that pass their checksum, and that no store wrote.

use freshet_store::{Run, Updates};
use freshet_value::Timestamp;

/// A count, a size, and two times.
type Extent = [u64; 4];

fn decode(all: Extent, contents: impl serde::Serialize) -> Option<Run> {
    let (retractions, stamp): (Extent, Option<u64>) = Default::default();
    postcard::from_bytes(&postcard::to_stdvec(&(all, retractions, contents, stamp)).unwrap()).ok()
}

#[test]
fn a_run_in_memory_is_measured_anew() {
    let mut updates = Updates::new();
    updates.push(b"key", b"row", Timestamp(7), 1);
    let run = decode([14, 0, 0, 0], (0_u32, &updates)).unwrap();
    assert_eq!((run.len(), run.bytes(), run.times()), (1, updates.bytes(), Timestamp(7)..=Timestamp(7)));
}

#[test]
fn a_run_in_a_blob_must_be_possible() {
    let is_taken = |all, name| decode(all, (1_u32, name, 0_u64..9, "a", "z")).is_some();
    assert!(is_taken([1, 40, 2, 3], "blob"));
    assert!(!is_taken([1, 40, 2, 3], "../blob"));
    for all in [[1, 0, 2, 3], [1, u64::MAX, 2, 3], [1, 40, 3, 2]] {
        assert!(!is_taken(all, "blob"), "{all:?}");
    }
}
