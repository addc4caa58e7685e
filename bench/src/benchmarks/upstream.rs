//! What is measured of a source that mirrors a database, whichever that is.

use std::time::Instant;

use freshet_support::{Freshet, PATIENCE, Session};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, median_seconds, seconds};
use crate::process::peak_bytes;
use crate::servers::{enter_cluster, prepare};

/// The most that a commit may take to show.
pub const COMMIT_SECONDS: f64 = 0.02;

/// For a table's name, the statement that creates a source of it.
pub type Source = fn(&str) -> String;

/// Returns once the table can be read.
fn ingest(session: &mut Session, source: Source, table: &str) {
    session.run(&source(table));
    session.run(&format!("SELECT 1 FROM {table} LIMIT 1"));
}

/// The snapshot of `orders`, beside the upstream's own client as it reads that, and beside the snapshot of `few`.
/// `check` compares a table with the upstream's.
pub fn snapshots(
    server: &Freshet,
    source: Source,
    mut check: impl FnMut(&mut Session, &str),
    (client, read_all): (&'static str, impl Fn()),
    effort: Effort,
) -> Vec<Figure> {
    let mut session = server.connect();
    let [ours, theirs, peak, small_peak] = effort.rounds(3, || {
        let [(ours, peak), (_, small_peak)] = ["orders", "few"].map(|table| {
            enter_cluster(&mut session, "ingest", 1, 1);
            let took = seconds(|| ingest(&mut session, source, table));
            let peak = peak_bytes(server.replica_pids("ingest")[0]);
            check(&mut session, table);
            session.run("DROP CLUSTER ingest CASCADE");
            (took, peak)
        });
        [ours, seconds(&read_all), peak, small_peak]
    });
    vec![
        Figure::new("snapshot of 2M rows", Unit::Seconds, &ours).beside(client, &theirs).at_most(2.0),
        Figure::new("its replica's peak memory", Unit::Bytes, &peak).beside("a tenth", &small_peak),
    ]
}

/// Makes an index on `beats`, three clusters on from the upstream's table `pulse`.
pub fn follow_pulse(session: &mut Session, source: Source) {
    enter_cluster(session, "ingest", 1, 1);
    ingest(session, source, "pulse");
    enter_cluster(session, "transform", 1, 1);
    session.run("CREATE MATERIALIZED VIEW beats AS SELECT id, max(beat) AS beat FROM pulse GROUP BY id");
    enter_cluster(session, "serving", 1, 1);
    session.run("CREATE INDEX ON beats (id)");
}

/// The median time of an upstream `update`, which gives the new beat, and of asking again and again until that shows.
pub fn until_visible(reader: &mut Session, times: u32, mut update: impl FnMut() -> i32) -> f64 {
    let read = prepare(reader, "SELECT 1 FROM beats WHERE id = 1 AND beat = $1");
    median_seconds(times, || {
        let (beat, committed) = (update(), Instant::now());
        while reader.client().query(&read, &[&beat]).unwrap().is_empty() {
            assert!(committed.elapsed() < PATIENCE, "a commit never showed");
        }
    })
}

pub fn commit_figure(seconds: &[f64]) -> Figure {
    Figure::new("commit to an index three clusters on", Unit::Seconds, seconds)
}
