//! A stream that never ends: steady events into a table with RETAIN ROWS, under a view of the latest. What the server
//! uses has to level off.

use std::collections::VecDeque;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use freshet_support::Session;

use super::usage::Usage;
use super::{Report, SAMPLES};
use crate::server::{Flags, alarms};

const BATCHES_PER_SECOND: u64 = 10;
const KINDS: u64 = 100;
const AMOUNTS: u64 = 997;

#[derive(clap::Parser, Clone, Debug)]
pub struct Options {
    #[arg(long, default_value_t = 1800)]
    pub seconds: u64,
    /// Events a second
    #[arg(long, default_value_t = 3000)]
    pub rate: u64,
    /// For how many seconds the table keeps an event; the view has it for half as long
    #[arg(long, default_value_t = 120)]
    pub retention: u64,
    #[command(flatten)]
    pub flags: Flags,
}

/// The events that the table must still have.
struct Stream {
    session: Session,
    retention_ms: u64,
    /// Each with its time, and its events' ids.
    batches: VecDeque<(u64, Range<u64>)>,
    written: u64,
}

fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64
}

impl Stream {
    fn start(mut session: Session, retention_ms: u64) -> Self {
        session.run(&format!(
            "CREATE TABLE events (id bigint PRIMARY KEY, kind bigint, amount bigint, payload text, at timestamptz)
                 WITH (RETAIN ROWS FOR '{retention_ms} milliseconds' ON at);
             CREATE MATERIALIZED VIEW recent AS SELECT kind, count(*) AS events, sum(amount) AS total FROM events
                 WHERE mz_now() < at + interval '{} milliseconds' GROUP BY kind",
            retention_ms / 2
        ));
        Self { session, retention_ms, batches: VecDeque::new(), written: 0 }
    }

    fn write(&mut self, count: u64) {
        let (time, ids) = (now_ms(), self.written..self.written + count);
        self.session.run(&format!(
            "INSERT INTO events SELECT id, id % {KINDS}, id % {AMOUNTS}, md5(id::text),
                 timestamptz 'epoch' + interval '{time} milliseconds'
             FROM generate_series({}::bigint, {}) id",
            ids.start,
            ids.end - 1
        ));
        self.written = ids.end;
        self.batches.push_back((time, ids));
    }

    /// Panics unless the view is exactly what the events say.
    fn check_view(&mut self) {
        let rows = self.session.rows(
            "SELECT mz_now(), kind, events, total FROM generate_series(1, 1) LEFT JOIN recent ON true ORDER BY kind",
        );
        let time: u64 = rows[0].split(' ').next().unwrap().parse().unwrap();
        let mut totals = [(0, 0); KINDS as usize];
        let recent = self.batches.iter().filter(|(at, _)| time < at + self.retention_ms / 2);
        for id in recent.flat_map(|(_, ids)| ids.clone()) {
            let (events, total) = &mut totals[(id % KINDS) as usize];
            (*events, *total) = (*events + 1, *total + id % AMOUNTS);
        }
        let expected = totals.iter().enumerate().filter(|(_, (events, _))| *events > 0);
        let expected = expected.map(|(kind, (events, total))| format!("{time} | {kind} | {events} | {total}"));
        assert_eq!(Vec::from_iter(rows.into_iter().filter(|row| !row.ends_with("NULL"))), Vec::from_iter(expected));
    }

    /// Panics unless the table has the latest events, and all that have not expired. Gives their number.
    fn check_table(&mut self) -> u64 {
        let found = self.session.rows(&format!("SELECT count(*), coalesce(min(id), {}) FROM events", self.written));
        let (count, first) = found[0].split_once(" | ").unwrap();
        let (count, first): (u64, u64) = (count.parse().unwrap(), first.parse().unwrap());
        let now = now_ms();
        self.batches.retain(|(at, _)| at + self.retention_ms >= now);
        let needed = self.batches.front().map_or(self.written, |(_, ids)| ids.start);
        assert!(first <= needed && first + count == self.written, "{count} events from {first}, of {}", self.written);
        count
    }
}

pub fn run(options: &Options) -> Report {
    let server = options.flags.start();
    let mut stream = Stream::start(server.connect(), options.retention * 1000);
    let (began, batches) = (Instant::now(), options.seconds * BATCHES_PER_SECOND);
    let (mut samples, mut most_kept) = (Vec::new(), 0);
    for batch in 0..batches {
        let due = began + Duration::from_millis(batch * 1000 / BATCHES_PER_SECOND);
        thread::sleep(due.saturating_duration_since(Instant::now()));
        stream.write(options.rate.div_ceil(BATCHES_PER_SECOND));
        if batch.is_multiple_of(batches.div_ceil(SAMPLES.into())) {
            stream.check_view();
            most_kept = most_kept.max(stream.check_table());
            samples.push(Usage::of(&server));
        }
    }
    let work = vec![
        ("events", stream.written, true),
        ("events expired", stream.written - stream.check_table(), true),
        ("events in the table at most", most_kept, true),
        ("checks of the view", samples.len() as u64, true),
    ];
    Report::of_work(began.elapsed().as_secs(), work, samples, alarms(&server.log()))
}
