//! `freshet backup`: a copy holds whole transactions, all that were acknowledged before it, and can be served.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use freshet_store::{Image, Location};
use tempfile::TempDir;

use crate::support::{Freshet, eventually};

fn backup(from: &Path, to: &Path) -> Result<String, String> {
    Freshet::run_on(from, &["backup", to.to_str().unwrap()])
}

fn serve_copy(from: &Path) -> Freshet {
    Freshet::start_on(|copy| drop(backup(from, copy).unwrap()), &[])
}

#[test]
fn copies_taken_under_writes_are_consistent() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE accounts (id int PRIMARY KEY, balance int, padding text)");
    session.run("CREATE TABLE transfers (number int)");
    session.run("CREATE MATERIALIZED VIEW total AS SELECT sum(balance) AS total FROM accounts");
    session.run("INSERT INTO accounts SELECT g, 100, repeat('x', 50000) FROM generate_series(0, 19) g");
    let (acknowledged, is_done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let copies = thread::scope(|scope| {
        // Its rows are large, so that checkpoints and merges delete files under the copying.
        scope.spawn(|| {
            for number in (1..).take_while(|_| !is_done.load(SeqCst)) {
                let moved = "UPDATE accounts SET balance = balance + CASE id WHEN 0 THEN 19 ELSE -1 END";
                session.run(&format!("BEGIN; {moved}; INSERT INTO transfers VALUES ({number}); COMMIT"));
                acknowledged.store(number, SeqCst);
            }
        });
        let copy = |round: usize| {
            let before = eventually("writes go on", || Some(acknowledged.load(SeqCst)).filter(|it| *it > 8 * round));
            let home = TempDir::new().unwrap();
            (before, backup(&server.data_directory(), home.path()), home)
        };
        let copies = scope.spawn(move || Vec::from_iter((1..=3).map(copy))).join();
        is_done.store(true, SeqCst);
        copies.unwrap()
    });
    for (before, outcome, home) in copies {
        outcome.unwrap();
        let restored = serve_copy(home.path());
        let mut session = restored.connect();
        let transfers: usize = session.rows("SELECT count(*) FROM transfers")[0].parse().unwrap();
        assert!(transfers >= before);
        assert_eq!(session.rows("SELECT balance FROM accounts WHERE id = 0"), [(100 + 19 * transfers).to_string()]);
        assert_eq!(session.rows("SELECT total FROM total"), ["2000"]);
        session.run("INSERT INTO transfers VALUES (0)");
    }
}

#[test]
fn a_crashed_store_is_copied_with_its_secrets() {
    let mut server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE t (a int); INSERT INTO t VALUES (1)");
    session.run("CREATE SECRET password AS 'old'");
    session.run("ALTER SECRET password AS 'new'");
    server.kill();
    let restored = serve_copy(&server.data_directory());
    assert_eq!(restored.connect().rows("SELECT a FROM t"), ["1"]);
    let secrets = Image::capture(&Location::directory(&restored.data_directory()).unwrap()).unwrap().secrets;
    assert_eq!(Vec::from_iter(secrets.files().unwrap().into_iter().map(|file| secrets.read(file).unwrap())), ["new"]);
}

#[test]
fn nothing_is_overwritten_and_nothing_else_is_taken_for_a_store() {
    let (server, other) = (Freshet::start(), TempDir::new().unwrap());
    fs::write(other.path().join("notes"), "mine").unwrap();
    for occupied in [other.path(), &server.data_directory()] {
        assert!(backup(&server.data_directory(), occupied).unwrap_err().contains("is not empty"));
    }
    let unused = other.path().join("copy");
    assert!(backup(other.path(), &unused).unwrap_err().contains("is not a Freshet data directory"));
    assert_eq!(fs::read_dir(other.path()).unwrap().count(), 1);
}
