//! Dataflows work on a commit during its sync. A disk that stalls, and then fails, shows that nobody sees it sooner.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use tempfile::TempDir;

use crate::support::{Freshet, Session, Subscriber, eventually};

/// A write that shares its time with one of the server's own is not sent early. So it is tried again after this long.
const ATTEMPT: Duration = Duration::from_secs(5);

#[test]
fn a_write_reaches_an_index_during_its_sync_and_is_seen_only_if_that_succeeds() {
    let (mut server, faults) = (Freshet::start(), TempDir::new().unwrap());
    let [library, stall, fail] = ["faulty_sync.so", "stall", "fail"].map(|name| faults.path().join(name));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/faulty_sync.c");
    assert!(Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&library).status().unwrap().success());
    server.restart_in(&[("LD_PRELOAD", &library), ("FAULTS", faults.path())]);
    let mut session = server.connect();
    session.run(
        "CREATE TABLE t (n int, word text); CREATE INDEX by_number ON t (n);
         CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM t",
    );
    let mut subscriber = Subscriber::start(server.connect(), "total");
    let mut check = |session: &mut Session, count: u32| {
        assert_eq!(session.rows("SELECT count(*) FROM t WHERE n > 0"), [count.to_string()]);
        assert_eq!(session.rows("TABLE total"), [count.to_string()]);
        subscriber.await_rows(&[count]);
    };

    let mut count = 0;
    for fails in [false, true] {
        eventually("a write has reached the index during its sync", || {
            check(&mut session, count);
            fs::write(&stall, "").unwrap();
            let (mut writer, began) = (server.connect(), Instant::now());
            let write = thread::spawn(move || writer.execute(&format!("INSERT INTO t VALUES ({count} + 1, 'needle')")));
            let has_arrived = eventually("the attempt has ended", || {
                let report = session.rows("EXPLAIN ANALYZE INDEX by_number").concat();
                let has_arrived = report.contains(&format!("records={} ", count + 1));
                (has_arrived || began.elapsed() > ATTEMPT).then_some(has_arrived)
            });
            check(&mut session, count);
            if fails {
                fs::write(&fail, "").unwrap();
            }
            fs::remove_file(&stall).unwrap();
            let outcome = write.join().unwrap().map_err(|failure| failure.code);
            assert_eq!(outcome, if fails { Err("58030".into()) } else { Ok(1) });
            count += u32::from(!fails);
            has_arrived.then_some(())
        });
    }
    check(&mut session, count);
    session.run("INSERT INTO t VALUES (100, 'later')");
    check(&mut session, count + 1);
}
