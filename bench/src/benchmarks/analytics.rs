//! TPC-H's queries run once and hydrated as views, and the disk that their tables take, beside DuckDB and PostgreSQL.

use std::path::Path;
use std::time::Duration;

use freshet_support::{Freshet, Session, setting};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, geometric_means, is_chosen, seconds};
use crate::process::Cost;
use crate::servers::{analytic_postgres, without_timeout};
use crate::tpch::{DuckDb, Warehouse, load, loosely, query, sorted};

const ROUNDS: usize = 3;
/// The store deletes the blobs that a merge replaced at its next checkpoint, which comes within this time.
const QUIET: Duration = Duration::from_secs(11);

pub fn run(effort: Effort) -> Vec<Figure> {
    let (scale, text_bytes) = if effort == Effort::Full { (1.0, 300 << 20) } else { (0.00295, 1 << 20) };
    let warehouse = Warehouse::new(setting("TPCH_SCALE").unwrap_or(scale), 1000, text_bytes);
    let (server, peer, home) = (Freshet::start(), analytic_postgres(), tempfile::tempdir().unwrap());
    let [mut freshet, mut postgres] = [server.connect(), peer.connect()].map(without_timeout);
    let mut duckdb = DuckDb::start(Some(&home.path().join("tpch.duckdb")));
    load(&warehouse, &mut freshet, &mut postgres, duckdb.as_mut());
    duckdb.iter_mut().for_each(|duckdb| _ = duckdb.rows("CHECKPOINT"));
    while effort == Effort::Full && Cost::of(&[server.pid()], || std::thread::sleep(QUIET)).cpu_seconds > 0.2 {}

    let (has_duckdb, mut figures, mut all) = (duckdb.is_some(), Vec::new(), [const { Vec::new() }; 4]);
    let disk = || Figure::new("disk", Unit::Bytes, &[bytes_under(&server.data_directory())]);
    let tables = "SELECT sum(pg_table_size(oid)) FROM pg_class WHERE relkind = 'r' AND relpersistence = 'u'";
    figures.extend(has_duckdb.then(|| disk().beside("DuckDB", &[bytes_under(home.path())]).at_most(1.25)));
    figures.push(disk().beside("PostgreSQL's tables", &[postgres.rows(tables)[0].parse().unwrap()]));

    for number in (1..=22).filter(|&number| is_chosen("TPCH_QUERIES", number)) {
        let sql = query(number, warehouse.scale);
        let measured = effort.rounds(ROUNDS, || round(&sql, &mut freshet, &mut postgres, duckdb.as_mut()));
        let [select, _, hydration] = compare(&format!("Q{number}"), &measured);
        figures.extend([select.at_most(10.0), hydration].into_iter().filter(|_| has_duckdb));
        all.iter_mut().zip(measured).for_each(|(all, values)| all.push(values));
    }
    let name = format!("geometric mean of {} queries", all[0].len());
    let [select, beside_postgres, hydration] = compare(&name, &all.map(|all| geometric_means(&all)));
    figures.extend([select.at_most(3.0), hydration.at_most(5.0)].into_iter().filter(|_| has_duckdb));
    figures.push(beside_postgres);
    figures
}

fn compare(name: &str, [select, hydration, by_duckdb, by_postgres]: &[Vec<f64>; 4]) -> [Figure; 3] {
    let select = || Figure::new(format!("{name}, SELECT"), Unit::Seconds, select);
    let hydration = Figure::new(format!("{name}, hydration"), Unit::Seconds, hydration);
    [
        select().beside("DuckDB", by_duckdb),
        select().beside("PostgreSQL", by_postgres),
        hydration.beside("DuckDB's SELECT", by_duckdb),
    ]
}

/// The seconds of Freshet's SELECT and of its hydration, and of the SELECT in DuckDB and in PostgreSQL.
fn round(sql: &str, freshet: &mut Session, postgres: &mut Session, duckdb: Option<&mut DuckDb>) -> [f64; 4] {
    let (mut answer, mut found) = (Vec::new(), Vec::new());
    let by_postgres = seconds(|| answer = postgres.rows(sql));
    let answer = sorted(answer);
    let by_duckdb = duckdb.map_or(f64::NAN, |duckdb| {
        let took = seconds(|| found = duckdb.rows(sql));
        assert_eq!(loosely(&found), loosely(&answer), "DuckDB disagrees on {sql}");
        took
    });
    let select = seconds(|| found = freshet.rows(sql));
    assert_eq!(sorted(found), answer, "Freshet and PostgreSQL disagree on {sql}");
    let hydration = seconds(|| {
        freshet.run(&format!("CREATE MATERIALIZED VIEW result AS {sql}"));
        freshet.rows("SELECT FROM result LIMIT 1");
    });
    assert_eq!(sorted(freshet.rows("TABLE result")), answer, "the view and PostgreSQL disagree on {sql}");
    freshet.run("DROP MATERIALIZED VIEW result");
    [select, hydration, by_duckdb, by_postgres]
}

fn bytes_under(path: &Path) -> f64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0.0, |file| file.len() as f64),
    }
}
