//! The sources that need nothing installed, and the examples of the sources' page.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Pair, await_rows, location};
use crate::support::{Freshet, eventually};

fn post(server: &Freshet, path: &str, body: &str) -> String {
    let (mut socket, mut answer) = (TcpStream::connect(server.http_address()).unwrap(), String::new());
    let headers = format!("Host: localhost\r\nConnection: close\r\nContent-Length: {}", body.len());
    socket.write_all(format!("POST /api/webhook/{path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
    socket.read_to_string(&mut answer).unwrap();
    answer.split(' ').nth(1).unwrap().into()
}

#[test]
fn a_counter_goes_on_after_a_crash_with_no_gap_and_no_repeat() {
    let mut server = Freshet::start();
    server.connect().run("CREATE SOURCE c FROM LOAD GENERATOR COUNTER (TICK INTERVAL '2 ms')");
    let mut reached = 0;
    for _ in 0..3 {
        let mut session = server.connect();
        reached = eventually("it counts on", || {
            let row =
                session.rows("SELECT count(*) = max(counter) AND count(*) = count(DISTINCT counter), count(*) FROM c");
            row[0]
                .strip_prefix("t | ")
                .expect("each number is there once")
                .parse()
                .ok()
                .filter(|n: &u64| *n > reached + 20)
        });
        server.restart();
    }
}

#[test]
fn a_generator_gives_a_late_table_the_same_rows() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE SOURCE s FROM LOAD GENERATOR AUCTION (TICK INTERVAL '1 ms', UP TO 50)");
    await_rows(&mut session, "SELECT count(*) FROM s_auctions", &["50"]);
    session.run("CREATE TABLE late FROM SOURCE s (REFERENCE bids)");
    assert_eq!(session.rows("SELECT * FROM late ORDER BY id"), session.rows("SELECT * FROM s_bids ORDER BY id"));
    session.run(include_str!("../../examples/auction.sql"));
    eventually("someone leads", || session.rows("TABLE leading_bids").pop());
}

#[test]
fn a_webhook_keeps_what_it_acknowledges() {
    let mut server = Freshet::start();
    server.connect().run("CREATE SOURCE w FROM WEBHOOK BODY FORMAT JSON; CREATE TABLE t (body jsonb)");
    for (path, body, status) in [
        ("freshet/public/w", r#"{"n": 1}"#, "200"),
        ("freshet/public/w", r#"{"n": 1}"#, "200"),
        ("freshet/public/w", "{", "400"),
        ("freshet/public/t", "{}", "404"),
        ("other/public/w", "{}", "404"),
    ] {
        assert_eq!(post(&server, path, body), status, "{path} {body}");
    }
    let counts = "SELECT messages_received, bytes_received, messages_rejected FROM mz_internal.mz_source_statistics";
    server.connect().await_rows(counts, &["3 | 17 | 1"]);
    assert_eq!(server.connect().rows("SELECT encode(value, 'escape') FROM mz_internal.mz_source_rejects"), ["{"]);
    assert_eq!(server.connect().code("ALTER SOURCE w RESYNC"), "0A000");
    server.restart();
    assert_eq!(server.connect().rows("SELECT body ->> 'n' FROM w"), ["1", "1"]);
}

#[test]
fn the_page_s_examples_run() {
    let mut pair = Pair::start("CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE refunds (id int PRIMARY KEY)");
    pair.here.run("DROP CONNECTION pg");
    let place = location(&pair.upstream);
    for sql in crate::support::sql_examples(include_str!("../../docs/sources.md")) {
        let session = if sql.starts_with("-- In PostgreSQL") { &mut pair.there } else { &mut pair.here };
        session.run(&sql.replace("HOST 'db.example.com', PORT 5432, DATABASE 'shop'", &place));
    }
    pair.there.run("INSERT INTO orders VALUES (1); INSERT INTO refunds VALUES (1)");
    pair.agree("SELECT * FROM orders, refunds");
}
