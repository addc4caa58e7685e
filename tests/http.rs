//! SQL over HTTP and over a WebSocket, and who is let in. The console's own tests are in `console/tests`.

use std::net::TcpStream;

use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::{HandshakeError, Message, WebSocket};

use crate::support::{Freshet, PATIENCE, eventually};

const JSON: (&str, &str) = ("Content-Type", "application/json");

fn agent() -> ureq::Agent {
    ureq::config::Config::builder().proxy(None).http_status_as_error(false).build().into()
}

fn post_text(server: &Freshet, settings: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
    let request = agent().post(format!("http://{}/api/sql{settings}", server.http_address()));
    let mut response = headers.iter().fold(request, |request, it| request.header(it.0, it.1)).send(body).unwrap();
    (response.status().as_u16(), serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap())
}

fn post(server: &Freshet, request: Value) -> Value {
    let (status, answer) = post_text(server, "", &[JSON], &request.to_string());
    assert_eq!(status, if answer["error"].is_null() { 200 } else { 400 });
    answer
}

struct Socket(WebSocket<TcpStream>);

impl Socket {
    /// Fails with the status of a refusal.
    fn open(server: &Freshet, origin: Option<&str>) -> Result<Self, u16> {
        Self::open_with(server, origin.map(|origin| ("Origin", origin)))
    }

    fn open_with(server: &Freshet, header: Option<(&'static str, &str)>) -> Result<Self, u16> {
        let mut request = format!("ws://{}/api/sql", server.http_address()).into_client_request().unwrap();
        if let Some((name, value)) = header {
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        let stream = TcpStream::connect(server.http_address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        match tungstenite::client(request, stream) {
            Ok((socket, _)) => Ok(Self(socket)),
            Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    fn send(&mut self, message: Value) {
        self.0.send(Message::text(message.to_string())).unwrap();
    }

    fn next_of(&mut self, kind: &str) -> Value {
        let messages = std::iter::repeat_with(|| self.0.read().unwrap()).filter(Message::is_text);
        let mut events = messages.map(|message| serde_json::from_slice::<Value>(&message.into_data()).unwrap());
        events.find(|event| event["type"] == kind).unwrap()
    }
}

#[test]
fn the_documented_requests_get_the_documented_answers() {
    let server = Freshet::start();
    let blocks = include_str!("../docs/http.md").split("```json\n").skip(1);
    let examples: Vec<Value> =
        blocks.map(|it| serde_json::from_str(it.split("```").next().unwrap()).unwrap()).collect();
    assert_eq!(examples.len(), 4);
    for pair in examples.chunks(2) {
        assert_eq!(post(&server, pair[0].clone()), pair[1]);
    }
}

#[test]
fn a_request_has_parameters_settings_and_a_transaction_of_its_own() {
    let server = Freshet::start();
    let body = r#"{"query": "SELECT $1::numeric, $2::text, $3::jsonb, $4::int, current_setting('TimeZone')",
                   "params": [0.10000000000000000000001, "a'\"b", {"k": [true]}, null]}"#;
    let (_, answer) = post_text(&server, "?TimeZone=Europe/Oslo", &[JSON], body);
    let row = json!(["0.10000000000000000000001", "a'\"b", "{\"k\": [true]}", null, "Europe/Oslo"]);
    assert_eq!(answer["results"][0]["rows"][0], row);

    let answer = post(&server, json!({"query": "CREATE TABLE t (a int); DROP TABLE IF EXISTS absent"}));
    assert_eq!(answer["notices"][0]["severity"], "notice");
    for (request, code) in [
        (json!({"query": "BEGIN; INSERT INTO t VALUES (1)"}), "25001"),
        (json!({"query": "INSERT INTO t VALUES (1); SELECT 1 / 0"}), "22012"),
        (json!({"query": "INSERT INTO t VALUES ($1)", "params": ["one"]}), "22P02"),
        (json!({"query": "INSERT INTO t VALUES ($1)", "params": [1, 2]}), "08P01"),
        (json!({"query": "SELECT $1::text", "params": ["\u{0}"]}), "22021"),
        (json!({"query": "COPY t FROM STDIN"}), "0A000"),
        (json!({"query": "SELECT repeat('x', 1000000 + n) FROM generate_series(1, 40) n"}), "54000"),
        (json!({"sql": "SELECT 1"}), "08P01"),
    ] {
        assert_eq!(post(&server, request.clone())["error"]["code"], code, "{request}");
    }
    post(&server, json!({"query": "INSERT INTO t VALUES ($1)", "params": [7]}));
    assert_eq!(server.connect().rows("SELECT a FROM t"), ["7"]);
    assert_eq!(post_text(&server, "", &[JSON], &" ".repeat((4 << 20) + 1)).0, 413);
}

#[test]
fn another_site_cannot_run_sql() {
    let server = Freshet::start_on(|_| {}, &["--http-host", "db.example"]);
    let status = |headers: &[(&str, &str)]| post_text(&server, "", headers, r#"{"query": "SELECT 1"}"#).0;
    assert_eq!(status(&[JSON, ("Host", "db.example"), ("Origin", "https://db.example")]), 200);
    assert_eq!(status(&[JSON, ("Origin", "http://other.example")]), 403);
    assert_eq!(status(&[JSON, ("Host", "other.example"), ("Origin", "http://other.example")]), 403);
    assert_eq!(status(&[("Content-Type", "text/plain")]), 415);
    assert_eq!(Socket::open(&server, Some("http://other.example")).err(), Some(403));

    let page = agent().get(format!("http://{}/console/objects/u1", server.http_address())).call().unwrap();
    assert!(page.headers()["Content-Security-Policy"].to_str().unwrap().starts_with("default-src 'none'"));
}

#[test]
fn a_new_socket_resumes_where_another_stopped() {
    let mut server = Freshet::start();
    server.connect().run("CREATE TABLE t (a int) WITH (RETAIN HISTORY FOR '1hr'); INSERT INTO t VALUES (1)");
    let mut socket = Socket::open(&server, None).unwrap();
    socket.send(json!({"query": "SUBSCRIBE t"}));
    let time = socket.next_of("rows")["rows"][0][0].as_str().unwrap().to_owned();
    server.connect().run("INSERT INTO t VALUES (2)");
    server.restart();
    let mut socket = Socket::open(&server, None).unwrap();
    socket.send(json!({"query": format!("SUBSCRIBE t WITH (SNAPSHOT = false) AS OF {time}")}));
    assert_eq!(socket.next_of("rows")["rows"][0][2], "2");
}

#[test]
fn a_socket_streams_keeps_its_session_and_cancels() {
    let server = Freshet::start();
    let (mut session, mut socket) = (server.connect(), Socket::open(&server, None).unwrap());
    session.run("CREATE TABLE t (a int); INSERT INTO t VALUES (1)");
    socket.send(json!({"query": "SUBSCRIBE t"}));
    assert_eq!(socket.next_of("rows")["rows"][0][2], "1");
    session.run("INSERT INTO t VALUES (2)");
    assert_eq!(socket.next_of("rows")["rows"][0][2], "2");
    socket.send(json!({"cancel": true}));
    assert_eq!(socket.next_of("error")["code"], "57014");
    assert_eq!(socket.next_of("ready")["transaction"], "idle");

    socket.send(json!({"query": "BEGIN; SET cluster = mz_probe"}));
    assert_eq!(socket.next_of("ready"), json!({"type": "ready", "transaction": "open", "cluster": "mz_probe"}));
    socket.send(json!({"query": "ROLLBACK"}));
    assert_eq!(socket.next_of("ready")["cluster"], "default");

    // This cancel can arrive before its statement has begun.
    socket.send(json!({"query": "SUBSCRIBE t"}));
    socket.send(json!({"cancel": true}));
    assert_eq!(socket.next_of("error")["code"], "57014");
}

#[test]
fn sessions_are_limited_and_a_closed_socket_frees_its_place() {
    let server = Freshet::start();
    let open = |_| {
        let mut socket = Socket::open(&server, None).unwrap();
        socket.send(json!({"query": ""}));
        socket.next_of("ready");
        socket
    };
    let mut sockets: Vec<_> = (0..128).map(open).collect();
    let status = || post_text(&server, "", &[JSON], r#"{"query": "SELECT 1"}"#).0;
    assert_eq!(status(), 503);
    sockets[0].send(json!({"query": "SUBSCRIBE mz_clusters"}));
    sockets.swap_remove(0).next_of("rows");
    crate::support::eventually("there is room", || (status() == 200).then_some(()));
}

#[test]
fn the_sessions_of_a_login_end_with_it() {
    let server = Freshet::start();
    let mut admin = server.connect();
    admin.run("CREATE USER ada PASSWORD 'right'; CREATE TABLE t (); GRANT SELECT ON t TO ada");
    let url = format!("http://{}/api/login", server.http_address());
    let log_in = |cookie: &str| {
        let request = agent().post(&url).header(JSON.0, JSON.1).header("Cookie", cookie);
        let response = request.send(r#"{"user": "ada", "password": "right"}"#).unwrap();
        response.headers()["Set-Cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
    };
    let ends: [&dyn Fn(&str); 3] = [
        &|cookie| drop(agent().delete(&url).header("Cookie", cookie).call().unwrap()),
        &|cookie| drop(log_in(cookie)),
        &|_| server.connect().run("ALTER ROLE ada NOLOGIN"),
    ];
    let mut await_subscriptions = |count: &str| {
        let running = "SELECT count(*) FROM mz_internal.mz_sessions WHERE statement = 'SUBSCRIBE t'";
        eventually("so many subscriptions run", || (admin.rows(running) == [count]).then_some(()));
    };
    for end in ends {
        let (cookie, subscribe) = (log_in(""), json!({"query": "SUBSCRIBE t"}));
        let [mut idle, mut busy] = [(); 2].map(|()| Socket::open_with(&server, Some(("Cookie", &cookie))).unwrap());
        busy.send(subscribe.clone());
        std::thread::scope(|scope| {
            let posted = scope.spawn(|| post_text(&server, "", &[JSON, ("Cookie", &cookie)], &subscribe.to_string()));
            await_subscriptions("2");
            end(&cookie);
            assert_eq!(posted.join().unwrap().1["error"]["code"], "28000");
        });
        assert_eq!([idle.next_of("error"), busy.next_of("error")].map(|it| it["code"].clone()), ["28000"; 2]);
        await_subscriptions("0");
    }
}
