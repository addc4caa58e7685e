//! A PostgreSQL source: its snapshot beside a COPY from the same server, and how soon an upstream commit can be read,
//! beside PostgreSQL's own logical replica.

use std::process::Stdio;
use std::time::Instant;

use freshet_support::{Freshet, PATIENCE, Postgres, Session};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, median_seconds, seconds};
use crate::process::peak_bytes;
use crate::servers::{durable_postgres, enter_cluster, logical_postgres, prepare};
use crate::shop::Shop;

const TOTALS: &str = "SELECT count(*), sum(id), sum(customer_id), sum(product_id), sum(quantity) FROM";

pub fn run(effort: Effort) -> Vec<Figure> {
    let (server, upstream) = (Freshet::start(), logical_postgres());
    let (mut session, address) = (server.connect(), upstream.address());
    session.run(&format!(
        "CREATE CONNECTION upstream TO POSTGRES (HOST '{}', PORT {}, DATABASE 'postgres', USER 'postgres')",
        address.ip(),
        address.port()
    ));
    let mut figures = snapshots(&server, &upstream, effort);
    figures.extend(commits(&mut session, &upstream, effort));
    figures
}

/// Creates a source of the publication that has the table's name, and returns once the table can be read.
fn ingest(session: &mut Session, table: &str) {
    let from = format!("POSTGRES CONNECTION upstream (PUBLICATION '{table}')");
    session.run(&format!("CREATE SOURCE published FROM {from} FOR ALL TABLES"));
    session.run(&format!("SELECT 1 FROM {table} LIMIT 1"));
}

fn publish(upstream: &mut Session, table: &str) {
    upstream.run(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL; CREATE PUBLICATION {table} FOR TABLE {table}"));
}

fn snapshots(server: &Freshet, postgres: &Postgres, effort: Effort) -> Vec<Figure> {
    let (shop, mut session, upstream) = (Shop::new(effort), server.connect(), &mut postgres.connect());
    shop.load(upstream);
    upstream.run(&format!("CREATE TABLE few AS SELECT * FROM orders WHERE id < {}", shop.tenth().orders));
    upstream.run("ALTER TABLE few ADD PRIMARY KEY (id)");
    ["orders", "few"].into_iter().for_each(|table| publish(upstream, table));
    upstream.run("VACUUM ANALYZE");

    let [ours, theirs, peak, small_peak] = effort.rounds(3, || {
        let [(ours, peak), (_, small_peak)] = ["orders", "few"].map(|table| {
            enter_cluster(&mut session, "ingest", 1, 1);
            let measured = (seconds(|| ingest(&mut session, table)), peak_bytes(server.replica_pids("ingest")[0]));
            assert_eq!(session.rows(&format!("{TOTALS} {table}")), upstream.rows(&format!("{TOTALS} {table}")));
            session.run("DROP CLUSTER ingest CASCADE");
            measured
        });
        [ours, seconds(|| copy_out(postgres)), peak, small_peak]
    });
    vec![
        Figure::new("snapshot of 2M rows", Unit::Seconds, &ours).beside("COPY TO", &theirs).at_most(2.0),
        Figure::new("its replica's peak memory", Unit::Bytes, &peak).beside("a tenth", &small_peak),
    ]
}

/// With psql, since a driver that hands over one row at a time would be slower than the server.
fn copy_out(postgres: &Postgres) {
    let mut psql = Postgres::tool("psql");
    psql.args(["--no-psqlrc", "--command=COPY orders TO STDOUT"]).arg(postgres_url(postgres));
    assert!(psql.stdout(Stdio::null()).status().unwrap().success());
}

fn postgres_url(postgres: &Postgres) -> String {
    format!("postgres://postgres@{}/postgres", postgres.address())
}

fn commits(session: &mut Session, upstream: &Postgres, effort: Effort) -> [Figure; 2] {
    const TABLE: &str = "CREATE TABLE pulse (id int PRIMARY KEY, beat int)";
    let (mut writer, replica) = (upstream.connect(), durable_postgres());
    writer.run(&format!("{TABLE}; INSERT INTO pulse VALUES (1, 0)"));
    publish(&mut writer, "pulse");

    enter_cluster(session, "ingest", 1, 1);
    ingest(session, "pulse");
    enter_cluster(session, "transform", 1, 1);
    session.run("CREATE MATERIALIZED VIEW beats AS SELECT id, max(beat) AS beat FROM pulse GROUP BY id");
    enter_cluster(session, "serving", 1, 1);
    session.run("CREATE INDEX ON beats (id)");

    let (mut follower, origin) = (replica.connect(), postgres_url(upstream));
    follower.run(&format!("{TABLE}; CREATE VIEW beats AS TABLE pulse"));
    follower.run(&format!("CREATE SUBSCRIPTION follower CONNECTION '{origin}' PUBLICATION pulse"));

    let mut measure = |times| [&mut *session, &mut follower].map(|reader| until_visible(&mut writer, reader, times));
    measure(1);
    let [ours, theirs] = effort.rounds(5, || measure(effort.count(100)));
    let figure = || Figure::new("commit to an index three clusters on", Unit::Seconds, &ours);
    [figure().at_most(0.02), figure().beside("a logical replica", &theirs)]
}

/// The median time of an upstream UPDATE, and of asking the reader again and again until it shows.
fn until_visible(writer: &mut Session, reader: &mut Session, times: u32) -> f64 {
    let update = prepare(writer, "UPDATE pulse SET beat = beat + 1 RETURNING beat");
    let read = prepare(reader, "SELECT 1 FROM beats WHERE id = 1 AND beat = $1");
    median_seconds(times, || {
        let beat: i32 = writer.client().query_one(&update, &[]).unwrap().get(0);
        let committed = Instant::now();
        while reader.client().query(&read, &[&beat]).unwrap().is_empty() {
            assert!(committed.elapsed() < PATIENCE, "a commit never showed");
        }
    })
}
