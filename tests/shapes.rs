//! A statement that shares its plan with others of its shape behaves as one that is compiled by itself.

use postgres::SimpleQueryMessage::{CommandComplete, Row, RowDescription};

use crate::support::{Freshet, Session};

const TABLE: &str = "CREATE TABLE t (k int PRIMARY KEY, name text UNIQUE, small smallint, big bigint,
    price numeric(5, 2), ratio real, code varchar(3), padded char(3), day date, id uuid, fixed bool);
    INSERT INTO t (k, name, small, big, price) VALUES (1, 'a', 1, 1, 1), (5, 'It''s', 2, 2, 2), (-5, '5', 3, 3, 3)";

const LITERALS: [&str; 20] = [
    "1",
    "5",
    "-5",
    "- 5",
    "70000",
    "2147483647",
    "-2147483648",
    "2147483648",
    "-9223372036854775808",
    "9223372036854775808",
    "5.0",
    "-1.255",
    "1e50",
    "1e999999",
    "'a'",
    "'It''s'",
    "'5'",
    "'ab   '",
    "'epoch'",
    "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'",
];

/// Two sessions, each with a table of its own.
struct Twins([Session; 2]);

impl Twins {
    fn new(server: &Freshet) -> Self {
        Self(["shared", "alone"].map(|schema| {
            let mut session = server.connect();
            session.enter_new_schema(schema).unwrap();
            session.run(TABLE);
            session
        }))
    }

    /// All that both were told. A statement that starts with a comment has no shape.
    fn run(&mut self, sql: &str) -> String {
        let [shared, alone] = &mut self.0;
        let outcome = told(shared, &format!("    {sql}"));
        assert_eq!(outcome, told(alone, &format!("/**/{sql}")).replace("alone.", "shared."), "{sql}");
        outcome
    }
}

fn told(session: &mut Session, sql: &str) -> String {
    let show = |message| match message {
        RowDescription(columns) => Vec::from_iter(columns.iter().map(|column| column.name())).join(","),
        Row(row) => Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("NULL"))).join(","),
        CommandComplete(count) => count.to_string(),
        other => panic!("{other:?}"),
    };
    match session.client().simple_query(sql) {
        Ok(messages) => Vec::from_iter(messages.into_iter().map(show)).join(" "),
        Err(error) => {
            let error = error.as_db_error().unwrap();
            format!("{} {:?} {error}", error.code().code(), error.position())
        }
    }
}

#[test]
fn any_literal_means_what_it_does_in_a_statement_of_its_own() {
    let server = Freshet::start();
    let mut twins = Twins::new(&server);
    let mut statements = Vec::from(
        [
            "SELECT k, name AS n FROM t WHERE k = ?",
            "SELECT k FROM t WHERE name=? FOR UPDATE",
            "SELECT k FROM t WHERE k >= ? ORDER BY k DESC LIMIT 2",
            "UPDATE t SET big = big - ? WHERE k = 1 RETURNING big",
            "UPDATE t SET big = small * ? WHERE k = 5 RETURNING big",
            "INSERT INTO t (k) VALUES (?) ON CONFLICT DO NOTHING RETURNING k",
            "DELETE FROM t WHERE k = ? AND name IS NULL RETURNING k",
        ]
        .map(String::from),
    );
    for column in ["name", "small", "price", "ratio", "code", "padded", "day", "id", "fixed"] {
        statements.push(format!("UPDATE t SET {column} = ? WHERE k = 1 RETURNING {column}"));
        statements.push(format!("UPDATE t SET {column} = ? WHERE k = 404"));
        statements.push(format!("SELECT k FROM t WHERE k = 1 AND {column} <= ?"));
    }
    // The transaction saves a flush for each write. A shape gets its plan the second time, so each type comes early.
    twins.run("BEGIN; SAVEPOINT start");
    for statement in &statements {
        for literal in ["0", "9999999999", "0.5", "''"].iter().chain(&LITERALS) {
            twins.run(&statement.replace('?', literal));
            twins.run("ROLLBACK TO start");
        }
    }
    assert_eq!(twins.run("SELECT k, name AS n FROM t WHERE k = -5"), "k,n -5,5 1");
    assert!(twins.run("UPDATE t SET code = 'long' WHERE k = 404").starts_with("22001 Some"));
    assert!(twins.run("SELECT k, name AS n FROM t WHERE k = -5").starts_with("25P02"));
    assert!(twins.run("SELECT k FROM t WHERE k = 5 5").starts_with("42601"));
}

#[test]
fn a_shared_plan_follows_the_catalog_the_settings_and_the_transaction() {
    let server = Freshet::start();
    let mut twins = Twins::new(&server);
    server.connect().run("CREATE ROLE nobody; GRANT USAGE ON SCHEMA shared, alone TO nobody");
    for (change, expected) in [
        ("", "small 2 1"),
        ("BEGIN; UPDATE t SET small = 7", "small 7 1"),
        ("ROLLBACK", "small 2 1"),
        ("CREATE TEMP TABLE t (k text PRIMARY KEY, small text)", "42883 Some"),
        ("DROP TABLE t", "small 2 1"),
        ("SET ROLE nobody", "42501"),
        ("RESET ROLE", "small 2 1"),
        ("BEGIN; SET LOCAL search_path = public", "42P01 Some"),
        ("ROLLBACK; ALTER TABLE t DROP COLUMN small", "42703 Some"),
        ("ALTER TABLE t ADD COLUMN small text DEFAULT 'new'", "small new 1"),
    ] {
        twins.run(change);
        let outcome = twins.run("SELECT small FROM t WHERE k = 5");
        assert!(outcome.starts_with(expected), "after {change}: {outcome}");
        for key in [1, -5, 5] {
            twins.run(&format!("SELECT small FROM t WHERE k = {key}"));
        }
    }
}
