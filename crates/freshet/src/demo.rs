//! `freshet demo`: a server on a temporary directory, and a client that keeps a shop busy.

use std::net::SocketAddr;
use std::time::Duration;

use freshet_value::{Error, Result, SqlState};
use postgres::{Client, NoTls};

use crate::serve::{self, Addresses, Arguments};

const SHOP: &str = include_str!("../../../examples/shop.sql");
const AUCTION: &str = include_str!("../../../examples/auction.sql");
const ORDER: &str = "INSERT INTO orders (customer_id, product_id, quantity) VALUES ($1, $2, $3)";
const ORDER_INTERVAL: Duration = Duration::from_millis(100);

pub fn run(addresses: Addresses) -> Result<()> {
    let directory = tempfile::Builder::new().prefix("freshet-demo-").tempdir()?;
    let password = addresses.access.password()?.unwrap_or_default();
    serve::run_with(Arguments::with_defaults(directory.path().to_owned(), addresses), |server| {
        let client = open_shop(server.sql_address, &password).map_err(|error| {
            Error::new(SqlState::CONNECTION_FAILURE, "the shop could not be set up").with_detail(format!("{error:?}"))
        })?;
        std::thread::Builder::new().name("shop".into()).spawn(move || place_orders(client))?;
        println!("{}", welcome(server.sql_address));
        Ok(())
    })
}

fn open_shop(address: SocketAddr, password: &str) -> Result<Client, postgres::Error> {
    let mut client = postgres::Config::new()
        .hostaddr(address.ip())
        .port(address.port())
        .user("freshet")
        .password(password)
        .connect(NoTls)?;
    client.batch_execute(SHOP)?;
    client.batch_execute(AUCTION)?;
    Ok(client)
}

/// Goes on until the server stops, or the user changes the table.
fn place_orders(mut client: Client) {
    while client.execute(ORDER, &[&fastrand::i32(1..=100), &fastrand::i32(1..=20), &fastrand::i32(1..=5)]).is_ok() {
        std::thread::sleep(ORDER_INTERVAL);
    }
}

fn welcome(address: SocketAddr) -> String {
    format!(
        "
A shop is taking ten orders a second. Cluster \"enrich\" joins them, \"transform\" adds them up,
and \"serving\" answers lookups. Beside it, a load generator holds an auction every second.
In another terminal, connect:

    psql postgresql://freshet@{address}/freshet

and try:

    SET CLUSTER = serving;
    SELECT * FROM revenue WHERE customer_id = 7;
    INSERT INTO orders (customer_id, product_id, quantity) VALUES (7, 20, 1000);
    SELECT * FROM revenue WHERE customer_id = 7;
    EXPLAIN SELECT * FROM revenue WHERE customer_id = 7;
    SELECT * FROM last_minute ORDER BY region;
    SELECT * FROM leading_bids ORDER BY auction_id DESC;
    SHOW CLUSTERS;
    COPY (SUBSCRIBE revenue) TO STDOUT;

Ctrl-C stops the demo and deletes its data."
    )
}
