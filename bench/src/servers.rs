//! Setting the servers up, and driving them.

use std::io::Write;
use std::net::SocketAddr;

use freshet_support::{Freshet, Postgres, Session, eventually};
use postgres::{Statement, ToStatement};
use rustix::process::Pid;

use crate::process::cores;

/// As durable as Freshet, with all the data in memory, and without checkpoints in the middle of a round.
const POSTGRES_SETTINGS: &[&str] =
    &["fsync=on", "shared_buffers=2GB", "maintenance_work_mem=1GB", "max_wal_size=16GB", "checkpoint_timeout=1h"];
const COPY_MESSAGE_BYTES: usize = 64 << 10;

pub fn durable_postgres() -> Postgres {
    Postgres::start_with(POSTGRES_SETTINGS)
}

/// Set up for large queries, with a parallel worker for each core. Its commits are not measured, so not synced.
pub fn analytic_postgres() -> Postgres {
    let workers = format!("max_parallel_workers_per_gather={}", cores());
    let for_queries = ["fsync=off", "shared_buffers=3GB", "work_mem=256MB", "random_page_cost=1.1", &workers];
    Postgres::start_with(&[POSTGRES_SETTINGS, &for_queries].concat())
}

pub fn without_timeout(mut session: Session) -> Session {
    session.run("SET statement_timeout = 0");
    session
}

pub fn logical_postgres() -> Postgres {
    Postgres::start_with(&[POSTGRES_SETTINGS, &["wal_level=logical"]].concat())
}

/// Creates a cluster, and makes it the session's once it answers.
pub fn enter_cluster(session: &mut Session, name: &str, workers: usize, replicas: usize) {
    session.run(&format!("CREATE CLUSTER {name} (SIZE 'workers={workers}', REPLICATION FACTOR {replicas})"));
    session.run(&format!("SET cluster = {name}"));
    assert_eq!(session.rows("SELECT count(*) FROM generate_series(1, 3)"), ["3"]);
}

/// The server's process and those of all its replicas.
pub fn processes(server: &Freshet) -> Vec<Pid> {
    let mut session = server.connect();
    let replicas = session.rows("SELECT id FROM mz_cluster_replicas").len();
    let listed = "SELECT pid FROM mz_internal.mz_cluster_replica_processes WHERE pid IS NOT NULL";
    let pids = eventually("every replica is listed", || Some(session.rows(listed)).filter(|it| it.len() >= replicas));
    pids.iter().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).chain([server.pid()]).collect()
}

/// The server's process and those of one cluster's replicas.
pub fn processes_for(server: &Freshet, cluster: &str) -> Vec<Pid> {
    [server.replica_pids(cluster), vec![server.pid()]].concat()
}

/// The answer to a query of what replicas report, once there is one.
pub fn await_number(session: &mut Session, sql: &str) -> f64 {
    eventually("a replica has reported", || session.rows(sql).first()?.parse().ok())
}

/// What the index or materialized view holds, as last reported.
pub fn arrangement_bytes(session: &mut Session, name: &str) -> f64 {
    let sizes = "SELECT size FROM mz_arrangement_sizes JOIN mz_objects ON id = object_id";
    await_number(session, &format!("{sizes} WHERE name = '{name}' AND size > 0"))
}

pub fn prepare(session: &mut Session, sql: &str) -> Statement {
    session.client().prepare(sql).unwrap()
}

/// Runs a COPY FROM STDIN, and returns the number of rows.
pub fn copy_in(
    session: &mut Session,
    statement: &(impl ToStatement + ?Sized),
    data: &(impl AsRef<[u8]> + ?Sized),
) -> u64 {
    let mut writer = session.client().copy_in(statement).unwrap();
    data.as_ref().chunks(COPY_MESSAGE_BYTES).for_each(|message| writer.write_all(message).unwrap());
    writer.finish().unwrap()
}

/// A script for PostgreSQL's own load generator, in which `:k` is a random key.
pub struct Pgbench {
    pub statement: &'static str,
    pub keys: u32,
    pub clients: u32,
    /// By all the clients together.
    pub transactions: u32,
}

impl Pgbench {
    /// The transactions a second of Freshet, then of PostgreSQL.
    pub fn rates(&self, freshet: &Freshet, postgres: &Postgres) -> [f64; 2] {
        [self.rate(freshet.address(), "freshet"), self.rate(postgres.address(), "postgres")]
    }

    fn transactions_each(&self) -> u32 {
        self.transactions.div_ceil(self.clients)
    }

    fn rate(&self, address: SocketAddr, user: &str) -> f64 {
        let mut script = tempfile::NamedTempFile::new().unwrap();
        writeln!(script, "\\set k random(0, {})\n{};", self.keys - 1, self.statement).unwrap();
        let mut command = Postgres::tool("pgbench");
        command.args(["--no-vacuum", "--protocol=prepared", "--random-seed=1", "--file"]).arg(script.path());
        command.args([format!("--client={}", self.clients), format!("--transactions={}", self.transactions_each())]);
        let output = command.arg(format!("postgres://{user}@{address}/{user}")).output().unwrap();
        assert!(output.status.success(), "pgbench: {}", String::from_utf8_lossy(&output.stderr));
        let report = String::from_utf8_lossy(&output.stdout);
        report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok()).unwrap()
    }
}
