//! Whether cost is in proportion to size: each case at a size that is large for a user, and at ten times that.

use std::time::Duration;

use freshet_support::Freshet;

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, is_chosen};
use crate::process::{Cost, peak_bytes};
use crate::servers::{processes, without_timeout};

/// Twice what proportion allows, and a fifth of what a square gives.
const MOST_GROWTH: f64 = 20.0;

/// For a size, what to create first, a query, and its answer.
type Script = fn(u32) -> (String, String, u32);

fn listed(length: u32, separator: &str, item: impl Fn(u32) -> String) -> String {
    (0..length).map(item).collect::<Vec<_>>().join(separator)
}

fn query(sql: String, answer: u32) -> (String, String, u32) {
    (String::new(), sql, answer)
}

/// The query as a view, which is planned, hydrated, read and dropped.
fn maintained(sql: String) -> String {
    format!("CREATE MATERIALIZED VIEW m AS {sql}\nTABLE m\nDROP MATERIALIZED VIEW m")
}

fn joins(n: u32) -> String {
    format!("SELECT a FROM t {}", listed(n, " ", |at| format!("JOIN t t{at} USING (a)")))
}

#[rustfmt::skip]
const CASES: &[(&str, u32, Script)] = &[
    ("rows of VALUES", 100_000,
        |n| query(format!("SELECT count(b) FROM (VALUES {}) v (a, b)", listed(n, ",", |at| format!("({at}, 'x')"))), n)),
    ("items of IN", 100_000,
        |n| query(format!("SELECT a FROM t WHERE a IN ({})", listed(n, ",", |at| at.to_string())), 1)),
    ("terms of OR", 10_000,
        |n| query(format!("SELECT a FROM t WHERE {}", listed(n, " OR ", |at| format!("a + {at} = 1"))), 1)),
    ("parameters", 60_000, |n| {
        let prepare = format!("PREPARE p AS SELECT cardinality(ARRAY[{}])", listed(n, ",", |at| format!("${}::int", at + 1)));
        (prepare, format!("EXECUTE p ({})", listed(n, ",", |at| at.to_string())), n)
    }),
    ("columns", 1600, |n| {
        let columns = listed(n, ",", |at| format!("max(a + {at}) AS c{at}"));
        query(format!("SELECT greatest({}) FROM (SELECT {columns} FROM t) x", listed(n, ",", |at| format!("c{at}"))), n)
    }),
    ("joins", 200, |n| query(joins(n), 1)),
    ("joins in a view", 200, |n| query(maintained(joins(n)), 1)),
    ("branches of UNION", 400,
        |n| query(format!("SELECT count(*) FROM ({}) x", listed(n, " UNION ", |at| format!("SELECT a + {at} FROM t"))), n)),
    ("nested correlated subqueries", 100, |n| {
        let wrap = |inner, at| format!("(SELECT {inner} FROM t t{at} WHERE t{at}.a = t{}.a)", at - 1);
        query(format!("SELECT {} FROM t t0", (1..=n).rfold("1".to_owned(), wrap)), 1)
    }),
    ("elements of a jsonb", 1_000_000,
        |n| query(format!("SELECT jsonb_array_length('[{}]')", listed(n, ",", |at| format!("{{\"a\":{at}}}"))), n)),
    ("bytes of a value", 100_000_000, |n| query(format!("SELECT length(repeat('x', {n} * a)) FROM t"), n)),
    ("rounds of a recursion", 1_000_000, |n| {
        query(format!("WITH RECURSIVE r (a) AS (TABLE t UNION ALL SELECT a + 1 FROM r WHERE a < {n}) SELECT max(a) FROM r"), n)
    }),
    ("NULL keys in a join of indexes", 1_000_000, |n| {
        let table = format!("CREATE TABLE u AS SELECT g, nullif(least(g, 2), 2) AS k FROM generate_series(1, {n}) g");
        let view = maintained("SELECT count(*) FROM u x JOIN u y USING (k)".into());
        (format!("{table}\nCREATE INDEX ON u (k)\nSELECT count(*) FROM u"), view, 1)
    }),
    ("tables in pg_catalog", 10_000, |n| {
        let tables = listed(n, ";", |at| format!("CREATE TABLE u{at} (a int PRIMARY KEY, b text, c date)"));
        let columns = "SELECT count(*) FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid";
        (tables, format!("{columns} WHERE relname = 'u0' AND attnum > 0 AND pg_table_is_visible(c.oid)"), 3)
    }),
];

pub fn run(effort: Effort) -> Vec<Figure> {
    // A peak needs a server of its own, unless the figures are of no interest.
    let (mut figures, shared) = (Vec::new(), matches!(effort, Effort::Quick).then(Freshet::start));
    for (number, &(what, size, script)) in (1..).zip(CASES).filter(|(number, _)| is_chosen("LIMITS_CASES", *number)) {
        let size = effort.count(size).clamp(20, size);
        let [large, small] = [size, size / 10].map(|size| {
            let (own, schema) = (shared.is_none().then(Freshet::start), format!("case_{number}_{size}"));
            measure(own.as_ref().or(shared.as_ref()).unwrap(), &schema, script(size), effort)
        });
        for (cost, name, unit) in [(0, "CPU", Unit::Seconds), (1, "peak memory", Unit::Bytes)] {
            let figure = Figure::new(format!("{name} for {size} {what}"), unit, &[large[cost]]);
            figures.push(figure.beside("a tenth", &[small[cost]]).at_most(MOST_GROWTH));
        }
    }
    figures
}

/// The processor time of one run, and the peak memory, both of the server and its replicas together.
fn measure(server: &Freshet, schema: &str, (given, work, answer): (String, String, u32), effort: Effort) -> [f64; 2] {
    let mut session = without_timeout(server.connect());
    session.enter_new_schema(schema).unwrap();
    session.run("CREATE TABLE t (a int); INSERT INTO t VALUES (1); SELECT count(*) FROM t");
    given.lines().for_each(|sql| session.run(sql));
    let (pids, enough) = (processes(server), effort.duration(Duration::from_secs(1)).as_secs_f64());
    let (mut runs, mut seconds, mut cpu_seconds) = (0.0, 0.0, 0.0);
    while runs == 0.0 || seconds < enough {
        let cost = Cost::of(&pids, || {
            assert_eq!(work.lines().flat_map(|sql| session.rows(sql)).collect::<Vec<_>>(), [answer.to_string()]);
        });
        (runs, seconds, cpu_seconds) = (runs + 1.0, seconds + cost.seconds, cpu_seconds + cost.cpu_seconds);
    }
    [cpu_seconds / runs, pids.into_iter().map(peak_bytes).sum()]
}
