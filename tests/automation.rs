//! Clusters that size and suspend themselves. The sizing policy's simulated weeks are in `crates/monitor`.

use std::thread;

use crate::support::{Freshet, Session, Subscriber, eventually};

fn decisions(cluster: &str) -> String {
    format!(
        "SELECT d.action, d.to_size FROM mz_internal.mz_cluster_decisions d JOIN mz_clusters c ON c.id = d.cluster_id
         WHERE c.name = '{cluster}' ORDER BY d.occurred_at"
    )
}

fn replicas(cluster: &str) -> String {
    format!(
        "SELECT count(*) FROM mz_cluster_replicas r JOIN mz_clusters c ON c.id = r.cluster_id WHERE c.name = '{cluster}'"
    )
}

/// A view `total` on the cluster `transform`, indexed on `serving`.
fn two_tiers(server: &Freshet) -> Session {
    let mut session = server.connect();
    session.run(
        "CREATE CLUSTER transform SIZE '25cc'; CREATE CLUSTER serving SIZE '25cc'; CREATE TABLE t (n int);
         INSERT INTO t VALUES (1); CREATE MATERIALIZED VIEW total IN CLUSTER transform AS SELECT sum(n) FROM t;
         CREATE INDEX by_sum IN CLUSTER serving ON total (sum); SET cluster = serving",
    );
    assert_eq!(session.rows("TABLE total"), ["1"]);
    session
}

/// Lets a cluster that nothing needs be suspended twice: by then, one with the same wait would have been.
fn outwait(session: &mut Session) {
    session.run("CREATE CLUSTER clock (SIZE '25cc', SUSPEND AFTER '1s')");
    for _ in 0..2 {
        session.run("ALTER CLUSTER clock SET (SUSPEND AFTER '1s')");
        session.await_rows(&replicas("clock"), &["0"]);
    }
    session.run("DROP CLUSTER clock");
}

#[test]
fn the_options_are_checked_shown_and_reset() {
    let server = Freshet::start();
    let session = &mut server.connect();
    session.run("CREATE CLUSTER c SIZE '50cc', REPLICATION FACTOR 0, MAX SIZE '200cc', SUSPEND AFTER '90s'");
    let options = "SIZE = '50cc', REPLICATION FACTOR = 0, MAX SIZE = '200cc', SUSPEND AFTER = '90s'";
    assert_eq!(session.rows("SHOW CREATE CLUSTER c"), [format!("c | CREATE CLUSTER c ({options})")]);
    for (sql, code) in [
        ("CREATE CLUSTER d (SIZE '50cc', MAX SIZE '25cc')", "22023"),
        ("CREATE CLUSTER d (SIZE '50cc', MAX SIZE 'workers=8,mem=1GiB')", "22023"),
        ("ALTER CLUSTER c SET (SIZE '400cc')", "22023"),
        ("ALTER CLUSTER c SET (MAX SIZE 'huge')", "22023"),
        ("ALTER CLUSTER c SET (SUSPEND AFTER '0s')", "22023"),
        ("ALTER CLUSTER c SET (SUSPEND AFTER '-1m')", "22023"),
        ("CREATE CLUSTER REPLICA c.one SIZE '25cc'", "55000"),
        ("ALTER CLUSTER c RESET (SIZE)", "0A000"),
        ("ALTER CLUSTER c RESET (MAX SIZE = '50cc')", "42601"),
        ("ALTER CLUSTER mz_system SET (SUSPEND AFTER '1m')", "42501"),
    ] {
        assert_eq!(session.code(sql), code, "{sql}");
    }
    let listed = "SELECT size, min_size, max_size, suspend_after FROM mz_clusters WHERE name = 'c'";
    session.run("ALTER CLUSTER c SET (SIZE '100cc')");
    assert_eq!(session.rows(listed), ["100cc | 100cc | 200cc | 00:01:30"]);
    session.run("ALTER CLUSTER c RESET (MAX SIZE, SUSPEND AFTER)");
    assert_eq!(session.rows(listed), ["100cc | NULL | NULL | NULL"]);
}

#[test]
fn a_cluster_grows_until_its_index_fits_and_returns_without_it() {
    const SMALL: &str = "workers=1,mem=64MiB,disk=0";
    let server = Freshet::start();
    let session = &mut server.connect();
    session.run("CREATE TABLE wide AS SELECT k, repeat(md5(k::text), 250) AS v FROM generate_series(1, 10000) k");
    session.run(&format!("CREATE CLUSTER c (SIZE '{SMALL}', MAX SIZE 'workers=1,mem=1GiB,disk=0'); SET cluster = c"));
    session.run("CREATE INDEX i ON wide (k)");
    assert_eq!(session.rows("SELECT length(v) FROM wide WHERE k = 5"), ["8000"]);
    assert_eq!(session.rows(&decisions("c"))[0], "grow | workers=1,mem=128MiB,disk=0");
    let first = "SELECT evidence FROM mz_internal.mz_cluster_decisions ORDER BY occurred_at LIMIT 1";
    assert_eq!(session.rows(first), ["a replica ran out of its 64.0 MiB of memory"]);
    assert!(session.rows("SHOW CREATE CLUSTER c")[0].contains(&format!("(SIZE = '{SMALL}'")));

    session.run("DROP INDEX i; ALTER SYSTEM SET cluster_sizing_period = '1s'");
    session.await_rows("SELECT size FROM mz_clusters WHERE name = 'c'", &[SMALL]);
    assert_eq!(session.rows(&decisions("c")).pop().unwrap(), format!("shrink | {SMALL}"));
}

#[test]
fn a_cluster_that_fills_up_grows_and_no_read_fails() {
    let server = Freshet::start_on(|_| {}, &["--set", "cluster_sizing_period=2s"]);
    let session = &mut server.connect();
    session.run("CREATE CLUSTER c (SIZE 'workers=1,mem=64MiB,disk=0', MAX SIZE 'mem=1GiB,disk=0'); SET cluster = c");
    session.run("CREATE TABLE wide (k int, v text); CREATE INDEX i ON wide (k)");
    let (size, mut rows) = ("SELECT size LIKE '%=64MiB%' FROM mz_clusters WHERE name = 'c'", 0);
    eventually("it has grown", || {
        let more = "INSERT INTO wide SELECT k, repeat(md5(random()::text), 250) FROM generate_series(1, 100) k";
        rows += session.execute(more).unwrap();
        assert_eq!(session.rows("SELECT count(*) FROM wide WHERE k > 0"), [rows.to_string()]);
        (session.rows(size) == ["f"]).then_some(())
    });
}

#[test]
fn a_suspended_cluster_costs_nothing_stays_so_after_a_restart_and_wakes_for_a_read() {
    let mut server = Freshet::start();
    let session = &mut two_tiers(&server);
    session.run("ALTER CLUSTER serving SET (SUSPEND AFTER '1s', REPLICATION FACTOR 2)");
    session.await_rows(&replicas("serving"), &["0"]);
    let billed = "SELECT sum(credits) FROM mz_internal.mz_cluster_usage WHERE cluster_name = 'serving'";
    session.await_rows("SELECT count(*) FROM mz_internal.mz_cluster_replica_statuses", &["5"]);
    let credits = session.rows(billed);
    server.stop();
    server.restart();

    let session = &mut server.connect();
    session.run("INSERT INTO t VALUES (2)");
    assert_eq!(session.rows("TABLE total"), ["3"]);
    assert_eq!((session.rows(&replicas("serving")), session.rows(billed)), (vec!["0".to_owned()], credits));
    session.run("SET cluster = serving; SET cluster_replica = r2");
    session.run("BEGIN; CREATE INDEX second ON t (n)");
    assert_eq!(session.rows("TABLE total"), ["3"]);
    session.run("COMMIT; RESET cluster_replica");
    assert_eq!(session.rows(&decisions("serving"))[..2], ["suspend | NULL", "wake | 25cc"]);

    session.await_rows(&replicas("serving"), &["0"]);
    session.run("ALTER CLUSTER serving RESET (SUSPEND AFTER)");
    assert_eq!(session.rows(&replicas("serving")), ["2"]);
}

#[test]
fn a_cluster_wakes_only_for_the_reads_that_would_wait_for_it() {
    let server = Freshet::start();
    let session = &mut two_tiers(&server);
    session.run("ALTER CLUSTER transform SET (SUSPEND AFTER '1s')");
    eventually("it is suspended under reads of a view that does not change", || {
        assert_eq!(session.rows("TABLE total"), ["1"]);
        (session.rows(&replicas("transform")) == ["0"]).then_some(())
    });
    let mut sum = 1;
    for cluster in ["serving", "default"] {
        session.await_rows(&replicas("transform"), &["0"]);
        session.run(&format!("SET cluster = '{cluster}'; INSERT INTO t VALUES (1)"));
        sum += 1;
        assert_eq!(session.rows("TABLE total"), [sum.to_string()]);
    }
    let reasons = "SELECT evidence FROM mz_internal.mz_cluster_decisions WHERE action = 'wake'";
    assert_eq!(session.rows(reasons), ["a query needs materialized view \"total\""; 2]);

    session.await_rows(&replicas("transform"), &["0"]);
    session.run("CREATE OR REPLACE MATERIALIZED VIEW total IN CLUSTER transform AS SELECT sum(-n) FROM t");
    assert_eq!(session.rows("TABLE total"), ["-3"]);
    session.await_rows(&replicas("transform"), &["0"]);
    session.run("CREATE INDEX new IN CLUSTER transform ON t (n)");
    session.await_rows(&format!("{reasons} AND evidence LIKE 'index%'"), &["index \"new\" was created"]);
}

#[test]
fn a_source_a_subscriber_and_a_waiting_query_keep_their_clusters_up() {
    let server = Freshet::start();
    let session = &mut two_tiers(&server);
    session.run("ALTER CLUSTER transform SET (SUSPEND AFTER '1s'); ALTER CLUSTER serving SET (SUSPEND AFTER '1s')");
    session.await_rows("SELECT count(*) FROM mz_cluster_replicas WHERE id LIKE 'u%'", &["1"]);
    let mut follower = server.connect();
    follower.run("SET cluster = serving");
    let mut subscriber = Subscriber::start(follower, "total");
    subscriber.await_rows(&["1"]);
    session.run(
        "CREATE CLUSTER ingest (SIZE '25cc', SUSPEND AFTER '1s'); CREATE CLUSTER reading (SIZE '25cc', SUSPEND AFTER '1s');
         CREATE SOURCE ticks IN CLUSTER ingest FROM LOAD GENERATOR COUNTER (UP TO 1);
         CREATE CLUSTER stopped (SIZE '25cc', REPLICATION FACTOR 0);
         CREATE MATERIALIZED VIEW late IN CLUSTER stopped AS TABLE t; CREATE INDEX ON late (n);
         CREATE INDEX IN CLUSTER reading ON late (n)",
    );
    let awake = "SELECT count(*) FROM mz_cluster_replicas WHERE id LIKE 'u%'";
    thread::scope(|scope| {
        let waiting = scope.spawn(|| server.connect().rows("SET cluster = reading; TABLE late"));
        session.await_rows(awake, &["5"]);
        let suspensions = "SELECT count(*) FROM mz_internal.mz_cluster_decisions d
            JOIN mz_clusters c ON c.id = d.cluster_id WHERE d.action = 'suspend'";
        let before = session.rows(suspensions);
        outwait(session);
        assert_eq!(session.rows(suspensions), before);
        session.run("ALTER CLUSTER stopped SET (REPLICATION FACTOR 1)");
        assert_eq!(waiting.join().unwrap(), ["1"]);
    });
    drop(subscriber);
    session.await_rows(awake, &["3"]);
}
