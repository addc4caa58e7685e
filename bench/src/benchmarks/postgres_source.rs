//! A PostgreSQL source: its snapshot beside a COPY from the same server, and how soon an upstream commit can be read,
//! beside PostgreSQL's own logical replica.

use std::process::Stdio;

use freshet_support::{Freshet, Postgres, Session};

use super::upstream::{COMMIT_SECONDS, commit_figure, follow_pulse, snapshots, until_visible};
use crate::figure::Figure;
use crate::measure::Effort;
use crate::servers::{durable_postgres, logical_postgres, prepare};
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
    let mut there = upstream.connect();
    load(&mut there, effort);
    let check = |session: &mut Session, table: &str| {
        assert_eq!(session.rows(&format!("{TOTALS} {table}")), there.rows(&format!("{TOTALS} {table}")));
    };
    let mut figures = snapshots(&server, source, check, ("COPY TO", || copy_out(&upstream)), effort);
    figures.extend(commits(&mut session, &upstream, effort));
    figures
}

/// Of the publication that has the table's name.
fn source(table: &str) -> String {
    format!("CREATE SOURCE published FROM POSTGRES CONNECTION upstream (PUBLICATION '{table}') FOR ALL TABLES")
}

fn publish(upstream: &mut Session, table: &str) {
    upstream.run(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL; CREATE PUBLICATION {table} FOR TABLE {table}"));
}

fn load(upstream: &mut Session, effort: Effort) {
    let shop = Shop::new(effort);
    shop.load(upstream);
    upstream.run(&format!("CREATE TABLE few AS SELECT * FROM orders WHERE id < {}", shop.tenth().orders));
    upstream.run("ALTER TABLE few ADD PRIMARY KEY (id)");
    ["orders", "few"].into_iter().for_each(|table| publish(upstream, table));
    upstream.run("VACUUM ANALYZE");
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

    follow_pulse(session, source);

    let (mut follower, origin) = (replica.connect(), postgres_url(upstream));
    follower.run(&format!("{TABLE}; CREATE VIEW beats AS TABLE pulse"));
    follower.run(&format!("CREATE SUBSCRIPTION follower CONNECTION '{origin}' PUBLICATION pulse"));

    let update = prepare(&mut writer, "UPDATE pulse SET beat = beat + 1 RETURNING beat");
    let mut beat = || writer.client().query_one(&update, &[]).unwrap().get::<_, i32>(0);
    let mut measure = |times| [&mut *session, &mut follower].map(|reader| until_visible(reader, times, &mut beat));
    measure(1);
    let [ours, theirs] = effort.rounds(5, || measure(effort.count(100)));
    [commit_figure(&ours).at_most(COMMIT_SECONDS), commit_figure(&ours).beside("a logical replica", &theirs)]
}
