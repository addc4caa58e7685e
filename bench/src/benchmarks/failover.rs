//! A client writes an order and reads the revenue, without a break, while the replicas under it are disturbed. Both of
//! its clusters have two. Each of the four is disturbed in turn, so the ones that the client relies on are among them.

use std::thread::{self, sleep};
use std::time::Duration;

use freshet_support::{Freshet, Session, eventually};
use rustix::process::{Pid, Signal, kill_process};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, seconds};
use crate::shop::{Shop, await_revenue, serve_revenue};

const CLUSTERS: [&str; 2] = ["transform", "serving"];
/// Longer than the goal, so that a client that waits for the frozen replica misses it.
const FREEZE: Duration = Duration::from_millis(1200);
const READ: &str = "SELECT orders FROM revenue WHERE customer_id = 0";

struct Client {
    session: Session,
    next_id: u32,
    failures: u32,
}

pub fn run(effort: Effort) -> Vec<Figure> {
    let (server, shop) = (Freshet::start(), Shop::new(effort).tenth());
    let mut client = Client { session: server.connect(), next_id: shop.orders, failures: 0 };
    shop.load(&mut client.session);
    serve_revenue(&mut client.session, 2);
    let mut workers = [2, 1].into_iter().cycle();

    let [killed, frozen, resized] = effort.rounds(3, || {
        let workers = workers.next().unwrap();
        [
            client.longest_pause(|| disturb_each(&server, Signal::KILL, None)),
            client.longest_pause(|| disturb_each(&server, Signal::STOP, Some(effort.duration(FREEZE)))),
            client.longest_pause(|| resize(&server, workers)),
        ]
    });
    vec![
        Figure::new("longest pause when a replica is killed", Unit::Seconds, &killed).at_most(0.1),
        Figure::new("longest pause when a replica is frozen", Unit::Seconds, &frozen).at_most(1.0),
        Figure::new("longest pause during a resize", Unit::Seconds, &resized),
        Figure::new("failed reads in all of these", Unit::Count, &[client.failures.into()]).at_most(0.0),
    ]
}

impl Client {
    fn longest_pause(&mut self, disturbance: impl FnOnce() + Send) -> f64 {
        let mut orders: u64 = self.session.rows(READ)[0].parse().unwrap();
        let mut longest = 0.0;
        thread::scope(|scope| {
            let disturbance = scope.spawn(disturbance);
            while !disturbance.is_finished() {
                self.session.run(&format!("INSERT INTO orders VALUES ({}, 0, 1, 1)", self.next_id));
                (self.next_id, orders) = (self.next_id + 1, orders + 1);
                longest = f64::max(longest, seconds(|| self.read(orders)));
            }
        });
        longest
    }

    fn read(&mut self, expected: u64) {
        match self.session.query(READ) {
            Ok(rows) => assert_eq!(rows, [expected.to_string()]),
            Err(_) => self.failures += 1,
        }
    }
}

/// Signals one replica after another, lets it go on after `pause` if there is one, and waits until it has recovered.
fn disturb_each(server: &Freshet, signal: Signal, pause: Option<Duration>) {
    for cluster in CLUSTERS {
        for pid in await_replicas(server, cluster) {
            kill_process(pid, signal).unwrap();
            if let Some(pause) = pause {
                sleep(pause);
                kill_process(pid, Signal::CONT).unwrap();
            } else {
                eventually("the replica is replaced", || (!server.replica_pids(cluster).contains(&pid)).then_some(()));
            }
            await_replicas(server, cluster);
        }
    }
}

/// The processes of the cluster's two replicas, once everything has hydrated.
fn await_replicas(server: &Freshet, cluster: &str) -> Vec<Pid> {
    let pids = eventually("both replicas run", || Some(server.replica_pids(cluster)).filter(|pids| pids.len() == 2));
    let mut session = server.connect();
    let unhydrated = "SELECT 1 FROM mz_internal.mz_hydration_statuses WHERE NOT hydrated";
    eventually("both have hydrated", || session.rows(unhydrated).is_empty().then_some(()));
    for replica in ["r1", "r2"] {
        session.run(&format!("SET cluster = serving; SET cluster_replica = {replica}"));
        await_revenue(&mut session);
    }
    pids
}

fn resize(server: &Freshet, workers: usize) {
    for cluster in CLUSTERS {
        let wait = "WAIT UNTIL READY (TIMEOUT '1m')";
        server.connect().run(&format!("ALTER CLUSTER {cluster} SET (SIZE 'workers={workers}') WITH ({wait})"));
    }
}
