//! A query's reading of indexes whose parts are in several processes.
//!
//! Each peer holds its parts for the length of the query, and gives each scan its rows in pages, which start small for
//! the sake of a LIMIT. A scan costs a round trip to all the peers at once. No worker takes part.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::time::Duration;

use freshet_protocol::{Channel, Purpose, Tokens, frame};
use freshet_query::Visit;
use freshet_store::Updates;
use freshet_value::{Error, Id, KeyRange, Result, SqlState, Timestamp};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::MEETING_TIMEOUT;
use crate::Replica;
use crate::arrangement::Scan;
use crate::reading::{ReadIndex, Side};
use crate::shelf::Interrupt;

const FIRST_PAGE_BYTES: usize = 2 << 10;
const LARGEST_PAGE_BYTES: usize = 128 << 10;
const MAX_IDLE_QUERIES: usize = 16;
/// How often a wait for a peer asks whether the query is still wanted.
const PATIENCE: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
enum Request {
    /// As in a `Query`. The answer says of each index whether the peer may have errors of it.
    Open {
        time: Timestamp,
        indexes: Vec<(Id, Timestamp)>,
    },
    /// Ends the scans from `depth` on, and starts one there. The answer is its first page.
    Scan {
        depth: usize,
        index: usize,
        side: Side,
        start: Vec<u8>,
        end: Option<Vec<u8>>,
        reverse: bool,
    },
    More {
        depth: usize,
    },
    /// It has no answer.
    Close,
}

#[derive(Serialize, Deserialize)]
struct Page {
    rows: Updates,
    is_last: bool,
}

struct Pager {
    scan: Scan,
    page_bytes: usize,
}

impl Pager {
    fn new(scan: Scan) -> Self {
        Self { scan, page_bytes: FIRST_PAGE_BYTES }
    }

    fn next(&mut self, index: &ReadIndex) -> Page {
        let mut page = Page { rows: Updates::new(), is_last: false };
        while !page.is_last && page.rows.bytes() < self.page_bytes {
            match self.scan.next_row() {
                Some((key, row, count)) => page.rows.push(key, row, Timestamp::MIN, count),
                None => page.is_last = true,
            }
        }
        index.skipped.update(|skipped| skipped + std::mem::take(&mut self.scan.values.skipped));
        self.page_bytes = LARGEST_PAGE_BYTES.min(4 * self.page_bytes);
        page
    }
}

/// A peer's end of a connection.
pub fn serve(reader: &mut BufReader<&Channel>, replica: &Replica, interrupt: Interrupt) -> Result<()> {
    let mut socket = *reader.get_ref();
    let (mut read, mut pagers, mut read_time) = (Vec::new(), Vec::new(), Timestamp::MIN);
    let unexpected = || Error::new(SqlState::PROTOCOL_VIOLATION, "no such scan");
    while let Some(request) = frame::read(reader)? {
        match request {
            Request::Open { time, indexes } => {
                let opened = replica.read_indexes(&indexes, time, interrupt);
                let errors = opened.as_ref().map(|opened| opened.iter().map(ReadIndex::may_have_errors).collect());
                frame::write::<Result<Vec<bool>, &Error>>(&mut socket, &errors)?;
                (read, read_time) = (opened.unwrap_or_default(), time);
                continue;
            }
            Request::Close => {
                pagers.clear();
                read.drain(..).for_each(|index| replica.charge(&index));
                continue;
            }
            Request::Scan { depth, index, side, start, end, reverse } => {
                let scan =
                    read.get(index).ok_or_else(unexpected)?.scan(side, read_time, &KeyRange { start, end }, reverse);
                pagers.truncate(depth);
                pagers.push((index, Pager::new(scan)));
            }
            Request::More { depth } => pagers.truncate(depth + 1),
        }
        let (index, pager) = pagers.last_mut().ok_or_else(unexpected)?;
        frame::write(&mut socket, &pager.next(&read[*index]))?;
    }
    Ok(())
}

type Connections = Vec<BufReader<Channel>>;

/// Where the first process finds the other parts of its indexes.
pub struct Parts {
    addresses: Vec<SocketAddr>,
    tokens: Tokens,
    /// Each has a connection to every peer.
    idle: Mutex<Vec<Connections>>,
}

impl Parts {
    pub fn new(addresses: &[SocketAddr], tokens: &Tokens) -> Self {
        Self { addresses: addresses.to_vec(), tokens: tokens.clone(), idle: Mutex::default() }
    }

    /// Waits until every peer has its parts of the indexes for a read at `time`.
    pub fn open<'a>(
        &'a self,
        indexes: &[(Id, Timestamp)],
        time: Timestamp,
        interrupt: Interrupt<'a>,
    ) -> Result<OpenParts<'a>> {
        let connect = |address: &SocketAddr| {
            let channel = self.tokens.connect(*address, Purpose::Scans, MEETING_TIMEOUT).map_err(lost)?;
            channel.socket().set_read_timeout(Some(PATIENCE))?;
            Ok(BufReader::with_capacity(64 << 10, channel))
        };
        let idle = self.idle.lock().pop();
        let connections = idle.map_or_else(|| self.addresses.iter().map(connect).collect::<Result<_>>(), Ok)?;
        let (connections, may_have_errors) = (RefCell::new(connections), vec![false; indexes.len()]);
        let mut open = OpenParts { parts: self, connections, interrupt, time, depth: Cell::new(0), may_have_errors };
        for answer in open.ask_all::<Result<Vec<bool>>>(&Request::Open { time, indexes: indexes.to_vec() })? {
            open.may_have_errors.iter_mut().zip(answer?).for_each(|(anywhere, there)| *anywhere |= there);
        }
        Ok(open)
    }
}

/// The code by which the server knows to ask another replica.
fn lost(cause: impl std::fmt::Display) -> Error {
    Error::new(SqlState::CRASH_SHUTDOWN, format!("a process of the replica cannot be reached: {cause}"))
}

/// The peers' parts, held for one query.
pub struct OpenParts<'a> {
    parts: &'a Parts,
    /// Empty once one has been left in the middle of a message.
    connections: RefCell<Connections>,
    interrupt: Interrupt<'a>,
    time: Timestamp,
    /// How many scans are under way. They nest.
    depth: Cell<usize>,
    /// By index.
    pub may_have_errors: Vec<bool>,
}

/// A connection that waits for as long as the query is wanted.
struct Patient<'a>(&'a mut BufReader<Channel>, Interrupt<'a>);

impl io::Read for Patient<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while self.0.fill_buf().is_err_and(|it| matches!(it.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)) {
            self.1().map_err(io::Error::other)?;
        }
        self.0.read(bytes)
    }
}

impl OpenParts<'_> {
    fn ask<T: DeserializeOwned>(&self, peers: std::ops::Range<usize>, request: &Request) -> Result<Vec<T>> {
        let mut connections = self.connections.take();
        let asked = connections.get_mut(peers).ok_or_else(|| lost("an earlier request failed"))?;
        let sent = asked.iter_mut().try_for_each(|peer| frame::write(peer.get_mut(), request));
        let ended = || Error::new(SqlState::CONNECTION_FAILURE, "it ended");
        let read = |peer| frame::read(&mut Patient(peer, self.interrupt))?.ok_or_else(ended);
        let answers = sent.and_then(|()| asked.iter_mut().map(read).collect());
        let answers = answers.map_err(|cause| (self.interrupt)().err().unwrap_or_else(|| lost(cause)))?;
        self.connections.replace(connections);
        Ok(answers)
    }

    fn ask_all<T: DeserializeOwned>(&self, request: &Request) -> Result<Vec<T>> {
        self.ask(0..self.parts.addresses.len(), request)
    }

    /// Visits the rows of all parts of the index at `place`, in the order of their keys. `own` is this process's part.
    pub fn scan(
        &self,
        (place, own): (usize, &ReadIndex),
        side: Side,
        range: &KeyRange,
        reverse: bool,
        visit: &mut Visit,
    ) -> Result<()> {
        let (depth, KeyRange { start, end }) = (self.depth.get(), range.clone());
        let mut pages: Vec<Page> = self.ask_all(&Request::Scan { depth, index: place, side, start, end, reverse })?;
        let mut pager = Pager::new(own.scan(side, self.time, range, reverse));
        pages.push(pager.next(own));
        let mut positions = vec![0; pages.len()];
        self.depth.set(depth + 1);
        let mut merge = || loop {
            let unread = (0..pages.len()).filter(|part| positions[*part] < pages[*part].rows.len());
            let key = |part: &usize| pages[*part].rows.get(positions[*part]).key;
            let Some(part) = (if reverse { unread.max_by_key(key) } else { unread.min_by_key(key) }) else {
                return Ok(());
            };
            let next = pages[part].rows.get(positions[part]);
            if visit(next.key, next.row, next.diff)? == ControlFlow::Break(()) {
                return Ok(());
            }
            positions[part] += 1;
            if positions[part] == pages[part].rows.len() && !pages[part].is_last {
                let is_own = part + 1 == pages.len();
                pages[part] = if is_own {
                    pager.next(own)
                } else {
                    self.ask(part..part + 1, &Request::More { depth })?.remove(0)
                };
                positions[part] = 0;
            }
        };
        let merged = merge();
        self.depth.set(depth);
        merged
    }
}

impl Drop for OpenParts<'_> {
    fn drop(&mut self) {
        let mut connections = self.connections.take();
        let closed = connections.iter_mut().try_for_each(|peer| frame::write(peer.get_mut(), &Request::Close));
        let mut idle = self.parts.idle.lock();
        if closed.is_ok() && !connections.is_empty() && idle.len() < MAX_IDLE_QUERIES {
            idle.push(connections);
        }
    }
}
