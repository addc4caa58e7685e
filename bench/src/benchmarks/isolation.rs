//! Lookups beside heavy work. The work has one worker, so that it leaves a core free.

use std::thread;

use freshet_support::{Freshet, Session};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, latencies, quantile};
use crate::servers::{enter_cluster, prepare};
use crate::shop::{REVENUE, Shop};

const LOOKUPS_AT_A_TIME: u32 = 100;

pub fn run(effort: Effort) -> Vec<Figure> {
    let (server, shop) = (Freshet::start(), Shop::new(effort));
    let mut session = server.connect();
    shop.load(&mut session);
    session.run("CREATE VIEW regions AS SELECT id, region FROM customers");
    enter_cluster(&mut session, "other", 1, 1);
    enter_cluster(&mut session, "serving", 1, 1);
    session.run("CREATE INDEX ON regions (id)");
    look_up(&mut session, shop, 1);

    let [quiet, other, own] = effort.rounds(3, || {
        let quiet = look_up(&mut session, shop, effort.count(10_000));
        let [other, own] = ["other", "serving"].map(|cluster| {
            thread::scope(|scope| {
                let work = scope.spawn(|| hydrate(&server, cluster, shop));
                let mut times = look_up(&mut session, shop, LOOKUPS_AT_A_TIME);
                while !work.is_finished() {
                    times.extend(look_up(&mut session, shop, LOOKUPS_AT_A_TIME));
                }
                times
            })
        });
        [quiet, other, own].map(|times| quantile(&times, 0.99))
    });
    [("another cluster is saturated", other), ("its own replica hydrates", own)]
        .map(|(when, p99)| Figure::new(format!("lookup p99 while {when}"), Unit::Seconds, &p99))
        .map(|figure| figure.beside("quiet", &quiet).at_most(5.0))
        .into()
}

fn look_up(session: &mut Session, shop: Shop, times: u32) -> Vec<f64> {
    let lookup = prepare(session, "SELECT region FROM regions WHERE id = $1");
    latencies(times, || {
        let customer = fastrand::u32(..shop.customers);
        let region: i32 = session.client().query_one(&lookup, &[&customer.cast_signed()]).unwrap().get(0);
        assert_eq!(region.cast_unsigned(), Shop::region(customer));
    })
}

fn hydrate(server: &Freshet, cluster: &str, shop: Shop) {
    let mut session = server.connect();
    session
        .run(&format!("CREATE MATERIALIZED VIEW total IN CLUSTER {cluster} AS SELECT sum(orders) FROM ({REVENUE}) r"));
    assert_eq!(session.rows("TABLE total"), [shop.orders.to_string()]);
    session.run("DROP MATERIALIZED VIEW total");
}
