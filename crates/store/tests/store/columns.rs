//! Blocks of columns: what a scan gives, how small they are, and which of them a merge rewrites.

use std::collections::BTreeMap;

use fastrand::Rng;
use freshet_batch::ColumnSource;
use freshet_store::{BlobStore, Limits, Piece, Run, Snapshot};
use freshet_value::{Datum, Diff, Numeric, Timestamp, key, row};

use crate::fixture::*;

fn numbered_row(number: i64, is_keyed: bool) -> (Vec<u8>, Vec<u8>) {
    let columns = [
        Datum::Text(["red", "green"][number as usize % 2]),
        Datum::Int(number),
        if number % 7 == 0 { Datum::Null } else { Datum::Numeric(Numeric::new(number * 31, 2)) },
        if number % 5 == 0 { Datum::Null } else { Datum::Int([i64::MIN, i64::MAX][number as usize % 2]) },
    ];
    // A few rows are of an earlier form.
    let arity = if number % 101 == 100 { 2 } else { columns.len() };
    (if is_keyed { key::pack([columns[1]]) } else { Vec::new() }, row::pack(columns.into_iter().take(arity)))
}

/// With the number of blocks that were given as they are.
fn scanned(snapshot: &Snapshot, blobs: &BlobStore, time: Timestamp, parts: usize) -> (BTreeMap<Vec<u8>, Diff>, usize) {
    let (mut found, mut blocks) = (BTreeMap::new(), 0);
    for part in snapshot.split(blobs, parts).unwrap() {
        let mut scan = snapshot.scan(blobs, time, &part).unwrap();
        while let Some(piece) = scan.next().unwrap() {
            let rows = match piece {
                Piece::Rows(rows) => rows,
                Piece::Block(block, rows) => {
                    blocks += 1;
                    block.read(&rows).unwrap().to_rows()
                }
            };
            for (row, count) in rows.iter() {
                assert!(count > 0, "a scan gave a row {count} times");
                *found.entry(row.to_vec()).or_default() += count;
            }
        }
    }
    (found, blocks)
}

#[test]
fn a_scan_gives_what_a_merge_does() {
    let (_directory, store) = new_store(manual_limits());
    let (blobs, mut blocks) = (store.blobs(), 0);
    for seed in 0..60 {
        let (mut random, is_keyed) = (Rng::with_seed(seed), seed % 2 == 0);
        let (mut runs, mut present) = (Vec::<Run>::new(), Vec::new());
        for time in 1..6 {
            let mut changes = Rows::new();
            for _ in 0..if random.bool() { present.len().min(random.usize(..40)) } else { 0 } {
                let (key, row) = present.swap_remove(random.usize(..present.len()));
                changes.push((key, row, -1));
            }
            for _ in 0..if changes.is_empty() { random.usize(..300) } else { 3 } {
                let (key, row) = numbered_row(random.i64(0..400), is_keyed);
                present.push((key.clone(), row.clone()));
                changes.push((key, row, 1));
            }
            runs.extend(sort(blobs, &changes).iter().map(|run| run.at(Timestamp(time))));
        }
        let (snapshot, time) = (Snapshot { runs }, Timestamp(random.u64(3..6)));
        let merged = drain(snapshot.read_at(blobs, time, &Default::default()).unwrap()).unwrap();
        let (found, given) = scanned(&snapshot, blobs, time, random.usize(1..5));
        assert_eq!(found, merged.into_iter().map(|(_, row, count)| (row, count)).collect(), "seed {seed}");
        blocks += given;
    }
    assert!(blocks > 500, "only {blocks} blocks were not merged");
}

#[test]
fn a_scan_has_the_columns_that_were_added_and_lacks_the_rows_deleted_since() {
    let (_directory, store) = new_store(manual_limits());
    let rows = Vec::from_iter((0..100).map(|number| numbered_row(number, true)).map(|(key, row)| (key, row, 1)));
    let added = row::pack([Datum::Text("new")]);
    let mut runs = Vec::from_iter(sort(store.blobs(), &rows).iter().filter_map(|run| run.widened(4, &added)));
    let mut widened = Vec::from_iter(rows.into_iter().map(|(key, row, _)| (key, [row, added.clone()].concat(), -1)));
    runs.extend(sort(store.blobs(), &vec![widened.remove(50)]));

    let (found, blocks) = scanned(&Snapshot { runs }, store.blobs(), Timestamp::MAX, 1);
    assert_eq!(found, widened.into_iter().map(|(_, row, _)| (row, 1)).collect());
    assert!(blocks > 1);
}

/// The index has one bound for all of these rows. Seeking each in every block would take hours.
#[test]
fn a_scan_subtracts_rows_that_begin_alike_in_one_pass() {
    let (_directory, store) = new_store(Limits { sort_buffer_bytes: 1 << 20, ..manual_limits() });
    let text = "https://example.com/".repeat(5);
    let row = |number, diff| (Vec::new(), row::pack([Datum::Text(&text), Datum::Int(number)]), diff);
    let mut runs = sort(store.blobs(), &(0..40_000).map(|number| row(number, 1)).collect());
    runs.extend(sort(store.blobs(), &(0..40_000).step_by(13).map(|number| row(number, -1)).collect()));

    let (found, blocks) = scanned(&Snapshot { runs }, store.blobs(), Timestamp::MAX, 2);
    assert_eq!(found, (0..40_000).filter(|number| number % 13 != 0).map(|number| (row(number, 1).1, 1)).collect());
    assert!(blocks > 1000);
}

#[test]
fn a_block_knows_its_bounds_and_repeated_text_takes_little_room() {
    let (directory, store) = new_store(Limits::default());
    let line = |number: i64| format!("request {number} took long: {}", "waiting for the lock; ".repeat(40));
    let row =
        |number| (key::pack([Datum::Int(number)]), row::pack([Datum::Int(number), Datum::Text(&line(number))]), 1);
    let snapshot = Snapshot { runs: sort(store.blobs(), &(0..10_000).map(row).collect()) };

    let stored: u64 = blob_files(&directory).iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!(stored < snapshot.bytes() as u64 / 50, "{stored} bytes hold {}", snapshot.bytes());
    let first = snapshot.scan(store.blobs(), Timestamp::MAX, &Default::default()).unwrap().next().unwrap();
    let Some(Piece::Block(block, rows)) = first else { panic!("the rows were merged") };
    assert_eq!(block.bounds(0).map(|bounds| (bounds.least, bounds.greatest)), Some((0, rows.len() as i64 - 1)));
}

#[test]
fn a_merge_passes_on_the_blocks_that_nothing_overlaps() {
    let (_directory, store) = new_store(Limits { sort_buffer_bytes: 1 << 20, ..manual_limits() });
    let rows = |numbers: std::ops::Range<i64>| {
        Vec::from_iter(numbers.map(|it| numbered_row(it, true)).map(|(key, row)| (key, row, 1)))
    };
    let block_sizes = || {
        let mut scan = store.snapshot(TABLE).scan(store.blobs(), Timestamp::MAX, &Default::default()).unwrap();
        let size = |piece| match piece {
            Piece::Rows(rows) => rows.len(),
            Piece::Block(_, rows) => rows.len(),
        };
        Vec::from_iter(std::iter::from_fn(|| scan.next().unwrap()).map(size))
    };
    // The last block of each run is not full, and would be filled from the next if it were rewritten.
    write(&store, TABLE, 1, &rows(0..100)).unwrap();
    let first = block_sizes();
    write(&store, TABLE, 2, &rows(100..200)).unwrap();
    write(&store, TABLE, 3, &rows(200..300)).unwrap();
    write(&store, TABLE, 4, &rows(300..400)).unwrap();
    eventually("the runs are merged", || store.snapshot(TABLE).runs.len() < 3);

    assert!(first.len() > 2 && first.last() < first.first());
    assert_eq!(block_sizes()[..first.len()], first);
    assert_eq!(contents(&store, TABLE), rows(0..400));
}
