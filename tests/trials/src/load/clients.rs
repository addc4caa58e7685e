//! The sessions that ask, write and make views. The amount of data stays the same.

use std::collections::VecDeque;

use fastrand::Rng;
use freshet_support::Session;

use super::{Run, count};

const ORDERS: u32 = 10_000;
pub const CUSTOMERS: u32 = 200;
const LIVE_VIEWS: usize = 8;
/// One request in so many is followed by a new connection.
const REQUESTS_PER_CONNECTION: u32 = 25;

pub const SCHEMA: &str = "
    CREATE CLUSTER serving SIZE '25cc';
    CREATE TABLE orders (id int PRIMARY KEY, customer int, amount int);
    INSERT INTO orders SELECT n, n % 200, n FROM generate_series(0, 9999) n;
    CREATE MATERIALIZED VIEW revenue AS SELECT customer, sum(amount) AS total, max(amount) AS most FROM orders GROUP BY 1;
    CREATE INDEX IN CLUSTER serving ON revenue (customer);
    CREATE INDEX IN CLUSTER serving ON orders (customer);
    CREATE TABLE bulk (id int PRIMARY KEY, version int, padding text)";

pub fn request(run: &Run, sessions: Vec<Session>, rate: f64, mut rng: Rng) {
    let mut sessions = VecDeque::from(sessions);
    for _ in run.turns(rate) {
        let mut session = sessions.pop_front().unwrap();
        let (id, customer, amount) = (rng.u32(..ORDERS), rng.u32(..CUSTOMERS), rng.u32(..ORDERS));
        let sql = match rng.u8(..20) {
            0 => format!("UPDATE orders SET amount = {amount} WHERE id = {id}"),
            1 => format!("DELETE FROM orders WHERE id = {id}; INSERT INTO orders VALUES ({id}, {customer}, {amount})"),
            2 => format!("SET cluster = default; SELECT count(*) FROM revenue WHERE most > {amount}"),
            3..6 => format!("BEGIN; SELECT * FROM revenue WHERE customer = {customer}; COMMIT"),
            6..12 => format!("SELECT * FROM orders WHERE id = {id}"),
            _ => format!("SET cluster = serving; SELECT sum(amount) FROM orders WHERE customer = {customer}"),
        };
        if let Err(failure) = session.execute(&sql) {
            assert_eq!(failure.code, "40001", "{sql}: {failure}");
        }
        count(&run.counts.requests, 1);
        if rng.u32(..REQUESTS_PER_CONNECTION) == 0 {
            drop(session);
            session = run.connect();
            count(&run.counts.reconnections, 1);
        }
        sessions.push_back(session);
    }
}

pub fn make_views(run: &Run, mut rng: Rng) {
    let mut session = run.connect();
    for number in run.turns(run.options.rate / 50.0) {
        let (name, cluster) = (format!("s{number}.v"), if rng.bool() { "default" } else { "serving" });
        let query = match rng.u8(..3) {
            0 => "SELECT amount % 50 AS key, count(*) FROM orders GROUP BY 1",
            1 => "SELECT id AS key, total FROM orders JOIN revenue USING (customer) WHERE amount = most",
            _ => "SELECT customer AS key, total FROM revenue ORDER BY total DESC LIMIT 10",
        };
        let kind = if rng.bool() { "MATERIALIZED VIEW" } else { "VIEW" };
        session.run(&format!(
            "SET cluster = {cluster}; CREATE SCHEMA s{number}; CREATE {kind} {name} AS {query}; CREATE INDEX ON {name} (key)"
        ));
        assert!(!session.rows(&format!("TABLE {name}")).is_empty());
        if let Some(oldest) = number.checked_sub(LIVE_VIEWS) {
            session.run(&format!("DROP SCHEMA s{oldest} CASCADE"));
        }
        count(&run.counts.views, 1);
    }
}

/// Leaves a transaction open, which holds compaction back until its timeout; and then does so again.
pub fn forget_transactions(run: &Run) {
    let timeout_ms = run.options.seconds * 1000 / 100;
    let mut forgotten: Option<Session> = None;
    for _ in run.turns(500.0 / timeout_ms as f64) {
        if let Some(mut session) = forgotten.take() {
            count(&run.counts.forgotten, usize::from(session.execute("SELECT 1").is_err()));
        }
        let session = forgotten.insert(run.connect());
        session.run(&format!("SET idle_in_transaction_session_timeout = {timeout_ms}; BEGIN; TABLE revenue"));
    }
}
