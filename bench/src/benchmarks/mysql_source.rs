//! A MySQL source: its snapshot beside a bare SELECT from the same server, and how soon an upstream commit can be read.

use std::process::Stdio;

use freshet_support::{Freshet, MySql, MySqlSession, Session};

use super::upstream::{COMMIT_SECONDS, commit_figure, follow_pulse, snapshots, until_visible};
use crate::figure::Figure;
use crate::measure::Effort;

/// As durable as Freshet, with all the data in memory.
const SETTINGS: &[&str] = &[
    "sync-binlog=1",
    "innodb-flush-log-at-trx-commit=1",
    "innodb-buffer-pool-size=1G",
    "innodb-redo-log-capacity=256M",
];
const TOTALS: &str = "SELECT count(*), sum(id), sum(customer_id), sum(price), max(state), max(placed) FROM";

pub fn run(effort: Effort) -> Vec<Figure> {
    let (server, upstream) = (Freshet::start(), MySql::start(SETTINGS));
    let (mut session, mut there) = (server.connect(), upstream.connect());
    there.run("CREATE DATABASE shop; USE shop");
    session.run(&format!("CREATE CONNECTION upstream TO MYSQL ({}, USER 'root')", upstream.location()));
    let rows = effort.count(2_000_000);
    there.run(&format!(
        "CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int, price decimal(9, 2), state varchar(20), placed datetime);
         CREATE TABLE few LIKE orders; SET cte_max_recursion_depth = {rows}, sql_log_bin = 0;
         INSERT INTO orders WITH RECURSIVE g (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM g WHERE n < {rows})
         SELECT n, n * 7919 % 100000, n % 10000 / 100, concat('state ', n % 7), '2026-01-01' + INTERVAL n SECOND FROM g;
         INSERT INTO few SELECT * FROM orders WHERE id <= {rows} / 10; SET sql_log_bin = 1"
    ));
    let check = |session: &mut Session, table: &str| {
        assert_eq!(session.rows(&format!("{TOTALS} {table}")), there.run(&format!("{TOTALS} {table}")));
    };
    let mut figures = snapshots(&server, source, check, ("SELECT *", || select_all(&upstream)), effort);
    figures.push(commits(&mut session, &mut there, effort));
    figures
}

fn source(table: &str) -> String {
    format!("CREATE SOURCE shop FROM MYSQL CONNECTION upstream FOR TABLES ({table})")
}

/// With MySQL's own client, which keeps nothing. It prefers TLS, as the source does.
fn select_all(upstream: &MySql) {
    let mut client = upstream.client();
    client.args(["--quick", "--batch", "--raw", "--execute=SELECT * FROM shop.orders"]);
    assert!(client.stdout(Stdio::null()).status().unwrap().success());
}

fn commits(session: &mut Session, there: &mut MySqlSession, effort: Effort) -> Figure {
    there.run("CREATE TABLE pulse (id int PRIMARY KEY, beat int); INSERT INTO pulse VALUES (1, 0)");
    follow_pulse(session, source);
    let mut beat = 0;
    let mut measure = |times| {
        until_visible(session, times, || {
            beat += 1;
            there.run(&format!("UPDATE pulse SET beat = {beat}"));
            beat
        })
    };
    measure(1);
    let [ours] = effort.rounds(5, || [measure(effort.count(100))]);
    commit_figure(&ours).at_most(COMMIT_SECONDS)
}
