//! How hydrating the shop's revenue follows the number of workers and the size of the data.

use freshet_support::Freshet;

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, seconds};
use crate::servers::enter_cluster;
use crate::shop::{Shop, index_revenue};

pub fn run(effort: Effort) -> Vec<Figure> {
    let [whole, tenth] = [Shop::new(effort), Shop::new(effort).tenth()].map(|shop| {
        let server = Freshet::start();
        shop.load(&mut server.connect());
        (server, shop)
    });
    let [one, two, small] = effort.rounds(9, || [hydrate(&whole, 1), hydrate(&whole, 2), hydrate(&tenth, 1)]);
    let rate = |times: &[f64]| times.iter().map(|time| f64::from(whole.1.orders) / time).collect::<Vec<_>>();
    vec![
        Figure::new("orders hydrated by two workers", Unit::PerSecond, &rate(&two))
            .beside("one", &rate(&one))
            .at_least(1.6),
        Figure::new("hydration of 2M orders", Unit::Seconds, &one).beside("a tenth", &small).at_most(12.0),
    ]
}

fn hydrate((server, shop): &(Freshet, Shop), workers: usize) -> f64 {
    let mut session = server.connect();
    enter_cluster(&mut session, "hydrating", workers, 1);
    let took = seconds(|| index_revenue(&mut session));
    assert_eq!(session.rows("SELECT sum(orders) FROM revenue"), [shop.orders.to_string()]);
    session.run("DROP VIEW revenue CASCADE; DROP CLUSTER hydrating");
    took
}
