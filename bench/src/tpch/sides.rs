//! Loading the same rows into Freshet and its peers, and comparing their answers.

use freshet_support::Session;

use super::{DuckDb, TABLES, Warehouse};
use crate::process::cores;
use crate::servers::{copy_in, enter_cluster};

/// The foreign keys, and the dates that the queries select by.
const POSTGRES_INDEXES: [&str; 7] = [
    "supplier (s_nationkey)",
    "partsupp (ps_suppkey)",
    "customer (c_nationkey)",
    "orders (o_custkey)",
    "orders (o_orderdate)",
    "lineitem (l_partkey, l_suppkey)",
    "lineitem (l_shipdate)",
];

/// Leaves Freshet's session on a cluster with a worker for each core.
pub fn load(warehouse: &Warehouse, freshet: &mut Session, postgres: &mut Session, mut duckdb: Option<&mut DuckDb>) {
    for [table, columns, key] in TABLES {
        let rows = warehouse.rows(table);
        freshet.run(&format!("CREATE TABLE {table} ({columns}, PRIMARY KEY ({key}))"));
        postgres.run(&format!("CREATE UNLOGGED TABLE {table} ({columns}) WITH (autovacuum_enabled = off)"));
        copy(freshet, table, &rows);
        copy(postgres, table, &rows);
        postgres.run(&format!("ALTER TABLE {table} ADD PRIMARY KEY ({key})"));
        if let Some(duckdb) = &mut duckdb {
            duckdb.rows(&format!("CREATE TABLE {table} ({columns})"));
            duckdb.copy_in(table, &rows);
        }
    }
    POSTGRES_INDEXES.iter().for_each(|index| postgres.run(&format!("CREATE INDEX ON {index}")));
    postgres.run("VACUUM ANALYZE");
    enter_cluster(freshet, "warehouse", cores(), 1);
}

pub fn copy(session: &mut Session, table: &str, rows: &str) {
    copy_in(session, &format!("COPY {table} FROM STDIN (DELIMITER '|')"), rows);
}

pub fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

/// DuckDB pads no text, and divides in floating point.
pub fn loosely(rows: &[String]) -> Vec<String> {
    let value = |text: &str| {
        let text = text.trim_matches([' ', '"']);
        text.parse::<f64>().map_or_else(|_| format!("{text}|"), |number| format!("{number:.10e}|"))
    };
    sorted(rows.iter().map(|row| row.split('|').map(value).collect()).collect())
}
