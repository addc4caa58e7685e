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

fn written_bytes(server: &Freshet) -> u64 {
    let io = std::fs::read_to_string(format!("/proc/{}/io", server.pid())).unwrap();
    io.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok()).unwrap()
}

#[test]
fn a_file_of_old_rows_goes_whole_though_some_were_changed() {
    let mut server = Freshet::start();
    let mut session = server.connect();
    session.run(
        "CREATE TABLE events (id int PRIMARY KEY, name text UNIQUE, at timestamptz) WITH (RETAIN HISTORY FOR '1hr');
         CREATE MATERIALIZED VIEW totals AS SELECT count(*), sum(id) FROM events",
    );
    session.run(
        "INSERT INTO events SELECT id, md5(id::text) || md5(id || 'a') || md5(id || 'b'), now() - interval '2 days'
         FROM generate_series(1, 20000) id",
    );
    session.run("DELETE FROM events WHERE id < 5; UPDATE events SET name = 'old' WHERE id = 6");
    session.run("UPDATE events SET at = now() WHERE id = 7; INSERT INTO events VALUES (0, NULL, NULL)");
    assert_eq!(session.rows("TABLE totals"), ["19997 | 200009990"]);
    let (then, before) = (session.rows("SELECT mz_now()").remove(0), written_bytes(&server));
    session.run("ALTER TABLE events SET (RETAIN ROWS FOR '1 day' ON at)");
    session.await_rows("TABLE totals", &["2 | 7"]);
    // Retracting the rows one by one would take 2 MB.
    let written = written_bytes(&server) - before;
    assert!(written < 800_000, "{written} bytes were written");

    server.restart();
    let mut session = server.connect();
    assert_eq!(session.rows(&format!("SELECT count(*) FROM events AS OF {then}")), ["19997"]);
    session.run("INSERT INTO events VALUES (6, 'old', now()), (8, md5('8') || md5('8a') || md5('8b'), now())");
    assert_eq!(session.code("INSERT INTO events SELECT 9, name, at FROM events WHERE id = 7"), "23505");
    assert_eq!(session.rows("TABLE totals"), ["4 | 21"]);
    server.stop();
    Freshet::run_on(&server.data_directory(), &["check"]).unwrap();
}

#[test]
fn rows_expire_while_others_keep_writing_old_ones() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run(
        "CREATE TABLE t (id int PRIMARY KEY, twin int UNIQUE, at timestamptz) WITH (RETAIN ROWS FOR '1s' ON at);
         CREATE MATERIALIZED VIEW agree AS SELECT count(*), sum(twin) FROM t",
    );
    for marker in [-1, -2] {
        session.run(&format!("INSERT INTO t VALUES ({marker}, {marker}, '2001-01-01')"));
        eventually("the marker has expired", || {
            let id = fastrand::u32(..50);
            let insert = format!("INSERT INTO t VALUES ({id}, {id}, '2001-01-01')");
            session.run(&format!("{insert} ON CONFLICT (id) DO UPDATE SET at = t.at - interval '1s'"));
            session.run(&format!("DELETE FROM t WHERE id = {}", fastrand::u32(..50)));
            assert_eq!(session.rows("TABLE agree EXCEPT SELECT count(*), sum(id) FROM t"), [""; 0]);
            session.rows("SELECT id FROM t WHERE id < 0").is_empty().then_some(())
        });
    }
    session.await_rows("TABLE agree", &["0 | NULL"]);
}

#[test]
fn expiry_follows_foreign_keys_and_leaves_locked_rows_for_later() {
    let server = Freshet::start();
    let (mut session, mut holder) = (server.connect(), server.connect());
    session.run(
        "CREATE TABLE parents (id int PRIMARY KEY, at date); CREATE TABLE children (id int REFERENCES parents ON DELETE CASCADE);
         CREATE TABLE visits (id int PRIMARY KEY, at date, code serial UNIQUE);
         INSERT INTO parents VALUES (1, '2001-01-01'), (2, NULL); INSERT INTO children VALUES (1), (2);
         INSERT INTO visits SELECT id, '2001-01-01' FROM generate_series(1, 20000) id",
    );
    session.run("ALTER TABLE parents SET (RETAIN ROWS FOR '1s' ON at)");
    session.await_rows("TABLE children", &["2"]);

    session.run("ALTER TABLE parents RESET (RETAIN ROWS); INSERT INTO parents VALUES (3, '2001-01-01')");
    holder.run("BEGIN; SELECT FROM visits WHERE id <= 3 FOR UPDATE; SELECT FROM parents WHERE id = 3 FOR UPDATE");
    session.run("ALTER TABLE parents SET (RETAIN ROWS FOR '1s' ON at)");
    session.run("ALTER TABLE visits SET (RETAIN ROWS FOR '1s' ON at)");
    session.await_rows("SELECT id FROM visits ORDER BY id", &["1", "2", "3"]);
    assert_eq!(session.rows("SELECT id FROM visits WHERE code IN (3, 4)"), ["3"]);
    holder.run("ROLLBACK");
    session.await_rows("SELECT id FROM visits UNION ALL SELECT id FROM parents", &["2"]);
}

#[test]
fn a_period_may_reach_back_before_1970() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE t (day date); INSERT INTO t VALUES ('1701-01-01'), ('1960-01-01')");
    session.run("ALTER TABLE t SET (RETAIN ROWS FOR '73000 days' ON day)");
    session.await_rows("TABLE t", &["1960-01-01"]);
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
