//! What objects cost, live and over time; and the collectors, advice and metrics that follow from it.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::{Signal, kill_process};

use crate::support::{Freshet, Kafka, Session, eventually};

const HISTORY: &str = "mz_internal.mz_object_arrangement_size_history";
const LOG: &str = "mz_internal.mz_collection_log";

/// A table `t` of 2,000 rows, each with 100 bytes of text, and a session in a cluster `c` of one replica.
fn with_table(server: &Freshet) -> Session {
    let mut session = server.connect();
    session.run("CREATE CLUSTER c SIZE '25cc'; SET cluster = c; CREATE TABLE t (k int, v text)");
    session.run("INSERT INTO t SELECT k, lpad(k::text, 100) FROM generate_series(1, 2000) k");
    session
}

#[track_caller]
fn await_true(session: &mut Session, query: &str) {
    session.await_rows(query, &["t"]);
}

/// Some columns of a relation in `mz_internal`, for each of the users' objects.
fn by_name(columns: &str, relation: &str) -> String {
    format!(
        "SELECT o.name, {columns} FROM mz_internal.{relation} JOIN mz_objects o ON o.id = object_id
         WHERE o.id LIKE 'u%' ORDER BY 1"
    )
}

#[test]
fn sizes_follow_their_objects_and_a_shared_index_counts_once() {
    let server = Freshet::start();
    let session = &mut with_table(&server);
    session.run("CREATE INDEX i ON t (k)");
    session.run("CREATE MATERIALIZED VIEW joined AS SELECT a.k FROM t a JOIN t b USING (k)");
    session.run("CREATE MATERIALIZED VIEW summed AS SELECT k % 3 AS g, sum(k) FROM t GROUP BY 1");
    let sizes = by_name("size > 200000, size < 20000", "mz_object_arrangement_sizes");
    session.await_rows(&sizes, &["i | t | f", "summed | f | t"]);
    let progress = by_name("hydrated, rows_read, rows_total", "mz_hydration_statuses");
    session.await_rows(&progress, &["i | t | 2000 | 2000", "joined | t | 2000 | 2000", "summed | t | 2000 | 2000"]);
    session.await_rows(&by_name("cpu_ns > 0", "mz_object_cpu"), &["i | t", "joined | t", "summed | t"]);

    let operators = session.rows("EXPLAIN ANALYZE MATERIALIZED VIEW summed");
    let holders: Vec<_> = operators[1..].iter().filter(|line| line.contains("memory=")).collect();
    assert!(matches!(holders[..], [line] if line.contains("reduce") && line.contains("records=3")), "{operators:#?}");

    session.run("DELETE FROM t WHERE k > 30");
    session.await_rows(&sizes, &["i | f | t", "summed | f | t"]);
    session.run("DROP INDEX i");
    session.await_rows(&sizes, &["summed | f | t"]);
}

#[test]
fn errors_and_lag_are_told_while_the_cluster_cannot_answer() {
    let mut server = Freshet::start();
    let session = &mut with_table(&server);
    session.run("CREATE MATERIALIZED VIEW v AS SELECT 1 / (k / 3) AS r FROM t");
    let status = "SELECT status, error FROM mz_internal.mz_dataflow_statuses WHERE dataflow_id LIKE 'u%'";
    session.await_rows(status, &["error | division by zero"]);

    server.stop();
    server.restart();
    let session = &mut server.connect();
    session.run("SET cluster = c");
    session.await_rows(&by_name("count", "mz_compute_error_counts"), &["v | 2"]);
    session.run("DELETE FROM t WHERE k < 3");
    session.await_rows(status, &["running | NULL"]);

    session.run("ALTER CLUSTER c SET (REPLICATION FACTOR = 0); INSERT INTO t VALUES (7, '')");
    session.await_rows(status, &["paused | NULL"]);
    let lags = by_name("lag > interval '0'", "mz_wallclock_global_lag");
    session.await_rows(&lags, &["t | f", "v | t"]);
    session.run("ALTER CLUSTER c SET (REPLICATION FACTOR = 1)");
    session.await_rows(&lags, &["t | f", "v | f"]);
}

#[test]
fn views_of_the_monitoring_do_not_keep_it_awake() {
    let server = Freshet::start();
    let session = &mut with_table(&server);
    let watched = ["mz_frontiers", "mz_wallclock_global_lag", "mz_object_cpu", "mz_object_arrangement_sizes"];
    for relation in watched {
        session.run(&format!("CREATE MATERIALIZED VIEW of_{relation} AS SELECT * FROM mz_internal.{relation}"));
    }
    session.run("CREATE INDEX by_object ON mz_internal.mz_frontiers (object_id)");
    session.run("CREATE INDEX by_size ON mz_internal.mz_object_arrangement_sizes (size)");
    session.run("CREATE INDEX by_copied_size ON of_mz_object_arrangement_sizes (size)");
    await_true(session, "SELECT count(*) = 8 FROM of_mz_frontiers");
    let all = watched.map(|relation| format!("SELECT r::text FROM mz_internal.{relation} r WHERE object_id LIKE 'u%'"));
    session.run(&format!("BEGIN; DECLARE news CURSOR FOR SUBSCRIBE ({})", all.join(" UNION ALL ")));
    eventually("no more updates come", || {
        session.rows("FETCH ALL news WITH (timeout = '3s')").is_empty().then_some(())
    });
}

#[test]
fn a_sample_is_whole_with_a_frozen_replica_and_keeps_a_spike() {
    let server = Freshet::start_on(|_| {}, &["--set", "arrangement_size_history_collection_interval=0s"]);
    let session = &mut with_table(&server);
    session.run("ALTER CLUSTER c SET (REPLICATION FACTOR = 2)");
    let pids = eventually("both replicas run", || Some(server.replica_pids("c")).filter(|pids| pids.len() == 2));
    kill_process(pids[0], Signal::STOP).unwrap();
    session.run("CREATE INDEX i ON t (k)");
    session.await_rows(&by_name("size > 200000", "mz_object_arrangement_sizes"), &["i | t"]);
    session.run("DELETE FROM t WHERE k > 30");
    session.await_rows(&by_name("size < 20000", "mz_object_arrangement_sizes"), &["i | t"]);

    assert_eq!(session.code("SET arrangement_size_collection_interval = '1s'"), "55P02");
    assert_eq!(session.code("ALTER SYSTEM SET arrangement_size_collection_interval = '1ms'"), "22023");
    assert_eq!(session.rows(&format!("SELECT count(*) FROM {HISTORY}")), ["0"]);
    session.run("ALTER SYSTEM SET arrangement_size_collection_interval = '1 day'");
    assert_eq!(session.rows("SHOW arrangement_size_collection_interval"), ["1d"]);
    let sample = format!(
        "SELECT hydration_complete, size < 20000, peak_size > 200000 FROM {HISTORY} WHERE object_id LIKE 'u%' ORDER BY 1"
    );
    session.await_rows(&sample, &["f | NULL | NULL", "t | t | t"]);
    kill_process(pids[0], Signal::CONT).unwrap();

    session.run("DROP INDEX i");
    assert_eq!(session.rows(&sample).len(), 2);
    session.run("ALTER SYSTEM SET arrangement_size_retention_period = '1s'");
    session.await_rows(&sample, &[]);
}

#[test]
fn samples_go_on_while_pruning_waits_for_its_cluster() {
    let server = Freshet::start_on(|_| {}, &["--set", "arrangement_size_collection_interval=1s"]);
    let session = &mut server.connect();
    await_true(session, &format!("SELECT count(*) > 0 FROM {LOG} WHERE collector_name = 'pruning'"));
    let pid = eventually("its replica runs", || server.replica_pids("mz_system").pop());
    kill_process(pid, Signal::STOP).unwrap();
    session.run("ALTER SYSTEM SET arrangement_size_retention_period = '1s'");
    let since_pruning = format!(
        "SELECT count(*) > 3 FROM {LOG} WHERE collector_name = 'lag'
         AND collection_time > (SELECT max(collection_time) FROM {LOG} WHERE collector_name = 'pruning')"
    );
    await_true(session, &since_pruning);
    kill_process(pid, Signal::CONT).unwrap();
}

#[test]
fn a_restart_repeats_no_run_and_keeps_jobs_usage_and_the_audit() {
    let mut server = Freshet::start_on(|_| {}, &["--set", "arrangement_size_collection_interval=0"]);
    let session = &mut with_table(&server);
    session.run("ALTER SYSTEM SET arrangement_size_collection_interval = '50 years'");
    let runs = format!(
        "SELECT collector_name, count(*) FROM {LOG}
         WHERE collector_name IN ('arrangement_sizes', 'pruning') AND status = 'succeeded' GROUP BY 1 ORDER BY 1"
    );
    session.await_rows(&runs, &["arrangement_sizes | 1", "pruning | 1"]);
    server.stop();
    server.restart();

    let session = &mut server.connect();
    session.await_rows(&runs, &["arrangement_sizes | 1", "pruning | 2"]);
    let statuses = "SELECT h.status FROM mz_internal.mz_cluster_replica_status_history h
        JOIN mz_cluster_replicas r ON r.id = h.replica_id JOIN mz_clusters c ON c.id = r.cluster_id
        WHERE c.name = 'mz_system' ORDER BY h.occurred_at, h.status";
    eventually("the restart is in the history", || {
        session.rows(statuses).ends_with(&["offline".into(), "online".into()]).then_some(())
    });
    session.run("ALTER CLUSTER c SET (SIZE = '50cc') WITH (WAIT UNTIL READY (TIMEOUT = '1m'))");
    let jobs = "SELECT DISTINCT job_name, status FROM mz_internal.mz_recent_jobs ORDER BY 1";
    session.await_rows(jobs, &["migration | succeeded", "resize | succeeded"]);
    session.run("DROP CLUSTER c");
    await_true(session, "SELECT count(*) = 4 FROM mz_internal.mz_cluster_replica_statuses");
    let events = "SELECT event_type, details->>'size' FROM mz_audit_events WHERE details->>'name' = 'c' ORDER BY id";
    assert_eq!(session.rows(events), ["create | 25cc", "alter | 25cc", "alter | 50cc", "drop | 50cc"]);
    let mean_price = "SELECT sum(credits) * 3600 / sum(replica_seconds) AS price
                      FROM mz_internal.mz_cluster_usage WHERE cluster_name = 'c'";
    await_true(session, &format!("SELECT price > 0.2501 AND price < 0.5 FROM ({mean_price}) AS usage"));
}

#[test]
fn history_reads_descend_the_built_in_indexes_from_any_cluster() {
    let server = Freshet::start();
    let session = &mut server.connect();
    session.run("ALTER CLUSTER \"default\" SET (REPLICATION FACTOR = 0)");
    let newest = format!(
        "SELECT collection_time FROM {LOG} WHERE server_id = 'a' AND collector_name = 'b' ORDER BY 1 DESC LIMIT 1"
    );
    for (query, index) in [
        (newest.as_str(), "idx_collection_log_watermark"),
        ("SELECT * FROM mz_internal.mz_recent_jobs", "idx_job_history_server_run"),
        (&format!("SELECT * FROM {HISTORY} WHERE object_id = 'u1'"), "idx_size_history_object"),
        (&format!("SELECT * FROM {HISTORY} WHERE collection_timestamp > '2100-01-01'"), "idx_size_history_time"),
    ] {
        let plan = session.rows(&format!("EXPLAIN {query}"));
        assert!(plan.iter().any(|line| line.contains("Lookup") && line.contains(index)), "{plan:#?}");
        session.run(query);
    }
    assert_eq!(session.code("DROP INDEX mz_internal.idx_collection_log_watermark"), "42501");
}

#[test]
fn following_the_advice_ends_it() {
    let server = Freshet::start_on(|_| {}, &["--set", "advice_observation_period=0"]);
    let session = &mut server.connect();
    session.run("CREATE CLUSTER c SIZE '25cc'; SET cluster = c; CREATE TABLE t (k int); CREATE INDEX read ON t (k)");
    session.run("CREATE MATERIALIZED VIEW v AS SELECT * FROM t a JOIN t b USING (k)");
    session.run("CREATE INDEX unread ON t ((k + 1))");
    let statements = "SELECT statement FROM mz_internal.mz_cluster_advice ORDER BY kind";
    let expected = [
        "ALTER CLUSTER \"default\" SET (REPLICATION FACTOR = 0)",
        "ALTER CLUSTER \"default\" SET (SIZE = '25cc')",
        "ALTER CLUSTER c SET (REPLICATION FACTOR = 2)",
        "DROP INDEX public.unread",
    ];
    session.await_rows(statements, &expected);
    expected.iter().for_each(|statement| session.run(statement));
    session.await_rows(statements, &[]);

    let mut killed = Vec::new();
    for _ in 0..5 {
        let pid =
            eventually("a new process runs", || server.replica_pids("c").into_iter().find(|it| !killed.contains(it)));
        kill_process(pid, Signal::KILL).unwrap();
        killed.push(pid);
    }
    await_true(session, "SELECT bool_or(kind = 'crash-loop') FROM mz_internal.mz_cluster_advice");
}

#[test]
fn the_documented_queries_run_and_the_documented_metrics_are_served() {
    let server = Freshet::start();
    let session = &mut with_table(&server);
    session.run("CREATE INDEX i ON t (k)");
    session.await_rows(&by_name("size > 0", "mz_object_arrangement_sizes"), &["i | t"]);
    let broker = Kafka::start();
    session.run(&broker.connection());
    session
        .run(&format!("CREATE SINK o FROM t INTO KAFKA CONNECTION k (TOPIC '{}') FORMAT JSON", broker.name("metrics")));
    session.run("CREATE SOURCE s FROM LOAD GENERATOR COUNTER (UP TO 1)");
    await_true(session, "SELECT count(*) = 1 FROM mz_internal.mz_source_statuses, mz_internal.mz_sink_statuses");
    let monitoring = include_str!("../docs/monitoring.md");
    for page in [monitoring, include_str!("../docs/troubleshooting.md")] {
        crate::support::sql_examples(page).for_each(|example| session.run(example));
    }

    let (mut stream, mut response) = (TcpStream::connect(server.http_address()).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.contains("\nmz_replica_online{cluster=\"c\",replica=\"r1\"} 1"), "{response}");
    let mut served: Vec<_> =
        response.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    let table = monitoring.split("## Prometheus").nth(1).unwrap();
    let mut documented: Vec<_> = table.split('`').filter(|word| word.starts_with("mz_")).collect();
    served.sort_unstable();
    documented.sort_unstable();
    assert_eq!(served, documented);
}
