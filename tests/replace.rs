//! CREATE OR REPLACE MATERIALIZED VIEW under readers, writers and failures.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::support::{Freshet, Session, Subscriber, eventually};

const PIPELINE: &str = "
    CREATE CLUSTER other SIZE '25cc';
    CREATE TABLE t (k int PRIMARY KEY, n int);
    INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);
    CREATE MATERIALIZED VIEW v AS SELECT k, n FROM t;
    CREATE INDEX ON v (k);
    CREATE MATERIALIZED VIEW total IN CLUSTER other AS SELECT sum(n) FROM v";
const ENDLESS: &str = "CREATE OR REPLACE MATERIALIZED VIEW v AS
    SELECT k, count(*)::int AS n FROM t, generate_series(k, 1e15::int8) GROUP BY k";

fn pipeline() -> (Freshet, Session) {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run(PIPELINE);
    assert_eq!(session.rows("TABLE total"), ["60"]);
    (server, session)
}

#[test]
fn a_subscriber_sees_only_the_difference_and_at_one_time() {
    let (server, mut session) = pipeline();
    let mut subscriber = server.connect();
    subscriber.run("BEGIN; DECLARE changes CURSOR FOR SUBSCRIBE v");
    assert_eq!(subscriber.rows("FETCH 3 changes").len(), 3);

    // The old definition's changes during the wait must cancel.
    session.run("BEGIN; CREATE OR REPLACE MATERIALIZED VIEW v IN CLUSTER other AS SELECT k, least(n, 25) AS n FROM t");
    server.connect().run("INSERT INTO t VALUES (4, 5)");
    assert_eq!(server.connect().rows("TABLE total"), ["65"]);
    session.run("COMMIT");
    assert_eq!(session.rows("TABLE total"), ["60"]);
    session.run("DELETE FROM t WHERE k = 1");

    let mut lines = Vec::new();
    eventually("the deletion has come", || {
        lines.extend(subscriber.rows("FETCH ALL changes WITH (timeout = '20ms')"));
        lines.last()?.ends_with("-1 | 1 | 10").then_some(())
    });
    let (times, changes): (Vec<_>, Vec<_>) = lines.iter().map(|line| line.split_once(" | ").unwrap()).unzip();
    assert_eq!(changes, ["1 | 4 | 5", "1 | 3 | 25", "-1 | 3 | 30", "-1 | 1 | 10"]);
    assert_eq!(times[1], times[2]);
    let hydrated =
        "SELECT hydrated FROM mz_internal.mz_hydration_statuses JOIN mz_objects ON id = object_id WHERE name = 'v'";
    eventually("monitoring follows the view", || (session.rows(hydrated) == ["t"]).then_some(()));
}

#[test]
fn every_read_during_replacements_and_writes_is_of_one_definition() {
    let (server, mut session) = pipeline();
    let mut subscriber = Subscriber::start(server.connect(), "total");
    let (is_done, mut totals) = (AtomicBool::new(false), Vec::new());
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut session = server.connect();
            while !is_done.load(Ordering::Relaxed) {
                session.run("UPDATE t SET n = n + CASE k WHEN 1 THEN -2 ELSE 1 END");
                let rows =
                    session.rows("SELECT (TABLE total), sum(v.n), count(DISTINCT v.n - t.n) FROM v JOIN t USING (k)");
                let [total, sum, offsets] = rows[0].split(" | ").collect::<Vec<_>>()[..] else { panic!("{rows:?}") };
                assert_eq!((total, offsets), (sum, "1"));
            }
        });
        let replaced = (1..=8).try_for_each(|offset| {
            let cluster = if offset % 3 == 0 { "other" } else { "\"default\"" };
            let query = format!("SELECT k, n + {offset} AS n FROM t");
            session.execute(&format!("CREATE OR REPLACE MATERIALIZED VIEW v IN CLUSTER {cluster} AS {query}"))?;
            session.query("TABLE total").map(|rows| totals.push(rows[0].clone()))
        });
        is_done.store(true, Ordering::Relaxed);
        reader.join().unwrap();
        replaced.unwrap();
    });
    assert_eq!(totals, ["63", "66", "69", "72", "75", "78", "81", "84"]);
    subscriber.await_rows(&["84"]);
}

#[test]
fn a_restart_has_the_old_definition_before_the_commit_and_the_new_after_it() {
    let (mut server, mut session) = pipeline();
    session.run("BEGIN; CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT k, 0 AS n FROM t");
    // This stores the views, so that the next start may serve them before it has computed them.
    server.stop();
    server.restart();
    session = server.connect();
    assert_eq!(session.rows("TABLE total"), ["60"]);
    session.run("CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT k, 1 AS n FROM t");
    server.restart();
    session = server.connect();
    assert_eq!(session.rows("TABLE total"), ["3"]);

    // A view that reads a later one must not be planned with that one's definition in it.
    session.run("CREATE MATERIALIZED VIEW later AS SELECT k, 2 AS n FROM t");
    session.run("CREATE OR REPLACE MATERIALIZED VIEW v AS TABLE later");
    server.restart();
    session = server.connect();
    session.run("CREATE OR REPLACE MATERIALIZED VIEW later AS SELECT k, 3 AS n FROM t");
    assert_eq!(session.rows("TABLE total"), ["9"]);
}

#[test]
fn a_definition_that_is_cancelled_or_cannot_hydrate_leaves_the_old_one() {
    let (server, mut session) = pipeline();
    let mut impatient = server.connect();
    impatient.run("SET statement_timeout = 300");
    assert_eq!(impatient.code(ENDLESS), "57014");

    session.run("CREATE CLUSTER tiny SIZE 'workers=1,mem=32MiB,disk=0'");
    let huge =
        "SELECT k, length(string_agg(repeat('x', 1000000) || i, '')) AS n FROM t, generate_series(k, 200) i GROUP BY k";
    let code = session.code(&format!("CREATE OR REPLACE MATERIALIZED VIEW v IN CLUSTER tiny AS {huge}"));
    assert!(code.starts_with("53"), "{code}");

    session.run("INSERT INTO t VALUES (4, 40)");
    assert_eq!(session.rows("TABLE total"), ["100"]);
}

#[test]
fn a_view_whose_cluster_is_stopped_or_that_never_hydrated_can_be_replaced() {
    let (_server, mut session) = pipeline();
    session.run("ALTER CLUSTER other SET (REPLICATION FACTOR = 0)");
    session.run("CREATE MATERIALIZED VIEW unborn IN CLUSTER other AS SELECT max(n) FROM t");
    session.run("INSERT INTO t VALUES (4, 40)");
    session.run("CREATE OR REPLACE MATERIALIZED VIEW total AS SELECT sum(-n) FROM v");
    session.run("CREATE OR REPLACE MATERIALIZED VIEW unborn AS SELECT max(-n) FROM t");
    session.run("DROP CLUSTER other");
    assert_eq!(session.rows("SELECT * FROM total, unborn"), ["-100 | -10"]);
}
