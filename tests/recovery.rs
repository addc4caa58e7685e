//! What survives when a server or a replica ends, and what must not.

use std::fs;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Freshet, Session, eventually};

const TOTALS: &str = "SELECT customer, total FROM totals ORDER BY customer";

/// A table, a view of it on one cluster, and an index of that on another. The session reads the index.
fn pipeline(server: &Freshet) -> Session {
    let mut session = server.connect();
    for statement in [
        "CREATE CLUSTER transform SIZE = '100cc'",
        "CREATE TABLE orders (id int PRIMARY KEY, customer text, amount int)",
        "CREATE MATERIALIZED VIEW totals IN CLUSTER transform AS
         SELECT customer, sum(amount) AS total FROM orders GROUP BY customer",
        "CREATE INDEX ON totals (customer)",
        "INSERT INTO orders VALUES (1, 'ada', 10), (2, 'ada', 5), (3, 'bob', 7)",
    ] {
        session.run(statement);
    }
    assert_eq!(session.rows(TOTALS), ["ada | 15", "bob | 7"]);
    session
}

/// A process that has ended but was not reaped counts as gone.
fn is_running(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).unwrap_or_default();
    status.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with('Z'))
}

#[test]
fn acknowledged_writes_survive_a_crash() {
    let mut server = Freshet::start();
    pipeline(&server).run("DELETE FROM orders WHERE id = 3");
    for round in 1..=2 {
        server.restart();
        let mut session = server.connect();
        session.run("UPDATE orders SET amount = amount + 1 WHERE id = 1");
        assert_eq!(session.rows(TOTALS), [format!("ada | {}", 15 + round)]);
    }
}

#[test]
fn an_open_transaction_is_lost_in_a_crash() {
    let mut server = Freshet::start();
    let mut session = pipeline(&server);
    session.run("BEGIN");
    session.run("INSERT INTO orders VALUES (4, 'cy', 1)");
    server.restart();
    assert_eq!(server.connect().rows(TOTALS), ["ada | 15", "bob | 7"]);
}

#[test]
fn sigterm_stops_the_server_cleanly() {
    let mut server = Freshet::start();
    let _idle_session = pipeline(&server);
    assert!(server.stop().success());
    server.restart();
    assert_eq!(server.connect().rows(TOTALS), ["ada | 15", "bob | 7"]);
}

#[test]
fn replicas_end_with_a_killed_server() {
    let mut server = Freshet::start();
    pipeline(&server);
    let replicas = [server.replica_pids("transform"), server.replica_pids("default")].concat();
    assert!(replicas.iter().copied().all(is_running));
    server.kill();
    eventually("the replicas have ended", || (!replicas.iter().copied().any(is_running)).then_some(()));
}

#[test]
fn a_killed_replica_is_replaced_and_catches_up() {
    let server = Freshet::start();
    let mut session = pipeline(&server);
    for (cluster, total) in [("transform", 8), ("default", 9)] {
        let victim = server.replica_pids(cluster)[0];
        kill_process(victim, Signal::KILL).unwrap();
        session.run("UPDATE orders SET amount = amount + 1 WHERE id = 3");
        assert_eq!(session.rows(TOTALS), ["ada | 15".into(), format!("bob | {total}")]);
        eventually("the replica has a new process", || (!server.replica_pids(cluster).contains(&victim)).then_some(()));
    }
}

#[test]
fn a_second_server_on_the_same_directory_is_refused() {
    let server = Freshet::start();
    let mut session = pipeline(&server);
    let mut second = server.command().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the second server has given up", || second.try_wait().unwrap());
    assert!(!second.wait().unwrap().success());
    assert_eq!(session.rows(TOTALS), ["ada | 15", "bob | 7"]);
}

#[test]
fn a_stored_view_is_readable_after_a_restart_only_if_it_is_up_to_date() {
    let mut server = Freshet::start();
    pipeline(&server).run("ALTER CLUSTER transform SET (REPLICATION FACTOR = 0)");
    server.stop();
    server.restart();
    let mut session = server.connect();
    assert_eq!(session.rows(TOTALS), ["ada | 15", "bob | 7"]);

    session.run("DELETE FROM orders WHERE id = 3");
    server.stop();
    server.restart();
    let mut session = server.connect();
    session.run("SET statement_timeout = 200");
    assert_eq!(session.code(TOTALS), "57014");
    session.run("SET statement_timeout = '60s'; ALTER CLUSTER transform SET (REPLICATION FACTOR = 1)");
    assert_eq!(session.rows(TOTALS), ["ada | 15"]);
}
