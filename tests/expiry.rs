//! RETAIN ROWS.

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
