//! Following the slot. Commits fall only between upstream transactions: one each while the source keeps up, and many
//! at once while it does not.

use std::time::{Duration, Instant};

use freshet_value::Result;
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::frontend::CopyData;

use super::changes::Changes;
use super::client::{Client, broken, unanswered};
use super::connect::Mode;
use super::pgoutput;
use super::publication::{self, Published};
use super::rows::{Table, Trouble};
use super::{Lsn, Position, briefly};
use crate::{Connection, Output, PostgresSource};

/// While more is waiting to be read, transactions gather for this long before a commit.
const GATHER: Duration = Duration::from_millis(50);
/// The upstream hears from us at least this often, and is asked for a reply.
const STATUS_INTERVAL: Duration = Duration::from_secs(5);
/// It is given up after this much silence. It may be silent for long while it decodes a transaction.
const MAX_SILENCE: Duration = Duration::from_secs(600);
/// At the start, and while its log grows, its catalog is looked at this often, for what the stream does not tell.
const INSPECTION_INTERVAL: Duration = Duration::from_secs(5);

pub struct Stream<'a> {
    client: Client<'a>,
    source: &'a PostgresSource,
    connection: &'a Connection,
    changes: Changes<'a>,
    /// Nothing is committed before the stream is here, where the snapshots that wait in the output stand.
    visible_from: Lsn,
    /// The position last stored, and when. No more is acknowledged, so a slot that is further on has lost changes.
    stored: (Instant, Lsn),
    committed_at: Instant,
    heard_at: Instant,
    acknowledged: (Instant, Lsn),
    inspected: Option<(Instant, Lsn)>,
}

impl<'a> Stream<'a> {
    pub fn start(
        mut client: Client<'a>,
        source: &'a PostgresSource,
        connection: &'a Connection,
        tables: Vec<Table<'a>>,
        position: Position,
        visible_from: Lsn,
    ) -> Result<Self> {
        let (slot, durable, now) = (&source.slot, position.lsn, Instant::now());
        let names = escape_identifier(&source.publication).replace('\'', "''");
        let options = format!("proto_version '1', publication_names '{names}'");
        client.start(&format!("START_REPLICATION SLOT {slot} LOGICAL {durable} ({options})"))?;
        while client.next()?.0 != b'W' {}
        Ok(Self {
            client,
            source,
            connection,
            changes: Changes::new(tables, position),
            visible_from,
            stored: (now, durable),
            committed_at: now,
            heard_at: now,
            acknowledged: (now, Lsn::default()),
            inspected: None,
        })
    }

    pub fn follow(mut self, output: &mut Output) -> Result<()> {
        loop {
            let is_drained = !self.client.has_message();
            if self.changes.transaction.is_none() && (is_drained || self.committed_at.elapsed() >= GATHER) {
                self.inspect(output)?;
                self.commit(output)?;
            }
            if is_drained {
                output.tick()?;
                self.acknowledge()?;
                if self.client.fill()? {
                    self.heard_at = Instant::now();
                } else if self.heard_at.elapsed() > MAX_SILENCE {
                    return Err(unanswered());
                }
                continue;
            }
            match self.client.next()? {
                (b'd', body) => self.changes.take(body, output)?,
                (b'c' | b'C', _) => return Err(broken("it ended the stream")),
                _ => {}
            }
        }
    }

    /// A position that moved with nothing to write is stored now and then, so that the slot can advance, and when the
    /// upstream asks for a reply, as it does while it waits to shut down.
    fn commit(&mut self, output: &mut Output) -> Result<()> {
        let position = &self.changes.position;
        let is_due = self.changes.owes_reply || self.stored.0.elapsed() >= STATUS_INTERVAL;
        if position.lsn >= self.visible_from && (!output.is_empty() || (is_due && position.lsn > self.stored.1)) {
            output.commit(position.to_string())?;
            self.stored = (Instant::now(), position.lsn);
        }
        self.committed_at = Instant::now();
        Ok(())
    }

    fn acknowledge(&mut self) -> Result<()> {
        let is_due = self.acknowledged.0.elapsed() >= STATUS_INTERVAL;
        if std::mem::take(&mut self.changes.owes_reply) || is_due || self.stored.1 > self.acknowledged.1 {
            let update = pgoutput::status_update(self.stored.1, is_due);
            self.client.send(|out| CopyData::new(&update[..]).map(|message| message.write(out)))?;
            self.acknowledged = (Instant::now(), self.stored.1);
        }
        Ok(())
    }

    /// Measures the lag, and stops the tables that were dropped, unpublished or changed with no row to show it.
    fn inspect(&mut self, output: &mut Output) -> Result<()> {
        let reached = self.changes.position.lsn;
        if self.inspected.is_some_and(|(at, place)| at.elapsed() < INSPECTION_INTERVAL || place == reached) {
            return Ok(());
        }
        let (end, published) = briefly(self.connection, Mode::Queries, |client| {
            let [end] = client.row(LOG_END)?;
            Ok((end.parse::<Lsn>()?, publication::tables(client, &self.source.publication)?))
        })?;
        output.statistics.lag = Some(end.0.saturating_sub(reached.0));
        for (place, table) in self.changes.tables.iter_mut().enumerate().filter(|(_, table)| !table.has_failed) {
            let found = Published::find(&published, table.upstream, table.layout);
            table.settle(found.map(drop).map_err(Trouble::Table), place, output)?;
        }
        self.inspected = Some((Instant::now(), reached));
        Ok(())
    }
}

const LOG_END: &str =
    "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END";
