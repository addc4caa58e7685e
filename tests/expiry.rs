//! Old rows: RETAIN ROWS deletes them, and a temporal filter skips them.

use crate::support::{Freshet, eventually};

#[test]
fn old_rows_leave_a_table_its_keys_and_its_views() {
    let mut server = Freshet::start();
    let mut session = server.connect();
    session.run(
        "CREATE TABLE events (spare int, id int PRIMARY KEY, name text UNIQUE, at timestamptz)
             WITH (RETAIN ROWS FOR '2s' ON at);
         CREATE MATERIALIZED VIEW names AS SELECT string_agg(name, '' ORDER BY id) FROM events",
    );
    session.run("ALTER TABLE events DROP spare; ALTER TABLE events RENAME at TO seen");
    let shown = session.rows("SHOW CREATE TABLE events").remove(0);
    assert!(shown.ends_with("WITH (RETAIN ROWS FOR '2s' ON seen)"), "{shown}");
    session.run("INSERT INTO events VALUES (1, 'a', now()), (2, 'b', NULL), (3, 'c', now() + '1 day')");
    server.restart();
    let mut session = server.connect();
    eventually("the old row is gone", || (session.rows("TABLE names") == ["bc"]).then_some(()));
    session.run("ALTER TABLE events RESET (RETAIN ROWS)");
    session.run("INSERT INTO events VALUES (1, 'a', now() + '1 day'); ALTER TABLE events DROP seen");
    assert_eq!(session.rows("TABLE names"), ["abc"]);
}

#[test]
fn a_date_beyond_all_timestamps_stays_and_stops_nothing() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE t (day date) WITH (RETAIN ROWS FOR '2s' ON day)");
    session.run("INSERT INTO t VALUES ('2001-01-01'), ('5000000-01-01')");
    eventually("the old row is gone", || (session.rows("TABLE t") == ["5000000-01-01"]).then_some(()));
}

#[test]
fn what_cannot_expire_is_refused() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE t (n int, day date) WITH (RETAIN ROWS FOR '7 days' ON day, RETAIN HISTORY FOR '1hr')");
    for (sql, code) in [
        ("ALTER TABLE t DROP day", "2BP01"),
        ("ALTER TABLE t ALTER day TYPE text", "2BP01"),
        ("ALTER TABLE t SET (RETAIN ROWS FOR '1d' ON n)", "42804"),
        ("ALTER TABLE t SET (RETAIN ROWS FOR '1d' ON missing)", "42703"),
        ("CREATE MATERIALIZED VIEW m WITH (RETAIN ROWS FOR '1d' ON day) AS TABLE t", "0A000"),
    ] {
        assert_eq!(session.code(sql), code, "{sql}");
    }
}

#[test]
fn hydration_skips_the_blocks_that_a_temporal_filter_has_outlived() {
    const ROWS: u32 = 400_000;
    let server = Freshet::start();
    let mut session = server.connect();
    session.run(&format!(
        "CREATE TABLE events (id int PRIMARY KEY, at timestamptz, n int);
         INSERT INTO events SELECT id, now() - ({ROWS} - id) * interval '1 day' / 100, id FROM generate_series(1, {ROWS}) id"
    ));
    let mut filtered = |name: &str, condition: &str| {
        session.run(&format!("CREATE MATERIALIZED VIEW {name} AS SELECT count(*) FROM events WHERE {condition}"));
        let expected = session.rows(&format!("SELECT count(*) FROM events WHERE {condition}"));
        assert_eq!(session.rows(&format!("TABLE {name}")), expected, "{condition}");
        eventually("the replica has reported", || {
            let report = session.rows(&format!("EXPLAIN ANALYZE MATERIALIZED VIEW {name}")).join("\n");
            let line = report.lines().find(|it| it.contains("temporal") && report.contains("hydrated in"))?;
            line.split("in=").nth(1)?.split(')').next()?.parse::<u32>().ok()
        })
    };
    assert!(filtered("hour", "mz_now() <= at + interval '1 hour'") < ROWS / 4);
    assert!(filtered("month", "mz_now() BETWEEN at AND interval '1 month' + at") < ROWS / 4);
    assert_eq!(filtered("ever", "mz_now() >= at"), ROWS);
    // An old row's error is in the view until that row goes.
    session.run("CREATE MATERIALIZED VIEW fails AS SELECT id FROM events WHERE 1 / (n - 5) < 2 AND mz_now() < at");
    assert_eq!(session.code("TABLE fails"), "22012");
    session.run("DELETE FROM events WHERE id < 10");
    assert_eq!(session.rows("SELECT (TABLE hour), (SELECT count(*) FROM fails)"), ["5 | 0"]);
}
