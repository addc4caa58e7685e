//! Queries and views over tables that are large enough to be blocks of columns, beside PostgreSQL.

use crate::support::{Freshet, Postgres, Session};

/// `facts` is over 16 MiB, and so is scanned in several parts. Its numerics and its padding differ in spelling.
const TABLES: &str = "
    CREATE TABLE facts (id int PRIMARY KEY, kind int, price numeric(9, 2), loose numeric, day date, flag char(3), note text);
    INSERT INTO facts SELECT n, nullif(n % 1009, 5), n % 977 / 7.0, round(n % 3, n % 2), date '2020-01-01' + n / 100,
        (ARRAY['a', 'b ', NULL])[1 + n % 3], md5(n::text) || repeat('.', 300) FROM generate_series(1, 60000) n;
    CREATE TABLE kinds (kind int, name text);
    INSERT INTO kinds SELECT nullif(n % 1500, 7), 'kind ' || n % 11 || repeat('.', 900) FROM generate_series(1, 3000) n";

const CHANGES: &str = "
    DELETE FROM facts WHERE id % 997 = 0 OR id BETWEEN 20000 AND 20500;
    UPDATE facts SET kind = 3, price = NULL WHERE id % 1499 = 1;
    DELETE FROM kinds WHERE kind % 100 = 1;
    INSERT INTO kinds VALUES (2, 'extra'), (2, 'extra')";

const QUERIES: [&str; 16] = [
    "SELECT flag, count(*), count(kind), sum(price * (1 - price)), avg(kind), min(day), max(note) FROM facts GROUP BY flag",
    "SELECT loose + 0.0, sum(loose), count(DISTINCT kind) FROM facts GROUP BY loose",
    "SELECT sum(CASE WHEN kind <> 0 THEN 1000 / kind ELSE 0 END), max(coalesce(kind, -id)) FROM facts WHERE day > '2020-06-01'",
    "SELECT id, note FROM facts WHERE day = '2021-01-01' AND price BETWEEN 10 AND 50.505 AND note LIKE '%a%'",
    "SELECT left(name, 7), sum(price) FROM facts JOIN kinds USING (kind) WHERE name LIKE 'kind 1%' GROUP BY 1",
    "SELECT count(*), count(name), count(id) FROM facts FULL JOIN kinds ON facts.kind = kinds.kind AND id % 2 = 0",
    "SELECT k.kind, count(id) FROM kinds k LEFT JOIN facts f ON f.kind = k.kind AND price > 139 WHERE k.kind < 9 GROUP BY 1",
    "SELECT kind FROM kinds k WHERE kind < 20 AND NOT EXISTS (SELECT FROM facts WHERE kind = k.kind AND id > 59000 + k.kind)",
    "SELECT count(*) FROM kinds k WHERE name LIKE 'kind 3%' AND EXISTS (SELECT FROM facts WHERE kind IS NOT DISTINCT FROM k.kind AND id < 9)",
    "SELECT count(*) FROM facts f WHERE kind < 30 AND price < (SELECT 0.5 * avg(price) FROM facts WHERE kind = f.kind)",
    "SELECT sum(100 / (n - 1)) FROM (SELECT kind, count(*) AS n FROM facts GROUP BY kind) g JOIN kinds USING (kind) WHERE name LIKE 'kind 4%'",
    "SELECT id FROM facts ORDER BY price DESC NULLS LAST, id LIMIT 5 OFFSET 3",
    "SELECT sum(rank * kind) FROM (SELECT kind, rank() OVER (PARTITION BY kind ORDER BY price) FROM facts WHERE id < 9000) r",
    "SELECT count(*) FROM (SELECT DISTINCT kind, flag FROM facts EXCEPT SELECT kind, 'a' FROM kinds) d",
    "SELECT flag, count(DISTINCT loose * kind) FROM facts GROUP BY ROLLUP (flag)",
    "SELECT count((SELECT 1 FROM facts WHERE kind > n LIMIT 1)) FROM (VALUES (1), (1007), (1008), (NULL)) v (n)",
];

/// Each holds more than the replica has, in a sort, a join or its groups.
const SPILLING: [&str; 4] = [
    "SELECT id FROM (SELECT id, repeat(note, 3) FROM facts ORDER BY 2 OFFSET 59990) s",
    "SELECT count(*), count(b.id), min(b.note) FROM facts a LEFT JOIN facts b ON repeat(a.note, 2) = repeat(b.note, 2) AND b.kind > 9",
    "SELECT count(*), sum(n) FROM (SELECT repeat(note, 3), count(*) AS n FROM facts GROUP BY 1) g",
    "SELECT sum(n), max(length(wide)) FROM (SELECT row_number() OVER (PARTITION BY kind ORDER BY id) AS n, wide
     FROM (SELECT *, repeat(note, 3) AS wide FROM facts OFFSET 0) f) r",
];

fn sorted(session: &mut Session, query: &str) -> Vec<String> {
    let mut rows = session.rows(query);
    rows.sort();
    rows
}

#[test]
fn queries_and_views_of_stored_blocks_agree_with_postgres() {
    let (server, oracle) = (Freshet::start(), Postgres::start());
    let (mut session, mut postgres) = (server.connect(), oracle.connect());
    session.run("CREATE CLUSTER work SIZE = 'workers=2,mem=1GiB'; SET cluster = work");
    postgres.run(&format!("{TABLES}; CREATE INDEX ON facts (kind); ANALYZE"));
    session.run(TABLES);
    for (number, query) in QUERIES.iter().enumerate() {
        assert_eq!(sorted(&mut session, query), sorted(&mut postgres, query), "{query}");
        if number % 2 == 0 {
            session.run(&format!("CREATE MATERIALIZED VIEW v{number} AS SELECT q::text FROM ({query}) q"));
        }
    }
    postgres.run(CHANGES);
    session.run(CHANGES);
    for (number, query) in QUERIES.iter().enumerate() {
        assert_eq!(sorted(&mut session, query), sorted(&mut postgres, query), "after the changes: {query}");
        let as_text = format!("SELECT q::text FROM ({query}) q");
        session.run(&format!("CREATE MATERIALIZED VIEW IF NOT EXISTS v{number} AS {as_text}"));
        assert_eq!(
            sorted(&mut session, &format!("TABLE v{number}")),
            sorted(&mut postgres, &as_text),
            "a view of {query}"
        );
    }

    assert_eq!(session.code("SELECT sum(1 / (id - 59999)) FROM facts"), "22012");
    assert_eq!(session.rows("SELECT 1 / (id - 9) FROM facts WHERE kind > 0 LIMIT 2").len(), 2);
    session.run("CREATE MATERIALIZED VIEW fragile AS SELECT id, note, 1 / (id - 59999) FROM facts");
    assert_eq!(session.code("SELECT id FROM fragile LIMIT 1"), "22012");
    session.run("DELETE FROM facts WHERE id = 59999");
    assert_eq!(session.rows("SELECT count(*) - (SELECT count(*) FROM facts) FROM fragile"), ["0"]);
}

#[test]
fn sorts_joins_and_groups_spill_to_the_scratch_disk() {
    let (server, oracle) = (Freshet::start(), Postgres::start());
    let (mut session, mut postgres) = (server.connect(), oracle.connect());
    session.run(&format!("{TABLES}; CREATE CLUSTER work SIZE = 'workers=2,mem=48MiB,disk=1GiB'"));
    session.run("CREATE CLUSTER diskless SIZE = 'workers=2,mem=48MiB,disk=0'");
    postgres.run(TABLES);
    for query in SPILLING {
        session.run("SET cluster = diskless");
        assert_eq!(session.code(query), "53200", "{query}");
        session.run("SET cluster = work");
        assert_eq!(sorted(&mut session, query), sorted(&mut postgres, query), "{query}");
    }
}
