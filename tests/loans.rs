//! Indexes that a replica has lent to the server: what sessions read of them is right, bounded, and given back.

use std::collections::BTreeMap;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Freshet, Session, eventually};

const ROWS: u32 = 5000;
const LOOKUP: &str = "SELECT v FROM t WHERE k = 7";

/// A session on a cluster with one replica, and an index that is too large to be copied.
fn indexed(server: &Freshet) -> (Session, Pid) {
    let mut session = server.connect();
    session.run("CREATE CLUSTER serving SIZE = 'workers=2'; SET cluster = serving");
    session.run(&format!(
        "CREATE TABLE t (k int, v int, padding text);
         INSERT INTO t SELECT k, k, repeat('x', 100) FROM generate_series(1, {ROWS}) k; CREATE INDEX by_k ON t (k)"
    ));
    (session, server.replica_pids("serving")[0])
}

fn maps_an_index(server: &Freshet) -> bool {
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", server.pid())).unwrap();
    maps.lines().any(|line| line.contains(" r--s ") && line.ends_with("(deleted)"))
}

/// What a query gives while the replica is frozen, or its SQLSTATE.
fn without_replica(session: &mut Session, replica: Pid, query: &str) -> Result<Vec<String>, String> {
    session.run("SET statement_timeout = 100");
    kill_process(replica, Signal::STOP).unwrap();
    let is_stopped = |stat: String| stat.contains(") T ").then_some(());
    eventually("the replica has stopped", || {
        is_stopped(std::fs::read_to_string(format!("/proc/{replica}/stat")).ok()?)
    });
    let outcome = session.query(query).map_err(|failure| failure.code);
    kill_process(replica, Signal::CONT).unwrap();
    session.run("SET statement_timeout = '2min'");
    outcome
}

/// Asks until the server answers by itself.
fn await_loan(session: &mut Session, replica: Pid, query: &str) -> Vec<String> {
    eventually("the index is lent", || {
        (0..50).for_each(|_| drop(session.rows(query)));
        without_replica(session, replica, query).ok()
    })
}

#[test]
fn only_small_queries_of_an_unchanged_index_do_without_the_replica() {
    let server = Freshet::start();
    let (mut session, replica) = indexed(&server);
    assert_eq!(await_loan(&mut session, replica, LOOKUP), ["7"]);
    for large in [
        "SELECT sum(v) FROM t WHERE k > 100",
        "SELECT length(repeat(padding, k)), repeat(padding, 10000) FROM t WHERE k = 7",
        "SELECT count(*) FROM t, generate_series(1, 100 * v) WHERE k = 100",
    ] {
        assert_eq!(without_replica(&mut session, replica, large), Err("57014".into()), "{large}");
        assert_eq!(session.rows(large).len(), 1);
    }
    let slow = "SELECT sum(length(repeat(padding, 100000 + k))) FROM t WHERE k < 300";
    assert_eq!(without_replica(&mut session, replica, slow), Err("57014".into()));
    session.run("UPDATE t SET v = 8 WHERE k = 7");
    assert_eq!(without_replica(&mut session, replica, LOOKUP), Err("57014".into()));
    assert_eq!(await_loan(&mut session, replica, LOOKUP), ["8"]);
}

#[test]
fn lookups_between_writes_see_every_write_and_a_transaction_its_own_time() {
    let server = Freshet::start();
    let ((mut session, replica), mut earlier) = (indexed(&server), server.connect());
    await_loan(&mut session, replica, LOOKUP);
    earlier.run("SET cluster = serving; BEGIN");
    let lookup = session.client().prepare("SELECT v FROM t WHERE k = $1").unwrap();
    let (mut random, mut values) = (Rng::with_seed(1), BTreeMap::from_iter((1..=20).map(|k| (k, k))));
    for _ in 0..30 {
        assert_eq!(earlier.rows(LOOKUP), ["7"]);
        let (low, width) = (random.i32(1..=20), [1, 1, 1, 10, 2000][random.usize(..5)]);
        session.run(&format!("UPDATE t SET v = v + 1 WHERE k >= {low} AND k < {low} + {width}"));
        values.range_mut(low..low + width).for_each(|(_, value)| *value += 1);
        for (key, value) in values.iter().cycle().take(random.usize(20..100)) {
            assert_eq!(session.client().query_one(&lookup, &[key]).unwrap().get::<_, i32>(0), *value);
        }
    }
}

#[test]
fn a_lent_index_keeps_its_errors() {
    let server = Freshet::start();
    let (mut session, replica) = indexed(&server);
    session.run("CREATE VIEW inverse AS SELECT k, 70 / v AS v FROM t; CREATE INDEX ON inverse (k)");
    let lookup = "SELECT v FROM inverse WHERE k = 7";
    assert_eq!(await_loan(&mut session, replica, lookup), ["10"]);
    session.run("INSERT INTO t VALUES (0, 0)");
    (0..50).for_each(|_| assert_eq!(session.code(lookup), "22012"));
    session.run("DELETE FROM t WHERE k = 0");
    assert_eq!(await_loan(&mut session, replica, lookup), ["10"]);
}

#[test]
fn the_server_lets_go_of_an_index_that_is_emptied_dropped_or_lost() {
    let server = Freshet::start();
    let (mut session, _) = indexed(&server);
    session.run("CREATE TABLE spare AS TABLE t");
    type End<'a> = &'a dyn Fn(&mut Session, Pid);
    let ends: [End; 3] = [
        &|_, replica| {
            kill_process(replica, Signal::KILL).unwrap();
            eventually("a new replica runs", || (server.replica_pids("serving") != [replica]).then_some(()));
        },
        &|session, _| session.run("TRUNCATE t"),
        &|session, _| session.run("DROP INDEX by_k"),
    ];
    for end in ends {
        session.run("INSERT INTO t SELECT * FROM spare WHERE NOT EXISTS (SELECT FROM t)");
        let replica = server.replica_pids("serving")[0];
        assert_eq!(await_loan(&mut session, replica, LOOKUP), ["7"]);
        assert!(maps_an_index(&server));
        end(&mut session, replica);
        eventually("the mappings are gone", || (!maps_an_index(&server)).then_some(()));
    }
}
