//! A durable one-row INSERT, then a read that must reflect it. Freshet's read is of an index on one cluster, over a
//! materialized view on another. PostgreSQL maintains nothing: it reads the new row back by its key.

use freshet_support::{Freshet, Session};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, latencies, quantile};
use crate::servers::{durable_postgres, prepare};
use crate::shop::{Shop, serve_revenue};

/// Each read takes the new order's id, and gives a number that must grow by one with every order.
const READ_REVENUE: &str = "SELECT orders FROM revenue WHERE customer_id = $1 * 0";
const READ_ORDER: &str = "SELECT id::int8 FROM orders WHERE id = $1";

struct Client {
    session: Session,
    read: &'static str,
    next_id: i32,
}

pub fn run(effort: Effort) -> Vec<Figure> {
    let (shop, servers, postgres) = (Shop::new(effort), [Freshet::start(), Freshet::start()], durable_postgres());
    let mut whole = Client::load(servers[0].connect(), shop, READ_REVENUE);
    let mut tenth = Client::load(servers[1].connect(), shop.tenth(), READ_REVENUE);
    let mut peer = Client::load(postgres.connect(), shop, READ_ORDER);
    serve_revenue(&mut whole.session, 1);
    serve_revenue(&mut tenth.session, 1);
    peer.session.run("VACUUM ANALYZE");
    peer.session.run("CHECKPOINT");

    let [median, p99, their_median, their_p99, small] = effort.rounds(5, || {
        let [ours, theirs, small] = [&mut whole, &mut peer, &mut tenth].map(|it| it.measure(effort.count(500)));
        let [median, their_median, small] = [&ours, &theirs, &small].map(|times| quantile(times, 0.5));
        [median, quantile(&ours, 0.99), their_median, quantile(&theirs, 0.99), small]
    });
    let figure = |what, times| Figure::new(format!("write then read, {what}"), Unit::Seconds, times);
    vec![
        figure("median", &median).beside("PostgreSQL", &their_median).at_most(3.0),
        figure("p99", &p99).beside("PostgreSQL", &their_p99),
        figure("p99", &p99).at_most(0.02),
        figure("median, with 2M orders", &median).beside("a tenth", &small).at_most(1.5),
    ]
}

impl Client {
    fn load(mut session: Session, shop: Shop, read: &'static str) -> Self {
        shop.load(&mut session);
        Self { session, read, next_id: shop.orders.cast_signed() }
    }

    fn measure(&mut self, times: u32) -> Vec<f64> {
        let insert = prepare(&mut self.session, "INSERT INTO orders VALUES ($1, 0, 1, 1)");
        let read = prepare(&mut self.session, self.read);
        let (client, mut seen) = (self.session.client(), None);
        latencies(times, || {
            client.execute(&insert, &[&self.next_id]).unwrap();
            let number: i64 = client.query_one(&read, &[&self.next_id]).unwrap().get(0);
            assert!(seen.replace(number).is_none_or(|seen| number == seen + 1), "a read missed a write");
            self.next_id += 1;
        })
    }
}
