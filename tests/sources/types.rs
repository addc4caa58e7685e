//! An upstream's types keep their meaning. `tests/sql/postgres` tries each kind of type in depth.

use std::error::Error;

use bytes::BytesMut;
use postgres::types::{IsNull, Kind, ToSql, Type, to_sql_checked};

use super::{Pair, await_rows, refusal};
use crate::support::Subscriber;

const SCHEMA: &str = r#"
    CREATE EXTENSION citext;
    CREATE DOMAIN cents AS bigint CHECK (VALUE >= 0);
    CREATE DOMAIN rate AS numeric(4, 2); CREATE DOMAIN discount AS rate; CREATE DOMAIN codes AS char(2)[];
    CREATE TYPE level AS ENUM ('medium', 'high'); ALTER TYPE level ADD VALUE 'low' BEFORE 'medium';
    CREATE TYPE place AS (gone int, l level, host inet, at timestamptz); ALTER TYPE place DROP ATTRIBUTE gone;
    CREATE TYPE trip AS (stops place[], cost cents);
    CREATE TABLE t (email citext PRIMARY KEY, c cents, d discount[], o codes, l level, m money, r trip, a int[], hosts inet[])"#;

const ROWS: &str = r#"INSERT INTO t VALUES
    ('Ann', 900, '{1}', '{a}', 'high', 1234.5, ROW('{"(low,::1,2020-01-01 00:00Z)",NULL}', 5), '[0:1]={1,2}', '{::1}'),
    ('bob', 10000, '{}', NULL, 'low', -1, ROW('{"(high,,)"}', NULL), '{{1,2},{3,4}}', NULL)"#;

#[test]
fn an_upstreams_types_keep_their_meaning() {
    let mut pair = Pair::start(SCHEMA);
    pair.there.run(ROWS);
    pair.follow("FOR ALL TABLES");
    let summary = "SELECT max(c) AS c, max(l) AS l, sum(m) AS m, min(email) AS e, max(a) AS a, max((r).stops[1].l) AS s
        FROM t WHERE l >= 'low'::level";
    pair.here.run(&format!("CREATE MATERIALIZED VIEW summary AS {summary}"));
    pair.there.run(&format!("CREATE VIEW summary AS {summary}"));
    pair.there.run(
        "UPDATE t SET email = 'ANN', a[2] = 5 WHERE email = 'ann'; INSERT INTO t (email, l) VALUES ('Cy', 'medium')",
    );
    pair.server.restart();
    pair.here = pair.server.connect();
    for query in [
        "TABLE t",
        "TABLE summary",
        "SELECT email, d[1] * 2, o[1] = 'a', hosts[1], (r).cost + 1, to_json(r), a[2][1] FROM t WHERE email <> 'cY'",
        "SELECT email FROM t WHERE email LIKE 'a%' OR l < 'high' AND 'medium'::public.level = l",
        "SELECT enumlabel, enumsortorder FROM pg_enum WHERE enumtypid = 'level'::regtype",
        "SELECT pg_typeof(l), pg_typeof((r).stops), pg_typeof(m), pg_typeof(email) FROM t",
    ] {
        pair.agree(query);
    }
    let types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute
        WHERE attrelid IN ('t'::regclass, 'place'::regclass) AND attname IN ('c', 'd', 'o', 'host', 'hosts') ORDER BY attname";
    assert_eq!(pair.here.rows(types), ["bigint", "numeric(4,2)[]", "inet", "inet[]", "character(2)[]"]);
}

#[test]
fn ranges_addresses_and_times_arrive_as_such() {
    let mut pair = Pair::start(
        "CREATE TABLE t (host inet PRIMARY KEY, net cidr, during tstzrange, n int4range[], at timetz, macs macaddr[]);
         INSERT INTO t VALUES ('10.0.0.9', '10/8', '[2024-01-01,)', '{empty}', '12:00+02', '{08:00:2b:01:02:03}')",
    );
    pair.follow("FOR ALL TABLES");
    pair.there.run("INSERT INTO t VALUES ('10.0.0.10', '::/0', 'empty', ARRAY[int4range(1, 2, '[]')], '11:00+00')");
    pair.agree("TABLE t");
    pair.agree(
        "SELECT max(host), max(at), count(*) FILTER (WHERE host << net AND upper_inf(during)), max(upper(n[1])) FROM t",
    );
    assert_eq!(pair.here.rows("SELECT DISTINCT pg_typeof(macs) FROM t"), ["text[]"]);
}

#[test]
fn versions_of_a_type_meet_and_outlast_their_tables() {
    let mut pair = Pair::start(
        "CREATE SCHEMA east; CREATE TYPE east.level AS ENUM ('low', 'high'); CREATE TYPE east.job AS (l east.level, n int);
        CREATE SCHEMA west; CREATE TYPE west.level AS ENUM ('none', 'low', 'high');
        CREATE TYPE west.job AS (note text, n int, l west.level);
        CREATE TABLE east.t (l east.level PRIMARY KEY, j east.job); INSERT INTO east.t VALUES ('low', '(low,1)'), ('high', NULL);
        CREATE TABLE west.t (l west.level PRIMARY KEY, j west.job); INSERT INTO west.t VALUES ('none', NULL), ('low', '(,1,low)')",
    );
    pair.follow("FOR TABLES (east.t AS e)");
    let here = &mut pair.here;
    here.run(
        "CREATE SOURCE other IN CLUSTER ingest FROM POSTGRES CONNECTION pg (PUBLICATION 'p') FOR TABLES (west.t AS w)",
    );
    let listed = "SELECT typname FROM pg_type WHERE typtype IN ('e', 'c') ORDER BY 1";
    assert_eq!(here.rows(listed), ["job", "level", "other_job", "other_level"]);
    here.run("CREATE MATERIALIZED VIEW joined AS SELECT l, e.j = w.j AS same FROM e JOIN w USING (l)");
    assert_eq!(here.rows("TABLE joined"), ["low | t"]);
    assert_eq!(here.rows("SELECT l FROM e UNION SELECT l FROM w ORDER BY 1"), ["none", "low", "high"]);
    assert!(refusal(here, "DROP TYPE level").contains("is an upstream's"));
    assert!(refusal(here, "CREATE TYPE level AS ENUM ()").contains("already exists"));

    here.run(
        "CREATE TABLE kept AS SELECT l FROM e; CREATE VIEW named AS SELECT 'none'::other_level < 'low' AS is_less",
    );
    here.run("DROP SOURCE s, other CASCADE");
    pair.server.restart();
    let mut here = pair.server.connect();
    assert_eq!(here.rows("SELECT max(l), is_less FROM kept, named GROUP BY 2"), ["high | t"]);
    here.run("DROP VIEW named");
    assert_eq!(here.rows(listed), ["level"]);
    here.run("DROP TABLE kept");
    assert_eq!(here.code("SELECT 'low'::level"), "42704");
}

#[test]
fn readers_follow_an_enum_and_a_composite_through_their_changes() {
    let mut pair = Pair::start(
        "CREATE TYPE state AS ENUM ('new', 'done'); CREATE TYPE job AS (s state);
        CREATE TABLE t (s state PRIMARY KEY, j job); INSERT INTO t VALUES ('new', '(new)'), ('done', NULL);
        CREATE TABLE u (id int PRIMARY KEY, s state); INSERT INTO u VALUES (1, 'new'), (2, 'done')",
    );
    pair.follow("FOR ALL TABLES");
    for view in [
        "early AS SELECT id, s, j FROM t JOIN u USING (s) WHERE s < 'done' AND (s = 'new'::state OR s <> ALL ('{new}'))",
        "labels AS SELECT enum_range(NULL::state)",
    ] {
        pair.there.run(&format!("CREATE VIEW {view}"));
        pair.here.run(&format!("CREATE MATERIALIZED VIEW {view}"));
    }
    let mut subscriber = Subscriber::start(pair.server.connect(), "(SELECT id, s FROM early)");
    let mut prepared = pair.server.connect();
    let labelled = prepared.client().prepare("SELECT s FROM u WHERE s = $1").unwrap();
    for (change, rows) in [
        ("ALTER TYPE state ADD VALUE 'held' BEFORE 'done'", &["1 | new"][..]),
        ("INSERT INTO t VALUES ('held'); INSERT INTO u VALUES (3, 'held')", &["1 | new", "3 | held"]),
        ("ALTER TYPE state RENAME VALUE 'new' TO 'open'", &["1 | open", "3 | held"]),
        ("ALTER TYPE job ADD ATTRIBUTE n int; ALTER TYPE state RENAME TO stage", &["1 | open", "3 | held"]),
    ] {
        pair.there.run(change);
        pair.agree("SELECT pg_typeof(s) FROM u");
        pair.agree("TABLE early");
        pair.agree("TABLE labels");
        subscriber.await_rows(rows);
    }
    assert_eq!(prepared.client().query(&labelled, &[&Label("held")]).unwrap().len(), 1);
    pair.server.restart();
    await_rows(&mut pair.server.connect(), "SELECT j FROM early WHERE s = 'open'::stage", &["(open,)"]);
}

/// An enum's value as a parameter.
#[derive(Debug)]
struct Label(&'static str);

impl ToSql for Label {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(ty: &Type) -> bool {
        matches!(ty.kind(), Kind::Enum(_))
    }

    to_sql_checked!();
}

#[test]
fn a_range_follows_the_labels_of_its_enum() {
    let mut pair = Pair::start(
        "CREATE TYPE level AS ENUM ('lo', 'hi'); CREATE TYPE span AS RANGE (subtype = level);
         CREATE TABLE one (id int PRIMARY KEY, r span); INSERT INTO one VALUES (1, '[lo,hi]');
         CREATE TABLE many (id int PRIMARY KEY, r span_multirange); INSERT INTO many VALUES (1, '{[lo,hi]}')",
    );
    pair.follow("FOR ALL TABLES");
    for change in ["SELECT", "ALTER TYPE level RENAME VALUE 'lo' TO 'low'"] {
        pair.there.run(change);
        pair.agree("TABLE one");
        pair.agree("TABLE many");
    }
}

#[test]
fn a_table_that_its_type_stops_can_be_added_again_as_text() {
    let mut pair = Pair::start(
        "CREATE EXTENSION citext; CREATE TABLE t (id citext NOT NULL); INSERT INTO t VALUES ('a'), ('A');
         CREATE UNIQUE INDEX exact ON t (id text_ops); ALTER TABLE t REPLICA IDENTITY USING INDEX exact",
    );
    pair.follow("FOR ALL TABLES");
    pair.await_stop("t", "TEXT COLUMNS");
    pair.here.run("DROP TABLE t");
    pair.here.run("CREATE TABLE t FROM SOURCE s (REFERENCE t) WITH (TEXT COLUMNS (id))");
    pair.agree("TABLE t");
}
