//! What an index of the orders takes, beside their packed rows; and whether the sizes that a replica reports for its
//! objects account for the growth of its heap.

use std::thread::sleep;
use std::time::Duration;

use freshet_support::{Freshet, Session};
use freshet_value::{Datum, row};

use crate::figure::{Figure, Unit};
use crate::measure::Effort;
use crate::servers::{arrangement_bytes, await_number, enter_cluster};
use crate::shop::{Order, Shop, index_revenue};

/// For merges to end, and for the replica to report what is left.
const SETTLING: Duration = Duration::from_secs(4);

pub fn run(effort: Effort) -> Vec<Figure> {
    let (server, shop) = (Freshet::start(), Shop::new(effort));
    let mut session = server.connect();
    shop.load(&mut session);
    enter_cluster(&mut session, "holding", 1, 1);
    let before = heap_bytes(&mut session);
    index_revenue(&mut session);
    session.run("CREATE INDEX by_customer ON orders (customer_id)");
    let orders = session.rows("SELECT count(*) FROM orders WHERE customer_id = 0");
    assert_eq!(orders, session.rows("SELECT orders FROM revenue WHERE customer_id = 0"));
    sleep(effort.duration(SETTLING));

    let rows = f64::from(shop.orders);
    let index = [arrangement_bytes(&mut session, "by_customer") / rows];
    let allowed = [1.3 * (0..shop.orders).map(|id| packed_bytes(shop, id)).sum::<f64>() / rows + 16.0];
    let reported = [index[0] * rows + arrangement_bytes(&mut session, "revenue_by_customer")];
    let growth = [heap_bytes(&mut session) - before];
    vec![
        Figure::new("an index, a row", Unit::Bytes, &index).beside("1.3 x packed + 16", &allowed).at_most(1.0),
        Figure::new("reported sizes", Unit::Bytes, &reported).beside("heap growth", &growth).between(0.75, 1.25),
    ]
}

fn packed_bytes(shop: Shop, id: u32) -> f64 {
    let Order { customer, product, quantity } = shop.order(id);
    row::pack([id, customer, product, quantity].map(|value| Datum::Int(value.into()))).len() as f64
}

fn heap_bytes(session: &mut Session) -> f64 {
    await_number(
        session,
        "SELECT heap_bytes FROM mz_internal.mz_cluster_replica_metrics JOIN mz_clusters ON id = cluster_id
         WHERE name = 'holding'",
    )
}
