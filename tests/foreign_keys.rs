//! Foreign keys beside other transactions, and with sequences across a crash. `sql/postgres` has the rest of both.

use std::thread;

use crate::support::{Freshet, Session};

const ORPHANS: &str = "SELECT count(*) FROM child WHERE parent NOT IN (SELECT id FROM parent)";

fn family(server: &Freshet, reference: &str) -> [Session; 2] {
    server.connect().run(&format!(
        "DROP TABLE IF EXISTS child, parent; CREATE TABLE parent (id int PRIMARY KEY, visits int);
         CREATE TABLE child (parent int {reference}); INSERT INTO parent VALUES (1, 0), (2, 0)"
    ));
    [server.connect(), server.connect()]
}

#[test]
fn of_two_transactions_that_would_leave_an_orphan_the_later_fails() {
    let server = Freshet::start();
    let (adopt, leave) = ("INSERT INTO child VALUES (1)", "DELETE FROM parent WHERE id = 1");
    for reference in
        ["REFERENCES parent", "REFERENCES parent ON DELETE CASCADE", "UNIQUE REFERENCES parent INITIALLY DEFERRED"]
    {
        for (open, quick) in [(adopt, leave), (leave, adopt)] {
            let [mut first, mut second] = family(&server, reference);
            first.run(&format!("BEGIN; {open}"));
            second.run(quick);
            let code = first.code("COMMIT");
            assert!(["40001", "23503"].contains(&code.as_str()), "{reference}, {open}: {code}");
            assert_eq!(first.rows(ORPHANS), ["0"]);
        }
    }
    for open in ["INSERT INTO child VALUES (9)", leave] {
        let [mut first, mut second] = family(&server, "");
        first.run(&format!("{adopt}; COMMIT; BEGIN; {open}"));
        second.run("ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent");
        assert_eq!(first.code("COMMIT"), "40001");
    }
}

#[test]
fn changes_that_leave_the_key_alone_do_not_conflict() {
    let server = Freshet::start();
    let [mut first, mut second] = family(&server, "REFERENCES parent");
    first.run("BEGIN; INSERT INTO child VALUES (1); DELETE FROM parent WHERE id = 2");
    second.run("UPDATE parent SET visits = 1 WHERE id = 1");
    second.run("INSERT INTO child VALUES (1)");
    first.run("COMMIT");
    assert_eq!(first.rows("SELECT id, visits FROM parent JOIN child ON parent = id"), ["1 | 1"; 2]);
}

#[test]
fn racing_statements_leave_no_orphan() {
    let server = Freshet::start();
    let [mut parents, mut children] = family(&server, "REFERENCES parent ON DELETE CASCADE");
    thread::scope(|scope| {
        let churn = scope.spawn(|| {
            for _ in 0..40 {
                parents.run("DELETE FROM parent WHERE id = 1");
                assert_eq!(parents.rows(ORPHANS), ["0"]);
                parents.run("INSERT INTO parent VALUES (1)");
            }
        });
        while !churn.is_finished() {
            let failure = children.execute("INSERT INTO child VALUES (1)").err();
            assert!(failure.as_ref().is_none_or(|it| it.code == "23503"), "{failure:?}");
        }
    });
}

#[test]
fn keys_and_sequences_outlast_a_crash() {
    let mut server = Freshet::start();
    let [mut session, _] = family(&server, "REFERENCES parent");
    session.run("ALTER TABLE parent ADD heir int REFERENCES parent; CREATE SEQUENCE s; INSERT INTO child VALUES (1)");
    assert_eq!(session.rows("SELECT nextval('s'), nextval('s')"), ["1 | 2"]);
    server.kill();
    server.restart();
    let mut session = server.connect();
    assert_eq!(session.rows("SELECT nextval('s')"), ["3"]);
    assert_eq!(session.code("DELETE FROM parent"), "23503");
}
