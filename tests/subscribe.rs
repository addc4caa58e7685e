//! SUBSCRIBE: what it sends, and how it ends.

use crate::support::{Freshet, Session, Subscriber, eventually};

fn stock(server: &Freshet) -> Session {
    let mut session = server.connect();
    session
        .run("CREATE TABLE stock (item text, count int); INSERT INTO stock VALUES ('nut', 1), ('nut', 1), ('bolt', 2)");
    session
}

/// The next rows, without their timestamps.
fn fetch(session: &mut Session, count: usize) -> Vec<String> {
    let rows = session.rows(&format!("FETCH {count} changes WITH (timeout = '60s')"));
    rows.iter().map(|row| row.split_once(" | ").unwrap().1.to_owned()).collect()
}

fn declare(server: &Freshet, subscription: &str) -> Session {
    let mut session = server.connect();
    session.run(&format!("BEGIN; DECLARE changes CURSOR FOR SUBSCRIBE {subscription}"));
    session
}

#[test]
fn the_snapshot_comes_first_unless_it_is_declined() {
    let server = Freshet::start();
    let mut writer = stock(&server);
    let (mut with, mut without) = (declare(&server, "stock"), declare(&server, "stock WITH (SNAPSHOT = false)"));
    writer.run("DELETE FROM stock WHERE item = 'nut'");
    let mut snapshot = fetch(&mut with, 2);
    snapshot.sort();
    assert_eq!(snapshot, ["1 | bolt | 2", "2 | nut | 1"]);
    assert_eq!([fetch(&mut with, 1), fetch(&mut without, 1)], [["-2 | nut | 1"]; 2]);
    assert!(with.rows("FETCH ALL changes WITH (timeout = '0s')").is_empty());
}

#[test]
fn the_upsert_envelope_gives_each_keys_new_state() {
    let server = Freshet::start();
    let mut writer = stock(&server);
    let mut session = declare(&server, "(SELECT count, item FROM stock) ENVELOPE UPSERT (KEY (item))");
    assert_eq!(fetch(&mut session, 2), ["upsert | bolt | 2", "key_violation | nut | NULL"]);
    writer.run("UPDATE stock SET count = 3 WHERE item = 'bolt'");
    assert_eq!(fetch(&mut session, 1), ["upsert | bolt | 3"]);
    writer.run("DELETE FROM stock WHERE item = 'bolt'");
    assert_eq!(fetch(&mut session, 1), ["delete | bolt | NULL"]);
}

#[test]
fn the_debezium_envelope_gives_each_keys_former_state_too() {
    let server = Freshet::start();
    let mut writer = stock(&server);
    let mut session = declare(&server, "stock ENVELOPE DEBEZIUM (KEY (item))");
    assert_eq!(fetch(&mut session, 2), ["insert | bolt | NULL | 2", "key_violation | nut | NULL | NULL"]);
    writer.run("UPDATE stock SET count = 3 WHERE item = 'bolt'");
    assert_eq!(fetch(&mut session, 1), ["upsert | bolt | 2 | 3"]);
    writer.run("DELETE FROM stock WHERE item = 'bolt'");
    assert_eq!(fetch(&mut session, 1), ["delete | bolt | 3 | NULL"]);
}

#[test]
fn the_changes_of_one_time_come_in_the_order_that_is_asked_for() {
    let server = Freshet::start();
    let mut writer = stock(&server);
    let mut session = declare(&server, "stock WITHIN TIMESTAMP ORDER BY item DESC, mz_diff");
    assert_eq!(fetch(&mut session, 2), ["2 | nut | 1", "1 | bolt | 2"]);
    writer.run("UPDATE stock SET count = count - 1");
    assert_eq!(fetch(&mut session, 4), ["-2 | nut | 1", "2 | nut | 0", "-1 | bolt | 2", "1 | bolt | 1"]);
}

#[test]
fn progress_comes_without_writes_and_up_to_ends_the_stream() {
    let server = Freshet::start();
    let mut session = stock(&server);
    let end = session.rows("SELECT mz_now()")[0].parse::<u64>().unwrap() + 1500;
    session.run("CREATE VIEW lines AS SELECT count(*) FROM stock");
    let rows = session.rows(&format!("SUBSCRIBE lines WITH (PROGRESS) AS OF {} UP TO {end}", end - 1));
    assert_eq!(
        rows,
        [
            format!("{} | t | NULL | NULL", end - 1),
            format!("{} | f | 1 | 3", end - 1),
            format!("{end} | t | NULL | NULL")
        ]
    );
    assert_eq!(session.code("SUBSCRIBE lines AS OF 1"), "22023");
}

#[test]
fn rows_leave_a_temporal_view_as_time_passes() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run(
        "CREATE TABLE leases (id int, ends timestamptz);
         CREATE MATERIALIZED VIEW live AS SELECT id FROM leases WHERE mz_now() < ends; CREATE INDEX ON live (id)",
    );
    let mut subscriber = declare(&server, "live");
    session.run("INSERT INTO leases VALUES (1, 'infinity')");
    assert_eq!(fetch(&mut subscriber, 1), ["1 | 1"]);
    session.run("UPDATE leases SET ends = now() + interval '300 ms'");
    assert_eq!(fetch(&mut subscriber, 1), ["-1 | 1"]);
    assert!(session.rows("TABLE live").is_empty());
}

#[test]
fn a_failing_row_or_a_drop_ends_the_stream_with_an_error() {
    let server = Freshet::start();
    let mut writer = stock(&server);
    let mut failing = declare(&server, "(SELECT 2 / count FROM stock) WITH (SNAPSHOT = false)");
    let mut orphaned = declare(&server, "(SELECT FROM stock WHERE count > 5)");
    writer.run("INSERT INTO stock VALUES ('nail', 0)");
    assert_eq!(failing.code("FETCH 1 changes"), "22012");
    writer.run("DROP TABLE stock");
    assert_eq!(orphaned.code("FETCH 1 changes"), "42704");
}

#[test]
fn a_subscriber_that_stops_reading_is_cut_off_and_slows_no_other() {
    let server = Freshet::start();
    let mut writer = server.connect();
    writer.run("CREATE TABLE page (version int); INSERT INTO page VALUES (0)");
    let mut stalled = declare(&server, "(SELECT version, repeat('x', 100000) FROM page)");
    let mut attentive = Subscriber::start(server.connect(), "page");
    // Each update leaves 200 kB unread, and the buffer holds 64 MiB.
    (0..360).for_each(|_| writer.run("UPDATE page SET version = version + 1"));
    attentive.await_rows(&["360"]);
    let code = eventually("the stalled subscriber is cut off", || {
        writer.run("UPDATE page SET version = version + 1");
        Some(stalled.code("FETCH 1 changes")).filter(|code| code != "ok")
    });
    assert_eq!(code, "53400");
}
