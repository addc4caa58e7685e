//! Statements at and beyond the limits of docs/sql.md: answered or refused, and never the end of a process.

use crate::support::Freshet;

/// `seed`, wrapped `times` times.
fn nested(times: usize, seed: &str, wrap: impl Fn(&str) -> String) -> String {
    (0..times).fold(seed.to_owned(), |inner, _| wrap(&inner))
}

fn listed(length: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..length).map(item).collect::<Vec<_>>().join(separator)
}

#[test]
fn large_statements_are_answered_or_refused() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE t (a int); INSERT INTO t VALUES (1)");
    let doubling = listed(40, ", ", |n| format!("c{} AS (SELECT a FROM c{n} x JOIN c{n} y USING (a))", n + 1));
    for query in [
        format!("SELECT a{} AS a FROM t", " * a".repeat(990)),
        format!("SELECT a FROM t WHERE a IN ({})", listed(20_000, ",", |n| n.to_string())),
        format!("SELECT a FROM t {}", listed(60, " ", |n| format!("JOIN t t{n} USING (a)"))),
        format!("WITH c0 AS (TABLE t), {doubling} TABLE c40"),
        nested(100, "TABLE t", |inner| format!("SELECT a * a AS a FROM ({inner}) x")),
    ] {
        session.run(&format!("CREATE MATERIALIZED VIEW m AS {query}"));
        assert_eq!(session.rows(&query), ["1"]);
        assert_eq!(session.rows("TABLE m"), ["1"]);
        session.run("DROP MATERIALIZED VIEW m");
    }

    session.run("CREATE VIEW v0 AS TABLE t");
    for n in 0..30 {
        let query = nested(200, &format!("TABLE v{n}"), |inner| format!("SELECT DISTINCT -a AS a FROM ({inner}) x"));
        session.run(&format!("CREATE VIEW v{} AS {query}", n + 1));
    }
    for query in [
        "TABLE v30".to_owned(),
        format!("SELECT {}", nested(2000, "1", |inner| format!("({inner})"))),
        format!("SELECT {}", nested(11, "1", |inner| format!("ROW({inner})"))),
        format!("SELECT FROM {}", listed(501, ", ", |n| format!("t t{n}"))),
    ] {
        assert_eq!(session.code(&query), "54001");
    }
}
