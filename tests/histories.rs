//! What the monitor stores, and what it makes of that after a restart.

use freshet_catalog::builtin::history::{CLUSTER_USAGE, RECENT_SIZES, REPLICA_METRICS_HISTORY, SIZE_HISTORY};
use freshet_coordinator::{runs_of, wall_clock};
use freshet_store::{Commit, Store};
use freshet_value::Datum::{self, Bool, Int, Text};
use freshet_value::{Numeric, Row, datetime};
use rustix::process::{Signal, kill_process};

use crate::support::Freshet;

#[test]
fn a_full_week_of_history_is_kept_and_its_last_day_advises() {
    let mut server = Freshet::start_on(|_| {}, &["--set", "arrangement_size_collection_interval=0"]);
    let ids = server.connect().rows("SELECT cluster_id, id FROM mz_cluster_replicas WHERE id LIKE 'u%'").remove(0);
    let (cluster, replica) = ids.split_once(" | ").map(|(cluster, replica)| (Text(cluster), Text(replica))).unwrap();
    server.stop();
    let (store, mut rows) = (Store::open(&server.data_directory()).unwrap(), Vec::new());
    for hours in 0..9 * 24 {
        let ago_ms = (hours * 60 + 30) * 60_000;
        let at = Datum::Timestamp(datetime::from_unix_micros((wall_clock().0 as i64 - ago_ms) * 1000));
        // It was overfull two days ago, and nearly full last night.
        let memory = Int([(10, 7 << 30), (48, 30 << 30)].iter().find(|it| it.0 == hours).map_or(1 << 20, |it| it.1));
        let [seconds, credits] = [Numeric::new(3600, 0), Numeric::new(5, 1)].map(Datum::Numeric);
        rows.extend([
            (SIZE_HISTORY, Row::from_iter([replica, Text("u0"), memory, at, Bool(true), memory]), 1),
            (RECENT_SIZES, Row::from_iter([replica, Text("u0"), memory, Int(0), at, Bool(true)]), 1),
            (REPLICA_METRICS_HISTORY, Row::from_iter([replica, Int(0), Int(0), memory, Int(0), at, cluster]), 1),
            (CLUSTER_USAGE, Row::from_iter([Text("u0"), Text("former"), at, seconds, credits]), 1),
        ]);
    }
    let commit = Commit { time: store.last_time().next(), writes: runs_of(rows).collect(), drops: Vec::new() };
    store.apply(store.log(&[commit]).unwrap());
    store.close().unwrap();
    drop(store);

    server.restart();
    let session = &mut server.connect();
    let kept = |relation| format!("SELECT count(*) FROM mz_internal.{relation} WHERE object_id = 'u0'");
    session.await_rows(&kept("mz_object_arrangement_size_history"), &["168"]);
    session.await_rows(&kept("mz_recent_object_arrangement_sizes"), &["2"]);
    assert_eq!(
        session.rows("SELECT trim_scale(sum(credits)) FROM mz_internal.mz_cluster_usage WHERE cluster_id = 'u0'"),
        ["108"]
    );
    session.await_rows(
        "SELECT evidence, statement FROM mz_internal.mz_cluster_advice",
        &["in cluster \"default\" at size '50cc', sustained CPU reached 0%; memory, with hydration and spills, reached 87% \
           of 8.0 GiB; size '100cc' has 16.0 GiB | ALTER CLUSTER \"default\" SET (SIZE = '100cc')"],
    );
}

#[test]
fn advice_and_outages_outlive_a_restart_and_their_replica() {
    let mut server = Freshet::start();
    let session = &mut server.connect();
    session.run("CREATE TABLE wide AS SELECT k, repeat(md5(k::text), 250) AS v FROM generate_series(1, 6000) k");
    session.run("CREATE TABLE t (k int); CREATE INDEX unread ON t (k); CREATE CLUSTER c SIZE 'mem=32MiB, disk=0'");
    session.run("CREATE INDEX too_large IN CLUSTER c ON wide (k)");
    let ran_out =
        "SELECT statement FROM mz_internal.mz_cluster_advice WHERE kind = 'resize' AND evidence LIKE '%ran out%'";
    session.await_rows(ran_out, &["ALTER CLUSTER c SET (SIZE = '25cc')"]);
    session.run(
        "DROP INDEX too_large; ALTER CLUSTER c SET (REPLICATION FACTOR 0); ALTER CLUSTER c SET (REPLICATION FACTOR 1)",
    );
    let unused = "SELECT u.unused_since FROM mz_internal.mz_object_last_uses u JOIN mz_indexes i ON i.id = u.object_id";
    session.await_rows(&format!("SELECT count(*) FROM ({unused}) u"), &["1"]);
    let since = session.rows(unused);
    server.stop();
    server.restart_with(&["--set", "advice_observation_period=1s"]);

    let session = &mut server.connect();
    session.await_rows(ran_out, &["ALTER CLUSTER c SET (SIZE = '25cc')"]);
    let named = "SELECT evidence ~ '^index public.unread holds \\d+ bytes' FROM mz_internal.mz_cluster_advice WHERE kind = 'unused-index'";
    session.await_rows(named, &["t"]);
    assert_eq!(session.rows(unused), since);
    let killed = "SELECT DISTINCT r.cluster_name, r.replica_name, r.memory_bytes, r.dropped_at > r.created_at
        FROM mz_internal.mz_cluster_replica_status_history h JOIN mz_internal.mz_cluster_replica_history r USING (replica_id)
        WHERE h.reason = 'oom-killed'";
    assert_eq!(session.rows(killed), ["c | r1 | 33554432 | t"]);
    let present = "SELECT count(*) FROM mz_internal.mz_cluster_replica_history WHERE dropped_at IS NULL";
    assert_eq!(session.rows(present), ["5"]);
}

#[test]
fn a_new_objects_growth_is_recorded_at_once_and_a_stopped_view_lags_after_a_restart() {
    let mut server = Freshet::start();
    let session = &mut server.connect();
    session.run("CREATE TABLE t (k int); CREATE INDEX i ON t (k); CREATE MATERIALIZED VIEW v AS TABLE t");
    let grown = "SELECT min(size) < 1000, max(size) > 10000 FROM mz_internal.mz_recent_object_arrangement_sizes";
    session.await_rows(grown, &["t | f"]);
    session.run("INSERT INTO t SELECT generate_series(1, 10000)");
    session.await_rows(grown, &["t | t"]);

    session.run("ALTER CLUSTER default SET (REPLICATION FACTOR 0)");
    session.run("INSERT INTO t VALUES (0)");
    server.stop();
    server.restart();
    let lags = "SELECT o.name, l.lag > interval '0' FROM mz_internal.mz_wallclock_global_lag l
        JOIN mz_objects o ON o.id = l.object_id ORDER BY 1";
    server.connect().await_rows(lags, &["i | NULL", "t | f", "v | t"]);
}

#[test]
fn a_frozen_process_makes_its_replica_unresponsive_until_it_thaws() {
    let server = Freshet::start();
    let session = &mut server.connect();
    session.run("CREATE CLUSTER c SIZE 'scale=2,workers=1'");
    let status = "SELECT DISTINCT s.status, s.reason, r.credits_per_hour FROM mz_internal.mz_cluster_replica_statuses s
        JOIN mz_internal.mz_cluster_replica_history r USING (replica_id) WHERE r.cluster_name = 'c'";
    session.await_rows(status, &["online | NULL | 0.50"]);
    let pids = server.replica_pids("c");
    kill_process(pids[1], Signal::STOP).unwrap();
    session.await_rows(status, &["offline | unresponsive | 0.50"]);
    kill_process(pids[1], Signal::CONT).unwrap();
    session.await_rows(status, &["online | NULL | 0.50"]);
    assert_eq!(server.replica_pids("c"), pids);
}
