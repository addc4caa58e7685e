//! Many materialized views that nothing changes: what they cost at rest, to a write that touches another view, and to
//! a restart.

use std::thread::{self, sleep};
use std::time::Duration;

use freshet_support::Freshet;

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, median_seconds, seconds};
use crate::process::Cost;
use crate::servers::{prepare, processes};

/// For what follows the creation of the views to end.
const SETTLING: Duration = Duration::from_secs(3);
const WATCHING: Duration = Duration::from_secs(4);

pub fn run(effort: Effort) -> Vec<Figure> {
    let [few, hundred, mut thousand] = [10, 100, 1000].map(|views| with_views(effort.count(views)));
    sleep(effort.duration(SETTLING));
    let [at_hundred, at_thousand] = effort.rounds(3, || {
        let watchers = [&hundred, &thousand]
            .map(processes)
            .map(|pids| thread::spawn(move || Cost::of(&pids, || sleep(effort.duration(WATCHING)))));
        watchers.map(|watcher| watcher.join().unwrap()).map(|cost| 100.0 * cost.cpu_seconds / cost.seconds)
    });

    let [many, ten] = effort.rounds(5, || [&thousand, &few].map(|server| write_then_read(server, effort.count(200))));
    let [restart] = effort.rounds(3, || {
        thousand.kill();
        [seconds(|| {
            thousand.restart();
            let mut session = thousand.connect();
            session.run("INSERT INTO quiet VALUES (1, 0)");
            assert_eq!(session.rows("TABLE quiet_1"), ["1 | 10"]);
        })]
    });
    vec![
        Figure::new("share of a core with 100 views", Unit::Percent, &at_hundred).at_most(1.0),
        Figure::new("share of a core with 1,000 views", Unit::Percent, &at_thousand).at_most(1.0),
        Figure::new("write then read one view of 1,000", Unit::Seconds, &many).beside("of 10", &ten).at_most(2.0),
        Figure::new("restart to first fresh answer, 1,000 views", Unit::Seconds, &restart).at_most(5.0),
    ]
}

/// One of the views is over the table `busy`, and the rest over `quiet`.
fn with_views(views: u32) -> Freshet {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run(
        "CREATE TABLE busy (n int); CREATE MATERIALIZED VIEW tally AS SELECT count(*) FROM busy;
         CREATE TABLE quiet (k int, v int); INSERT INTO quiet SELECT k, 10 FROM generate_series(1, 1000) k",
    );
    for view in 1..views {
        let query = format!("SELECT k, sum(v) FROM quiet WHERE k = {view} GROUP BY k");
        session.run(&format!("CREATE MATERIALIZED VIEW quiet_{view} AS {query}"));
    }
    (1..views).for_each(|view| assert_eq!(session.rows(&format!("TABLE quiet_{view}")), [format!("{view} | 10")]));
    server
}

fn write_then_read(server: &Freshet, times: u32) -> f64 {
    let mut session = server.connect();
    let [insert, read] = ["INSERT INTO busy VALUES (1)", "TABLE tally"].map(|sql| prepare(&mut session, sql));
    let client = session.client();
    let mut count: i64 = client.query_one(&read, &[]).unwrap().get(0);
    median_seconds(times, || {
        count += client.execute(&insert, &[]).unwrap().cast_signed();
        assert_eq!(client.query_one(&read, &[]).unwrap().get::<_, i64>(0), count);
    })
}
