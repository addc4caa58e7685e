//! The log as rows in PostgreSQL. One database can hold the logs of many stores, each under its name.
//!
//! Every change is one statement, which takes effect only while the store's row has the writer's epoch. It can be
//! repeated, so a broken connection costs a retry and leaves no doubt.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use freshet_value::{Error, Id, Result, SqlState};
use parking_lot::Mutex;
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use super::connection::{Connection, Failure, Parameters};
use super::lease::{Lease, session_name, taken_over};
use super::{Document, Log, PostgresUrl, Sequence};
use crate::codec::damaged;

const TIMEOUT: Duration = Duration::from_secs(5);
/// A statement gets a second more for so many of its bytes.
const BYTES_PER_SECOND: usize = 1 << 20;
/// For statements whose result or work is large.
const LONG_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// The lock keeps two servers that start together from both creating it. Entries are not worth compressing.
const CREATE_SCHEMA: &str = "DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('freshet'));
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'freshet') THEN CREATE SCHEMA freshet; END IF;
    IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'freshet' AND tablename = 'stores') THEN
        CREATE TABLE freshet.stores (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE NOT NULL,
            token text NOT NULL DEFAULT gen_random_uuid(), epoch bigint NOT NULL DEFAULT 0);
        CREATE TABLE freshet.leases (store bigint PRIMARY KEY REFERENCES freshet.stores ON DELETE CASCADE,
            epoch bigint NOT NULL, beat bigint NOT NULL, length_ms bigint NOT NULL);
        CREATE TABLE freshet.log (store bigint REFERENCES freshet.stores ON DELETE CASCADE, sequence bigint,
            checksum bigint NOT NULL, entry bytea NOT NULL, PRIMARY KEY (store, sequence));
        CREATE TABLE freshet.documents (store bigint REFERENCES freshet.stores ON DELETE CASCADE, name text,
            version bigint[] NOT NULL, contents bytea NOT NULL, PRIMARY KEY (store, name));
        ALTER TABLE freshet.log ALTER entry SET STORAGE EXTERNAL;
    END IF;
END $$";
const HAS_SCHEMA: &str = "SELECT to_regclass('freshet.stores') IS NOT NULL";
const FIND: &str = "SELECT id, token FROM freshet.stores WHERE name = $1";
const CREATE: &str = "WITH new AS (INSERT INTO freshet.stores (name) VALUES ($1) ON CONFLICT DO NOTHING RETURNING id)
    INSERT INTO freshet.leases SELECT id, 0, 0, 0 FROM new";
const ENTRIES: &str = "SELECT sequence, checksum, entry FROM freshet.log WHERE store = $1 ORDER BY sequence";
const READ: &str = "SELECT contents FROM freshet.documents WHERE store = $1 AND name = $2";
const NAMES: &str = "SELECT name FROM freshet.documents WHERE store = $1";

/// A change to the store `$1` in the epoch `$2`. It gives a row unless that epoch is over.
macro_rules! fenced {
    ($change:literal) => {
        concat!(
            "WITH ours AS (SELECT id FROM freshet.stores WHERE id = $1 AND epoch = $2 FOR SHARE), change AS (",
            $change,
            ") SELECT FROM ours"
        )
    };
}

const APPEND: &str = fenced!("INSERT INTO freshet.log SELECT id, $3, $4, $5 FROM ours ON CONFLICT DO NOTHING");
const TRUNCATE: &str = fenced!("DELETE FROM freshet.log USING ours WHERE store = id AND sequence <= $3");
/// The version keeps a try that was given up for lost from overwriting a later write.
const WRITE: &str = fenced!(
    "INSERT INTO freshet.documents AS old SELECT id, $3, $4, $5 FROM ours ON CONFLICT (store, name)
     DO UPDATE SET version = excluded.version, contents = excluded.contents WHERE old.version < excluded.version"
);
const REMOVE: &str = fenced!("DELETE FROM freshet.documents USING ours WHERE store = id AND name = $3");

pub(crate) struct PostgresLog {
    url: PostgresUrl,
    store: i64,
    /// Random, and also in the store's bucket: it shows that the two belong together.
    pub(crate) token: String,
    /// Absent for a reader.
    lease: Option<Arc<Lease>>,
    /// With the next sequence number. A checkpoint has the other connection, so that no commit waits for it.
    appends: Mutex<(Connection, Sequence)>,
    others: Mutex<Connection>,
    versions: AtomicI64,
}

fn column<'a, T: FromSql<'a>>(row: &'a Row, place: usize) -> Result<T> {
    Ok(row.try_get(place).map_err(Failure::from)?)
}

impl PostgresLog {
    /// A reader of the log called `name`, if there is one. With `may_create` there is.
    pub(crate) fn find(url: &PostgresUrl, name: &str, may_create: bool) -> Result<Option<Self>> {
        let mut connection = Connection::new(url, "freshet");
        if may_create {
            connection.query(CREATE_SCHEMA, &[], LONG_TIMEOUT)?;
            connection.query(CREATE, &[&name], LONG_TIMEOUT)?;
        } else if !column::<bool>(&connection.query(HAS_SCHEMA, &[], LONG_TIMEOUT)?[0], 0)? {
            return Ok(None);
        }
        let Some(row) = connection.query(FIND, &[&name], LONG_TIMEOUT)?.pop() else { return Ok(None) };
        Ok(Some(Self {
            url: url.clone(),
            store: column(&row, 0)?,
            token: column(&row, 1)?,
            lease: None,
            appends: Mutex::new((Connection::new(url, "freshet"), Sequence::default())),
            others: Mutex::new(connection),
            versions: AtomicI64::new(0),
        }))
    }

    /// Becomes the writer, once no other is.
    pub(crate) fn take_over(&mut self, lease_length: Duration) -> Result<()> {
        let epoch = self.lease.insert(Lease::acquire(&self.url, self.store, lease_length)?).epoch;
        let connect = || Connection::new(&self.url, &session_name(self.store, epoch));
        (self.appends.get_mut().0, *self.others.get_mut()) = (connect(), connect());
        Ok(())
    }

    fn lease(&self) -> Result<&Lease> {
        self.lease.as_deref().ok_or_else(|| Error::internal("a reader of the log tried to change it"))
    }

    /// The writer tries until it has an answer, or has lost its lease.
    fn query(
        &self,
        connection: &mut Connection,
        sql: &'static str,
        values: Parameters,
        limit: Duration,
    ) -> Result<Vec<Row>> {
        let (began, mut is_in_doubt) = (Instant::now(), false);
        loop {
            let error = match connection.query(sql, values, limit) {
                Ok(rows) => return Ok(rows),
                Err(Failure::Refused(error)) if !is_in_doubt => return Err(error),
                Err(failure) => Error::from(failure),
            };
            let Some(lease) = &self.lease else { return Err(error) };
            if began.elapsed() > LONG_TIMEOUT + limit {
                // Only a recovery can settle the doubt.
                lease.finish(Some(error.clone()));
            }
            lease.check_open().map_err(in_doubt)?;
            if !std::mem::replace(&mut is_in_doubt, true) {
                tracing::warn!("trying again: {error}");
            }
            std::thread::sleep(RETRY_DELAY);
        }
    }

    /// Runs a [`fenced`] statement, whose further parameters are `values`.
    fn change(
        &self,
        connection: &mut Connection,
        sql: &'static str,
        values: Parameters,
        limit: Duration,
    ) -> Result<()> {
        let lease = self.lease()?;
        lease.check_open()?;
        let own: Parameters = &[&self.store, &lease.epoch];
        if self.query(connection, sql, &[own, values].concat(), limit)?.is_empty() {
            lease.finish(Some(taken_over()));
            // An earlier try may have come before the takeover.
            return Err(in_doubt(taken_over()));
        }
        Ok(())
    }
}

fn in_doubt(mut error: Error) -> Error {
    error.code = SqlState::TRANSACTION_RESOLUTION_UNKNOWN;
    error.with_detail("The commit may or may not have taken effect.")
}

fn timeout_for(bytes: &[u8]) -> Duration {
    TIMEOUT + Duration::from_secs((bytes.len() / BYTES_PER_SECOND) as u64)
}

const SECRET_PREFIX: &str = "secret ";

fn name_of(document: Document) -> String {
    match document {
        Document::Manifest => "manifest".into(),
        Document::Secret(id) => format!("{SECRET_PREFIX}{id}"),
    }
}

impl Log for PostgresLog {
    fn entries(&self) -> Result<Vec<(Sequence, Vec<u8>)>> {
        let checked = |row: Row| {
            let (sequence, checksum, entry): (i64, i64, Vec<u8>) =
                (column(&row, 0)?, column(&row, 1)?, column(&row, 2)?);
            if checksum != i64::from(crc32fast::hash(&entry)) {
                return Err(damaged(self.address(None), format_args!("entry {sequence} fails its checksum")));
            }
            Ok((Sequence(sequence.cast_unsigned()), entry))
        };
        self.query(&mut self.others.lock(), ENTRIES, &[&self.store], LONG_TIMEOUT)?.into_iter().map(checked).collect()
    }

    fn resume(&self, last: Sequence) -> Result<()> {
        self.appends.lock().1 = last.next();
        Ok(())
    }

    fn append(&self, entry: &[u8]) -> Result<Sequence> {
        let (connection, next) = &mut *self.appends.lock();
        let values: Parameters = &[&next.0.cast_signed(), &i64::from(crc32fast::hash(entry)), &entry];
        self.change(connection, APPEND, values, timeout_for(entry))?;
        Ok(std::mem::replace(next, next.next()))
    }

    fn truncate(&self, through: Sequence) -> Result<()> {
        self.change(&mut self.others.lock(), TRUNCATE, &[&through.0.cast_signed()], LONG_TIMEOUT)
    }

    fn read(&self, document: Document) -> Result<Option<Vec<u8>>> {
        let rows = self.query(&mut self.others.lock(), READ, &[&self.store, &name_of(document)], LONG_TIMEOUT)?;
        rows.first().map(|row| column(row, 0)).transpose()
    }

    fn write(&self, document: Document, contents: Option<&[u8]>) -> Result<()> {
        let (connection, name) = (&mut *self.others.lock(), name_of(document));
        let Some(contents) = contents else { return self.change(connection, REMOVE, &[&name], TIMEOUT) };
        let version = vec![self.lease()?.epoch, self.versions.fetch_add(1, Ordering::Relaxed)];
        self.change(connection, WRITE, &[&name, &version, &contents], timeout_for(contents))
    }

    fn secrets(&self) -> Result<Vec<Id>> {
        let rows = self.query(&mut self.others.lock(), NAMES, &[&self.store], TIMEOUT)?;
        let names = rows.iter().map(|row| column(row, 0)).collect::<Result<Vec<&str>>>()?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(SECRET_PREFIX)?.parse().ok()).collect())
    }

    fn address(&self, document: Option<Document>) -> String {
        let store = self.store;
        document.map_or(format!("freshet.log of store {store}"), |it| format!("{} of store {store}", name_of(it)))
    }

    fn confirm_writer(&self) -> Result<()> {
        self.lease()?.confirm()
    }

    fn await_takeover(&self) -> Option<Error> {
        self.lease.as_ref()?.await_end()
    }

    fn release(&self) {
        self.lease.iter().for_each(|lease| lease.release(&mut self.others.lock()));
    }
}

impl Drop for PostgresLog {
    fn drop(&mut self) {
        self.release();
    }
}
