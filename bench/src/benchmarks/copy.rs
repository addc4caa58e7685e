//! COPY of CSV into a table without a key, where PostgreSQL only appends and Freshet also sorts.

use freshet_support::Freshet;

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, seconds};
use crate::servers::{copy_in, durable_postgres};

pub fn run(effort: Effort) -> Vec<Figure> {
    let (freshet, postgres, rows) = (Freshet::start(), durable_postgres(), effort.count(2_000_000));
    let mut random = fastrand::Rng::with_seed(1);
    let line = |n| format!("{},item {n},{}.50,2025-03-{:02}\n", random.u32(..rows), n % 5000, 1 + n % 31);
    let text: String = (0..rows).map(line).collect();

    let [ours, theirs] = effort.rounds(3, || {
        let [(ours, our_totals), (theirs, their_totals)] =
            [freshet.connect(), postgres.connect()].map(|mut session| {
                session.run("CREATE TABLE items (k int, name text, price numeric, day date)");
                let took = seconds(|| _ = copy_in(&mut session, "COPY items FROM STDIN CSV", &text));
                let totals = session.rows("SELECT count(*), sum(k), max(name), sum(price), max(day) FROM items");
                session.run("DROP TABLE items");
                (f64::from(rows) / took, totals)
            });
        assert_eq!(our_totals, their_totals);
        [ours, theirs]
    });
    vec![Figure::new("2M rows of CSV", Unit::PerSecond, &ours).beside("PostgreSQL", &theirs).at_least(1.0)]
}
