//! Who the one writer of a shared log is.
//!
//! The writer counts a *beat* in the database several times a lease. Each one promises it a lease's length, from when
//! it was sent. A rival takes over only a beat that it has seen unchanged for longer than that, and begins a new
//! *epoch*. Each measures on its own clock, so clocks must only run at about the same rate. Writes need not even that:
//! each names its epoch, and the database refuses an old one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use freshet_value::{Error, Result, SqlState};
use parking_lot::{Condvar, Mutex};
use rustix::time::{ClockId, clock_gettime};

use super::PostgresUrl;
use super::connection::{Connection, Failure};

const BEATS_PER_LEASE: u32 = 6;
const LOOKS_PER_LEASE: u32 = 30;
/// A writer that has had no lease for this many gives up, so that it lets go of its sources and its replicas.
const LEASES_BEFORE_GIVING_UP: u32 = 10;
const TIMEOUT: Duration = Duration::from_secs(5);

const LOOK: &str = "SELECT epoch, beat, length_ms FROM freshet.leases WHERE store = $1";
/// A writer that was cut off in the middle of a statement would keep its locks until its connection timed out.
const DISCONNECT: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = $1 AND usename = current_user AND datname = current_database()";
/// Waits for the old writer's statements under way, since each has locked the store's row.
const TAKE_OVER: &str = "WITH won AS (
        UPDATE freshet.leases SET epoch = epoch + 1, beat = beat + 1, length_ms = $3
        WHERE store = $1 AND beat = $2 RETURNING epoch
    ) UPDATE freshet.stores SET epoch = won.epoch FROM won WHERE id = $1 RETURNING won.epoch";
const BEAT: &str = "UPDATE freshet.leases SET beat = beat + 1 WHERE store = $1 AND epoch = $2 RETURNING beat";
const RELEASE: &str = "UPDATE freshet.leases SET beat = beat + 1, length_ms = 0 WHERE store = $1 AND epoch = $2";

pub(super) struct Lease {
    pub(super) epoch: i64,
    store: i64,
    length: Duration,
    /// In nanoseconds of [`now`]. Zero once it has ended.
    valid_until: AtomicU64,
    /// Once it has ended: why, unless it was released.
    end: Mutex<Option<Option<Error>>>,
    changed: Condvar,
}

/// Unlike `Instant`, it counts the time for which the machine was suspended.
fn now() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Boottime)).map_or(u64::MAX, nanoseconds)
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}

pub(super) fn session_name(store: i64, epoch: i64) -> String {
    format!("freshet store {store} epoch {epoch}")
}

pub(super) fn taken_over() -> Error {
    Error::new(SqlState::ADMIN_SHUTDOWN, "another server has taken over the store").with_hint("Connect to that one.")
}

impl Lease {
    /// Waits for as long as another writer keeps its lease, and then keeps this one until it is released or lost.
    pub(super) fn acquire(url: &PostgresUrl, store: i64, length: Duration) -> Result<Arc<Self>> {
        let mut connection = Connection::new(url, "freshet standby");
        let (mut watched, mut is_announced) = (None, false);
        let (epoch, sent) = loop {
            match attempt(&mut connection, store, length, &mut watched) {
                Ok(Some(won)) => break won,
                Ok(None) if !std::mem::replace(&mut is_announced, true) => {
                    tracing::info!("standing by: another server has the store, or had it a moment ago");
                }
                Ok(None) => {}
                Err(Failure::Refused(error)) => return Err(error),
                Err(Failure::Unanswered(error)) => {
                    tracing::warn!("standing by: {error}");
                    thread::sleep(length / BEATS_PER_LEASE);
                }
            }
            thread::sleep(length / LOOKS_PER_LEASE);
        };
        let valid_until = AtomicU64::new(sent + nanoseconds(length));
        let lease =
            Arc::new(Self { epoch, store, length, valid_until, end: Mutex::new(None), changed: Condvar::new() });
        let (kept, connection) = (lease.clone(), Connection::new(url, &session_name(store, epoch)));
        thread::Builder::new().name("store-lease".into()).spawn(move || kept.keep(connection))?;
        Ok(lease)
    }

    fn keep(&self, mut connection: Connection) {
        let (mut renewed, mut limit) = (Instant::now(), self.length / 2);
        loop {
            let mut end = self.end.lock();
            self.changed.wait_while_for(&mut end, |end| end.is_none(), self.length / BEATS_PER_LEASE);
            if end.is_some() {
                return;
            }
            drop(end);
            let sent = now();
            match connection.query(BEAT, &[&self.store, &self.epoch], limit).map_err(Error::from) {
                Ok(rows) if rows.is_empty() => return self.finish(Some(taken_over())),
                Ok(_) => {
                    (renewed, limit) = (Instant::now(), self.length / 2);
                    let end = self.end.lock();
                    if end.is_none() {
                        self.valid_until.store(sent + nanoseconds(self.length), Ordering::SeqCst);
                        self.changed.notify_all();
                    }
                }
                Err(error) if renewed.elapsed() > self.length * LEASES_BEFORE_GIVING_UP => {
                    let message = format!("the server has given up the store, because {error}");
                    return self.finish(Some(Error::new(SqlState::ADMIN_SHUTDOWN, message)));
                }
                Err(error) => {
                    // Finding the database among several hosts takes longer than a beat.
                    limit = TIMEOUT;
                    tracing::warn!("the lease on the store was not renewed: {error}");
                }
            }
        }
    }

    pub(super) fn finish(&self, reason: Option<Error>) {
        let mut end = self.end.lock();
        self.valid_until.store(0, Ordering::SeqCst);
        end.get_or_insert(reason);
        self.changed.notify_all();
    }

    /// Fails once it has ended for good.
    pub(super) fn check_open(&self) -> Result<()> {
        self.end.lock().clone().map_or(Ok(()), |reason| Err(reason.unwrap_or_else(taken_over)))
    }

    /// Waits a little for a renewal that is late.
    pub(super) fn confirm(&self) -> Result<()> {
        let called = now();
        let is_valid = || called < self.valid_until.load(Ordering::SeqCst);
        if is_valid() {
            return Ok(());
        }
        self.changed.wait_while_for(&mut self.end.lock(), |end| end.is_none() && !is_valid(), self.length);
        self.check_open()?;
        is_valid().then_some(()).ok_or_else(|| {
            let message = "the server cannot reach its metadata database, so another may have taken over";
            Error::new(SqlState::CANNOT_CONNECT_NOW, message).with_hint("Connect to the other, or try again later.")
        })
    }

    pub(super) fn await_end(&self) -> Option<Error> {
        let mut end = self.end.lock();
        self.changed.wait_while(&mut end, |end| end.is_none());
        end.clone().flatten()
    }

    pub(super) fn release(&self, connection: &mut Connection) {
        if self.check_open().is_ok() {
            self.finish(None);
            if let Err(failure) = connection.query(RELEASE, &[&self.store, &self.epoch], self.length) {
                tracing::warn!("the next server has to wait for the lease to run out: {}", Error::from(failure));
            }
        }
    }
}

/// Takes over if the beat has been still for long enough, and gives the new epoch and when it was asked for.
/// `watched` is the last beat seen, and when it was first seen.
fn attempt(
    connection: &mut Connection,
    store: i64,
    length: Duration,
    watched: &mut Option<(i64, Instant)>,
) -> Result<Option<(i64, u64)>, Failure> {
    let rows = connection.query(LOOK, &[&store], TIMEOUT)?;
    let row = rows.first().ok_or_else(|| Failure::Refused(Error::internal("the store's lease has been deleted")))?;
    let [epoch, beat, theirs_ms]: [i64; 3] = [row.try_get(0)?, row.try_get(1)?, row.try_get(2)?];
    let (_, since) = *watched.insert(watched.filter(|(seen, _)| *seen == beat).unwrap_or((beat, Instant::now())));
    // The tenth is for clocks that run at different rates.
    if since.elapsed() < Duration::from_millis(theirs_ms.unsigned_abs()).mul_f64(1.1) {
        return Ok(None);
    }
    connection.query(DISCONNECT, &[&session_name(store, epoch)], TIMEOUT)?;
    let sent = now();
    let won = connection.query(TAKE_OVER, &[&store, &beat, &(length.as_millis() as i64)], TIMEOUT)?;
    Ok(won.first().map(|row| row.try_get(0)).transpose()?.map(|epoch| (epoch, sent)))
}
