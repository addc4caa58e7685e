//! Following the slot. Commits fall only between upstream transactions: one each while the source keeps up, and many
//! at once while it does not.

use std::time::{Duration, Instant};

use freshet_value::{Error, Result};
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::frontend::CopyData;

use super::changes::{Changes, Overlap};
use super::client::{Client, READ_TIMEOUT, broken, unanswered};
use super::position::Lsn;
use super::repair::Repairer;
use super::{pgoutput, slot};
use crate::mirror::{GATHER, Hold, LogEnds, POLL_INTERVAL, PROBE_INTERVAL, announce};
use crate::{Output, PostgresSource};

/// The upstream hears from us at least this often, and is asked for a reply.
const STATUS_INTERVAL: Duration = Duration::from_secs(5);
/// It is given up after this much silence. It may be silent for long while it decodes a transaction.
const MAX_SILENCE: Duration = Duration::from_secs(600);
const LOG_PAGE_BYTES: u64 = 8192;

/// The SQLSTATEs of a slot that can never get past some place in the log: the publication did not exist there, a value
/// there has no form in UTF-8, or the log is gone.
const DEAD_ENDS: [&str; 5] = ["42704", "22021", "22P05", "55000", "58P01"];

pub struct Stream<'a> {
    client: Client<'a>,
    source: &'a PostgresSource,
    changes: Changes,
    repairer: Repairer<'a>,
    /// The position last stored, and when. No more is acknowledged, so a slot that is further on has lost changes.
    stored: (Instant, Lsn),
    tended_at: Instant,
    hold: Hold,
    heard_at: Instant,
    acknowledged: (Instant, Lsn),
    probe_due: Instant,
    log_ends: LogEnds<Lsn>,
}

impl<'a> Stream<'a> {
    pub fn new(client: Client<'a>, source: &'a PostgresSource, changes: Changes, repairer: Repairer<'a>) -> Self {
        let now = Instant::now();
        Self {
            client,
            source,
            stored: (now, changes.position.lsn),
            changes,
            repairer,
            tended_at: now,
            hold: Hold::default(),
            heard_at: now,
            acknowledged: (now, Lsn::default()),
            probe_due: now,
            log_ends: LogEnds::default(),
        }
    }

    /// Gives the reason why it ended. A slot that is of no more use is dropped, so that the next task copies every table.
    pub fn run(mut self, output: &mut Output) -> Error {
        let Err(error) = self.follow(output);
        let is_dead_end = self.client.refusal().is_some_and(|code| DEAD_ENDS.contains(&code));
        drop(self.client);
        if is_dead_end || self.changes.overlap == Overlap::Diverged {
            return slot::remove(&mut self.repairer.inspector.client, &self.source.slot).err().unwrap_or(error);
        }
        error
    }

    fn follow(&mut self, output: &mut Output) -> Result<std::convert::Infallible> {
        let (slot, from) = (&self.source.slot, self.changes.position.last.lsn);
        let names = escape_identifier(&self.source.publication).replace('\'', "''");
        let options = format!("proto_version '1', publication_names '{names}'");
        self.client.start(&format!("START_REPLICATION SLOT {slot} LOGICAL {from} ({options})"))?;
        while self.client.next()?.0 != b'W' {}
        loop {
            let is_drained = !self.client.has_message();
            if self.changes.transaction.is_none() && (is_drained || self.tended_at.elapsed() >= GATHER) {
                self.tend(output)?;
                self.tended_at = Instant::now();
            }
            if is_drained {
                output.tick()?;
                self.acknowledge()?;
                let is_waiting = self.hold.0.is_some() || self.repairer.is_copying();
                if self.client.fill(if is_waiting { POLL_INTERVAL } else { READ_TIMEOUT })? {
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

    /// All that happens between transactions.
    fn tend(&mut self, output: &mut Output) -> Result<()> {
        self.repairer.end_copy(&mut self.changes, output)?;
        self.probe(output)?;
        let is_checked = !self.hold.applies(&self.changes.tables) && self.repairer.check(&mut self.changes, output)?;
        if is_checked {
            self.changes.tables.iter_mut().zip(&mut output.writers).try_for_each(|(it, writer)| it.settle(writer))?;
        }
        self.repairer.begin_copy(&mut self.changes, output)?;
        announce(&mut self.changes.tables, output)?;
        if is_checked && !self.hold.applies(&self.changes.tables) {
            self.hold.0 = None;
            self.commit(output)?;
            return self.log_ends.tell_freshness(|end| has_reached(self.changes.position.lsn, *end), output);
        }
        self.hold.0.get_or_insert_with(Instant::now);
        Ok(())
    }

    fn probe(&mut self, output: &mut Output) -> Result<()> {
        let now = Instant::now();
        if now < self.probe_due {
            return Ok(());
        }
        self.probe_due = now + PROBE_INTERVAL;
        let probe = self.repairer.inspector.probe(None, &[])?;
        output.statistics.lag = Some(probe.log_end.0.saturating_sub(self.changes.position.lsn.0));
        self.log_ends.push(now, probe.log_end);
        self.repairer.inspect(probe, &mut self.changes, output)
    }

    /// A position that moved with nothing to write is stored now and then, so that the slot can advance, and when the
    /// upstream asks for a reply, as it does while it waits to shut down.
    fn commit(&mut self, output: &mut Output) -> Result<()> {
        let Changes { tables, position, owes_reply, .. } = &mut self.changes;
        tables.iter_mut().enumerate().try_for_each(|(place, it)| it.prepare_commit(place, position.lsn, output))?;
        let is_due = *owes_reply || self.stored.0.elapsed() >= STATUS_INTERVAL;
        if !output.is_empty() || (is_due && position.lsn > self.stored.1) {
            output.commit(position.to_string())?;
            self.stored = (Instant::now(), position.lsn);
        }
        Ok(())
    }

    fn acknowledge(&mut self) -> Result<()> {
        // Until then the slot must keep what would show another history.
        let durable = if self.changes.overlap == Overlap::Passed { self.stored.1 } else { Lsn::default() };
        let is_due = self.acknowledged.0.elapsed() >= STATUS_INTERVAL;
        if std::mem::take(&mut self.changes.owes_reply) || is_due || durable > self.acknowledged.1 {
            let update = pgoutput::status_update(durable, is_due);
            self.client.send(|out| CopyData::new(&update[..]).map(|message| message.write(out)))?;
            self.acknowledged = (Instant::now(), durable);
        }
        Ok(())
    }
}

/// A log that ends with a page may end in the middle of a record, which cannot be sent.
fn has_reached(Lsn(position): Lsn, Lsn(end): Lsn) -> bool {
    end <= position || (end.is_multiple_of(LOG_PAGE_BYTES) && end - position <= LOG_PAGE_BYTES)
}
