//! Subscribers that keep up, and subscribers that never read.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use fastrand::Rng;
use freshet_support::{PATIENCE, Session, eventually};

use super::clients::CUSTOMERS;
use super::{Run, count};

/// How often each reader fetches, in seconds.
const FETCH_PERIOD: f64 = 2.0;
const FETCHES_PER_SUBSCRIPTION: u32 = 100;
const BULK_WRITES_PER_SECOND: f64 = 6.0;
const BULK_ROWS: usize = 16;
const BULK_ROW_BYTES: usize = 32 << 10;
/// Well over what may wait for a subscriber, in the server and in the sockets' buffers.
pub const STALL_BYTES: usize = 96 << 20;

pub struct Reader {
    session: Session,
    query: String,
    sum: BTreeMap<String, i64>,
}

impl Reader {
    pub(super) fn start(run: &Run, rng: &mut Rng) -> Self {
        let (mut session, first) = (run.connect(), rng.u32(..CUSTOMERS));
        let query = match rng.bool() {
            true => format!("SELECT * FROM revenue WHERE customer BETWEEN {first} AND {first} + 20"),
            false => format!("SELECT count(*), sum(amount) FROM orders WHERE customer = {first}"),
        };
        session.run(&format!("SET cluster = serving; BEGIN; DECLARE changes CURSOR FOR SUBSCRIBE ({query})"));
        Self { session, query, sum: BTreeMap::new() }
    }

    fn fetch(&mut self) -> usize {
        let lines = self.session.rows("FETCH ALL changes WITH (timeout = '0s')");
        for line in &lines {
            let [_, diff, row] = line.splitn(3, " | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
            *self.sum.entry(row.into()).or_default() += diff.parse::<i64>().unwrap();
        }
        self.sum.retain(|_, copies| *copies != 0);
        lines.len()
    }

    /// Waits until the changes add up to the query's answer, which must no longer change.
    pub fn catch_up(&mut self, session: &mut Session) {
        let expected: BTreeMap<_, _> = session.rows(&self.query).into_iter().map(|row| (row, 1)).collect();
        eventually("a subscription adds up to its query", || {
            self.fetch();
            (self.sum == expected).then_some(())
        });
    }
}

pub(super) fn read(run: &Run, readers: &mut Vec<Reader>, mut rng: Rng) {
    for turn in run.turns(readers.len().max(1) as f64 / FETCH_PERIOD) {
        let Some(index) = turn.checked_rem(readers.len()) else { continue };
        count(&run.counts.changes, readers[index].fetch());
        if rng.u32(..FETCHES_PER_SUBSCRIPTION) == 0 {
            readers.remove(index);
            readers.insert(index, Reader::start(run, &mut rng));
        }
    }
}

/// Writes large rows, for subscribers that do not read. They take turns to wake up, find that they were cut off, and
/// begin again, so that together they keep about the same amount waiting.
pub(super) fn stall(run: &Run) {
    let mut writer = run.connect();
    // An update is two rows.
    let (stalled, writes_per_stall) = (run.options.stalled, STALL_BYTES / (2 * BULK_ROW_BYTES));
    let mut sleepers: VecDeque<_> = (0..stalled).map(|number| (Sleeper::start(run, number), 0)).collect();
    for write in run.turns(BULK_WRITES_PER_SECOND) {
        writer.run(&format!(
            "INSERT INTO bulk VALUES ({}, {write}, repeat('x', {BULK_ROW_BYTES}))
             ON CONFLICT (id) DO UPDATE SET version = excluded.version",
            write % BULK_ROWS
        ));
        count(&run.counts.bulk_bytes, 2 * BULK_ROW_BYTES);
        let period = writes_per_stall.div_ceil(stalled.max(1));
        if (write + 1) % period == 0
            && let Some((sleeper, began)) = sleepers.pop_front()
        {
            if write - began >= writes_per_stall {
                sleeper.expect_cut_off();
                count(&run.counts.cut_off, 1);
            } else {
                drop(sleeper);
            }
            sleepers.push_back((Sleeper::start(run, write / period), write));
        }
    }
}

enum Sleeper {
    /// Its session waits for the next FETCH.
    Cursor(Box<Session>),
    /// Its session waits to write to a full socket. No driver will leave a socket unread.
    Stream(BufReader<TcpStream>),
}

impl Sleeper {
    fn start(run: &Run, number: usize) -> Self {
        if number.is_multiple_of(2) {
            let mut session = run.connect();
            session.run("BEGIN; DECLARE changes CURSOR FOR SUBSCRIBE bulk; FETCH 1 changes WITH (timeout = '0s')");
            return Self::Cursor(Box::new(session));
        }
        let framed = |body: &[u8]| [&(body.len() as u32 + 4).to_be_bytes(), body].concat();
        let request = [framed(b"\0\x03\0\0user\0freshet\0\0"), b"Q".into(), framed(b"SUBSCRIBE bulk\0")].concat();
        eventually("the server has room", || {
            let mut stream = BufReader::new(TcpStream::connect(run.server.address()).unwrap());
            stream.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
            stream.get_mut().write_all(&request).ok()?;
            reads(&mut stream, b"mz_diff").then_some(Self::Stream(stream))
        })
    }

    fn expect_cut_off(self) {
        let is_cut_off = match self {
            Self::Cursor(mut session) => session.code("FETCH ALL changes WITH (timeout = '10s')") == "53400",
            Self::Stream(mut stream) => reads(&mut stream, b"C53400"),
        };
        assert!(is_cut_off, "a subscriber that left {STALL_BYTES} bytes unread was not cut off");
    }
}

/// Whether a string of the protocol that is `wanted` comes before the stream ends or falls silent.
fn reads(stream: &mut BufReader<TcpStream>, wanted: &[u8]) -> bool {
    BufRead::split(stream, 0).map_while(Result::ok).any(|field| field.ends_with(wanted))
}
