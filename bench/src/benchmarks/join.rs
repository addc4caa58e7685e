//! The shop's revenue in SQL and in hand-typed differential dataflow, with as many workers as the machine has cores.

use std::ops::Range;

use freshet_support::Freshet;

use crate::differential::{self, BATCHES_IN_FLIGHT, Phase};
use crate::figure::{Figure, Unit};
use crate::measure::Effort;
use crate::process::{Cost, cores};
use crate::servers::{copy_in, enter_cluster, prepare, processes};
use crate::shop::{COPY_ORDERS, Shop, await_revenue, index_revenue};

const PHASES: [&str; 3] = ["hydration", "500 batches of 1,000 inserts", "500 batches of 1,000 deletes"];

pub fn run(effort: Effort) -> Vec<Figure> {
    let (shop, server) = (Shop::new(effort), Freshet::start());
    shop.load(&mut server.connect());
    let start = |batch| shop.orders + batch * effort.count(1000);
    let batches: Vec<_> = (0..effort.count(500)).map(|batch| start(batch)..start(batch + 1)).collect();

    let measured: [_; 12] = effort.rounds(3, || {
        let (ours, theirs) = (in_sql(&server, shop, &batches), differential::run(shop, batches.clone(), cores()));
        let costs = ours.iter().zip(&theirs).flat_map(|(ours, theirs)| {
            assert!(ours.rows == theirs.rows, "Freshet and differential disagree");
            [ours.cost.seconds, theirs.cost.seconds, ours.cost.cpu_seconds, theirs.cost.cpu_seconds]
        });
        costs.collect::<Vec<_>>().try_into().unwrap()
    });
    let figures = |(phase, [ours, theirs, our_cpu, their_cpu]): (&str, &[Vec<f64>; 4])| {
        [
            Figure::new(phase, Unit::Seconds, ours).beside("differential", theirs).at_most(1.5),
            Figure::new(format!("{phase}, CPU"), Unit::Seconds, our_cpu).beside("differential", their_cpu),
        ]
    };
    PHASES.into_iter().zip(measured.as_chunks().0).flat_map(figures).collect()
}

/// Does what [`differential::run`] does, on a new cluster. It leaves the tables as it found them.
fn in_sql(server: &Freshet, shop: Shop, batches: &[Range<u32>]) -> [Phase; 3] {
    let mut session = server.connect();
    enter_cluster(&mut session, "joining", cores(), 1);
    let copy = prepare(&mut session, COPY_ORDERS);
    let delete = prepare(&mut session, "DELETE FROM orders WHERE id >= $1 AND id < $2");
    let texts: Vec<_> = batches.iter().map(|ids| shop.order_lines(ids.clone())).collect();
    let pids = processes(server);

    let mut phase = |step: &dyn Fn(&mut _)| {
        let cost = Cost::of(&pids, || step(&mut session));
        let mut rows = session.rows("TABLE revenue");
        rows.sort();
        Phase { cost, rows }
    };
    let hydration = phase(&index_revenue);
    let inserts = phase(&|session| {
        for in_flight in texts.chunks(BATCHES_IN_FLIGHT) {
            in_flight.iter().for_each(|text| _ = copy_in(session, &copy, text));
            await_revenue(session);
        }
    });
    let deletes = phase(&|session| {
        for in_flight in batches.chunks(BATCHES_IN_FLIGHT) {
            for ids in in_flight {
                session.client().execute(&delete, &[&ids.start.cast_signed(), &ids.end.cast_signed()]).unwrap();
            }
            await_revenue(session);
        }
    });
    session.run("DROP VIEW revenue CASCADE; DROP CLUSTER joining");
    [hydration, inserts, deletes]
}
