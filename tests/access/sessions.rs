//! The list of sessions, and cancelling and terminating them.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;

use tungstenite::Message;

use super::session_of;
use crate::support::{Freshet, PATIENCE, Postgres, Session, eventually};

fn await_rows(session: &mut Session, sql: &str, expected: &[&str]) {
    eventually(sql, || (session.rows(sql) == expected).then_some(()));
}

#[test]
fn an_operator_sees_cancels_and_ends_sessions() {
    let server = Freshet::start();
    let mut admin = server.connect();
    admin.run("CREATE USER ada; CREATE USER bob; CREATE TABLE t (a int); GRANT SELECT ON t TO ada");
    let (mut ada, mut bob) = (session_of(&server, "ada"), session_of(&server, "bob"));
    let [of_admin, of_ada] = [&mut admin, &mut ada].map(|session| session.rows("SELECT pg_backend_pid()").remove(0));
    let listed = format!("SELECT state, statement FROM mz_internal.mz_sessions WHERE connection_id = {of_ada}");
    let signal =
        |function| format!("SELECT state, {function}(connection_id) {}", listed.split_once("statement").unwrap().1);

    for (sql, shown) in
        [("SUBSCRIBE t", "active | SUBSCRIBE t"), ("SUBSCRIBE t; CREATE SECRET s AS 'x'", "active | <hidden>")]
    {
        thread::scope(|scope| {
            let running = scope.spawn(|| ada.code(sql));
            await_rows(&mut admin, &listed, &[shown]);
            assert_eq!(bob.rows(&listed), [""; 0]);
            for other in [&of_ada, &of_admin] {
                assert_eq!(bob.code(&format!("SELECT pg_cancel_backend({other})")), "42501");
            }
            assert_eq!(admin.rows(&signal("pg_cancel_backend")), ["active | t"]);
            assert_eq!(running.join().unwrap(), "57014");
        });
    }
    ada.run("BEGIN");
    assert_eq!(admin.rows(&signal("pg_terminate_backend")), ["idle in transaction | t"]);
    await_rows(&mut admin, &listed, &[]);
    assert!(ada.execute("SELECT 1").is_err());
    assert_eq!(admin.rows(&format!("SELECT pg_terminate_backend({of_ada})")), ["f"]);
    for sql in [
        "SUBSCRIBE mz_internal.mz_sessions",
        "CREATE MATERIALIZED VIEW m AS TABLE mz_internal.mz_sessions",
        "SELECT NOT pg_cancel_backend(1)",
    ] {
        assert_eq!(admin.code(sql), "0A000", "{sql}");
    }
}

#[test]
fn an_open_transaction_keeps_no_power_over_other_sessions() {
    let server = Freshet::start();
    let mut admin = server.connect();
    admin.run("CREATE USER ada SUPERUSER; CREATE TABLE t (a int)");
    let (of_admin, mut ada) = (admin.rows("SELECT pg_backend_pid()").remove(0), session_of(&server, "ada"));
    ada.run("BEGIN; TABLE t");
    admin.run("ALTER ROLE ada NOSUPERUSER");
    assert_eq!(ada.rows("SELECT count(*) FROM mz_internal.mz_sessions"), ["1"]);
    assert_eq!(ada.code(&format!("SELECT pg_terminate_backend({of_admin})")), "42501");
}

#[test]
fn a_websocket_is_told_that_it_was_terminated() {
    let server = Freshet::start();
    let (mut admin, address) = (server.connect(), server.http_address());
    let url = format!("ws://{address}/api/sql?application_name=socket");
    let (mut socket, _) = tungstenite::client(url, TcpStream::connect(address).unwrap()).unwrap();
    let sessions = "FROM mz_internal.mz_sessions WHERE application_name = 'socket'";
    await_rows(&mut admin, &format!("SELECT pg_terminate_backend(connection_id) {sessions}"), &["t"]);
    assert!(matches!(socket.read(), Ok(Message::Text(event)) if event.contains("57P01")));
    await_rows(&mut admin, &format!("SELECT count(*) {sessions}"), &["0"]);
}

/// Sends one query and then nothing. Gives the severity, code and message of the error with which the server hangs up.
fn parting_words(address: SocketAddr, user: &str, sql: &str) -> Vec<String> {
    let framed = |body: String| [&(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat();
    let request = [framed(format!("\0\x03\0\0user\0{user}\0\0")), b"Q".to_vec(), framed(format!("{sql}\0"))];
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(&request.concat()).unwrap();
    stream.read_to_end(&mut reply).unwrap();
    let reply = String::from_utf8_lossy(&reply);
    reply.rsplit_once("\0V").unwrap().1.split('\0').take(3).map(String::from).collect()
}

#[test]
fn an_idle_session_is_ended_as_in_postgres() {
    let (server, oracle) = (Freshet::start(), Postgres::start());
    for sql in [
        "SET idle_in_transaction_session_timeout = 50; SET idle_session_timeout = 1; BEGIN; SELECT 1",
        "SET idle_in_transaction_session_timeout = 50; COMMIT; BEGIN; SELECT 1 / 0",
        "SET idle_in_transaction_session_timeout = 1; SET idle_session_timeout = 50",
    ] {
        assert_eq!(parting_words(server.address(), "freshet", sql), parting_words(oracle.address(), "postgres", sql));
    }
    let address = server.http_address();
    let url = format!("ws://{address}/api/sql?idle_in_transaction_session_timeout=50");
    let (mut socket, _) = tungstenite::client(url, TcpStream::connect(address).unwrap()).unwrap();
    socket.send(Message::text(r#"{"query": "BEGIN"}"#)).unwrap();
    let last = std::iter::from_fn(|| socket.read().ok()?.into_text().ok().filter(|it| !it.is_empty())).last();
    assert!(last.unwrap().contains("25P03"));
}
