//! `mz_recent_activity_log` and `mz_statement_totals`.

use crate::support::{Freshet, Session};

const LOG: &str = "mz_internal.mz_recent_activity_log";
const TOTALS: &str = "mz_internal.mz_statement_totals";

#[test]
fn each_statement_is_listed_with_its_rows_its_cluster_and_its_error() {
    let server = Freshet::start();
    let (mut session, mut observer) = (server.connect(), server.connect());
    observer.run("SET statement_logging_sample_rate = 0; CREATE TABLE t (k int PRIMARY KEY)");
    session.run("SET application_name = app");
    session.run("INSERT INTO t VALUES (1), (2); SELECT count(*) FROM mz_clusters");
    for key in 1..=3 {
        session.run(&format!("SELECT k FROM t WHERE k = {key}"));
    }
    session.client().query("SELECT k FROM t WHERE k >= $1", &[&1]).unwrap();
    assert!(session.client().prepare("SELECT nope").is_err());
    assert_eq!(session.code("INSERT INTO t VALUES (1)"), "23505");
    assert_eq!(session.code("SET statement_timeout = 150; SUBSCRIBE t"), "57014");
    let listed = format!(
        "SELECT sql, cluster_name, rows_returned, finished_status, error_code FROM {LOG}
         WHERE application_name = 'app' AND authenticated_user = 'freshet' AND sql NOT LIKE 'SET%' ORDER BY execution_id"
    );
    assert_eq!(
        observer.rows(&listed),
        [
            "INSERT INTO t VALUES (1), (2) | default | 2 | success | NULL",
            "SELECT count(*) FROM mz_clusters | mz_catalog_server | 1 | success | NULL",
            "SELECT k FROM t WHERE k = 1 | default | 1 | success | NULL",
            "SELECT k FROM t WHERE k = 2 | default | 1 | success | NULL",
            "SELECT k FROM t WHERE k = 3 | default | 0 | success | NULL",
            "SELECT k FROM t WHERE k >= $1 | default | 2 | success | NULL",
            "SELECT nope | default | NULL | error | 42703",
            "INSERT INTO t VALUES (1) | default | NULL | error | 23505",
            "SUBSCRIBE t | default | NULL | canceled | 57014",
        ]
    );
    let timing = format!("SELECT duration_ms >= 150 AND finished_at > began_at FROM {LOG} WHERE sql = 'SUBSCRIBE t'");
    assert_eq!(observer.rows(&timing), ["t"]);
    let totals = format!(
        "SELECT sql, calls, errors, rows_returned FROM {TOTALS} WHERE calls > 1 AND sql NOT LIKE 'SET%' AND cluster_name = 'default' ORDER BY 1"
    );
    assert_eq!(
        observer.rows(&totals),
        ["INSERT INTO t VALUES (?) | 2 | 1 | 2", "SELECT k FROM t WHERE k = ? | 3 | 0 | 2"]
    );
    assert_eq!(observer.code(&format!("SUBSCRIBE {LOG}")), "0A000");
    assert_eq!(observer.code("SET statement_logging_sample_rate = 2"), "22023");
}

#[test]
fn no_secret_is_kept_even_from_a_statement_that_fails() {
    let server = Freshet::start();
    let mut session = server.connect();
    for sql in [
        "CREATE SECRET s AS 'hunter2'",
        "CREATE SECRET s AS 'hunter2'",
        "SELECT 1; ALTER SECRET s AS $$hunter2$$ -- hunter2",
        "CREATE SECRET t AS hunter2",
        "CREATE SECRET t AS 'hunter2",
        "CREATE SECERT t AS 'hunter2'",
        "CREATE USER ada PASSWORD 'hunter2'",
        "ALTER USER ada PASWORD 'hunter2'",
        "ALTER USER ada 'hunter2'",
        "CREATE CONNECTION c TO POSTGRES (HOST 'h', PASSWORD 'hunter2')",
        "CREATE CONNECTION c TO POSTGRES (HOST 'h', PASSWORD hunter2)",
        "CREATE CONNECTION c TO KAFKA (BROKER 'h', SSL KEY 'hunter2')",
        "ALTER USER ada PASWORD \"hunter2\"",
        "CREATE USER bob IDENTIFIED BY hunter2",
    ] {
        session.code(sql);
        session.client().execute(sql, &[]).ok();
    }
    let all = [LOG, TOTALS].map(|relation| session.rows(&format!("TABLE {relation}")).join("\n")).concat();
    assert!(all.contains("CREATE SECRET s AS ?") && !all.contains("hunter2"), "{all}");
}

#[test]
fn a_role_sees_its_own_statements_and_mz_monitor_everyones() {
    let server = Freshet::start();
    let mut admin = server.connect();
    admin.run("CREATE USER ada; CREATE USER bob IN ROLE mz_monitor");
    admin.run(&format!("CREATE VIEW peephole AS TABLE {LOG}; GRANT SELECT ON peephole TO ada"));
    let [mut ada, mut bob] =
        ["ada", "bob"].map(|user| Session::open(server.driver().user(user).dbname("freshet")).unwrap());
    for relation in [LOG, TOTALS, "peephole"] {
        assert_eq!(ada.rows(&format!("SELECT DISTINCT authenticated_user FROM {relation}")), ["ada"]);
    }
    assert_eq!(
        bob.rows(&format!("SELECT DISTINCT authenticated_user FROM {LOG} ORDER BY 1")),
        ["ada", "bob", "freshet"]
    );
}
