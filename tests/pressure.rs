//! Backlogs, forgotten transactions, stalled subscribers and large statements cost only those who cause them.

use std::thread;
use std::time::Instant;

use freshet_support::Subscriber;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Freshet, Session, eventually};

/// A cluster `small`, and a table `pages` of 1 MB, so that an UPDATE of it is a small write of 2 MB.
fn pages(server: &Freshet, size: &str) -> Session {
    let mut session = server.connect();
    session.run(&format!("CREATE CLUSTER small SIZE = '{size}'; CREATE TABLE pages (id int, version int, body text)"));
    session.run("INSERT INTO pages SELECT n, 0, repeat(md5(n::text), 1000) FROM generate_series(1, 30) n");
    session
}

fn revise(session: &mut Session, times: usize) {
    (0..times).for_each(|_| session.run("UPDATE pages SET version = version + 1"));
}

fn assert_no_kills(session: &mut Session) {
    let kills = "SELECT count(*) FROM mz_internal.mz_cluster_replica_status_history WHERE reason = 'oom-killed'";
    assert_eq!(session.rows(kills), ["0"]);
}

fn peak_mebibytes(pid: Pid) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok());
    peak.map(|kibibytes: usize| kibibytes >> 10).unwrap()
}

const NEWEST: &str =
    "CREATE MATERIALIZED VIEW newest IN CLUSTER small AS SELECT sum(version) / 30 AS version FROM pages";

#[test]
fn a_stopped_view_replays_a_backlog_larger_than_memory_for_a_subscriber_and_otherwise_skips_it() {
    let server = Freshet::start();
    let mut session = pages(&server, "workers=2,mem=32MiB,disk=0");
    session.run(NEWEST);
    let mut subscriber = Subscriber::start(server.connect(), "newest");
    subscriber.await_rows(&["0"]);
    session.run("ALTER CLUSTER small SET (REPLICATION FACTOR 0)");
    revise(&mut session, 40);
    session.run("ALTER CLUSTER small SET (REPLICATION FACTOR 1)");
    subscriber.await_rows(&["40"]);
    assert!(subscriber.received > 60, "only {} changes came", subscriber.received);

    drop(subscriber);
    session.run("CREATE MATERIALIZED VIEW doubled AS SELECT version * 2 FROM newest");
    session.run("ALTER CLUSTER small SET (REPLICATION FACTOR 0)");
    revise(&mut session, 20);
    session.run("ALTER CLUSTER small SET (REPLICATION FACTOR 1)");
    assert_eq!(session.rows("SELECT * FROM newest, doubled"), ["60 | 120"]);
    revise(&mut session, 1);
    assert_eq!(session.rows("SELECT * FROM newest, doubled"), ["61 | 122"]);
    assert_no_kills(&mut session);
}

#[test]
fn a_view_that_waits_for_a_stalled_input_leaves_its_other_input_in_the_store() {
    let server = Freshet::start();
    let mut session = pages(&server, "workers=2,mem=32MiB,disk=0");
    session.run("CREATE CLUSTER stalled SIZE '25cc'; CREATE TABLE marks (n int)");
    session.run("CREATE MATERIALIZED VIEW marked IN CLUSTER stalled AS SELECT count(*) AS n FROM marks");
    for name in ["first", "second"] {
        let query = "SELECT n, sum(version) / 30 FROM pages, marked GROUP BY n";
        session.run(&format!("CREATE MATERIALIZED VIEW {name} IN CLUSTER small AS {query}"));
    }
    let mut subscriber = Subscriber::start(server.connect(), "second");
    subscriber.await_rows(&["0 | 0"]);
    session.run("ALTER CLUSTER stalled SET (REPLICATION FACTOR 0); INSERT INTO marks VALUES (1)");
    revise(&mut session, 40);
    session.run("ALTER CLUSTER stalled SET (REPLICATION FACTOR 1)");
    subscriber.await_rows(&["1 | 40"]);
    assert!(subscriber.received > 60, "only {} changes came", subscriber.received);
    assert_eq!(session.rows("TABLE first"), ["1 | 40"]);
    assert_no_kills(&mut session);
}

#[test]
fn a_forgotten_transaction_holds_no_history_and_still_sees_its_time() {
    let server = Freshet::start();
    let mut session = pages(&server, "workers=1,mem=32MiB,disk=64MiB");
    session.run(NEWEST);
    session.run("CREATE TABLE other (n int); CREATE INDEX IN CLUSTER small ON pages (id); TABLE newest");
    let mut forgotten = server.connect();
    forgotten.run("SET cluster = small; BEGIN; TABLE other");
    let mut versions = 0;
    eventually("the table's history is given up", || {
        revise(&mut session, 10);
        versions += 10;
        let size = session.rows("SELECT pg_total_relation_size('pages') < 15000000 * 2");
        (versions >= 40 && size == ["t"]).then_some(())
    });
    session.run("ALTER CLUSTER small SET (REPLICATION FACTOR 0)");
    session.run("ALTER CLUSTER small SET (REPLICATION FACTOR 1); SET cluster = small");
    let lookup = "SELECT p.version, n.version FROM pages p, newest n WHERE id = 7";
    assert_eq!(session.rows(lookup), [format!("{versions} | {versions}")]);
    assert_eq!(forgotten.rows(lookup), ["0 | 0"]);
    assert_no_kills(&mut session);
}

#[test]
fn stalled_subscribers_wait_in_the_store_and_miss_nothing() {
    let server = Freshet::start_on(|_| {}, &["--memory", "256MiB"]);
    let mut session = pages(&server, "25cc");
    let query = "(SELECT version, id, body FROM pages)";
    let mut stalled = Vec::from_iter((0..12).map(|_| server.connect()));
    for subscriber in &mut stalled {
        subscriber.run(&format!("BEGIN; DECLARE changes CURSOR FOR SUBSCRIBE {query}; FETCH 1 changes"));
    }
    let mut attentive = Subscriber::start(server.connect(), "(SELECT max(version) FROM pages)");
    revise(&mut session, 25);
    attentive.await_rows(&["25"]);
    let (mut received, mut last_time) = (1, String::new());
    while received < 30 * 51 {
        for row in stalled[0].rows("FETCH 100 changes") {
            let time = row.split(" | ").next().unwrap().to_owned();
            assert!(std::mem::replace(&mut last_time, time) <= last_time);
            received += 1;
        }
    }
    assert_eq!(stalled[0].rows("FETCH ALL changes WITH (timeout = '10ms')"), [""; 0]);
    assert!(peak_mebibytes(server.pid()) < 450, "600 MB of changes took {} MiB", peak_mebibytes(server.pid()));
}

#[test]
fn large_work_is_for_the_sessions_cluster_and_the_server_keeps_to_its_budget() {
    let server = Freshet::start_on(|_| {}, &["--memory", "256MiB"]);
    let mut session = pages(&server, "workers=1,mem=32MiB");
    let constant = "SELECT length(repeat(repeat('x', 1000), 40000 + random()::int * 0))";
    assert_eq!(session.rows(constant), ["40000000"]);
    session.run("SET cluster = small");
    assert_eq!(session.code(constant), "53200");

    let insert = format!("INSERT INTO pages (id) VALUES (0){}", ",(0)".repeat(3_000_000));
    let failure = session.execute(&insert).unwrap_err();
    assert_eq!(failure.code, "53200", "{failure}");

    session.run("SET cluster = mz_catalog_server");
    assert_eq!(session.code("SELECT count(*) FROM pages"), "42501");
    assert_eq!(session.code("SELECT count(*) FROM generate_series(1, 1000000000)"), "42501");
    assert_eq!(session.rows("SELECT count(*) FROM mz_tables, generate_series(1, 2) WHERE name = 'pages'"), ["2"]);
}

#[test]
fn a_report_on_a_frozen_cluster_holds_up_no_writer_and_is_saved() {
    let server = Freshet::start();
    let (mut writer, mut reporter) = (pages(&server, "25cc"), server.connect());
    writer.run("CREATE TABLE reports (total int); CREATE TABLE hot (id int PRIMARY KEY, n int)");
    writer.run("INSERT INTO hot VALUES (1, 0); SET statement_timeout = '20s'");
    reporter.run("SET cluster = small; SELECT count(*) FROM hot");
    let replica = server.replica_pids("small")[0];
    for (number, save) in ["CREATE TEMP TABLE report AS", "INSERT INTO reports"].into_iter().enumerate() {
        kill_process(replica, Signal::STOP).unwrap();
        // Its other threads go on until one of them has taken the signal.
        let status = format!("/proc/{replica}/status");
        eventually("it is frozen", || std::fs::read_to_string(&status).unwrap().contains("(stopped)").then_some(()));
        thread::scope(|scope| {
            let saving = scope.spawn(|| reporter.run(&format!("{save} SELECT sum(n) FROM hot")));
            let waiting = "SELECT 1 FROM pg_stat_activity WHERE query LIKE '%sum(n) FROM hot' AND state = 'active'
                AND query_start < now() - interval '200 ms'";
            eventually("the report waits", || writer.rows(waiting).pop());
            (0..10).for_each(|_| writer.run("UPDATE hot SET n = n + 1 WHERE id = 1"));
            kill_process(replica, Signal::CONT).unwrap();
            saving.join().unwrap();
        });
        assert_eq!(reporter.rows(["TABLE report", "TABLE reports"][number]), [(10 * number).to_string()]);
    }
}

#[test]
fn queries_keep_to_the_cores_of_their_size() {
    let server = Freshet::start();
    drop(pages(&server, "workers=1"));
    let replica = server.replica_pids("small")[0];
    let used = || {
        let stat = std::fs::read_to_string(format!("/proc/{replica}/stat")).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        fields.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum::<f64>()
    };
    let (before, began) = (used(), Instant::now());
    thread::scope(|scope| {
        for mut session in (0..4).map(|_| server.connect()) {
            session.run("SET cluster = small; SET statement_timeout = '1s'");
            scope.spawn(move || {
                assert_eq!(session.code("SELECT count(*) FROM generate_series(1, 1e11::int8)"), "57014")
            });
        }
    });
    let cores = (used() - before) / began.elapsed().as_secs_f64();
    assert!(cores < 1.2, "they used {cores:.2} cores");
}
