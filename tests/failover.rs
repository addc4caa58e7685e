//! Reads, views and subscriptions while replicas die, freeze, stop and are resized.

use rustix::process::{Signal, kill_process};

use crate::support::{Freshet, Session, Subscriber, eventually};

/// A counter that one cluster maintains and another serves, and a client of it that checks every read.
struct Pipeline {
    session: Session,
    subscriber: Subscriber,
    count: u64,
}

impl Pipeline {
    fn start(server: &Freshet, replicas: u32) -> Self {
        let (mut session, mut follower) = (server.connect(), server.connect());
        session.run(&format!(
            "CREATE CLUSTER transform (SIZE '25cc', REPLICATION FACTOR {replicas});
             CREATE CLUSTER serving (SIZE '25cc', REPLICATION FACTOR {replicas});
             CREATE TABLE events (n int);
             CREATE MATERIALIZED VIEW tally IN CLUSTER transform AS SELECT count(*) AS n FROM events;
             CREATE INDEX IN CLUSTER serving ON tally (n); SET cluster = serving"
        ));
        follower.run("SET cluster = serving");
        let mut pipeline = Self { session, subscriber: Subscriber::start(follower, "tally"), count: 0 };
        pipeline.step();
        pipeline
    }

    fn step(&mut self) {
        self.session.run("INSERT INTO events VALUES (1)");
        self.count += 1;
        assert_eq!(self.session.rows("TABLE tally"), [self.count.to_string()]);
        self.subscriber.await_rows(&[self.count]);
    }
}

fn both_pids(server: &Freshet, cluster: &str) -> Vec<rustix::process::Pid> {
    eventually("both replicas run", || Some(server.replica_pids(cluster)).filter(|pids| pids.len() == 2))
}

fn replicas(session: &mut Session, cluster: &str) -> Vec<String> {
    session.rows(&format!(
        "SELECT r.name, r.size, c.size FROM mz_cluster_replicas r JOIN mz_clusters c ON c.id = r.cluster_id
         WHERE c.name = '{cluster}' ORDER BY 1"
    ))
}

#[test]
fn nothing_fails_or_repeats_when_one_of_two_replicas_freezes_or_dies() {
    let server = Freshet::start();
    let mut pipeline = Pipeline::start(&server, 2);
    for pid in ["transform", "serving"].into_iter().flat_map(|cluster| both_pids(&server, cluster)) {
        for signal in [Signal::STOP, Signal::CONT, Signal::KILL] {
            kill_process(pid, signal).unwrap();
            pipeline.step();
        }
    }
}

#[test]
fn an_answer_goes_on_from_another_replica_where_it_broke_off() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE CLUSTER pair (SIZE '25cc', REPLICATION FACTOR 2)");
    let pids = both_pids(&server, "pair");
    // Far more than the sockets between the replica and the server hold.
    session.run("SET cluster = pair; BEGIN; DECLARE numbers CURSOR FOR SELECT n, repeat('x', 4000) FROM generate_series(1, 10000) n");
    let mut rows = session.rows("FETCH 10 numbers");
    pids.into_iter().for_each(|pid| kill_process(pid, Signal::KILL).unwrap());
    rows.extend(session.rows("FETCH ALL numbers"));
    assert!(rows.iter().map(|row| row.split_once(' ').unwrap().0.parse::<u32>().unwrap()).eq(1..=10000));
}

#[test]
fn a_resize_replaces_the_replicas_under_running_reads() {
    let server = Freshet::start();
    let mut pipeline = Pipeline::start(&server, 1);
    pipeline.session.run(
        "ALTER CLUSTER transform SET (SIZE '50cc', REPLICATION FACTOR 2); ALTER CLUSTER serving SET (SIZE '50cc')",
    );
    eventually("the resizes have ended", || {
        pipeline.step();
        pipeline.session.rows("TABLE mz_internal.mz_cluster_resizes").is_empty().then_some(())
    });
    pipeline.step();
    assert_eq!(replicas(&mut pipeline.session, "transform"), ["r1 | 50cc | 50cc", "r2 | 50cc | 50cc"]);
    assert_eq!(replicas(&mut pipeline.session, "serving"), ["r1 | 50cc | 50cc"]);
}

#[test]
fn a_resize_that_cannot_catch_up_times_out_or_outlasts_a_restart() {
    let mut server = Freshet::start();
    let mut session = Pipeline::start(&server, 1).session;
    session.run("CREATE VIEW endless AS SELECT count(*) FROM generate_series(1, 1e15::int8)");
    session.run("CREATE DEFAULT INDEX ON endless");
    let failure = session
        .execute("ALTER CLUSTER serving SET (SIZE '50cc') WITH (WAIT UNTIL READY (TIMEOUT '100ms'))")
        .unwrap_err();
    assert!(failure.message.contains("did not catch up"), "{failure}");
    assert_eq!(replicas(&mut session, "serving"), ["r1 | 25cc | 25cc"]);

    session.run("ALTER CLUSTER serving SET (SIZE '50cc')");
    server.restart();
    let mut session = server.connect();
    assert_eq!(replicas(&mut session, "serving"), ["r1 | 25cc | 25cc", "r1-pending | 50cc | 25cc"]);
    session.run("DROP VIEW endless");
    eventually("the resize has ended", || (replicas(&mut session, "serving") == ["r1 | 50cc | 50cc"]).then_some(()));
}

#[test]
fn a_stopped_cluster_stalls_only_the_reads_that_need_it() {
    let server = Freshet::start();
    let mut pipeline = Pipeline::start(&server, 1);
    let session = &mut pipeline.session;
    session.run(
        "ALTER CLUSTER transform SET (REPLICATION FACTOR 0); CREATE TABLE other (n int); INSERT INTO other VALUES (1)",
    );
    assert_eq!(session.rows("TABLE tally"), ["1"]);

    session.run("INSERT INTO events VALUES (1); SET statement_timeout = 300");
    let failure = session.execute("TABLE tally").unwrap_err();
    assert_eq!(failure.code, "57014");
    assert!(failure.message.contains("cluster \"transform\" has no replica"), "{failure}");
    session.run("SET statement_timeout = '60s'; SET transaction_isolation = serializable");
    assert_eq!(session.rows("TABLE tally"), ["1"]);
    assert_eq!(session.rows("SELECT n FROM tally JOIN other USING (n)"), ["1"]);
    session.run("ALTER CLUSTER serving SET (SIZE '50cc') WITH (WAIT UNTIL READY (TIMEOUT '60s'))");
    assert_eq!(session.rows("SELECT n FROM tally JOIN other USING (n)"), ["1"]);

    session.run("RESET transaction_isolation; SET cluster = transform");
    assert_eq!(session.code("SELECT count(*) FROM other"), "55000");
    assert_eq!(session.rows("SELECT replication_factor FROM mz_clusters WHERE name = 'transform'"), ["0"]);
    session.run("ALTER CLUSTER transform SET (REPLICATION FACTOR 1)");
    pipeline.count += 1;
    pipeline.step();
}

#[test]
fn a_query_too_large_for_one_replica_is_answered_by_a_larger_one() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run(
        "CREATE CLUSTER mixed (SIZE '25cc', REPLICATION FACTOR 0);
         CREATE CLUSTER REPLICA mixed.small SIZE 'mem=32MiB,disk=0'; CREATE CLUSTER REPLICA mixed.large SIZE '25cc'",
    );
    both_pids(&server, "mixed");
    let query = "SELECT count(*) FROM (SELECT DISTINCT n || repeat('x', 50000) FROM generate_series(1, 600) n) wide";
    session.run("SET cluster = mixed");
    assert_eq!(session.rows(query), ["600"]);
    session.run("SET cluster_replica = small");
    assert_eq!(session.code(query), "53200");
}
