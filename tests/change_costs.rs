//! Views whose operators seek, so that a change costs what it changes: their plans, and their answers through changes.

use crate::support::{Freshet, Session};

fn plan(session: &mut Session, query: &str) -> String {
    session.run(&format!("CREATE MATERIALIZED VIEW planned AS {query}"));
    let lines = session.rows("EXPLAIN MATERIALIZED VIEW planned");
    session.run("DROP MATERIALIZED VIEW planned");
    lines.join("\n")
}

#[test]
fn explain_says_which_windows_read_their_frames() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE t (at timestamptz, x int)");
    for (call, frame, reads) in [
        ("sum(x)", "", false),
        ("avg(x)", "RANGE '1 hour' PRECEDING", false),
        ("count(*)", "RANGE BETWEEN '2 days' PRECEDING AND '1 day' PRECEDING", false),
        ("lag(x)", "RANGE '1 hour' PRECEDING", false),
        ("max(x)", "RANGE '1 hour' PRECEDING", true),
        ("sum(x)", "RANGE BETWEEN CURRENT ROW AND '1 hour' FOLLOWING", true),
        ("sum(x)", "ROWS 5000 PRECEDING", true),
    ] {
        let plan = plan(&mut session, &format!("SELECT {call} OVER (ORDER BY at {frame}) FROM t"));
        assert_eq!(plan.contains("a change reads"), reads, "{plan}");
    }
}

#[test]
fn a_row_that_fails_leaves_the_frames_of_a_sum_with_its_error() {
    let server = Freshet::start();
    let mut session = server.connect();
    let query = "SELECT n, sum(600 / x) OVER (ORDER BY n RANGE BETWEEN 40 PRECEDING AND 3 PRECEDING) FROM t";
    session.run("CREATE TABLE t AS SELECT n, n % 5 + 1 AS x FROM generate_series(1, 300) n");
    session.run(&format!("CREATE MATERIALIZED VIEW v AS {query}"));
    for change in ["UPDATE t SET x = 0 WHERE n IN (100, 120)", "DELETE FROM t WHERE n IN (100, 110)"] {
        session.run(change);
        assert_eq!(session.code("TABLE v"), "22012");
    }
    session.run("UPDATE t SET x = 6 WHERE x = 0");
    assert_eq!(session.rows("TABLE v ORDER BY n"), session.rows(&format!("{query} ORDER BY n")));
}

#[test]
fn a_frame_of_a_month_may_start_before_that_of_an_earlier_row() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run(
        "CREATE TABLE t AS SELECT n, timestamp '2026-02-20' + n * interval '5 hours' AS at FROM generate_series(1, 400) n;
         CREATE MATERIALIZED VIEW v AS SELECT n, sum(n) OVER (ORDER BY at RANGE '1 month' PRECEDING) FROM t",
    );
    let by_definition = "SELECT n, (SELECT sum(n) FROM t WHERE at BETWEEN a.at - interval '1 month' AND a.at) FROM t a";
    for change in ["DELETE FROM t WHERE n = 41", "UPDATE t SET n = -n WHERE n BETWEEN 38 AND 44 OR n % 37 = 0"] {
        session.run(change);
        assert_eq!(session.rows("TABLE v ORDER BY n"), session.rows(&format!("{by_definition} ORDER BY n")));
    }
}

/// All the pairs of a key would be 1.8 billion.
#[test]
fn a_band_beside_an_equality_does_not_pair_all_the_rows_of_a_key() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE a AS SELECT n % 2 AS k, n FROM generate_series(1, 60000) n; CREATE INDEX ON a (k)");
    let query = "SELECT count(*) FROM a JOIN a b ON a.k = b.k AND a.n BETWEEN b.n - 2 AND b.n + 2";
    session.run(&format!("CREATE MATERIALIZED VIEW v AS {query}"));
    let shown = session.rows("EXPLAIN MATERIALIZED VIEW v").join("\n");
    assert!(shown.contains(" overlaps "), "{shown}");
    assert_eq!([session.rows(query), session.rows("TABLE v")], [["179996"]; 2]);
    session.run("DELETE FROM a WHERE n = 100; INSERT INTO a VALUES (0, 7), (1, NULL)");
    assert_eq!([session.rows(query), session.rows("TABLE v")], [["179996"]; 2]);
    session.run("DELETE FROM a WHERE n = 1");
    assert_eq!(session.rows("TABLE v"), ["179993"]);

    session.run("CREATE TABLE c (k int PRIMARY KEY, low int, high int)");
    let by_unique_key = plan(&mut session, "SELECT n FROM a JOIN c ON a.k = c.k AND n BETWEEN low AND high");
    assert!(by_unique_key.contains("Shared index"), "{by_unique_key}");
}
