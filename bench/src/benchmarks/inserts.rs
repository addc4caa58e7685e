//! Durable one-row INSERTs, from enough clients for commits to share their fsyncs.

use freshet_support::Freshet;

use crate::figure::{Figure, Unit};
use crate::measure::Effort;
use crate::servers::{Pgbench, durable_postgres};

pub fn run(effort: Effort) -> Vec<Figure> {
    let (freshet, postgres) = (Freshet::start(), durable_postgres());
    let mut sessions = [freshet.connect(), postgres.connect()];
    sessions.iter_mut().for_each(|session| session.run("CREATE TABLE notes (k int, v text)"));
    let statement = "INSERT INTO notes VALUES (:k, 'a short note')";
    let load = Pgbench { statement, keys: 1_000_000, clients: 16, transactions: effort.count(30_000) };
    let [ours, theirs] = effort.rounds(5, || load.rates(&freshet, &postgres));

    // Both were sent the same random keys.
    let [our_rows, their_rows] = sessions.map(|mut session| session.rows("SELECT count(*), sum(k) FROM notes"));
    assert_eq!(our_rows, their_rows);
    vec![Figure::new("one row each, 16 clients", Unit::PerSecond, &ours).beside("PostgreSQL", &theirs).at_least(1.0)]
}
