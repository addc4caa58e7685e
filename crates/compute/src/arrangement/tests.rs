use std::collections::BTreeMap;

use freshet_batch::Rows;
use freshet_value::{Diff, KeyRange, Timestamp};

use super::merge::{Merge, WIDEST_MERGE};
use super::numbers::Numbers;
use super::*;

type Contents = Vec<(Vec<u8>, Vec<u8>, Diff)>;

fn new_trace() -> (Trace, Chores) {
    let chores = Chores::default();
    (Trace::new(chores.clone(), Default::default()), chores)
}

fn rest(chores: &Chores) {
    while !chores.is_empty() {
        chores.work();
    }
}

fn drain(mut scan: Scan) -> Contents {
    std::iter::from_fn(|| scan.next_row().map(|(key, value, count)| (key.to_vec(), value.to_vec(), count))).collect()
}

fn numbered(numbers: std::ops::Range<u32>, time: u64, diff: Diff) -> Batch {
    let mut chunk = Rows::default();
    numbers.for_each(|number| chunk.push_keyed(&number.to_be_bytes(), &vec![7; 20 + number as usize % 5], diff));
    Batch::sort(&[chunk], Timestamp(time))
}

#[test]
fn numbers_come_back_at_every_width() {
    let all = [5, 5, 5, 6, -100, 300, 70_000, i64::MIN, i64::MAX, 0];
    for start in 0..all.len() {
        let mut numbers = Numbers::with_capacity(all.len());
        all[start..].iter().for_each(|number| numbers.push(*number));
        numbers.finish();
        assert_eq!((0..numbers.len()).map(|index| numbers.get(index)).collect::<Vec<_>>(), all[start..]);
    }
}

#[test]
fn comparison_by_prefix_is_byte_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut string = || (0..random.usize(..12)).map(|_| u8::from(random.u8(..8) == 0)).collect::<Vec<_>>();
    for _ in 0..20_000 {
        let (left, right) = (string(), string());
        assert_eq!(compare(&left, &right), left.cmp(&right), "{left:?} {right:?}");
    }
}

#[test]
fn cursors_agree_with_a_map_through_merges_and_compaction() {
    let mut random = fastrand::Rng::with_seed(2);
    let (trace, chores) = new_trace();
    let mut history = Vec::new();
    for time in 0..150_u64 {
        let mut chunk = Rows::default();
        for _ in 0..random.usize(..60) {
            let (key, value) = (vec![random.u8(..30)], vec![random.u8(..2); random.usize(..16)]);
            let diff = random.i64(-2..=2);
            chunk.push_keyed(&key, &value, diff);
            history.push((time, key, value, diff));
        }
        trace.insert(Batch::sort(&[chunk], Timestamp(time)));
        trace.compact(Timestamp(time.saturating_sub(5)));
        if time % 7 == 0 {
            trace.sweep();
            chores.work();
        }

        let (time, start, end) = (time.saturating_sub(random.u64(..=5)), random.u8(..20), random.u8(10..35));
        let range = KeyRange { start: vec![start], end: Some(vec![end]) };
        let mut counts = BTreeMap::new();
        for (_, key, value, diff) in history.iter().filter(|update| update.0 <= time && range.contains(&update.1)) {
            *counts.entry((key.clone(), value.clone())).or_insert(0) += diff;
        }
        let mut expected: Contents = counts.into_iter().map(|((key, value), count)| (key, value, count)).collect();
        expected.retain(|row| row.2 != 0);

        let mut lookup = Lookup::new(trace.batches(), Timestamp(time));
        let mut found = Contents::new();
        for key in start..end {
            let values = lookup.find(&[key]);
            while let Some((value, count)) = values.next_value() {
                found.push((vec![key], value.to_vec(), count));
            }
        }
        assert_eq!(found, expected);
        assert_eq!(drain(Scan::new(trace.batches(), Timestamp(time), &range, false)), expected);
        expected.sort_by(|one, other| other.0.cmp(&one.0));
        assert_eq!(drain(Scan::new(trace.batches(), Timestamp(time), &range, true)), expected);
    }
    rest(&chores);
}

#[test]
fn a_batch_adds_little_to_its_rows() {
    let batch = numbered(0..10_000, 1, 1);
    assert!(batch.bytes < 10_000 * (22 + 4 + 5), "{}", batch.bytes);
}

#[test]
fn retracted_rows_are_freed_once_since_passes_them() {
    let (trace, chores) = new_trace();
    trace.insert(numbered(0..5000, 1, 1));
    trace.insert(numbered(10..5000, 2, -1));
    rest(&chores);
    assert_eq!(trace.len(), 9990);
    trace.compact(Timestamp(2));
    rest(&chores);
    assert_eq!(trace.len(), 10);
}

#[test]
fn stepping_over_cancelled_rows_pays_for_their_removal() {
    let (trace, chores) = new_trace();
    trace.insert(numbered(0..5000, 0, 1));
    trace.insert(numbered(0..100, 0, -1));
    let mut skips = (0..60).map(|_| {
        let mut scan = Scan::all(trace.batches(), Timestamp::MIN);
        assert_eq!(scan.next_row().unwrap().0, 100_u32.to_be_bytes());
        trace.charge(scan.values.skipped);
        rest(&chores);
        scan.values.skipped
    });
    assert_eq!((skips.next(), skips.fold(1, |_, last| last)), (Some(100), 0));
}

#[test]
fn merges_wait_until_readers_pay_for_them() {
    let (trace, chores) = new_trace();
    (0..8).for_each(|piece| trace.insert(numbered(piece * 1000..(piece + 1) * 1000, 0, 1)));
    rest(&chores);
    assert_eq!(trace.batches().len(), 8);

    let mut lookup = Lookup::new(trace.batches(), Timestamp::MIN);
    (0..8000_u32).for_each(|key| assert_eq!(lookup.find(&key.to_be_bytes()).next_value().unwrap().1, 1));
    trace.charge_for(&lookup);
    rest(&chores);
    assert_eq!((trace.batches().len(), trace.len()), (1, 8000));
}

#[test]
fn large_batches_that_were_set_aside_are_read_and_swept() {
    let ((trace, chores), len) = (new_trace(), 1 << 15);
    let (rows, retractions) = (numbered(0..len, 0, 1), numbered(1..len, 0, -1));
    (0..17).for_each(|_| trace.insert_lazily(rows.clone()));
    rest(&chores);
    assert_eq!(trace.batches().len(), 17);
    assert_eq!(Lookup::new(trace.batches(), Timestamp::MIN).find(&[0, 0, 0, 9]).next_value().unwrap().1, 17);

    trace.insert(retractions.clone());
    rest(&chores);
    assert_eq!(trace.batches().len(), 18, "a few retractions do not pay for a sweep");
    (1..17).for_each(|_| trace.insert(retractions.clone()));
    rest(&chores);
    assert_eq!(drain(Scan::all(trace.batches(), Timestamp::MIN)), [(vec![0; 4], vec![7; 20], 17)]);
    assert_eq!(trace.len(), 1);
}

#[test]
fn an_index_merges_its_recent_batches_when_changes_pause() {
    let (trace, chores) = new_trace();
    trace.watch(drop);
    trace.insert(numbered(10_000..60_000, 1, 1));
    (0..8).for_each(|piece| trace.insert(numbered(piece * 1000..(piece + 1) * 1000, 2, 1)));
    let lens_at = |since| {
        trace.compact(Timestamp(since));
        rest(&chores);
        trace.batches().iter().map(|batch| batch.len()).collect::<Vec<_>>()
    };
    assert_eq!(lens_at(1).len(), 9);
    assert_eq!(lens_at(2), [50_000, 8000]);
}

#[test]
fn a_wide_merge_agrees_with_a_map() {
    let mut random = fastrand::Rng::with_seed(3);
    let (mut batches, mut expected) = (Vec::new(), BTreeMap::new());
    for _ in 0..WIDEST_MERGE {
        let (mut chunks, time) = (vec![Rows::default(); 3], random.u64(..6));
        for _ in 0..random.usize(..400) {
            // Long runs of one byte make prefixes tie.
            let mut string = |len| (0..len).map(|_| u8::from(random.u8(..16) == 0)).collect::<Vec<_>>();
            let (key, mut value) = (string(18), string(20));
            value.truncate(random.usize(..=20));
            let diff = random.i64(-2..=2);
            chunks[random.usize(..3)].push_keyed(&key, &value, diff);
            *expected.entry((key, value, time.max(3))).or_insert(0) += diff;
        }
        batches.push(Batch::sort(&chunks, Timestamp(time)));
    }
    expected.retain(|_, diff| *diff != 0);

    let (mut merge, mut fuel) = (Merge::new(batches, Timestamp(3)), 0);
    while fuel == 0 {
        fuel = random.isize(1..20);
        merge.work(&mut fuel);
    }
    let merged = merge.finish();
    let updates = (0..merged.key_count()).flat_map(|key| merged.updates(key).map(move |update| (key, update)));
    let found = updates
        .map(|(key, at)| ((merged.key(key).into(), merged.value(at).into(), merged.time(at).0), merged.diff(at)));
    assert_eq!(found.collect::<Vec<_>>(), Vec::from_iter(expected));
}
