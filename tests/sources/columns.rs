//! Which columns and rows of an upstream table arrive, and as what.

use std::sync::mpsc::channel;

use postgres::NoTls;

use super::{LOGICAL, Pair, refusal};
use crate::support::{Postgres, Session, eventually};

#[test]
fn columns_are_left_out_or_taken_as_text_under_any_name() {
    let mut pair = Pair::start(
        "CREATE TABLE t (id int PRIMARY KEY, n int, secret text, at point); INSERT INTO t VALUES (1, 10, 'x', '(1,2)');
         CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u TABLE t; CREATE TABLE keyless (n int, hosts macaddr[], g int GENERATED ALWAYS AS (n) STORED)",
    );
    let (sender, notices) = channel();
    let mut driver = pair.server.driver();
    let mut client =
        driver.notice_callback(move |it| sender.send(it.message().to_owned()).unwrap()).connect(NoTls).unwrap();
    let from = "POSTGRES CONNECTION pg (PUBLICATION 'p', TEXT COLUMNS (t.n), EXCLUDE COLUMNS (public.t.secret))";
    client.batch_execute(&format!("CREATE SOURCE s IN CLUSTER ingest FROM {from} FOR TABLES (t, keyless)")).unwrap();
    let notices = Vec::from_iter(notices.try_iter());
    let wanted = ["\"at\"", "\"hosts\"", "generated column \"g\"", "has no key"];
    assert!(notices.len() == 4 && notices.iter().zip(wanted).all(|(it, part)| it.contains(part)), "{notices:?}");
    pair.here.run("ALTER SOURCE s ADD SUBSOURCE u AS part WITH (EXCLUDE COLUMNS (u.at, u.n))");
    pair.here.run("CREATE TABLE own FROM SOURCE s (REFERENCE u) WITH (TEXT COLUMNS = (id), EXCLUDE COLUMNS = (at))");
    assert_eq!(pair.here.rows("SELECT *, pg_typeof(n) FROM t"), ["1 | 10 | (1,2) | text"]);
    assert_eq!(pair.here.rows("SELECT *, pg_typeof(own.id) FROM part, own"), ["1 | x | 1 | 10 | x | text"]);
    assert!(
        pair.here.rows("SHOW CREATE SOURCE s")[0]
            .contains("TEXT COLUMNS = (public.t.n), EXCLUDE COLUMNS = (public.t.secret")
    );

    pair.here.run("ALTER TABLE t RENAME id TO ours");
    pair.there
        .run("ALTER TABLE t RENAME secret TO token; ALTER TABLE t RENAME n TO m; INSERT INTO t VALUES (2, 20, 'y')");
    let renamed = "SELECT ours, pg_typeof(m), t FROM t WHERE ours = 2";
    assert_eq!(eventually("the row arrives", || pair.here.query(renamed).ok()?.pop()), "2 | text | (2,20,)");
}

#[test]
fn a_publication_s_filter_and_list_of_columns_apply_and_may_change() {
    let mut pair = Pair::start(
        "CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t SELECT g, g, g FROM generate_series(1, 9) g",
    );
    pair.there.run("DROP PUBLICATION p; CREATE PUBLICATION p FOR TABLE t (id, a) WHERE (id % 2 = 0)");
    pair.follow("FOR ALL TABLES");
    pair.here.run("CREATE VIEW published AS SELECT t::text FROM t");
    pair.there.run("CREATE VIEW published AS SELECT (id, a)::text FROM t WHERE id % 2 = 0");
    pair.agree("TABLE published");
    pair.there.run("UPDATE t SET id = id + 101 WHERE id < 5; DELETE FROM t WHERE id > 7 AND id < 100");
    pair.agree("TABLE published");
    assert_eq!(pair.copies(), 0);
    pair.there.run("ALTER PUBLICATION p SET TABLE t");
    pair.agree("TABLE t");
}

#[test]
fn a_view_of_a_column_that_is_gone_says_so_until_it_is_replaced() {
    let mut pair = Pair::start("CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 2, 3)");
    pair.follow("FOR ALL TABLES");
    pair.here.run(
        "CREATE MATERIALIZED VIEW of_a AS SELECT sum(a) FROM t; CREATE MATERIALIZED VIEW of_b AS SELECT sum(b) FROM t",
    );
    pair.agree("TABLE t");
    pair.there.run("ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO c; INSERT INTO t VALUES (2, 4)");
    pair.agree("TABLE t");
    assert_eq!(pair.here.rows("TABLE of_b"), ["7"]);
    assert!(refusal(&mut pair.here, "TABLE of_a").contains("\"a\""));
    pair.here.run("CREATE OR REPLACE MATERIALIZED VIEW of_a AS SELECT sum(id) FROM t");
    assert_eq!(pair.here.rows("TABLE of_a"), ["3"]);
}

#[test]
fn a_view_that_groups_by_the_key_works_whenever_the_upstream_has_it() {
    let mut pair = Pair::start("CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'a')");
    pair.follow("FOR ALL TABLES");
    pair.here.run("CREATE MATERIALIZED VIEW v AS SELECT name, count(*) FROM t GROUP BY id");
    assert_eq!(pair.here.rows("TABLE v"), ["a | 1"]);
    pair.there.run("ALTER TABLE t DROP CONSTRAINT t_pkey");
    pair.await_stop("v", "GROUP BY");
    pair.there.run("ALTER TABLE t ADD PRIMARY KEY (id); UPDATE t SET name = 'b'");
    pair.agree("TABLE t");
    assert_eq!(pair.here.rows("TABLE v"), ["b | 1"]);
}

#[test]
fn a_label_that_is_renamed_is_renamed_in_a_text_column_too() {
    let mut pair = Pair::start(
        "CREATE TYPE state AS ENUM ('a', 'b'); CREATE TABLE t (id int PRIMARY KEY, s state); INSERT INTO t VALUES (1, 'a')",
    );
    pair.follow("FOR ALL TABLES");
    pair.here.run("CREATE TABLE plain FROM SOURCE s (REFERENCE t) WITH (TEXT COLUMNS (s))");
    pair.there.run("CREATE VIEW plain AS TABLE t");
    pair.agree("TABLE plain");
    let rename = |from, to| format!("ALTER TYPE state RENAME VALUE '{from}' TO '{to}';");
    pair.there.run(&[rename("a", "x"), rename("b", "a"), rename("x", "b")].concat());
    pair.there.run("INSERT INTO t VALUES (2, 'a')");
    eventually("the row arrives", || pair.here.rows("SELECT FROM t WHERE id = 2").pop());
    assert_eq!(pair.here.rows("SELECT s FROM t ORDER BY id"), ["b", "a"]);
    pair.agree("TABLE plain");
}

/// The stream does not describe the table again, and the new row's text would fit the old fields.
#[test]
fn no_row_arrives_under_a_composite_type_s_former_fields() {
    let mut pair = Pair::start("CREATE TYPE c AS (f0 int); CREATE TABLE t (id int PRIMARY KEY, v c)");
    pair.follow("FOR ALL TABLES");
    for id in 1..5 {
        let mut arrive = |id: i32| {
            pair.there.run(&format!("INSERT INTO t VALUES ({id}, '(7)')"));
            eventually("the row arrives", || pair.here.rows(&format!("SELECT to_json(v) FROM t WHERE id = {id}")).pop())
        };
        arrive(-id);
        pair.upstream.connect().run(&format!("ALTER TYPE c DROP ATTRIBUTE f{}, ADD ATTRIBUTE f{id} int", id - 1));
        assert_eq!(arrive(id), format!(r#"{{"f{id}":7}}"#));
    }
}

#[test]
fn generated_columns_arrive_where_they_are_published() {
    let mut pair = Pair::start_on(
        Postgres::start_newest(LOGICAL),
        "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (1)",
    );
    pair.follow("FOR ALL TABLES");
    assert_eq!(pair.here.rows("TABLE t"), ["1"]);
    pair.there.run("ALTER PUBLICATION p SET (publish_generated_columns = stored)");
    pair.agree("TABLE t");
    pair.there.run("INSERT INTO t VALUES (2)");
    pair.agree("TABLE t");
}

#[test]
fn a_bad_byte_stops_only_its_table_until_the_row_is_mended() {
    for (encoding, byte) in [("SQL_ASCII", "ff"), ("WIN1252", "81")] {
        let mut pair = Pair::start("SELECT");
        pair.there.run(&format!("CREATE DATABASE old ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"));
        let (mut config, address) = (postgres::Config::new(), pair.upstream.address());
        pair.there =
            Session::open(config.hostaddr(address.ip()).port(address.port()).user("postgres").dbname("old")).unwrap();
        pair.there.run(
            "CREATE TABLE a (id int PRIMARY KEY, s text); CREATE TABLE b (LIKE a INCLUDING ALL);
             INSERT INTO a VALUES (1, 'café'); CREATE PUBLICATION p FOR ALL TABLES",
        );
        pair.here.run("ALTER CONNECTION pg SET (DATABASE 'old')");
        pair.follow("FOR ALL TABLES");
        pair.agree("TABLE a");
        pair.there.run(&format!("INSERT INTO a VALUES (2, E'\\x{byte}'); INSERT INTO b VALUES (1, 'on')"));
        pair.agree("TABLE b");
        pair.await_stop("a", "\"public\".\"a\"");
        pair.there.run("UPDATE a SET s = 'mended' WHERE id = 2");
        pair.agree("TABLE a");
    }
}
