//! Prepared lookups of one row in a million: by an index, and by a table's primary key.

use freshet_support::Freshet;

use crate::figure::{Figure, Unit};
use crate::measure::Effort;
use crate::servers::{Pgbench, durable_postgres};

const LOOKUPS: [(&str, &str); 2] =
    [("an index", "SELECT v FROM indexed WHERE k = :k"), ("a primary key", "SELECT v FROM keyed WHERE k = :k")];

pub fn run(effort: Effort) -> Vec<Figure> {
    let (freshet, postgres, keys) = (Freshet::start(), durable_postgres(), effort.count(1_000_000));
    let [ours, theirs] = [freshet.connect(), postgres.connect()].map(|mut session| {
        session.run(&format!(
            "CREATE TABLE keyed (k int PRIMARY KEY, v text); CREATE TABLE indexed (k int, v text);
             INSERT INTO keyed SELECT k, md5(k::text) FROM generate_series(0, {keys} - 1) k;
             INSERT INTO indexed SELECT * FROM keyed; CREATE INDEX ON indexed (k)"
        ));
        LOOKUPS.map(|(_, statement)| session.rows(&statement.replace(":k", "5")))
    });
    assert_eq!(ours, theirs);
    postgres.connect().run("VACUUM ANALYZE");

    let mut figures = Vec::new();
    for (path, statement) in LOOKUPS {
        for (clients, who) in [(1, "1 client"), (16, "16 clients")] {
            let load = Pgbench { statement, keys, clients, transactions: effort.count(20_000) };
            let [ours, theirs] = effort.rounds(3, || load.rates(&freshet, &postgres));
            let figure = Figure::new(format!("by {path}, {who}"), Unit::PerSecond, &ours);
            figures.push(figure.beside("PostgreSQL", &theirs).at_least(1.0));
        }
    }
    figures
}
