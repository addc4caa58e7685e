//! Lookups beside heavy work. The work has one worker, so that it leaves a core free.
//!
//! The index is written all the while, so that lookups depend on its replica. On the cluster `remote` every one of them
//! is a request to that, as when it is on another host: without a disk it can lend the server nothing large.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use freshet_support::{Freshet, Session};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, latencies, quantile};
use crate::servers::{enter_cluster, prepare};
use crate::shop::{REVENUE, Shop};

const LOOKUPS_AT_A_TIME: u32 = 100;
const PAUSE_BETWEEN_WRITES: Duration = Duration::from_millis(5);

pub fn run(effort: Effort) -> Vec<Figure> {
    let (server, shop) = (Freshet::start(), Shop::new(effort));
    let mut session = server.connect();
    shop.load(&mut session);
    session.run("CREATE TABLE regions AS SELECT id, region FROM customers");
    enter_cluster(&mut session, "other", 1, 1);
    session.run("CREATE CLUSTER remote SIZE 'workers=1,disk=0'; CREATE CLUSTER serving SIZE 'workers=1'");
    let mut figures = Vec::new();
    for (cluster, whose) in [("serving", "shared"), ("remote", "not shared")] {
        session.run(&format!("SET cluster = {cluster}; CREATE INDEX by_id ON regions (id)"));
        look_up(&mut session, shop, LOOKUPS_AT_A_TIME);
        let [unwritten, written, quiet, other, own] = effort.rounds(3, || {
            let unwritten = look_up(&mut session, shop, effort.count(10_000));
            let [quiet, other, own] = under_writes(&server, || {
                let quiet = look_up(&mut session, shop, effort.count(10_000));
                let [other, own] = ["other", cluster].map(|busy| beside_hydration(&server, busy, &mut session, shop));
                [quiet, other, own]
            });
            let [unwritten, written] = [&unwritten, &quiet].map(|times| quantile(times, 0.5));
            let [quiet, other, own] = [quiet, other, own].map(|times| quantile(&times, 0.99));
            [unwritten, written, quiet, other, own]
        });
        session.run("DROP INDEX by_id");
        let figure = |what: &str, ours| Figure::new(format!("{whose}: {what}"), Unit::Seconds, ours);
        figures.extend([
            figure("median lookup under writes", &written).beside("without", &unwritten),
            figure("p99 while another cluster is saturated", &other).beside("writes alone", &quiet).at_most(5.0),
            figure("p99 while its own replica hydrates", &own).beside("writes alone", &quiet).at_most(5.0),
        ]);
    }
    figures
}

fn under_writes<T>(server: &Freshet, work: impl FnOnce() -> T) -> T {
    let (is_over, mut writer) = (&AtomicBool::new(false), server.connect());
    thread::scope(|scope| {
        scope.spawn(move || {
            while !is_over.load(Relaxed) {
                writer.run("INSERT INTO regions VALUES (-1, 0)");
                thread::sleep(PAUSE_BETWEEN_WRITES);
            }
        });
        let result = work();
        is_over.store(true, Relaxed);
        result
    })
}

fn beside_hydration(server: &Freshet, cluster: &str, session: &mut Session, shop: Shop) -> Vec<f64> {
    thread::scope(|scope| {
        let work = scope.spawn(|| hydrate(server, cluster, shop));
        let mut times = look_up(session, shop, LOOKUPS_AT_A_TIME);
        while !work.is_finished() {
            times.extend(look_up(session, shop, LOOKUPS_AT_A_TIME));
        }
        times
    })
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
