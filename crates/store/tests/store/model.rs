//! Random commits, derived output, drops, compaction, crashes and restarts, against a list of all updates.

use std::collections::BTreeMap;

use fastrand::Rng;
use freshet_store::{Commit, Snapshot, Store};
use freshet_value::{Diff, Id, KeyRange, Timestamp};

use crate::fixture::*;

#[derive(Clone, Default)]
struct History {
    since: u64,
    updates: BTreeMap<(Vec<u8>, Vec<u8>, u64), Diff>,
}

impl History {
    fn add(&mut self, time: u64, rows: Rows) {
        for (key, row, diff) in rows {
            *self.updates.entry((key, row, time)).or_default() += diff;
        }
    }

    fn at(&self, time: u64) -> Rows {
        let mut counts = BTreeMap::<_, Diff>::new();
        for ((key, row, _), diff) in self.updates.iter().filter(|((.., at), _)| *at <= time) {
            *counts.entry((key.clone(), row.clone())).or_default() += diff;
        }
        counts.into_iter().filter(|(_, count)| *count != 0).map(|((key, row), count)| (key, row, count)).collect()
    }
}

/// Bytes that often tie, prefix each other, or differ only beyond the lengths that ranks and bounds keep.
fn random_bytes(rng: &mut Rng) -> Vec<u8> {
    let mut bytes = vec![7; [0, 0, 0, 6, 10, 15, 63][rng.usize(..7)]];
    bytes.extend((0..rng.usize(..3)).map(|_| [0, 1, 7, 255][rng.usize(..4)]));
    bytes
}

fn random_rows(rng: &mut Rng, present: Rows) -> Rows {
    if rng.usize(..4) == 0 {
        return present
            .into_iter()
            .filter(|_| rng.usize(..4) > 0)
            .map(|(key, row, count)| (key, row, -count))
            .collect();
    }
    let (count, has_keys) = ([1, 1, 3, 10, 90][rng.usize(..5)], rng.bool());
    let key = |rng: &mut Rng| if has_keys { random_bytes(rng) } else { Vec::new() };
    (0..count).map(|_| (key(rng), random_bytes(rng), rng.i64(-1..3))).collect()
}

fn check(rng: &mut Rng, store: &Store, snapshot: &Snapshot, history: &History, now: u64) {
    let (blobs, time) = (store.blobs(), rng.u64(history.since..=now));
    let expected = history.at(time);
    let from_key = |start: &[u8]| -> Rows { expected.iter().filter(|(key, ..)| key[..] >= *start).cloned().collect() };

    let range = KeyRange { start: random_bytes(rng), end: rng.bool().then(|| random_bytes(rng)) };
    let mut in_range = from_key(&range.start);
    in_range.retain(|(key, ..)| range.end.as_ref().is_none_or(|end| key < end));
    assert_eq!(drain(sent(snapshot).read_at(blobs, Timestamp(time), &range).unwrap()).unwrap(), in_range);
    let read_backward = snapshot.read_backward(blobs, Timestamp(time), &range, |(key, row, count)| {
        assert_eq!(in_range.pop(), Some((key.into(), row.into(), count)));
        Ok(std::ops::ControlFlow::Continue(()))
    });
    assert_eq!((read_backward, in_range), (Ok(()), Rows::new()));

    let mut cursor = snapshot.read_at(blobs, Timestamp(time), &KeyRange::all()).unwrap();
    let (first, second) = (random_bytes(rng), random_bytes(rng));
    cursor.seek(&first).unwrap();
    cursor.seek(&second).unwrap();
    assert_eq!(drain(cursor).unwrap(), from_key(&first.max(second)));

    let count = rng.usize(1..6);
    let parts = snapshot.split(blobs, count).unwrap();
    assert_eq!(parts.len(), count);
    let rows = parts.iter().flat_map(|part| drain(snapshot.read_part(blobs, Timestamp(time), part).unwrap()).unwrap());
    assert_eq!(rows.collect::<Rows>(), expected);
    assert!(snapshot.len() >= expected.len());

    let mut visited = Rows::new();
    for part in &parts {
        let mut cursor = snapshot.read_part(blobs, Timestamp(time), part).unwrap();
        while cursor.visit_some(|(key, row, count)| visited.push((key.into(), row.into(), count))).unwrap() {}
    }
    assert_eq!(visited, expected);

    let mut changes = snapshot.changes(blobs, Timestamp(time + 1)).unwrap();
    for ((key, row, at), diff) in history.updates.iter().filter(|((.., at), diff)| *at > time && **diff != 0) {
        let update = changes.next().unwrap().unwrap();
        assert_eq!((update.key, update.row, update.time.0, update.diff), (&key[..], &row[..], *at, *diff));
    }
    assert_eq!(changes.next().unwrap(), None);
}

fn run(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let (directory, mut store) = new_store(tiny_limits());
    let mut ids = [Id::User(0), Id::User(1), Id::User(2)];
    let mut model = BTreeMap::<Id, History>::new();
    let (mut now, mut has_derived) = (1, false);
    let mut held = (Snapshot::default(), History::default());
    for step in 3..120 {
        let slot = rng.usize(..ids.len());
        let id = ids[slot];
        match rng.usize(..20) {
            0..10 => {
                let mut group = Vec::new();
                for _ in 0..rng.usize(1..3) {
                    now += rng.u64(..2);
                    let mut writes = Vec::new();
                    for &id in &ids[..rng.usize(..=ids.len())] {
                        let history = model.entry(id).or_default();
                        let rows = random_rows(rng, history.at(now));
                        writes.extend(sort(store.blobs(), &rows).into_iter().map(|run| (id, run)));
                        history.add(now, rows);
                    }
                    group.push(Commit { time: Timestamp(now), writes, drops: Vec::new() });
                }
                store.wait_for_room(|| Ok(())).unwrap();
                store.apply(store.log(&group).unwrap());
            }
            10..12 => {
                let history = model.entry(id).or_default();
                let rows = random_rows(rng, history.at(now));
                store.append_derived(
                    id,
                    sort(store.blobs(), &rows).iter().map(|run| run.at(Timestamp(now))).collect(),
                    Timestamp(now),
                );
                history.add(now, rows);
                has_derived = true;
            }
            12..16 => {
                let history = model.entry(id).or_default();
                history.since = rng.u64(history.since..=now);
                store.allow_compaction(id, Timestamp(history.since));
            }
            16 => {
                drop_collection(&store, id, now);
                model.remove(&id);
                ids[slot] = Id::User(step);
            }
            17 => held = (store.snapshot(id), model.get(&id).cloned().unwrap_or_default()),
            _ => {
                commit(&store, Commit { time: Timestamp(now), ..Commit::default() }).unwrap();
                if std::mem::take(&mut has_derived) || rng.usize(..3) == 0 {
                    store.close().unwrap();
                }
                held = Default::default();
                drop(store);
                store = Store::open_with(directory.path(), tiny_limits()).unwrap();
                assert_eq!(store.last_time(), Timestamp(now));
                assert!(store.collections().iter().all(|id| model.contains_key(id)));
                model.iter().for_each(|(id, history)| assert_eq!(contents(&store, *id), history.at(now)));
            }
        }
        check(rng, &store, &store.snapshot(id), model.get(&id).unwrap_or(&History::default()), now);
        if step % 8 == 0 {
            check(rng, &store, &held.0, &held.1, now);
        }
    }
    ids.into_iter().for_each(|id| drop_collection(&store, id, now));
    drop(held);
    eventually("every blob is deleted", || blob_files(&directory).is_empty());
}

#[test]
fn the_store_agrees_with_a_model() {
    let seeds = std::env::var("FRESHET_STORE_SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        run(seed);
    }
}
