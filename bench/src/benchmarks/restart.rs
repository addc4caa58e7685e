//! From `kill -9` to the first answer that has a later write in it, with saved state; and what saving that costs.

use std::thread::sleep;
use std::time::Duration;

use freshet_support::{Freshet, Session, eventually};
use rustix::process::{Signal, kill_process};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, seconds};
use crate::process::{Cost, cores};
use crate::servers::{await_number, copy_in, enter_cluster, processes, without_timeout};
use crate::shop::{COPY_ORDERS, Shop, await_revenue, index_revenue};

const READ: &str = "SELECT orders FROM revenue WHERE customer_id = 0";
const SAVED: &str = "SELECT sum(size) FROM mz_internal.mz_saved_states";
/// Saved state is durable with the next checkpoint, and a restored replica reads its pages in the background.
const SETTLING: Duration = Duration::from_secs(12);
/// Long enough for several saves at the default interval.
const UPDATING: Duration = Duration::from_secs(30);

struct Side {
    server: Freshet,
    session: Session,
    shop: Shop,
    next_id: u32,
}

pub fn run(effort: Effort) -> Vec<Figure> {
    let shop = Shop { orders: effort.count(10_000_000), customers: effort.count(500_000), ..Shop::new(effort) };
    let [mut large, mut small] = [shop, shop.tenth()].map(|shop| Side::new(shop, effort));
    let [server, server_tenth, replica, replica_tenth] = effort.rounds(5, || {
        sleep(effort.duration(SETTLING / 3));
        let [server, server_tenth] = [&mut large, &mut small].map(Side::kill_server);
        sleep(effort.duration(SETTLING / 3));
        let [replica, replica_tenth] = [&mut large, &mut small].map(Side::kill_replica);
        [server, server_tenth, replica, replica_tenth]
    });
    let saved_bytes = await_number(&mut large.session, SAVED);
    let pids = processes(&large.server);
    let [idle] = effort.rounds(1, || {
        sleep(effort.duration(SETTLING * 2));
        let cost = Cost::of(&pids, || sleep(effort.duration(SETTLING)));
        [100.0 * cost.cpu_seconds / cost.seconds]
    });
    large.session.run("ALTER SYSTEM SET state_save_interval = 0");
    eventually("the state is forgotten", || (large.session.rows(SAVED) == ["NULL"]).then_some(()));
    let [server_anew, replica_anew] = effort.rounds(5, || [large.kill_server(), large.kill_replica()]);
    drop(large);

    let [saving, not_saving] = effort.rounds(3, || ["DEFAULT", "0"].map(|it| small.update_rate(it, effort)));
    let mut figures = Vec::new();
    for (who, ours, tenth, anew) in
        [("server", server, server_tenth, server_anew), ("replica", replica, replica_tenth, replica_anew)]
    {
        let figure = || Figure::new(format!("kill of the {who} to a fresh answer, 10M orders"), Unit::Seconds, &ours);
        figures.push(figure().beside("1M orders", &tenth).at_most(2.0));
        figures.push(figure().faster_than("hydrating", &anew).at_least(10.0));
    }
    figures.extend([
        Figure::new("orders a second while saving", Unit::PerSecond, &saving)
            .beside("without", &not_saving)
            .at_least(0.9),
        Figure::new("share of a core when idle", Unit::Percent, &idle).at_most(1.0),
        Figure::new("saved state of 10M orders", Unit::Bytes, &[saved_bytes]),
    ]);
    figures
}

impl Side {
    fn new(shop: Shop, effort: Effort) -> Self {
        let server = Freshet::start();
        let mut session = without_timeout(server.connect());
        if effort == Effort::Quick {
            session.run("ALTER SYSTEM SET state_save_interval = '10ms'");
            session.run("ALTER SYSTEM SET state_save_threshold = 0");
        }
        shop.load(&mut session);
        enter_cluster(&mut session, "joining", cores(), 1);
        index_revenue(&mut session);
        await_number(&mut session, SAVED);
        sleep(effort.duration(SETTLING));
        Self { server, session, shop, next_id: shop.orders }
    }

    fn kill_server(&mut self) -> f64 {
        self.time_to_answer(|side| {
            side.server.restart();
            side.session = without_timeout(side.server.connect());
            side.session.run("SET cluster = joining");
        })
    }

    fn kill_replica(&mut self) -> f64 {
        let replica = self.server.replica_pids("joining")[0];
        self.time_to_answer(|_| kill_process(replica, Signal::KILL).unwrap())
    }

    fn time_to_answer(&mut self, kill: impl FnOnce(&mut Self)) -> f64 {
        let orders: u64 = self.session.rows(READ)[0].parse().unwrap();
        self.next_id += 1;
        seconds(|| {
            kill(self);
            self.session.run(&format!("INSERT INTO orders VALUES ({}, 0, 1, 1)", self.next_id - 1));
            assert_eq!(self.session.rows(READ), [(orders + 1).to_string()]);
        })
    }

    /// Adds batches of orders and takes them away again, reading the view after each.
    fn update_rate(&mut self, interval: &str, effort: Effort) -> f64 {
        self.session.run(&format!("ALTER SYSTEM SET state_save_interval = {interval}"));
        let (batch, mut orders, mut spent) = (effort.count(10_000), 0, 0.0);
        while spent < effort.duration(UPDATING).as_secs_f64() {
            let lines = self.shop.order_lines(self.next_id..self.next_id + batch);
            let delete = format!("DELETE FROM orders WHERE id >= {} AND id < {}", self.next_id, self.next_id + batch);
            spent += seconds(|| {
                orders += copy_in(&mut self.session, COPY_ORDERS, &lines);
                await_revenue(&mut self.session);
                orders += self.session.execute(&delete).unwrap();
                await_revenue(&mut self.session);
            });
            self.next_id += batch;
        }
        orders as f64 / spent
    }
}
