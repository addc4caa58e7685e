//! Every kind of statement, run by a role that has been granted nothing.

use std::collections::BTreeSet;

use freshet_sql::ast::{Access, AlterAction, Command, Connector, Definition, Statement, Write};

use super::session_of;
use crate::support::Freshet;

const OBJECTS: &str = "
    CREATE USER guest; CREATE ROLE staff; CREATE SCHEMA private; CREATE TABLE private.t (a int);
    CREATE CLUSTER prod (SIZE = '25cc', REPLICATION FACTOR = 0); CREATE CLUSTER REPLICA prod.r SIZE = '25cc';
    CREATE TABLE t (a int PRIMARY KEY); CREATE VIEW v AS TABLE t; CREATE INDEX i ON t (a);
    CREATE MATERIALIZED VIEW m AS TABLE t; CREATE SECRET s AS 'text'; CREATE SEQUENCE q;
    CREATE TYPE e AS ENUM (); CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT sum(a) FROM t';
    CREATE FUNCTION least_a() RETURNS int RETURN (SELECT min(a) FROM t); CREATE FUNCTION private.f() RETURNS int RETURN 1;
    CREATE CONNECTION k TO KAFKA (BROKER '127.0.0.1:1', SECURITY PROTOCOL 'PLAINTEXT') WITH (VALIDATE = false);
    CREATE CONNECTION aws TO AWS (ENDPOINT 'http://127.0.0.1:1', ACCESS KEY ID 'k', SECRET ACCESS KEY SECRET s);
    CREATE CLUSTER stopped (SIZE = '25cc', REPLICATION FACTOR = 0);
    CREATE SINK o IN CLUSTER stopped FROM t INTO KAFKA CONNECTION k (TOPIC 'o') FORMAT JSON;
    CREATE SOURCE house FROM LOAD GENERATOR AUCTION (UP TO 1)";

/// Each is refused with 42501, and for the reason given. The kind of a text is that of its last statement.
const REFUSED: &[(&str, &str)] = &[
    ("SELECT * FROM t", "denied for table t"),
    ("SELECT 1 WHERE EXISTS (TABLE v)", "denied for view v"),
    ("SELECT * FROM t AS OF now()", "denied for table t"),
    ("TABLE m", "denied for materialized view m"),
    ("TABLE private.t", "denied for schema private"),
    ("TABLE mz_internal.mz_source_rejects", "denied for table mz_source_rejects"),
    ("TABLE mz_internal.mz_dataflow_statuses", "denied for table mz_dataflow_statuses"),
    ("TABLE mz_internal.mz_recent_jobs", "denied for view mz_recent_jobs"),
    ("TABLE mz_audit_events", "denied for table mz_audit_events"),
    ("SET cluster = prod; SELECT count(*) FROM generate_series(1, 1000000)", "denied for cluster prod"),
    ("INSERT INTO t VALUES (1)", "denied for table t"),
    ("UPDATE t SET a = 1", "denied for table t"),
    ("DELETE FROM t", "denied for table t"),
    ("TRUNCATE t", "denied for table t"),
    ("MERGE INTO t USING (SELECT 1) s ON true WHEN MATCHED THEN DO NOTHING", "denied for table t"),
    ("WITH gone AS (DELETE FROM t) SELECT 1", "denied for table t"),
    ("REFRESH MATERIALIZED VIEW m", "owner of materialized view m"),
    ("SELECT nextval('q')", "denied for sequence q"),
    ("SELECT setval('q', 2)", "denied for sequence q"),
    ("CREATE SEQUENCE n", "denied for schema public"),
    ("ALTER SEQUENCE q RESTART", "owner of sequence q"),
    ("CREATE TEMP TABLE n (a int REFERENCES t)", "owner of table t"),
    ("ALTER DEFAULT PRIVILEGES FOR ROLE staff GRANT SELECT ON TABLES TO guest", "member of role"),
    ("ALTER DEFAULT PRIVILEGES FOR ALL ROLES GRANT SELECT ON TABLES TO guest", "superuser"),
    ("COPY t FROM STDIN", "denied for table t"),
    ("COPY t TO STDOUT", "denied for table t"),
    ("COPY (SELECT 1) TO 's3://b/p' (AWS CONNECTION = aws, FORMAT csv)", "denied for connection aws"),
    ("COPY t FROM 's3://b/p' (AWS CONNECTION = aws, FORMAT csv)", "denied for table t"),
    ("SUBSCRIBE t", "denied for table t"),
    ("SET cluster = prod; SUBSCRIBE (SELECT 1)", "denied for cluster prod"),
    ("EXPLAIN TABLE t", "denied for table t"),
    ("EXPLAIN ANALYZE TABLE t", "denied for table t"),
    ("EXPLAIN DELETE FROM t", "denied for table t"),
    ("EXPLAIN ANALYZE INDEX i", "denied for table t"),
    ("EXPLAIN MATERIALIZED VIEW m", "denied for materialized view m"),
    ("SHOW CREATE TABLE private.t", "denied for schema private"),
    ("PREPARE p AS TABLE t", "denied for table t"),
    ("DECLARE c CURSOR FOR TABLE t", "denied for table t"),
    ("SET ROLE staff", "denied to set role"),
    ("CREATE TABLE n (a int)", "denied for schema public"),
    ("CREATE TABLE n AS SELECT 1", "denied for schema public"),
    ("CREATE VIEW n AS SELECT 1", "denied for schema public"),
    ("CREATE OR REPLACE VIEW v AS SELECT 1 AS a", "owner of view v"),
    ("CREATE INDEX ON t (a)", "denied for table t"),
    ("CREATE TEMP VIEW n AS TABLE t", "denied for table t"),
    ("CREATE TYPE n AS ENUM ()", "denied for schema public"),
    ("SELECT NULL::private.n", "denied for schema private"),
    ("ALTER TYPE e ADD VALUE 'n'", "owner of type e"),
    ("ALTER TABLE t SET SCHEMA private", "owner of table t"),
    ("CREATE TEMP TABLE n (LIKE t)", "denied for table t"),
    ("CREATE FUNCTION n() RETURNS int RETURN 1", "denied for schema public"),
    ("CREATE OR REPLACE FUNCTION total() RETURNS bigint RETURN 1", "denied for schema public"),
    ("ALTER FUNCTION total RENAME TO n", "owner of function total"),
    ("DROP FUNCTION total", "owner of function total"),
    ("SELECT total()", "denied for table t"),
    ("SELECT least_a()", "denied for table t"),
    ("CREATE TEMP VIEW n AS SELECT total()", "denied for table t"),
    ("SELECT private.f()", "denied for schema private"),
    ("CREATE SECRET n AS 'text'", "denied for schema public"),
    ("CREATE CONNECTION n TO KAFKA (BROKER '127.0.0.1:1')", "denied for schema public"),
    ("CREATE SOURCE n FROM LOAD GENERATOR COUNTER", "denied for schema public"),
    ("CREATE TABLE n FROM SOURCE house (REFERENCE bids)", "denied for schema public"),
    ("CREATE SINK n FROM t INTO KAFKA CONNECTION k (TOPIC 'n') FORMAT JSON", "denied for schema public"),
    ("VALIDATE CONNECTION k", "denied for connection k"),
    ("CREATE SCHEMA n", "denied to create schema"),
    ("CREATE DATABASE n", "denied to create database"),
    ("EXPLAIN TIMESTAMP FOR TABLE t", "denied for table t"),
    ("CREATE CLUSTER n SIZE = '25cc'", "denied to create cluster"),
    ("CREATE CLUSTER REPLICA prod.n SIZE = '25cc'", "owner of cluster prod"),
    ("DROP TABLE t CASCADE", "owner of table t"),
    ("DROP INDEX i", "owner of index i"),
    ("DROP SCHEMA private CASCADE", "owner of schema private"),
    ("DROP CLUSTER prod", "owner of cluster prod"),
    ("DROP CLUSTER REPLICA prod.r", "owner of cluster replica r"),
    ("ALTER TABLE v RENAME TO n", "owner of view v"),
    ("ALTER TABLE t RENAME a TO b", "owner of table t"),
    ("ALTER TABLE t ADD b int", "owner of table t"),
    ("ALTER TABLE t SET (RETAIN HISTORY FOR '1hr')", "owner of table t"),
    ("ALTER TABLE t ALTER a RESTART", "owner of table t"),
    ("ALTER TABLE t RESET (RETAIN ROWS)", "owner of table t"),
    ("ALTER TABLE t OWNER TO guest", "owner of table t"),
    ("ALTER SECRET s AS 'other'", "owner of secret s"),
    ("ALTER CONNECTION k SET (BROKER '127.0.0.1:2')", "owner of connection k"),
    ("ALTER SOURCE house ADD SUBSOURCE bids AS n", "owner of source house"),
    ("ALTER SOURCE house RESYNC", "owner of source house"),
    ("ALTER SINK o RESYNC", "owner of sink o"),
    ("ALTER SINK o SET FROM m", "owner of sink o"),
    ("ALTER SCHEMA private SWAP WITH public", "owner of schema private"),
    ("ALTER CLUSTER prod SET (SIZE = '50cc')", "owner of cluster prod"),
    ("ALTER SYSTEM SET cluster = prod", "superuser"),
    ("ALTER SYSTEM RESET ALL", "superuser"),
    ("COMMENT ON TABLE t IS 'text'", "owner of table t"),
    ("COMMENT ON COLUMN t.a IS 'text'", "owner of table t"),
    ("CREATE ROLE n", "denied to create role"),
    ("ALTER ROLE guest SUPERUSER", "denied to alter role"),
    ("ALTER ROLE freshet PASSWORD 'mine'", "denied to alter role"),
    ("ALTER ROLE staff SET cluster = prod", "denied to alter role"),
    ("DROP ROLE staff", "denied to drop role"),
    ("GRANT staff TO guest", "denied to grant role"),
    ("GRANT SELECT ON t TO guest", "owner of table t"),
    ("GRANT SELECT ON ALL TABLES IN SCHEMA public TO guest", "owner of"),
    ("GRANT CREATECLUSTER ON SYSTEM TO guest", "superuser"),
    ("GRANT CREATE ON DATABASE freshet TO guest", "superuser"),
    ("REVOKE USAGE ON SCHEMA public FROM PUBLIC", "owner of schema public"),
    ("REASSIGN OWNED BY staff TO guest", "member of role"),
    ("DROP OWNED BY staff", "member of role"),
];

/// These touch nothing but the session, and the catalog that all may read.
const ALLOWED: &[&str] = &[
    "SELECT count(*) FROM mz_objects",
    "SHOW CREATE TABLE t",
    "SET cluster = prod",
    "SHOW TABLES",
    "RESET cluster",
    "RESET ALL",
    "DISCARD ALL",
    "PREPARE p AS SELECT 1; EXECUTE p",
    "DEALLOCATE p",
    "BEGIN; DECLARE c CURSOR FOR SELECT 1; FETCH c",
    "CLOSE c",
    "COMMIT",
    "UNLISTEN *",
    "SET CONSTRAINTS ALL DEFERRED",
    "VACUUM t",
    "SELECT count(*) FROM pg_class",
    "BEGIN; CREATE TEMP TABLE own (a int); INSERT INTO own VALUES (1); ROLLBACK",
];

type Kind<T> = (&'static str, fn(&T) -> bool);

/// The kinds of `$type`, each with its test, as a match that has to be exhaustive.
macro_rules! every_kind {
    ($type:ty: $($kind:pat),* $(,)?) => {{
        let _is_exhaustive = |it: &$type| match it { $($kind => ()),* };
        [$((stringify!($kind), (|it| matches!(it, $kind)) as fn(&$type) -> bool)),*]
    }};
}

/// The names of the `kinds` that none of `cases` is of.
fn untried<'a, T: 'a>(kinds: &[Kind<T>], cases: impl Iterator<Item = &'a T>) -> BTreeSet<&'static str> {
    let cases: Vec<_> = cases.collect();
    kinds.iter().filter(|(_, is_of_kind)| !cases.iter().any(|case| is_of_kind(case))).map(|(name, _)| *name).collect()
}

/// A new kind of statement does not compile until it is listed here, and then fails until it has a case above.
#[test]
fn every_kind_of_statement_has_a_case() {
    let texts = REFUSED.iter().map(|(sql, _)| sql).chain(ALLOWED);
    let statements: Vec<_> = texts.map(|sql| freshet_sql::parse(sql).unwrap().pop().unwrap().statement).collect();
    let definitions = || {
        statements
            .iter()
            .filter_map(|it| if let Statement::Command(Command::Definition(it)) = it { Some(&**it) } else { None })
    };
    let mut missing = {
        use Statement::*;
        let kinds = every_kind!(Statement: Query(_), AsOf { .. }, Write(_), WithWrites { .. }, CopyTo { .. }, Subscribe(_),
            Show(_), Declare { .. }, Command(_));
        untried(&kinds, statements.iter())
    };
    missing.extend({
        use Write::*;
        let kinds = every_kind!(Write: Insert(_), Update(_), Delete(_), Merge(_));
        untried(&kinds, statements.iter().filter_map(|it| if let Statement::Write(it) = it { Some(it) } else { None }))
    });
    missing.extend({
        use Command::*;
        let kinds = every_kind!(Command: Truncate { .. }, CopyFrom { .. }, Explain(_), Definition(_), Transaction(_),
            Set { .. }, Reset(_), ResetAll, Discard(_), Prepare { .. }, Execute { .. }, Deallocate(_), Fetch { .. },
            Close(_), Unlisten, Maintain { .. }, SetConstraints { .. }, Refresh(_));
        untried(
            &kinds,
            statements.iter().filter_map(|it| if let Statement::Command(it) = it { Some(it) } else { None }),
        )
    });
    missing.extend({
        use Definition::*;
        let kinds = every_kind!(Definition: CreateTable(_), CreateTableAs(_), CreateView(_), CreateIndex(_),
            CreateConnector(_), ValidateConnection(_), Access(_), CreateDatabase { .. }, CreateSchema { .. }, CreateCluster { .. },
            CreateReplica { .. }, Drop { .. }, Alter(_), AlterSystem { .. }, ResetSystem, Comment { .. },
            CreateType { .. }, CreateSequence { .. }, Function(_));
        untried(&kinds, definitions())
    });
    missing.extend({
        use AlterAction::*;
        let kinds = every_kind!(AlterAction: Rename(_), Owner(_), RenameColumn { .. }, Table(_), As(_), Swap(_),
            Set { .. }, Connection { .. }, AddTables { .. }, Restart { .. }, Resync { .. }, SetFrom(_),
            SetStorage(_), ResetStorage { .. }, Sequence(_), SetSchema(_), Members(_));
        untried(
            &kinds,
            definitions().filter_map(|it| if let Definition::Alter(it) = it { Some(&it.action) } else { None }),
        )
    });
    missing.extend({
        use Connector::*;
        let kinds = every_kind!(Connector: Secret(_), Connection { .. }, Source { .. }, Table { .. }, Sink(_));
        untried(
            &kinds,
            definitions().filter_map(|it| if let Definition::CreateConnector(it) = it { Some(&it.body) } else { None }),
        )
    });
    missing.extend({
        use Access::*;
        let kinds = every_kind!(Access: CreateRole { .. }, AlterRole { .. }, DropRoles { .. }, Membership { .. },
            Privileges { .. }, ReassignOwned { .. }, DropOwned { .. }, DefaultPrivileges { .. });
        untried(&kinds, definitions().filter_map(|it| if let Definition::Access(it) = it { Some(it) } else { None }))
    });
    assert_eq!(missing, BTreeSet::new());
}

#[test]
fn a_role_without_rights_can_read_and_change_nothing() {
    let server = Freshet::start();
    let mut admin = server.connect();
    admin.run(OBJECTS);
    let (mut guest, audit) = (session_of(&server, "guest"), "SELECT count(*) FROM mz_audit_events");
    let before = admin.rows(audit);
    for (sql, reason) in REFUSED {
        let failure = guest.execute(sql).expect_err(sql);
        assert!(failure.code == "42501" && failure.message.contains(reason), "{sql}\n{failure}");
    }
    assert_eq!(guest.code("CREATE CONNECTION pg_temp.n TO KAFKA (BROKER '127.0.0.1:1')"), "0A000");
    ALLOWED.iter().for_each(|sql| guest.run(sql));
    assert_eq!(admin.rows(audit), before);
}
