//! The data that most benchmarks share: orders, by customers, of products. Every row follows from its number.

use std::ops::Range;

use freshet_support::Session;

use crate::measure::Effort;
use crate::servers::{copy_in, enter_cluster};

pub const REVENUE: &str = "SELECT c.id AS customer_id, c.region, count(*) AS orders, sum(o.quantity * p.cents) AS cents
    FROM orders o JOIN products p ON p.id = o.product_id JOIN customers c ON c.id = o.customer_id
    GROUP BY c.id, c.region";
pub const COPY_ORDERS: &str = "COPY orders FROM STDIN";

#[derive(Clone, Copy)]
pub struct Shop {
    pub orders: u32,
    pub customers: u32,
    pub products: u32,
}

#[derive(Clone, Copy)]
pub struct Order {
    pub customer: u32,
    pub product: u32,
    pub quantity: u32,
}

impl Shop {
    pub fn new(effort: Effort) -> Self {
        Self { orders: effort.count(2_000_000), customers: effort.count(100_000), products: effort.count(1000) }
    }

    pub fn tenth(self) -> Self {
        Self { orders: self.orders / 10, customers: self.customers / 10, ..self }
    }

    /// Ids go on past the last order, for new ones. Customer 0 has the first.
    pub fn order(self, id: u32) -> Order {
        let mut random = fastrand::Rng::with_seed(u64::from(id).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let customer = if id == 0 { 0 } else { random.u32(..self.customers) };
        Order { customer, product: random.u32(..self.products), quantity: random.u32(1..10) }
    }

    pub fn region(customer: u32) -> u32 {
        customer % 50
    }

    pub fn cents(product: u32) -> u32 {
        99 + product * 37 % 10_000
    }

    /// In COPY's text format.
    pub fn order_lines(self, ids: Range<u32>) -> String {
        let line = |id| {
            let Order { customer, product, quantity } = self.order(id);
            format!("{id}\t{customer}\t{product}\t{quantity}\n")
        };
        ids.map(line).collect()
    }

    pub fn load(self, session: &mut Session) {
        session.run(
            "CREATE TABLE customers (id int PRIMARY KEY, region int NOT NULL);
             CREATE TABLE products (id int PRIMARY KEY, cents int NOT NULL);
             CREATE TABLE orders (
                 id int PRIMARY KEY, customer_id int NOT NULL, product_id int NOT NULL, quantity int NOT NULL)",
        );
        let lines = |count, value: fn(u32) -> u32| -> String {
            (0..count).map(|id| format!("{id}\t{}\n", value(id))).collect()
        };
        copy_in(session, "COPY customers FROM STDIN", &lines(self.customers, Self::region));
        copy_in(session, "COPY products FROM STDIN", &lines(self.products, Self::cents));
        copy_in(session, COPY_ORDERS, &self.order_lines(0..self.orders));
    }
}

/// Keeps `revenue` on the cluster `transform` and its index on `serving`, which becomes the session's.
pub fn serve_revenue(session: &mut Session, replicas: usize) {
    enter_cluster(session, "transform", 1, replicas);
    session.run(&format!("CREATE MATERIALIZED VIEW revenue AS {REVENUE}"));
    enter_cluster(session, "serving", 1, replicas);
    session.run("CREATE INDEX ON revenue (customer_id)");
    await_revenue(session);
}

/// Returns once `revenue` reflects every write so far, as any read of it does.
pub fn await_revenue(session: &mut Session) {
    assert_eq!(session.rows("SELECT customer_id FROM revenue WHERE customer_id = 0"), ["0"]);
}

/// Keeps `revenue` in the memory of the session's cluster, and returns once it has hydrated.
pub fn index_revenue(session: &mut Session) {
    session
        .run(&format!("CREATE VIEW revenue AS {REVENUE}; CREATE INDEX revenue_by_customer ON revenue (customer_id)"));
    await_revenue(session);
}
