//! The peak memory of a new replica that hydrates a count and a sum by key. It should follow the groups, not the input.

use freshet_support::Freshet;

use crate::figure::{Figure, Unit};
use crate::measure::Effort;
use crate::process::peak_bytes;
use crate::servers::enter_cluster;

pub fn run(effort: Effort) -> Vec<Figure> {
    let (server, groups) = (Freshet::start(), effort.count(10_000));
    let tables = [("large", effort.count(5_000_000)), ("small", effort.count(500_000))];
    let mut session = server.connect();
    for (table, rows) in tables {
        session.run(&format!("CREATE TABLE {table} (k int, v int)"));
        session.run(&format!("INSERT INTO {table} SELECT v % {groups}, v FROM generate_series(1, {rows}) v"));
    }
    let [large, small] = effort.rounds(3, || {
        tables.map(|(table, rows)| {
            enter_cluster(&mut session, "summing", 1, 1);
            session
                .run(&format!("CREATE MATERIALIZED VIEW sums AS SELECT k, count(*), sum(v) FROM {table} GROUP BY k"));
            assert_eq!(session.rows("SELECT count(*), sum(count) FROM sums"), [format!("{groups} | {rows}")]);
            let peak = peak_bytes(server.replica_pids("summing")[0]);
            session.run("DROP CLUSTER summing CASCADE");
            peak
        })
    });
    vec![Figure::new("peak with 5M rows in 10k groups", Unit::Bytes, &large).beside("a tenth", &small).at_most(1.5)]
}
