//! The two reads of a monitoring workload, over the same ordered indexes as PostgreSQL's: the newest run of each of a
//! server's collectors, and the newest jobs of the whole fleet.

use std::time::{Duration, SystemTime};

use freshet_support::{Freshet, Postgres, Session};
use postgres::types::ToSql;

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, median_seconds, seconds};
use crate::servers::{arrangement_bytes, copy_in, durable_postgres, prepare};

const SERVERS: u32 = 43;
const COLLECTORS: u32 = 40;

const WATERMARK: &str = "SELECT name, (
        SELECT collected_at FROM log WHERE server = $1 AND collector = name AND collected_at >= $2
        ORDER BY collected_at DESC LIMIT 1)::text
    FROM unnest($3::text[]) AS names (name)";
/// The same answer, asked before there is an index.
const WATERMARK_BY_SCAN: &str = "SELECT collector, max(collected_at)::text FROM log
    WHERE server = $1 AND collected_at >= $2 AND collector = ANY ($3) GROUP BY collector";
const NEWEST_JOBS: &str = "SELECT newest.instance::text, newest.status FROM servers, LATERAL (
        SELECT * FROM jobs WHERE server = servers.id ORDER BY ran_at DESC, instance DESC LIMIT $1) newest
    ORDER BY newest.ran_at DESC, newest.instance DESC LIMIT $1";

struct History {
    table: &'static str,
    columns: &'static str,
    /// The row numbered `n`.
    row: &'static str,
    rows: u32,
    key: &'static str,
}

const HISTORIES: [History; 2] = [
    History {
        table: "log",
        columns: "server int, collector text, collected_at timestamp, duration_ms int",
        row: "n % 43, 'collector ' || n / 43 % 40, timestamp '2025-06-01' + n * interval '40 ms', n % 900",
        rows: 15_000_000,
        key: "server, collector, collected_at DESC",
    },
    History {
        table: "jobs",
        columns: "server int, ran_at timestamp, instance int, status text",
        row: "n % 43, timestamp '2025-06-01' + n / 100 * interval '20 s', n, 'succeeded'",
        rows: 2_700_000,
        key: "server, ran_at DESC, instance DESC",
    },
];

pub fn run(effort: Effort) -> Vec<Figure> {
    let (freshet, small, postgres) = (Freshet::start(), Freshet::start(), durable_postgres());
    let mut sessions = [freshet.connect(), postgres.connect(), small.connect()];
    for (session, divisor) in sessions.iter_mut().zip([1, 1, 10]) {
        session.run("SET statement_timeout = '10min'");
        session.run(&format!(
            "CREATE TABLE servers (id int); INSERT INTO servers SELECT generate_series(0, {SERVERS} - 1)"
        ));
        for history in &HISTORIES {
            session.run(&format!("CREATE TABLE {} ({})", history.table, history.columns));
            session.run(&format!(
                "INSERT INTO {} {}",
                history.table,
                history.select(effort.count(history.rows) / divisor)
            ));
        }
        session.run("CREATE INDEX ON servers (id)");
    }
    let (scan, by_scan) = watermark(&mut sessions[0], WATERMARK_BY_SCAN, 1);
    let builds = HISTORIES.each_ref().map(|history| sessions.each_mut().map(|session| history.build_index(session)));
    sessions[1].run("VACUUM ANALYZE");

    let times = effort.count(200);
    let [marks, their_marks, small_marks, jobs, their_jobs, small_jobs] = effort.rounds(5, || {
        let [mark, their_mark, small_mark] = sessions.each_mut().map(|session| watermark(session, WATERMARK, times));
        let [job, their_job, small_job] =
            sessions.each_mut().map(|session| read(session, NEWEST_JOBS, &[&50_i64], times));
        assert_eq!((&mark.1, &by_scan, &job.1), (&their_mark.1, &their_mark.1, &their_job.1));
        [mark.0, their_mark.0, small_mark.0, job.0, their_job.0, small_job.0]
    });
    let mut figures = vec![
        Figure::new("watermark by a scan", Unit::Seconds, &vec![scan; marks.len()])
            .beside("by index", &marks)
            .at_least(30.0),
        Figure::new("watermark, 15M rows", Unit::Seconds, &marks).beside("PostgreSQL", &their_marks).at_most(1.0),
        Figure::new("watermark, 15M rows", Unit::Seconds, &marks).beside("a tenth", &small_marks).at_most(1.5),
        Figure::new("newest 50 jobs of 2.7M", Unit::Seconds, &jobs).beside("PostgreSQL", &their_jobs).at_most(1.0),
        Figure::new("newest 50 jobs of 2.7M", Unit::Seconds, &jobs).beside("a tenth", &small_jobs).at_most(1.5),
    ];
    for (history, [ours, theirs, _]) in HISTORIES.iter().zip(builds) {
        let built = Figure::new(format!("building the index on `{}`", history.table), Unit::Seconds, &[ours]);
        figures.push(built.beside("PostgreSQL", &[theirs]));
        figures.extend(history.costs(&freshet, &postgres, effort));
    }
    figures
}

impl History {
    fn select(&self, rows: u32) -> String {
        format!("SELECT {} FROM generate_series(1, {rows}) n", self.row)
    }

    fn build_index(&self, session: &mut Session) -> f64 {
        seconds(|| {
            session.run(&format!("CREATE INDEX {0}_newest ON {0} ({1})", self.table, self.key));
            await_index(session, self.table);
        })
    }

    /// The index's size, and how much longer it makes a COPY until the rows can be read.
    fn costs(&self, freshet: &Freshet, postgres: &Postgres, effort: Effort) -> [Figure; 2] {
        let (Self { table, columns, .. }, rows) = (self, effort.count(self.rows));
        let mut sessions = [freshet.connect(), postgres.connect()];
        let their_bytes = sessions[1].rows(&format!("SELECT pg_relation_size('{table}_newest')"))[0].parse().unwrap();
        let bytes = [arrangement_bytes(&mut sessions[0], &format!("{table}_newest")), their_bytes];
        let [our_bytes, their_bytes] = bytes.map(|bytes: f64| [bytes / f64::from(rows)]);

        let text = sessions[1].rows(&self.select(effort.count(200_000))).join("\n").replace(" | ", "\t");
        sessions.iter_mut().for_each(|session| session.run(&format!("CREATE TABLE bare_{table} ({columns})")));
        let [ours, theirs] = effort.rounds(3, || {
            sessions.each_mut().map(|session| {
                let bare = seconds(|| _ = copy_in(session, &format!("COPY bare_{table} FROM STDIN"), &text));
                let indexed = seconds(|| {
                    copy_in(session, &format!("COPY {table} FROM STDIN"), &text);
                    await_index(session, table);
                });
                100.0 * indexed / bare
            })
        });
        [
            Figure::new(format!("the index on `{table}`, a row"), Unit::Bytes, &our_bytes)
                .beside("PostgreSQL", &their_bytes),
            Figure::new(format!("COPY into `{table}`, of the time without it"), Unit::Percent, &ours)
                .beside("PostgreSQL", &theirs),
        ]
    }
}

/// Returns once the table's index has every row so far, as any read through it does.
fn await_index(session: &mut Session, table: &str) {
    assert!(session.rows(&format!("SELECT * FROM {table} WHERE server = -1")).is_empty());
}

fn watermark(session: &mut Session, sql: &str, times: u32) -> Timed {
    let names: Vec<_> = (0..COLLECTORS).map(|collector| format!("collector {collector}")).collect();
    // Midnight on the day of the first rows.
    let floor = SystemTime::UNIX_EPOCH + Duration::from_secs(1_748_736_000);
    read(session, sql, &[&7_i32, &floor, &names], times)
}

/// A median time, and the answer's two columns, sorted.
type Timed = (f64, Vec<(String, Option<String>)>);

fn read(session: &mut Session, sql: &str, parameters: &[&(dyn ToSql + Sync)], times: u32) -> Timed {
    let (statement, mut rows) = (prepare(session, sql), Vec::new());
    let median = median_seconds(times, || rows = session.client().query(&statement, parameters).unwrap());
    let mut answer: Vec<_> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
    answer.sort();
    (median, answer)
}
