//! Dataflows work on a commit during its sync. A disk that stalls, and then fails, shows that nobody sees it sooner.

use std::process::Command;
use std::{fs, thread};

use tempfile::TempDir;

use crate::support::{Freshet, Subscriber, eventually};

const RECORDS: &str = "SELECT sum(records) FROM mz_arrangement_sizes s
    JOIN mz_indexes i ON i.id = s.object_id WHERE i.name = 'by_number'";

#[test]
fn a_write_reaches_an_index_during_its_sync_and_is_seen_only_if_that_succeeds() {
    let (mut server, faults) = (Freshet::start(), TempDir::new().unwrap());
    let [library, stall, fail] = ["faulty_sync.so", "stall", "fail"].map(|name| faults.path().join(name));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/faulty_sync.c");
    assert!(Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&library).status().unwrap().success());
    server.restart_in(&[("LD_PRELOAD", &library), ("FAULTS", faults.path())]);
    let (mut session, mut writer) = (server.connect(), server.connect());
    session.run(
        "CREATE TABLE t (n int); INSERT INTO t VALUES (1); CREATE INDEX by_number ON t (n);
         CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM t",
    );
    let mut subscriber = Subscriber::start(server.connect(), "total");
    let mut check = |session: &mut crate::support::Session, total: &str| {
        assert_eq!(session.rows("SELECT sum(n) FROM t WHERE n > 0"), [total]);
        assert_eq!(session.rows("TABLE total"), [total]);
        subscriber.await_rows(&[total]);
    };
    check(&mut session, "1");

    for (number, fails, [before, after]) in [(10, false, ["1", "11"]), (100, true, ["11", "11"])] {
        let records = eventually("the index has a size", || {
            session.rows(RECORDS)[0].parse::<u32>().ok().filter(|n| *n == before.len() as u32)
        });
        check(&mut session, before);
        fs::write(&stall, "").unwrap();
        let outcome = thread::scope(|scope| {
            let write = scope.spawn(|| writer.execute(&format!("INSERT INTO t VALUES ({number})")));
            session.await_rows(RECORDS, &[&(records + 1).to_string()]);
            check(&mut session, before);
            if fails {
                fs::write(&fail, "").unwrap();
            }
            fs::remove_file(&stall).unwrap();
            write.join().unwrap()
        });
        assert_eq!(outcome.map_err(|failure| failure.code), if fails { Err("58030".into()) } else { Ok(1) });
        check(&mut session, after);
    }
    writer.run("INSERT INTO t VALUES (1000)");
    check(&mut session, "1011");
}
