//! Ordered indexes: the exact plans that use them, what those examine, and that their answers are a scan's.

use fastrand::Rng;
use postgres::types::{ToSql, Type};

use crate::support::{Freshet, Session, sql_examples};

type Argument<'a> = &'a (dyn ToSql + Sync);

/// The examples of the manual, by their places in it.
const INDEXES: usize = 0;
const WATERMARK: usize = 1;
const GROUPED: usize = 2;
const NEWEST_JOBS: usize = 3;

fn example(place: usize) -> &'static str {
    sql_examples(include_str!("../docs/indexes.md")).nth(place).unwrap()
}

/// Three servers, each with four collectors that have run 500 times, and 400 jobs.
fn fleet(server: &Freshet) -> Session {
    let mut session = server.connect();
    for statement in [
        "CREATE TABLE servers (id int PRIMARY KEY)",
        "CREATE TABLE log (server_id int, collector_name text, collection_time int8)",
        "CREATE TABLE jobs (server_id int, run_datetime int8, instance_id int, status text)",
        "INSERT INTO servers VALUES (0), (1), (2)",
        "INSERT INTO log SELECT g % 3, 'c' || g % 4, g FROM generate_series(1, 6000) g",
        "INSERT INTO jobs SELECT g % 3, g / 300, g, 'OK' FROM generate_series(1, 1200) g",
        example(INDEXES),
    ] {
        session.run(statement);
    }
    session
}

/// Asks with the session's indexes turned off.
fn by_scanning<T>(session: &mut Session, ask: impl FnOnce(&mut Session) -> T) -> T {
    session.run("SET enable_index_lookups = off");
    let answer = ask(session);
    session.run("RESET enable_index_lookups");
    answer
}

/// A plan does not depend on its parameters, so they are all NULL.
fn explain(session: &mut Session, statement: &str) -> String {
    let statement = session.client().prepare(statement).unwrap();
    let nulls = statement.params().iter().map(|ty| -> Argument {
        match *ty {
            Type::INT4 => &None::<i32>,
            Type::INT8 => &None::<i64>,
            Type::TEXT => &None::<&str>,
            _ => &None::<&[&str]>,
        }
    });
    let lines = session.client().query(&statement, &nulls.collect::<Vec<_>>()).unwrap();
    lines.iter().map(|line| format!("{}\n", line.get::<_, &str>(0))).collect()
}

#[test]
fn plans_have_exactly_these_shapes_and_lose_them_without_lookups() {
    let server = Freshet::start();
    let mut session = fleet(&server);
    let cases = include_str!("plans/indexes.txt").split("\n> ").skip(1);
    let mut wrong = Vec::new();
    for (statement, expected) in cases.map(|case| case.split_once("\n----\n").unwrap()) {
        let statement = format!("EXPLAIN {}", named(statement));
        let plan = explain(&mut session, &statement);
        wrong.extend((plan != expected).then(|| format!("{statement}\n{plan}")));
        let scan = by_scanning(&mut session, |session| explain(session, &statement));
        assert!(scan != expected && !scan.contains("index"), "{statement}\n{scan}");
    }
    assert!(wrong.is_empty(), "other plans than expected:\n{}", wrong.join("\n"));
}

/// The statement, which may be one of the reads above, by its name.
fn named(statement: &str) -> &str {
    match statement {
        "WATERMARK" => example(WATERMARK),
        "GROUPED" => example(GROUPED),
        "NEWEST_JOBS" => example(NEWEST_JOBS),
        other => other,
    }
}

/// The lines of EXPLAIN ANALYZE that count.
fn examined(session: &mut Session, query: &str, arguments: &[Argument]) -> Vec<String> {
    let lines = session.client().query(&format!("EXPLAIN ANALYZE {query}"), arguments).unwrap();
    let lines = lines.iter().map(|line| line.get::<_, &str>(0).trim_start_matches([' ', '|']).to_owned());
    lines.filter(|line| line.starts_with("descents") || line.starts_with("Rows returned")).collect()
}

#[test]
fn a_read_is_one_descent_for_each_outer_row() {
    let server = Freshet::start();
    let mut session = fleet(&server);
    let names = vec!["c0", "c1", "c2", "c3", "never"];
    let watermark = examined(&mut session, example(WATERMARK), &[&1, &100_i64, &names]);
    assert_eq!(watermark, ["descents 5, rows examined 4", "Rows returned: 5"]);
    let jobs = examined(&mut session, example(NEWEST_JOBS), &[&10_i64]);
    assert_eq!(jobs, ["descents 1, rows examined 3", "descents 3, rows examined 30", "Rows returned: 10"]);
    let many = examined(&mut session, example(NEWEST_JOBS), &[&100_i64]);
    assert_eq!(many[1], "descents 3, rows examined 230", "a server's rows end where the merge has no use for them");
    let page = "SELECT * FROM jobs WHERE server_id = 1 AND (run_datetime, instance_id) < (2, 604)
                ORDER BY run_datetime DESC, instance_id DESC LIMIT 5";
    assert_eq!(examined(&mut session, page, &[]), ["descents 1, rows examined 5", "Rows returned: 5"]);

    let grouped = |session: &mut Session| examined(session, example(GROUPED), &[&1, &100_i64]);
    assert_eq!(grouped(&mut session), ["descents 5, rows examined 16", "Rows returned: 4"]);
    assert_eq!(by_scanning(&mut session, grouped), ["descents 1, rows examined 6000", "Rows returned: 4"]);

    assert_eq!(session.code("EXPLAIN ANALYZE DELETE FROM log"), "0A000");
    assert_eq!(session.code("EXPLAIN ANALYZE SELECT 1 / (server_id - 1) FROM log"), "22012");
}

#[test]
fn the_watermark_read_agrees_with_group_by() {
    const FLOOR: i64 = 100;
    let server = Freshet::start();
    let mut session = fleet(&server);
    session.run("INSERT INTO log VALUES (1, 'old', 99), (1, 'edge', 100), (1, 'untimed', NULL), (2, 'never', 500)");
    let names = vec!["c0", "c1", "c2", "c3", "edge", "never", "old", "untimed"];
    let newest = |session: &mut Session, query: &str, count: usize| {
        let arguments: [Argument; 3] = [&1, &FLOOR, &names];
        let rows = session.client().query(query, &arguments[..count]).unwrap();
        let mut rows: Vec<(String, Option<i64>)> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        rows.sort();
        rows
    };
    for (change, absent) in [
        ("SELECT 1", &["never", "old", "untimed"][..]),
        ("DELETE FROM log WHERE collection_time > 300", &["never", "old", "untimed"]),
        ("UPDATE log SET collection_time = 7000 WHERE server_id = 1 AND collector_name = 'old'", &["never", "untimed"]),
        (
            "DELETE FROM log WHERE server_id = 1 AND collector_name IN ('c2', 'edge')",
            &["c2", "edge", "never", "untimed"],
        ),
    ] {
        session.run(change);
        let oracle = by_scanning(&mut session, |session| newest(session, example(GROUPED), 2));
        let (found, missing): (Vec<_>, Vec<_>) =
            newest(&mut session, example(WATERMARK), 3).into_iter().partition(|(_, time)| time.is_some());
        assert_eq!(found, oracle, "{change}");
        assert_eq!(missing.iter().map(|(name, _)| name).collect::<Vec<_>>(), absent, "{change}");
        assert_eq!(newest(&mut session, example(GROUPED), 2), oracle, "{change}");
    }
}

/// Queries over `t (a, b, c)`. `?` is a random value, `~` a random comparison, and `^` a random order.
const TEMPLATES: &[&str] = &[
    "SELECT a, min(b), max(b) FROM t GROUP BY a",
    "SELECT a, max(b) FROM t WHERE b ~ ? AND a ~ ? GROUP BY a",
    "SELECT b, min(c) FROM t WHERE a IN (?, ?) GROUP BY b",
    "SELECT b, a, max(c) FROM t WHERE c % 2 = 0 GROUP BY b, a",
    "SELECT b, max(c) FROM t WHERE c ~ ? AND c ~ ? GROUP BY b",
    "SELECT min(b), max(c) FROM t",
    "SELECT min(b), max(b) FROM t WHERE a = ?",
    "SELECT DISTINCT a FROM t WHERE b ~ ?",
    "SELECT DISTINCT ON (a) a, b FROM t ORDER BY a, b ^",
    "SELECT DISTINCT ON (a) a, b, c FROM t WHERE b ~ ? ORDER BY a, b ^, c ^",
    "SELECT * FROM t WHERE (a, b, c) ~ (?, ?, ?) ORDER BY a ^, b ^, c ^ LIMIT 7",
    "SELECT * FROM t WHERE a = ? AND (b, c) ~ (?, ?) ORDER BY b ^, c ^ LIMIT 4 OFFSET 2",
    "SELECT * FROM t WHERE (a, b) ~ (?, ?) AND (a, b) ~ (?, ?)",
    "SELECT * FROM t WHERE a ~ ? OR a = ? AND b ~ ? OR a = ? AND b = ? AND c ~ ?",
    "SELECT * FROM t WHERE a >= 2 AND (a > 2 OR b ~ ?) ORDER BY a ^, b ^, c ^ LIMIT 9",
    "SELECT j.b, j.c FROM t s, LATERAL (SELECT * FROM t WHERE a = s.a ORDER BY b DESC, c LIMIT 20) j
     WHERE s.c ~ ? ORDER BY b DESC, c LIMIT 40 OFFSET 500",
    "SELECT a, b FROM t WHERE a IN (?, ?, ?) ORDER BY a ^, b ^ LIMIT 30",
];

fn fill_in(template: &str, random: &mut Rng) -> String {
    let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())].to_owned();
    let filled = template.chars().map(|letter| match letter {
        '?' => pick(&["0", "1", "2", "3", "4", "5", "1", "2", "3", "NULL"]),
        '~' => pick(&["<", "<=", ">", ">="]),
        '^' => pick(&["ASC", "DESC", "ASC", "DESC", "NULLS FIRST", "DESC NULLS LAST"]),
        other => other.to_string(),
    });
    filled.collect()
}

#[test]
fn lookups_and_skip_scans_agree_with_scans_in_every_direction() {
    let (server, mut random) = (Freshet::start(), Rng::with_seed(7));
    let (mut indexed, mut scanning) = (server.connect(), server.connect());
    scanning.run("SET enable_index_lookups = off");
    indexed.run("CREATE TABLE t (a int, b int, c int)");
    indexed.run(
        "INSERT INTO t SELECT NULLIF(g % 5, 0), NULLIF(g * g % 7, 0), NULLIF(g % 11, 9) FROM generate_series(1, 300) g",
    );
    indexed.run("INSERT INTO t VALUES (5, NULL, NULL), (5, NULL, 1), (0, 3, NULL), (0, 3, NULL)");
    for _ in 0..8 {
        let index = fill_in("CREATE INDEX ordered ON t (a ^, b ^, c ^)", &mut random);
        indexed.run(&index);
        indexed.run(&fill_in("DELETE FROM t WHERE a = ? AND b = ? AND c ~ ?", &mut random));
        for template in TEMPLATES.iter().cycle().take(3 * TEMPLATES.len()) {
            let query = fill_in(template, &mut random);
            let [mut found, mut expected] = [&mut indexed, &mut scanning].map(|session| session.rows(&query));
            if !query.contains("ORDER BY") {
                found.sort();
                expected.sort();
            }
            assert_eq!(found, expected, "{index}; {query}");
        }
        indexed.run("DROP INDEX ordered");
    }
}

#[test]
fn writes_go_on_while_an_index_cannot_be_built() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE CLUSTER stopped SIZE = '25cc', REPLICATION FACTOR = 0");
    session.run("CREATE TABLE t (a int)");
    session.run("CREATE INDEX by_a IN CLUSTER stopped ON t (a DESC)");
    session.run("INSERT INTO t VALUES (1), (2), (3)");
    session.run("DELETE FROM t WHERE a = 3");
    session.run("ALTER CLUSTER stopped SET (REPLICATION FACTOR = 1)");
    session.run("SET cluster = stopped");
    assert_eq!(session.rows("SELECT max(a) FROM t"), ["2"]);
}

#[test]
fn an_index_that_reads_the_time_zone_serves_only_its_own() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE y (t timestamptz); INSERT INTO y VALUES ('2024-01-01 23:00+00')");
    session.run("CREATE VIEW days AS SELECT t::date AS day FROM y; CREATE VIEW above AS SELECT day FROM days");
    session.run("CREATE VIEW newest AS SELECT max(t) AS t FROM y; CREATE INDEX of_newest ON newest (t)");
    session.run("CREATE INDEX by_day ON y ((t::date)); CREATE INDEX of_above ON above (day)");
    let first_day = "SELECT count(*) FROM y WHERE t::date = '2024-01-01'";
    assert!(explain(&mut session, &format!("EXPLAIN {first_day}")).contains("by_day"));

    session.run("SET TIME ZONE 'Asia/Tokyo'");
    session.run("CREATE MATERIALIZED VIEW kept AS SELECT day FROM above");
    assert_eq!(session.rows(first_day), ["0"]);
    assert_eq!(session.rows("SELECT * FROM above, kept"), ["2024-01-02 | 2024-01-02"]);
    assert_eq!(session.execute("DELETE FROM y WHERE t::date = '2024-01-01'").unwrap(), 0);
    assert!(explain(&mut session, "EXPLAIN SELECT * FROM newest").contains("of_newest"));
}

#[test]
fn a_key_that_fails_breaks_only_the_reads_that_use_it() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE e (a int); CREATE INDEX ON e ((10 / a))");
    session.run("INSERT INTO e VALUES (0), (5)");
    session.run("CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM e");
    assert_eq!(session.rows("SELECT * FROM e, total ORDER BY 1"), ["0 | 2", "5 | 2"]);
    assert_eq!(session.code("SELECT a FROM e WHERE 10 / a = 2"), "22012");
    session.run("DELETE FROM e WHERE a = 0");
    assert_eq!(session.rows("SELECT a FROM e WHERE 10 / a = 2"), ["5"]);

    session.run("CREATE TABLE extremes (moment timestamp, n numeric)");
    session.run("CREATE INDEX ON extremes (date_trunc('century', moment)); CREATE INDEX ON extremes ((n * n))");
    session.run("INSERT INTO extremes VALUES ('4713-01-01 BC', 1e100000)");
    assert_eq!(session.rows("SELECT count(*) FROM extremes"), ["1"]);
}

#[test]
fn a_bound_of_a_wider_type_narrows_a_read_and_loses_no_row() {
    let server = Freshet::start();
    let mut session = server.connect();
    for (column, bound) in [("date", "timestamp"), ("date", "timestamptz"), ("timestamp", "timestamptz")] {
        session.run(&format!("CREATE TABLE w (at {column}); CREATE INDEX ON w (at DESC)"));
        session
            .run("INSERT INTO w SELECT timestamp '2024-03-01' + g * interval '5 hours' FROM generate_series(1, 99) g");
        session.run("INSERT INTO w VALUES ('infinity'), ('-infinity'), (NULL)");
        let floor = format!("now()::{bound} + interval '900 years'");
        let plan = session.rows(&format!("EXPLAIN ANALYZE SELECT at FROM w WHERE at >= {floor}"));
        assert!(plan.contains(&"Rows examined: 1".to_owned()), "{plan:#?}");
        let values = ["2024-03-10", "2024-03-10 11:00", "infinity", "-infinity", "4714-11-24 20:00 BC", "294276-12-31"];
        for zone in ["Pacific/Kiritimati", "America/Los_Angeles"] {
            session.run(&format!("SET TIME ZONE '{zone}'"));
            for (value, comparison) in values.iter().flat_map(|value| ["=", "<", ">="].map(|it| (value, it))) {
                let query = format!("SELECT count(*) FROM w WHERE at {comparison} {bound} '{value}'");
                assert_eq!(session.rows(&query), by_scanning(&mut session, |it| it.rows(&query)), "{zone}: {query}");
            }
        }
        session.run("RESET TIME ZONE; DROP TABLE w");
    }
}
