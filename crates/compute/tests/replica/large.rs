//! Inputs that are read in several pieces, and outputs that go to blobs.

use freshet_protocol::{Initial, Output};
use freshet_store::Run;
use freshet_value::{Arena, Datum, Numeric, Row, SqlState};

use crate::rig::{R, Rig, TABLES, integers, pair};

const ROWS: i64 = 12_000;

/// Rows with a number of some thousands of digits, so that few of them make a piece.
fn wide_rows(count: i64) -> Vec<Row> {
    let arena = Arena::new();
    let wide = Datum::Numeric(Numeric::parse(&"123456789".repeat(400), &arena).unwrap());
    (0..count).map(|a| [Datum::Int(a), Datum::Int(a % 10), wide].into_iter().collect()).collect()
}

#[test]
fn pieces_add_up_and_a_reduction_holds_only_its_groups() {
    let (mut rig, rows) = (Rig::new(2), wide_rows(ROWS));
    assert!(rows[0].len() * rows.len() > 16 << 20);
    rig.write(TABLES[1], (0..10).map(|a| (pair(a, a % 2), 1)));
    rig.commit(R, rows.iter().map(|row| (row.clone(), 1)));
    let queries = [
        "SELECT b, count(*), sum(a) FROM r GROUP BY b",
        "SELECT s.b, count(*), max(r.a) FROM r JOIN s ON r.b = s.a GROUP BY s.b",
        "SELECT a FROM r ORDER BY a DESC LIMIT 2",
    ];
    let mut views = queries.map(|sql| (sql, rig.view(sql))).to_vec();
    rig.index_table(R, 1);
    views.push((queries[1], rig.view(queries[1])));

    assert_eq!(rig.wait(views[0].1).changes.len(), 10);
    let bytes = rig.replica.accounting.account(views[0].1).unwrap().held.bytes;
    assert!((1..10_000).contains(&bytes), "{bytes}");

    let hydrated = rig.now;
    rig.write(TABLES[1], [(pair(3, 1), -1), (pair(4, 7), 1)]);
    rig.commit(R, rows[100..].iter().map(|row| (row.clone(), -1)));
    for (sql, view) in views {
        for time in [hydrated, rig.now] {
            assert_eq!(rig.reported_at(view, time), rig.recomputed_at(sql, time), "{sql}");
        }
    }
}

#[test]
fn a_large_output_outlives_its_dataflow_and_cancels_on_resuming() {
    let (mut rig, sql) = (Rig::new(1), "SELECT a, repeat('x', 10000) FROM r");
    rig.commit(R, (0..ROWS).map(|a| (pair(a, 0), 1)));
    let first = rig.view(sql);
    let stored = rig.wait(first).changes.clone();
    assert!(stored.runs.len() > 1 && stored.runs.iter().all(Run::is_blob));
    rig.drop_dataflow(first);

    rig.commit(R, [(pair(-1, 0), 1)]);
    let resumed = rig.create(rig.catalog.plan(sql), Output::Changes, rig.now, Initial::DifferenceFrom(stored));
    assert_eq!(rig.wait(resumed).changes.len(), 1);
}

#[test]
fn a_long_table_function_gives_each_row_once() {
    let mut rig = Rig::new(2);
    let view = rig.view("SELECT count(*), max(g) FROM r, generate_series(a, b) g");
    rig.commit(R, [(pair(1, 20_000), 1), (pair(1, 3), 1)]);
    assert_eq!(rig.reported(view), integers(&[&[20_003, 20_000]]));
    rig.commit(R, [(pair(1, 20_000), -1)]);
    assert_eq!(rig.reported(view), integers(&[&[3, 3]]));
}

#[test]
fn a_bounded_window_goes_through_long_partitions_in_stretches() {
    let mut rig = Rig::new(1);
    let sql = "SELECT a, lag(a) OVER w, sum(a) OVER w FROM r WINDOW w AS (PARTITION BY b ORDER BY a ROWS 2 PRECEDING)";
    rig.commit(R, (0..ROWS).map(|a| (pair(a, a % 2), 1)));
    let view = rig.view(sql);
    // A few changes far apart, and then so many that every row is visited.
    for (step, diff) in [(1001, 2), (3, -1)] {
        rig.commit(R, (0..ROWS).step_by(step).map(|a| (pair(a, a % 2), diff)));
        assert!(rig.reported(view) == rig.recomputed_at(sql, rig.now), "every {step} rows");
    }
}

#[test]
#[ignore = "runs every round up to the limit, which is slow without optimization"]
fn an_endless_recursion_is_an_error() {
    let mut rig = Rig::new(1);
    let view = rig.view("WITH RECURSIVE p AS (SELECT 1 a UNION ALL SELECT a + 1 FROM p) SELECT count(*) FROM p");
    assert_eq!(rig.reported(view), Err(SqlState::PROGRAM_LIMIT_EXCEEDED));
}
