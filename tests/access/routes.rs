//! Every HTTP route, asked by a stranger and by a role that has been granted nothing; and the console's login.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use ureq::http::{Request, Response};

use crate::support::Freshet;

/// A method and a route, and the statuses that the stranger and the role get.
const ROUTES: &[(&str, &str, u16, u16)] = &[
    ("GET", "/api/readyz", 200, 200),
    ("GET", "/api/healthz", 200, 200),
    ("GET", "/metrics", 401, 200),
    ("POST", "/api/sql", 401, 400),
    // The role is told that this is no WebSocket handshake.
    ("GET", "/api/sql", 401, 400),
    ("POST", "/api/webhook/{database}/{schema}/{name}", 401, 403),
    ("GET", "/api/login", 200, 200),
    ("POST", "/api/login", 400, 400),
    ("DELETE", "/api/login", 204, 204),
];

fn ask(server: &Freshet, method: &str, path: &str, headers: &[(&str, &str)], body: Value) -> Response<String> {
    let agent: ureq::Agent = ureq::config::Config::builder().proxy(None).http_status_as_error(false).build().into();
    let request = Request::builder().method(method).uri(format!("http://{}{path}", server.http_address()));
    let request = headers.iter().fold(request, |request, it| request.header(it.0, it.1));
    let response = match method {
        "POST" => agent.run(request.header("Content-Type", "application/json").body(body.to_string()).unwrap()),
        _ => agent.run(request.body(()).unwrap()),
    };
    response.unwrap().map(|mut body| body.read_to_string().unwrap())
}

fn basic(credentials: &str) -> String {
    format!("Basic {}", openssl::base64::encode_block(credentials.as_bytes()))
}

/// The paths that the sources under `directory` give to a router. The console's files have theirs from a table.
fn routed(directory: &Path) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            paths.extend(routed(&path));
        } else {
            let source = fs::read_to_string(path).unwrap();
            let calls = source.split(".route(").skip(1).filter_map(|call| call.trim_start().strip_prefix('"'));
            paths.extend(calls.filter_map(|rest| rest.split('"').next()).map(String::from));
        }
    }
    paths
}

#[test]
fn every_route_is_closed_to_those_without_rights() {
    let listed = BTreeSet::from_iter(ROUTES.iter().map(|(_, route, ..)| route.to_string()));
    assert_eq!(routed(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../server/src")), listed);

    let server = Freshet::start();
    let mut admin = server.connect();
    admin.run(
        "CREATE SOURCE hooks FROM WEBHOOK BODY FORMAT JSON; CREATE USER guest PASSWORD 'with: a colon';
         ALTER ROLE freshet PASSWORD 'closed'",
    );
    let (guest, query) = (basic("guest:with: a colon"), json!({"query": "TABLE hooks"}));
    let as_guest = [("Authorization", guest.as_str())];
    for (method, route, stranger, role) in ROUTES {
        let path = route.replace("{database}/{schema}/{name}", "freshet/public/hooks");
        let statuses = [&[][..], &as_guest].map(|headers| ask(&server, method, &path, headers, query.clone()).status());
        assert_eq!(statuses, [*stranger, *role], "{method} {route}");
    }
    assert!(ask(&server, "POST", "/api/sql", &as_guest, query).body().contains("42501"));
    admin.run("GRANT INSERT ON hooks TO guest");
    assert_eq!(ask(&server, "POST", "/api/webhook/freshet/public/hooks", &as_guest, json!(1)).status(), 200);
    assert_eq!(admin.rows("TABLE hooks"), ["1"]);

    let guess = || ask(&server, "GET", "/metrics", &[("Authorization", &basic("guest:wrong"))], json!(null)).status();
    (0..10).for_each(|_| assert_eq!(guess(), 401));
    assert_eq!(guess(), 429);
}

#[test]
fn a_cookie_lasts_until_logout_or_until_the_role_changes() {
    let server = Freshet::start();
    let mut admin = server.connect();
    admin.run("CREATE USER ada PASSWORD 'right'");
    let log_in = |password| ask(&server, "POST", "/api/login", &[], json!({"user": "ada", "password": password}));
    let cookie = || log_in("right").headers()["Set-Cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
    let user = |cookie: &str| {
        let answer = ask(&server, "POST", "/api/sql", &[("Cookie", cookie)], json!({"query": "SELECT current_user"}));
        (answer.status().as_u16(), serde_json::from_str::<Value>(answer.body()).unwrap()["results"][0]["rows"].clone())
    };
    assert_eq!(log_in("wrong").status(), 401);
    let (first, second) = (cookie(), cookie());
    assert_eq!(user(&first), (200, json!([["ada"]])));
    ask(&server, "DELETE", "/api/login", &[("Cookie", &first)], json!(null));
    assert_eq!([user(&first).0, user(&second).0], [401, 200]);
    for change in ["ALTER ROLE ada PASSWORD 'right'", "ALTER ROLE ada NOLOGIN"] {
        let held = cookie();
        admin.run(change);
        assert_eq!(user(&held).0, 401, "{change}");
    }
}
