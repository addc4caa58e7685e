//! The shop's revenue as someone would type it in differential dataflow: native integers, only the columns that are
//! needed, the count and the sum in the diff, and the input already in memory.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Barrier;

use differential_dataflow::consolidation::consolidate;
use differential_dataflow::input::{Input, InputSession};
use differential_dataflow::operators::CountTotal;
use differential_dataflow::trace::TraceReader;
use rustix::process::getpid;
use timely::dataflow::ProbeHandle;
use timely::dataflow::operators::Probe;
use timely::progress::frontier::AntichainRef;
use timely::worker::Worker;

use crate::process::Cost;
use crate::shop::{Order, Shop};

/// The batches that are handed over, each at a time of its own, before waiting for the result of the last.
pub const BATCHES_IN_FLIGHT: usize = 10;

/// What a phase cost, and the rows of the result after it, sorted as text.
pub struct Phase {
    pub cost: Cost,
    pub rows: Vec<String>,
}

/// A customer and its region, with its count and sum.
type Revenue = ((u32, u32), (i64, i64));
type Table<Value> = InputSession<u64, (u32, Value), i64>;

/// One worker's handles on the dataflow.
struct Dataflow {
    customers: Table<u32>,
    products: Table<u32>,
    orders: Table<(u32, u32)>,
    probe: ProbeHandle<u64>,
    changes: Rc<RefCell<Vec<(Revenue, isize)>>>,
    /// Lets the index of the result forget the times before this one.
    compact: Box<dyn FnMut(u64)>,
}

/// Hydrates, inserts the batches of orders, and deletes them again.
pub fn run(shop: Shop, batches: Vec<Range<u32>>, workers: usize) -> [Phase; 3] {
    let barrier = Barrier::new(workers);
    let guards =
        timely::execute(timely::Config::process(workers), move |worker| work(worker, shop, &batches, &barrier));
    let parts: Vec<_> = guards.unwrap().join().into_iter().map(Result::unwrap).collect();
    std::array::from_fn(|phase| {
        let mut rows: Vec<_> = parts.iter().flat_map(|part| part[phase].rows.clone()).collect();
        rows.sort();
        Phase { cost: parts[0][phase].cost, rows }
    })
}

fn work(worker: &mut Worker, shop: Shop, batches: &[Range<u32>], barrier: &Barrier) -> [Phase; 3] {
    let (index, peers) = (worker.index(), worker.peers());
    let share = |ids: Range<u32>| ids.skip(index).step_by(peers);
    let orders = |ids: &Range<u32>| -> Vec<Order> { share(ids.clone()).map(|id| shop.order(id)).collect() };
    let (first, batches) = (orders(&(0..shop.orders)), batches.iter().map(orders).collect::<Vec<_>>());
    let mut dataflow = Dataflow::new(worker);
    let mut phase = |step: &dyn Fn(&mut Dataflow, &mut Worker)| {
        barrier.wait();
        let cost = Cost::of(&[getpid()], || step(&mut dataflow, worker));
        barrier.wait();
        Phase { cost, rows: dataflow.rows() }
    };
    let hydration = phase(&|dataflow, worker| {
        share(0..shop.customers).for_each(|id| dataflow.customers.update((id, Shop::region(id)), 1));
        share(0..shop.products).for_each(|id| dataflow.products.update((id, Shop::cents(id)), 1));
        dataflow.apply(worker, std::slice::from_ref(&first), 1);
    });
    let [inserts, deletes] = [1, -1].map(|diff| phase(&|dataflow, worker| dataflow.apply(worker, &batches, diff)));
    [hydration, inserts, deletes]
}

impl Dataflow {
    fn new(worker: &mut Worker) -> Self {
        let (probe, changes) = (ProbeHandle::new(), Rc::new(RefCell::new(Vec::new())));
        let output = changes.clone();
        worker.dataflow(|scope| {
            let (customers, regions) = scope.new_collection::<(u32, u32), i64>();
            let (products, prices) = scope.new_collection::<(u32, u32), i64>();
            let (orders, by_product) = scope.new_collection::<(u32, (u32, u32)), i64>();
            let revenue = by_product
                .join_map(prices, |_, &(customer, quantity), cents| (customer, quantity * cents))
                .join_map(regions, |&customer, &cents, &region| ((customer, region), cents))
                .explode(|(group, cents)| Some((group, (1_i64, i64::from(cents)))))
                .count_total()
                .inspect(move |(row, _, diff)| output.borrow_mut().push((*row, *diff)));
            let mut index = revenue.map(|((customer, region), totals)| (customer, (region, totals))).arrange_by_key();
            index.stream.probe_with(&probe);
            index.trace.set_physical_compaction(AntichainRef::new(&[]));
            let compact = Box::new(move |time| index.trace.set_logical_compaction(AntichainRef::new(&[time])));
            Self { customers, products, orders, probe, changes, compact }
        })
    }

    fn apply(&mut self, worker: &mut Worker, batches: &[Vec<Order>], diff: i64) {
        for in_flight in batches.chunks(BATCHES_IN_FLIGHT) {
            for batch in in_flight {
                batch.iter().for_each(|it| self.orders.update((it.product, (it.customer, it.quantity)), diff));
                self.orders.advance_to(self.orders.time() + 1);
            }
            let time = *self.orders.time();
            self.orders.flush();
            for table in [&mut self.customers, &mut self.products] {
                table.advance_to(time);
                table.flush();
            }
            worker.step_or_park_while(None, || self.probe.less_than(&time));
            (self.compact)(time);
        }
    }

    fn rows(&self) -> Vec<String> {
        let mut changes = self.changes.borrow_mut();
        consolidate(&mut changes);
        let show = |(((customer, region), (orders, cents)), _): &(Revenue, isize)| {
            format!("{customer} | {region} | {orders} | {cents}")
        };
        changes.iter().map(show).collect()
    }
}
