//! Copying tables, all as of one place in the upstream's log, on a thread and connections of their own.
//!
//! A temporary slot gives a snapshot, and says at which place it stands. What comes back for each table is its
//! difference from the rows that are stored here.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};

use freshet_store::{BlobStore, Run, Snapshot, Sorter};
use freshet_value::{Error, KeyRange, Result, SqlState, TimeZone, Timestamp, Type, row, text};
use postgres_protocol::escape::escape_identifier;

use super::catalog::{self, Definition};
use super::client::Client;
use super::connect::{Mode, Settings};
use super::mapping::Mapping;
use super::position::Lsn;
use super::rows::Lines;
use super::{inspector, slot};
use crate::{Connection, PostgresSource, Statistics};

const LOCK_NOT_AVAILABLE: &str = "55P03";
/// How the SQLSTATE of an error in a value begins.
const DATA_EXCEPTION: &str = "22";
/// Beyond this much, even small tables wait for their commit in blobs.
const MEMORY_BYTES: usize = 16 << 20;

pub struct Request {
    /// The definition of `rows`.
    pub stored: Mapping,
    pub rows: Snapshot,
    /// The upstream table whose changes are being set aside meanwhile.
    pub oid: u32,
}

pub enum Outcome {
    Copied {
        mapping: Box<Mapping>,
        difference: Vec<Run>,
    },
    /// The table was locked, or its definition changed.
    Interrupted,
    /// It has a row that cannot be taken.
    Unreadable(Error),
    Refused(Error),
}

pub struct Copies {
    /// They have the transactions that commit before this.
    pub place: Lsn,
    /// One for each request.
    pub outcomes: Vec<Outcome>,
}

/// Dropping it ends the thread.
pub struct Copier {
    thread: Option<JoinHandle<Result<Copies>>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    is_cancelled: AtomicBool,
    /// Since they were last counted.
    rows: AtomicU64,
    bytes: AtomicU64,
}

impl Copier {
    pub fn start(source: &PostgresSource, to: &Connection, blobs: &BlobStore, requests: Vec<Request>) -> Result<Self> {
        let shared = Arc::new(Shared::default());
        let job = Job { source: source.clone(), connection: to.clone(), blobs: blobs.clone(), shared: shared.clone() };
        let thread = thread::Builder::new().name("source-copy".into()).spawn(move || job.run(&requests))?;
        Ok(Self { thread: Some(thread), shared })
    }

    /// Counts what has been read, and gives the result once there is one.
    pub fn poll(&mut self, statistics: &mut Statistics) -> Option<Result<Copies>> {
        let finished = self.thread.take_if(|thread| thread.is_finished());
        let rows = self.shared.rows.swap(0, Relaxed);
        statistics.messages += rows;
        statistics.snapshot_read += rows;
        statistics.bytes += self.shared.bytes.swap(0, Relaxed);
        Some(finished?.join().unwrap_or_else(|_| Err(Error::internal("the thread of a copy panicked"))))
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        self.shared.is_cancelled.store(true, Relaxed);
        drop(self.thread.take().map(JoinHandle::join));
    }
}

struct Job {
    source: PostgresSource,
    connection: Connection,
    blobs: BlobStore,
    shared: Arc<Shared>,
}

impl Job {
    fn check(&self) -> Result<()> {
        let cancelled = || Error::new(SqlState::QUERY_CANCELED, "the copy was stopped");
        if self.shared.is_cancelled.load(Relaxed) { Err(cancelled()) } else { Ok(()) }
    }

    fn run(&self, requests: &[Request]) -> Result<Copies> {
        let (check, settings) = (|| self.check(), Settings::read(&self.connection.options)?);
        let (slot, publication) = (slot::for_copies(&self.source.slot), &self.source.publication);
        // One sees the snapshot, and the other the present.
        let (mut then, mut now) =
            (settings.connect(Mode::Replication, &check)?, settings.connect(Mode::Queries, &check)?);
        [&mut then, &mut now].into_iter().try_for_each(catalog::prepare)?;
        slot::evict(&mut now, &slot)?;
        then.execute("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
        let place = slot::create(&mut then, &slot, "TEMPORARY LOGICAL pgoutput USE_SNAPSHOT")?;
        let names = Vec::from_iter(requests.iter().map(|request| request.stored.name()));
        let survey = catalog::survey(&mut then, publication, &names)?;
        then.execute("SET LOCAL lock_timeout = 1; SAVEPOINT unlocked")?;
        // A filter may pass no row for long.
        then.patience = None;

        let (mut outcomes, mut memory) = (Vec::new(), 0);
        for (request, found) in requests.iter().zip(&survey.tables) {
            let found = found.as_ref().filter(|found| found.oid == request.oid);
            let Ok(mapping) = request.stored.follow(found, &survey.types, publication) else {
                outcomes.push(Outcome::Interrupted);
                continue;
            };
            let rows = self.read(&mut then, &mapping)?;
            let is_unchanged = self.is_unchanged(&mut now, &request.stored, &mapping)?;
            // The upstream's own migrations must not wait for the tables that follow.
            then.execute("ROLLBACK TO unlocked")?;
            outcomes.push(match (is_unchanged, rows) {
                (false, _) => Outcome::Interrupted,
                (_, Err(outcome)) => outcome,
                (true, Ok(rows)) => {
                    let difference = request.rows.difference(&self.blobs, rows, &check)?;
                    Outcome::Copied { mapping: mapping.into(), difference: self.bounded(difference, &mut memory)? }
                }
            });
        }
        Ok(Copies { place, outcomes })
    }

    fn read(&self, client: &mut Client, table: &Mapping) -> Result<Result<Snapshot, Outcome>> {
        let refused = match self.receive(client, table) {
            Ok(Ok(rows)) => {
                return Ok(self.find_duplicate(&rows, table)?.map(Outcome::Unreadable).map_or(Ok(rows), Err));
            }
            Ok(Err(error)) => return Ok(Err(Outcome::Unreadable(error))),
            Err(error) => error,
        };
        let code = client.recover(&refused)?;
        let mut error = refused;
        error.message = format!("upstream table {} cannot be copied: {}", table.quoted(), error.message);
        Ok(Err(match &*code {
            LOCK_NOT_AVAILABLE => Outcome::Interrupted,
            _ if code.starts_with(DATA_EXCEPTION) => Outcome::Unreadable(error),
            _ => Outcome::Refused(error),
        }))
    }

    /// The inner error is of a value.
    fn receive(&self, client: &mut Client, table: &Mapping) -> Result<Result<Snapshot>> {
        let columns = Vec::from_iter(table.details.columns.iter().map(|it| escape_identifier(&it.name))).join(", ");
        // Tables that inherit from it are published by themselves; partitions are not.
        let only = if table.is_partitioned() { "" } else { "ONLY" };
        let [filter] = match table.details.definition.as_ref().and_then(Definition::filter) {
            Some(oid) => {
                client.row(&format!("SELECT pg_get_expr(prqual, prrelid) FROM pg_publication_rel WHERE oid = {oid}"))?
            }
            None => ["true".into()],
        };
        client.start(&format!("COPY (SELECT {columns} FROM {only} {} WHERE {filter}) TO STDOUT", table.quoted()))?;
        let (mut lines, mut sorter, mut bad_value) = (Lines::default(), Sorter::new(&self.blobs), None);
        loop {
            match client.next()? {
                // After a bad value the rest is still received, so that the connection can go on to the next table.
                (b'd', line) if bad_value.is_none() => {
                    self.shared.rows.fetch_add(1, Relaxed);
                    self.shared.bytes.fetch_add(line.len() as u64, Relaxed);
                    match lines.read(line, table) {
                        Ok((key, row)) => sorter.push(key, row, 1)?,
                        Err(error) => bad_value = Some(error),
                    }
                }
                (b'Z', _) => return Ok(bad_value.map_or(Ok(Snapshot { runs: sorter.finish()? }), Err)),
                _ => {}
            }
        }
    }

    /// A damaged index lets a key in twice, and so does one whose equality is finer than its type's.
    fn find_duplicate(&self, rows: &Snapshot, table: &Mapping) -> Result<Option<Error>> {
        let found = if table.layout.key.is_empty() { None } else { rows.find_anomaly(&self.blobs, true)? };
        Ok(found.map(|(_, packed)| {
            let datums = Vec::from_iter(row::iter(&packed));
            let value =
                |place: &usize| text::to_string(datums[*place], &table.layout.columns[*place].ty, &TimeZone::UTC);
            let key = Vec::from_iter(table.layout.key.iter().map(value)).join(", ");
            let hint = match table.layout.key.iter().any(|place| table.layout.columns[*place].ty == Type::Citext) {
                true => {
                    "Here citext ignores the case of every letter, which the upstream's locale may not. Change one of \
                     the rows there, or drop the table here and add it again with the column in TEXT COLUMNS."
                }
                false => "Delete or change one of the rows there.",
            };
            Error::new(SqlState::UNIQUE_VIOLATION, format!("upstream table {} has a key twice", table.quoted()))
                .with_detail(format!("The key is ({key})."))
                .with_hint(hint)
        }))
    }

    /// Whether the table is still as in the snapshot, but for empty partitions. COPY takes the rows that the snapshot
    /// sees, but from the table, the partitions and the files of the present.
    fn is_unchanged(&self, client: &mut Client, stored: &Mapping, copied: &Mapping) -> Result<bool> {
        let survey = catalog::survey(client, &self.source.publication, &[stored.name()])?;
        let file = |table: &Mapping| table.details.definition.as_ref().map(|it| it.file);
        let now = stored.follow(survey.tables[0].as_ref(), &survey.types, &self.source.publication);
        let Some(now) = now.ok().filter(|now| file(now) == file(copied)) else { return Ok(false) };
        Ok(inspector::find_gap(client, copied, &now)?.is_ok())
    }

    /// `memory` is what the earlier tables' runs take.
    fn bounded(&self, runs: Vec<Run>, memory: &mut usize) -> Result<Vec<Run>> {
        let bytes: usize = runs.iter().map(Run::memory_bytes).sum();
        if *memory + bytes <= MEMORY_BYTES {
            *memory += bytes;
            return Ok(runs);
        }
        let mut rows = Snapshot { runs }.read_at(&self.blobs, Timestamp::MAX, &KeyRange::all())?;
        let mut sorter = Sorter::new(&self.blobs);
        while let Some((key, row, diff)) = rows.next()? {
            sorter.push(key, row, diff)?;
        }
        sorter.keep_below(0)?;
        sorter.finish()
    }
}
