//! TPC-H's queries as materialized views, one at a time, beside PostgreSQL's REFRESH and DuckDB's recomputation.

use freshet_support::{Freshet, Session, setting};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, geometric_means, is_chosen, quantile, seconds};
use crate::servers::{analytic_postgres, without_timeout};
use crate::tpch::{DuckDb, Refresh, Warehouse, copy, load, loosely, query, sorted};

const ROUNDS: usize = 3;

struct Sides {
    warehouse: Warehouse,
    /// The slice of the orders that the tables lack.
    missing: i32,
    /// How many refreshes Freshet takes in a round. The others take their sum, and recompute once.
    refreshes: i32,
    freshet: Session,
    postgres: Session,
    duckdb: Option<DuckDb>,
}

pub fn run(effort: Effort) -> Vec<Figure> {
    // At most scales below 0.025, the generator gives some part the same supplier twice.
    let (scale, slices, text_bytes, refreshes) = match effort {
        Effort::Full => (1.0, 1000, 300 << 20, 5),
        Effort::Quick => (0.00295, 50, 1 << 20, 1),
    };
    let warehouse = Warehouse::new(setting("TPCH_SCALE").unwrap_or(scale), slices, text_bytes);
    let servers = (Freshet::start(), analytic_postgres());
    let [freshet, postgres] = [servers.0.connect(), servers.1.connect()].map(without_timeout);
    let mut sides = Sides { warehouse, missing: 0, refreshes, freshet, postgres, duckdb: DuckDb::start(None) };
    load(&sides.warehouse, &mut sides.freshet, &mut sides.postgres, sides.duckdb.as_mut());

    let (has_duckdb, mut figures, mut all) = (sides.duckdb.is_some(), Vec::new(), [const { Vec::new() }; 7]);
    for number in (1..=22).filter(|&number| is_chosen("TPCH_QUERIES", number)) {
        let measured = effort.rounds(ROUNDS, || sides.round(number));
        let [refresh, ahead, hydration] = compare(&format!("Q{number}"), &measured);
        figures.push(refresh.at_least(10.0));
        figures.extend(has_duckdb.then(|| ahead.at_least(1.0)));
        figures.push(hydration);
        all.iter_mut().zip(measured).for_each(|(all, values)| all.push(values));
    }
    let name = format!("geometric mean of {} queries", all[0].len());
    let means = all.map(|all| geometric_means(&all));
    let [refresh, ahead, hydration] = compare(&name, &means);
    figures.push(refresh.at_least(100.0));
    figures.extend(has_duckdb.then(|| ahead.at_least(1.0)));
    figures.push(hydration.at_most(1.0));
    let [.., writes, their_writes] = &means;
    figures.push(
        Figure::new("a refresh's statements, before its COMMIT", Unit::Seconds, writes)
            .beside("PostgreSQL", their_writes),
    );
    figures
}

fn compare(name: &str, [refresh, by_postgres, by_duckdb, hydration, query, ..]: &[Vec<f64>; 7]) -> [Figure; 3] {
    let refresh = || Figure::new(format!("{name}, refresh"), Unit::Seconds, refresh);
    [
        refresh().faster_than("PostgreSQL", by_postgres),
        refresh().faster_than("DuckDB", by_duckdb),
        Figure::new(format!("{name}, hydration"), Unit::Seconds, hydration).beside("PostgreSQL", query),
    ]
}

impl Sides {
    /// The seconds of a refresh on each of the three sides; of hydration and of PostgreSQL's query; and of the writes.
    fn round(&mut self, number: u32) -> [f64; 7] {
        let Self { warehouse, missing, refreshes, freshet, postgres, duckdb } = self;
        let sql = query(number, warehouse.scale);
        let create = format!("CREATE MATERIALIZED VIEW result AS {sql}");
        let await_result = |freshet: &mut Session| _ = freshet.rows("SELECT FROM result LIMIT 1");
        let check = |freshet: &mut Session, answer: &[String]| {
            assert_eq!(sorted(freshet.rows("TABLE result")), answer, "Freshet and PostgreSQL disagree on Q{number}");
        };

        let mut answer = Vec::new();
        let querying = seconds(|| answer = postgres.rows(&sql));
        let hydration = seconds(|| {
            freshet.run(&create);
            await_result(freshet);
        });
        check(freshet, &sorted(answer));

        let (mut writes, mut commits) = (Vec::new(), Vec::new());
        for from in *missing..*missing + *refreshes {
            writes.push(begin(freshet, &warehouse.refresh(from, from + 1)));
            commits.push(seconds(|| {
                freshet.run("COMMIT");
                await_result(freshet);
            }));
        }
        let refresh = warehouse.refresh(*missing, *missing + *refreshes);
        *missing += *refreshes;
        let their_writes = begin(postgres, &refresh);
        postgres.run(&format!("COMMIT; {create} WITH NO DATA"));
        let by_postgres = seconds(|| postgres.run("REFRESH MATERIALIZED VIEW result"));
        let answer = sorted(postgres.rows("TABLE result"));
        check(freshet, &answer);
        [freshet, postgres].into_iter().for_each(|session| session.run("DROP MATERIALIZED VIEW result"));

        let by_duckdb = duckdb.as_mut().map_or(f64::NAN, |duckdb| {
            refresh.inserts.iter().for_each(|(table, rows)| duckdb.copy_in(table, rows));
            duckdb.rows(&refresh.deletes);
            let took = seconds(|| _ = duckdb.rows(&format!("CREATE OR REPLACE TABLE result AS {sql}")));
            assert_eq!(loosely(&duckdb.rows("FROM result")), loosely(&answer), "DuckDB disagrees on Q{number}");
            took
        });
        let mean = commits.iter().sum::<f64>() / f64::from(*refreshes);
        [mean, by_postgres, by_duckdb, hydration, querying, quantile(&writes, 0.5), their_writes]
    }
}

/// Leaves the transaction open, and returns the seconds that it took so far.
fn begin(session: &mut Session, refresh: &Refresh) -> f64 {
    seconds(|| {
        session.run(&format!("BEGIN; {}", refresh.deletes));
        refresh.inserts.iter().for_each(|(table, rows)| copy(session, table, rows));
    })
}
