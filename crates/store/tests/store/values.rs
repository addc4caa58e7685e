//! Writes that come as values, and are sorted as columns.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use freshet_store::{Limits, Run, Snapshot, Sorter};
use freshet_value::{Datum, Diff, Numeric, key, row};

use crate::fixture::*;

/// Its start is often that of another row, and its columns change their form from one chunk to the next.
fn values(number: i64, text: &str) -> Vec<Datum<'_>> {
    let mut values = vec![
        Datum::Text(&text[..[0, 3, 70][number as usize % 3]]),
        Datum::Int(number * 1_000_003),
        if number % 50 < 20 { Datum::Null } else { Datum::Numeric(Numeric::new(number, (number / 90 % 3) as u8)) },
        Datum::Timestamp(number / 9),
    ];
    values.truncate(if number == 333 { 2 } else { 4 });
    values
}

#[test]
fn values_give_the_runs_that_their_packed_rows_would() {
    let (_directory, store) = new_store(Limits { sort_buffer_bytes: 9000, ..manual_limits() });
    let (text, mut distinct) = ("x".repeat(70), 0);
    for seed in 0..120 {
        let (mut random, mut sorter) = (Rng::with_seed(seed), Sorter::new(store.blobs()));
        let (key_columns, is_ordered) = ([0..0, 1..2, 0..2][seed as usize % 3].clone(), seed % 2 == 0);
        let mut expected = BTreeMap::<_, Diff>::new();
        for position in 0..random.i64(0..400) {
            let (number, diff) = if is_ordered { (position, 1) } else { (random.i64(0..400), random.i64(-1..3)) };
            let values = values(number, &text);
            let key = key::pack(values[key_columns.clone()].iter().copied());
            sorter.push_values(&key, &values, diff).unwrap();
            *expected.entry((key, row::pack(values))).or_default() += diff;
        }
        let expected = Vec::from_iter(expected.into_iter().filter(|it| it.1 != 0).map(|((k, r), diff)| (k, r, diff)));
        let snapshot = Snapshot { runs: sorter.finish().unwrap() };
        assert_eq!(read(&snapshot, store.blobs()).unwrap(), expected, "seed {seed}");

        let keys = HashSet::<_>::from_iter(expected.iter().filter(|it| it.2 == 1 && !it.0.is_empty()).map(|it| &it.0));
        if snapshot.adds_distinct_keys() {
            assert_eq!(keys.len(), expected.len(), "seed {seed}");
            distinct += usize::from(snapshot.runs.iter().any(Run::is_blob));
        }
    }
    assert!(distinct > 10, "only {distinct} writes were known to have distinct keys");
}
