//! Replicas and their limits: they stream, spill, fail the query, or die alone.

use std::thread;

use crate::support::{Freshet, Session, eventually};

const WITHOUT_DISK: &str = "workers=1,mem=32MiB,disk=0";
const WITH_DISK: &str = "workers=2,mem=48MiB,disk=1GiB";

/// A session on a cluster `small` of the given size, and a table `wide` of 80 MB.
fn small_cluster(server: &Freshet, size: &str) -> Session {
    let mut session = server.connect();
    session.run("CREATE TABLE wide (k int, v text)");
    session.run("INSERT INTO wide SELECT k, repeat(md5(k::text), 250) FROM generate_series(1, 10000) k");
    session.run(&format!("CREATE CLUSTER small SIZE = '{size}'; SET cluster = small"));
    session
}

fn kills(session: &mut Session) -> usize {
    session.rows("SELECT 1 FROM mz_internal.mz_cluster_replica_status_history WHERE reason = 'oom-killed'").len()
}

#[test]
fn a_replica_past_memory_and_disk_dies_alone_and_recovers_without_the_index() {
    let server = Freshet::start();
    let mut session = small_cluster(&server, "workers=1,mem=32MiB,disk=8MiB");
    let mut bystander = server.connect();
    bystander.run("CREATE TABLE events (n int); CREATE MATERIALIZED VIEW tally AS SELECT count(*) FROM events");
    let neighbours = server.replica_pids("default");

    session.run("CREATE INDEX too_large ON wide (k)");
    let mut events = 0;
    eventually("the replica has been killed twice", || {
        events += bystander.execute("INSERT INTO events VALUES (1)").unwrap();
        assert_eq!(bystander.rows("TABLE tally"), [events.to_string()]);
        (kills(&mut session) >= 2).then_some(())
    });
    assert_eq!(server.replica_pids("default"), neighbours);

    session.run("DROP INDEX too_large");
    assert_eq!(session.rows("SELECT count(*) FROM wide"), ["10000"]);
}

#[test]
fn a_resize_to_a_size_too_small_is_undone_with_the_reason() {
    let server = Freshet::start();
    let mut session = small_cluster(&server, "25cc");
    session.run("CREATE INDEX ON wide (k)");
    let resize = format!("ALTER CLUSTER small SET (SIZE = '{WITHOUT_DISK}') WITH (WAIT UNTIL READY (TIMEOUT = '60s'))");
    let failure = session.execute(&resize).unwrap_err();
    assert!(failure.message.contains("ran out of memory"), "{failure}");
    assert_eq!(session.rows("SELECT size FROM mz_clusters WHERE name = 'small'"), ["25cc"]);
    assert_eq!(session.rows("SELECT length(v) FROM wide WHERE k = 5"), ["8000"]);
}

#[test]
fn an_index_larger_than_memory_is_read_and_maintained_on_disk() {
    let server = Freshet::start();
    let mut session = small_cluster(&server, WITH_DISK);
    session.run("CREATE INDEX ON wide (k)");
    let intact = |range| format!("SELECT count(*) FROM wide WHERE k {range} AND v = repeat(md5(k::text), 250)");
    assert_eq!(session.rows(&intact("= 4321")), ["1"]);
    assert_eq!(session.rows(&intact("BETWEEN 1 AND 10000")), ["10000"]);
    session.run("UPDATE wide SET v = '' WHERE k % 4 = 0");
    assert_eq!(session.rows(&intact("BETWEEN 1 AND 10000")), ["7500"]);
    assert_eq!(kills(&mut session), 0);
}

#[test]
fn views_hydrate_together_from_an_input_larger_than_memory() {
    let server = Freshet::start();
    let mut session = small_cluster(&server, WITHOUT_DISK);
    session.run("ALTER CLUSTER small SET (REPLICATION FACTOR = 0)");
    for groups in 1..=4 {
        let query = format!("SELECT k % {groups} AS g, sum(octet_length(v)) AS bytes FROM wide GROUP BY 1");
        session.run(&format!("CREATE MATERIALIZED VIEW in_{groups} AS {query}"));
    }
    session.run("ALTER CLUSTER small SET (REPLICATION FACTOR = 1)");
    for groups in 1..=4 {
        let totals = session.rows(&format!("SELECT count(*), sum(bytes) FROM in_{groups}"));
        assert_eq!(totals, [format!("{groups} | 80000000")]);
    }
    assert_eq!(kills(&mut session), 0);
}

#[test]
fn groups_that_outgrow_memory_are_maintained_on_disk() {
    let server = Freshet::start();
    let mut session = small_cluster(&server, WITH_DISK);
    let groups =
        "SELECT left(v, 2000) || k % 9000 AS g, count(*) AS n, sum(k) AS total, max(k) AS last FROM wide GROUP BY 1";
    let digest = format!("SELECT count(*), sum(n * total), sum(last::int8 * length(g)) FROM ({groups}) groups");
    session.run(&format!("CREATE MATERIALIZED VIEW digest (a, b, c) AS {digest}; SET cluster = 'default'"));
    for write in [
        "SELECT 1",
        "INSERT INTO wide SELECT k + 9000, v FROM wide WHERE k % 5 = 0",
        "DELETE FROM wide WHERE k % 3 = 0",
    ] {
        session.run(write);
        assert_eq!(session.rows("TABLE digest"), session.rows(&digest), "after {write}");
    }
    assert_eq!(kills(&mut session), 0);
}

#[test]
fn runaway_queries_fail_and_leave_the_replica_running() {
    let server = Freshet::start();
    let mut session = small_cluster(&server, WITHOUT_DISK);
    let replica = server.replica_pids("small");
    thread::scope(|scope| {
        for runaway in [
            "SELECT v FROM wide ORDER BY v",
            "SELECT count(DISTINCT v) FROM wide",
            "SELECT length(string_agg(v, '')) FROM wide",
            "SELECT count(*) FROM wide a JOIN wide b USING (v)",
            "SELECT length(repeat(v, 10000)) FROM wide WHERE k = 1",
        ] {
            let mut session = server.connect();
            session.run("SET cluster = small");
            scope.spawn(move || assert_eq!(session.code(runaway), "53200", "{runaway}"));
        }
    });
    assert_eq!(session.rows("SELECT count(*) FROM wide"), ["10000"]);
    assert_eq!((server.replica_pids("small"), kills(&mut session)), (replica, 0));
}

#[test]
fn a_crowd_of_sessions_takes_little_memory_and_leaves_replicas_their_huge_pages() {
    let status = |pid: rustix::process::Pid, name: &str| -> usize {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
    };
    let server = Freshet::start();
    let crowd = |size| Vec::from_iter((0..size).map(|_| server.connect()));
    let (mut first, earlier_replica) = (crowd(100), server.replica_pids("default")[0]);
    let (before_kib, second) = (status(server.pid(), "RssAnon:"), crowd(100));
    let each_kib = status(server.pid(), "RssAnon:").saturating_sub(before_kib) / second.len();
    assert!(each_kib < 600, "{each_kib} KiB for each session");
    first[0].run("CREATE CLUSTER later SIZE '25cc'; SET cluster = later");
    first[0].run("CREATE TABLE t (a int)");
    first[0].run("TABLE t");
    assert_eq!(status(server.replica_pids("later")[0], "THP_enabled:"), status(earlier_replica, "THP_enabled:"));
}
