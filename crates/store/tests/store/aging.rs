//! Collections whose rows expire.

use std::collections::BTreeMap;

use freshet_store::{Aging, Commit, Cutoff, Limits, Run, Store};
use freshet_value::{Datum, Diff, KeyRange, Timestamp, datetime, row};

use crate::fixture::*;

/// An era is then a second.
const PERIOD_MS: u64 = 16_000;
const START_MS: u64 = 1_800_000_000_000;

fn aging(now_ms: u64) -> Aging {
    Aging { column: 1, period_ms: PERIOD_MS, now: Timestamp(now_ms) }
}

/// Each is an id and a time.
fn events(events: impl IntoIterator<Item = (u32, Option<u64>)>, diff: Diff) -> Rows {
    let event = |(id, ms): (u32, Option<u64>)| {
        let time = ms.map_or(Datum::Null, |ms| Datum::Timestamp(datetime::from_unix_micros(ms as i64 * 1000)));
        (id.to_be_bytes().into(), row::pack([Datum::Int(id.into()), time]), diff)
    };
    events.into_iter().map(event).collect()
}

fn append(store: &Store, time: u64, runs: Vec<Run>) {
    let writes = runs.into_iter().map(|run| (TABLE, run)).collect();
    commit(store, Commit { time: Timestamp(time), writes, drops: Vec::new() }).unwrap();
}

#[test]
fn the_blobs_of_a_stream_with_late_rows_and_deletions_expire_whole() {
    let (directory, store) = new_store(Limits { inline_run_bytes: 0, ..manual_limits() });
    let now = START_MS + PERIOD_MS;
    store.set_aging([(TABLE, aging(now))].into());
    // Every tenth row is as old as the first.
    let event = |id: u32| (id, Some(START_MS + if id.is_multiple_of(10) { 0 } else { u64::from(id) * 10 }));
    for first in (0..1600).step_by(200) {
        write(&store, TABLE, now, &events((first..first + 200).map(event), 1)).unwrap();
        write(&store, TABLE, now, &events([event(first / 2)], -1)).unwrap();
        store.checkpoint().unwrap();
    }
    let blobs = store.blobs();
    let retractions = |store: &Store| {
        let snapshot = store.snapshot(TABLE);
        let cutoff = Cutoff::choose(aging(now + 8500), [&snapshot].into_iter(), blobs).unwrap();
        cutoff.retractions(&snapshot, blobs).unwrap()
    };
    eventually("only blobs are negated", || {
        let (before, runs) = (blob_files(&directory), retractions(&store));
        runs.iter().all(Run::is_blob) && blob_files(&directory) == before
    });
    append(&store, now + 1, retractions(&store));
    store.allow_compaction(TABLE, Timestamp(now + 1));
    let left = events((800..1600).filter(|id: &u32| !id.is_multiple_of(10)).map(event), 1);
    assert_eq!(contents(&store, TABLE), left);
    eventually("only the later eras have files", || {
        store.checkpoint().unwrap();
        store.snapshot(TABLE).len() == left.len() && blob_files(&directory).len() == store.snapshot(TABLE).runs.len()
    });
    assert!(store.snapshot(TABLE).runs.len() >= 8);
}

#[test]
fn exactly_the_old_rows_go_whatever_else_is_written_and_merged() {
    let (directory, mut store) = new_store(tiny_limits());
    let (mut random, mut model) = (fastrand::Rng::with_seed(1), BTreeMap::<u32, Option<u64>>::new());
    let mut earlier = Rows::new();
    for round in 0..40 {
        let now = START_MS + round * 700;
        let mut change = |store: &Store, model: &mut BTreeMap<u32, Option<u64>>| {
            let mut rows = Rows::new();
            for _ in 0..random.usize(..60) {
                let id = random.u32(..800);
                let times = [now, now, now - random.u64(..2 * PERIOD_MS), now + random.u64(..9000)];
                let time = random.choice(times).filter(|_| id % 50 > 0);
                rows.extend(events(model.remove(&id).map(|old| (id, old)), -1));
                if random.u8(..5) > 0 {
                    model.insert(id, time);
                    rows.extend(events([(id, time)], 1));
                }
            }
            write(store, TABLE, now, &rows).unwrap();
        };
        change(&store, &mut model);
        let (blobs, seen) = (store.blobs(), store.snapshot(TABLE));
        let cutoff = Cutoff::choose(aging(now), [&seen].into_iter(), blobs).unwrap();
        let mut runs = cutoff.retractions(&seen, blobs).unwrap();
        change(&store, &mut model);
        runs.extend(cutoff.corrections(&seen, &store.snapshot(TABLE), blobs).unwrap());
        append(&store, now, runs);
        drop(seen);
        store.set_aging([(TABLE, aging(now))].into());

        let found = contents(&store, TABLE);
        let mut expected = [now - PERIOD_MS, (now - PERIOD_MS) / 1000 * 1000].into_iter().map(|horizon| {
            BTreeMap::from_iter(model.clone().into_iter().filter(|(_, time)| time.is_none_or(|time| time >= horizon)))
        });
        model = expected.find(|rows| events(rows.clone(), 1) == found).unwrap_or_else(|| panic!("round {round}"));
        let past = Timestamp(now - 700);
        let then = store.snapshot_at(TABLE, past).read_at(blobs, past, &KeyRange::all()).unwrap();
        assert_eq!(drain(then).unwrap(), std::mem::replace(&mut earlier, found), "round {round}");
        store.compact_with_history(TABLE, past, Timestamp(now));
        if round % 15 == 14 {
            drop(store);
            store = Store::open_with(directory.path(), tiny_limits()).unwrap();
        }
    }
}
