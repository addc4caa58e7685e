//! RETAIN HISTORY: reading the past, and going on from it, whatever has happened since.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rustix::process::{Signal, kill_process};

use crate::clients::tools::interpreter;
use crate::saved_state::save_eagerly;
use crate::support::{Freshet, Session, Subscriber, eventually};

const HOUR: &str = "WITH (RETAIN HISTORY FOR '1hr')";

fn now(session: &mut Session) -> u64 {
    session.rows("SELECT mz_now()::text")[0].parse().unwrap()
}

fn sorted(session: &mut Session, sql: &str) -> Vec<String> {
    let mut rows = session.rows(sql);
    rows.sort();
    rows
}

#[test]
fn every_kind_of_object_gives_the_same_past_after_kills() {
    let mut server = Freshet::start();
    let mut session = server.connect();
    save_eagerly(&mut session);
    session.run(&format!(
        "CREATE TABLE kept (k int PRIMARY KEY, v int UNIQUE) {HOUR}; CREATE TABLE t (k int, v int);
         CREATE TABLE under (k int, v int); CREATE VIEW plain AS SELECT k % 2 AS k, max(v) FROM under GROUP BY 1;
         CREATE INDEX ON plain (k) {HOUR};
         CREATE MATERIALIZED VIEW middle AS SELECT k % 3 AS k, sum(v) AS v FROM t GROUP BY 1;
         CREATE MATERIALIZED VIEW m {HOUR} AS SELECT k, v, rank() OVER (ORDER BY v) FROM middle"
    ));
    let queries =
        ["TABLE kept", "SELECT k FROM kept WHERE v = 101", "TABLE plain", "SELECT * FROM m JOIN kept USING (k)"];
    let mut past = Vec::new();
    for round in 0..9 {
        for step in 0..3 {
            let k = round * 3 + step;
            for table in ["kept", "t", "under"] {
                session.run(&format!("UPDATE {table} SET v = v + 100; INSERT INTO {table} VALUES ({k}, {k})"));
            }
            let time = now(&mut session);
            let answers = queries.map(|query| sorted(&mut session, query));
            past.push((time, answers));
        }
        match round % 3 {
            0 => server.kill(),
            1 => assert!(server.stop().success()),
            _ => kill_process(server.replica_pids("default")[0], Signal::KILL).unwrap(),
        }
        if round % 3 < 2 {
            server.restart();
            session = server.connect();
        }
        for (time, answers) in past.iter().rev().step_by(if round == 8 { 1 } else { 4 }) {
            assert_eq!(
                &queries.map(|query| sorted(&mut session, &format!("{query} AS OF {time}"))),
                answers,
                "{round}"
            );
        }
    }
}

#[test]
fn a_view_keeps_its_past_when_a_kill_takes_that_of_an_input_which_was_replaced() {
    let mut server = Freshet::start();
    server.connect().run(&format!(
        "CREATE TABLE t (n int); CREATE MATERIALIZED VIEW middle AS SELECT sum(n) AS n FROM t;
         CREATE MATERIALIZED VIEW m {HOUR} AS TABLE middle"
    ));
    server.connect().run("TABLE m");
    assert!(server.stop().success());
    server.restart();
    let (mut session, mut past) = (server.connect(), Vec::new());
    for n in 1..=3 {
        session.run(&format!("INSERT INTO t VALUES ({n})"));
        past.push(format!("TABLE m AS OF {}", now(&mut session)));
        session.run(&past[n - 1]);
    }
    session.run("CREATE OR REPLACE MATERIALIZED VIEW middle AS SELECT -sum(n) AS n FROM t");
    server.restart();
    let mut session = server.connect();
    assert_eq!(session.rows("TABLE m"), ["-6"]);
    assert_eq!(Vec::from_iter(past.iter().flat_map(|query| session.rows(query))), ["1", "3", "6"]);
}

#[test]
fn a_subscription_between_two_times_gives_the_same_changes_after_a_kill() {
    let mut server = Freshet::start();
    let mut session = server.connect();
    session.run(&format!("CREATE TABLE t (n int); CREATE MATERIALIZED VIEW m {HOUR} AS SELECT sum(n) FROM t"));
    let first = now(&mut session);
    for n in 1..=5 {
        session.run(&format!("INSERT INTO t VALUES ({n})"));
        now(&mut session);
    }
    let subscribe = format!("SUBSCRIBE m WITH (SNAPSHOT = false) AS OF {first} UP TO {}", now(&mut session) + 1);
    let changes = sorted(&mut session, &subscribe);
    assert_eq!(changes.len(), 10);
    session.run("INSERT INTO t VALUES (6)");
    server.restart();
    let mut session = server.connect();
    assert_eq!(sorted(&mut session, &subscribe), changes);
    let bound =
        session.client().query("SELECT sum FROM m WHERE sum IS DISTINCT FROM $2 AS OF $1", &[&(first as i64), &1i64]);
    assert_eq!(bound.unwrap()[0].get::<_, Option<i64>>(0), None);
}

#[test]
fn history_is_set_listed_shown_and_given_up() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE t (n int); INSERT INTO t VALUES (1); ALTER TABLE t SET (RETAIN HISTORY = FOR '90min')");
    session.run(&format!("CREATE SOURCE s FROM WEBHOOK BODY FORMAT TEXT {HOUR}; CREATE TABLE c {HOUR} AS TABLE t"));
    let listed =
        "SELECT name, strategy, value FROM mz_internal.mz_history_retention_strategies JOIN mz_objects USING (id)";
    assert_eq!(sorted(&mut session, listed), ["c | FOR | 3600000", "s | FOR | 3600000", "t | FOR | 5400000"]);
    let shown = session.rows("SHOW CREATE TABLE t").remove(0);
    assert!(shown.ends_with("(n integer) WITH (RETAIN HISTORY FOR '90min')"), "{shown}");

    for change in ["RESET (RETAIN HISTORY)", "SET (RETAIN HISTORY FOR '100ms')"] {
        session.run("ALTER TABLE t SET (RETAIN HISTORY FOR '1hr'); DELETE FROM t; INSERT INTO t VALUES (1)");
        let past = format!("TABLE t AS OF {}", now(&mut session));
        session.run("UPDATE t SET n = 2");
        assert_eq!(session.rows(&past), ["1"]);
        session.run(&format!("ALTER TABLE t {change}"));
        eventually("the past is gone", || (session.code(&past) == "22023").then_some(()));
    }
}

#[test]
fn what_has_no_past_is_refused_by_name() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run(&format!("CREATE TABLE t (n int) {HOUR}; CREATE VIEW v AS TABLE t; INSERT INTO t VALUES (1)"));
    let before = now(&mut session);
    session.run("ALTER TABLE t ADD m int");
    for (sql, code, message) in [
        (format!("TABLE t AS OF {before}"), "22023", "can no longer be read"),
        ("TABLE t AS OF 5".into(), "22023", "can no longer be read"),
        ("TABLE t AS OF '2001-01-01 00:00Z'".into(), "22023", "time 978307200000 can no longer be read"),
        ("TABLE t AS OF NULL".into(), "22023", "from 1970"),
        ("TABLE t AS OF AT LEAST 5".into(), "0A000", "AS OF AT LEAST"),
        ("SELECT * FROM t FOR UPDATE AS OF now()".into(), "0A000", "FOR UPDATE"),
        ("TABLE pg_class AS OF now()".into(), "0A000", "pg_catalog"),
        ("BEGIN; DELETE FROM t; TABLE t AS OF now()".into(), "25001", "AS OF cannot follow"),
        (format!("CREATE TEMP TABLE u (n int) {HOUR}"), "0A000", "temporary"),
        (format!("CREATE VIEW w {HOUR} AS TABLE t"), "0A000", "WITH"),
        ("CREATE TABLE u (n int) WITH (RETAIN HISTORY FOR 'soon')".into(), "22023", "RETAIN HISTORY"),
    ] {
        let failure = session.execute(&sql).unwrap_err();
        assert!(failure.code == code && failure.message.contains(message), "{sql}: {failure}");
        session.run("ROLLBACK");
    }
    assert_eq!(session.rows("SELECT n AS of FROM t AS of WHERE of.n = 1"), ["1"]);
    assert_eq!(session.rows("SELECT count(*) FROM v AS OF now() + interval '50ms'"), ["1"]);
}

#[test]
fn a_subscriber_that_falls_behind_catches_up_from_history() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run(&format!("CREATE TABLE t (id int, round int, body text) {HOUR}"));
    session.run("INSERT INTO t SELECT n, 0, repeat('x', 10000) FROM generate_series(1, 50) n");
    let mut subscriber = Subscriber::start(server.connect(), "t");
    let expected = |session: &mut Session| session.rows("TABLE t");
    subscriber.await_rows(&expected(&mut session));
    // Each changes 1 MB, and 64 MiB wait for a subscriber.
    for _ in 0..90 {
        session.run("UPDATE t SET round = round + 1");
        now(&mut session);
    }
    subscriber.await_rows(&expected(&mut session));
    assert_eq!(subscriber.received, 50 + 90 * 100);
}

struct Follower(Child);

impl Drop for Follower {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
fn the_example_follows_a_view_exactly_once() {
    let (mut server, home) = (Freshet::start(), tempfile::tempdir().unwrap());
    server.connect().run(&format!(
        "CREATE TABLE orders (customer int, cents int);
         CREATE MATERIALIZED VIEW revenue {HOUR} AS SELECT customer, sum(cents) AS cents FROM orders GROUP BY 1"
    ));
    let mut expected = BTreeMap::new();
    for round in 1..=4 {
        let mut session = server.connect();
        let mut order = |customer: i32| {
            session.run(&format!("INSERT INTO orders VALUES ({customer}, {round})"));
            *expected.entry(customer).or_insert(0) += round;
        };
        order(1);
        let mut command = interpreter("python");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/follow.py"));
        command.arg(format!("postgresql://freshet@{}/freshet", server.address())).arg(home.path().join("copy.db"));
        let mut follower = Follower(command.stdout(Stdio::piped()).spawn().unwrap());
        (1..=3).for_each(&mut order);
        let wanted = format!("{:?}", Vec::from_iter(&expected));
        let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == wanted), "round {round}");
        if round % 2 == 0 {
            server.restart();
        }
    }
}
