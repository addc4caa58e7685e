//! Following the log. Commits fall only between upstream transactions: one each while the source keeps up, and many
//! at once while it does not.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use freshet_value::{Error, Result};

use super::changes::Changes;
use super::client::{LOG_IS_LOST, Log, TICK, broken};
use super::gtid::GtidSet;
use super::position::{PURGED, Position, RESTORED};
use super::repair::Repairer;
use super::server;
use crate::Output;
use crate::mirror::{GATHER, Hold, LogEnds, POLL_INTERVAL, PROBE_INTERVAL, announce};

/// A position that moved with nothing to write is stored this often, so that it stays within what the log keeps.
const POSITION_INTERVAL: Duration = Duration::from_secs(5);
/// The upstream is given up after this much silence, though it was asked for heartbeats.
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub struct Stream<'a> {
    log: Log<'a>,
    changes: Changes,
    repairer: Repairer<'a>,
    /// The transactions last stored, and when.
    stored: (Instant, GtidSet),
    hold: Hold,
    probe_due: Instant,
    /// What the upstream had committed at the last probe.
    executed: GtidSet,
    log_ends: LogEnds<GtidSet>,
}

impl<'a> Stream<'a> {
    pub fn new(log: Log<'a>, changes: Changes, repairer: Repairer<'a>) -> Self {
        let (now, (hold, executed, log_ends)) = (Instant::now(), Default::default());
        Self {
            log,
            stored: (now, changes.position.taken.clone()),
            changes,
            repairer,
            hold,
            probe_due: now,
            executed,
            log_ends,
        }
    }

    /// Gives the reason why it ended. If the log is of no more use, the next task starts from its end.
    pub fn run(mut self, output: &mut Output) -> Error {
        let Err(error) = self.follow(output);
        if error.code != LOG_IS_LOST {
            return error;
        }
        self.changes.router.leave_stream(&error.message, output);
        let position = Position { gap: Some(error.message.clone()), ..self.changes.durable_position() };
        let stored =
            announce(&mut self.changes.router.tables, output).and_then(|()| output.commit(position.to_text()?));
        stored.err().unwrap_or(error)
    }

    fn follow(&mut self, output: &mut Output) -> Result<Infallible> {
        self.tend(output)?;
        let (mut tended_at, mut silence) = (Instant::now(), Duration::ZERO);
        loop {
            let mut event = self.log.next(Duration::ZERO)?;
            if event.is_none() || tended_at.elapsed() >= GATHER {
                output.tick()?;
                if self.changes.is_between_transactions() {
                    self.tend(output)?;
                    tended_at = Instant::now();
                }
            }
            if event.is_none() {
                let wait = if self.hold.0.is_some() || self.repairer.is_copying() { POLL_INTERVAL } else { TICK };
                (event, silence) = (self.log.next(wait)?, silence + wait);
            }
            match event {
                Some(event) => {
                    self.changes.take(&event, output)?;
                    silence = Duration::ZERO;
                }
                None if silence > MAX_SILENCE => return Err(broken("it does not answer")),
                None => {}
            }
        }
    }

    /// All that happens between transactions.
    fn tend(&mut self, output: &mut Output) -> Result<()> {
        self.probe(output)?;
        if self.changes.awaited.is_some() {
            // Nothing may be committed yet, but the server may take long to find its place in the log.
            return self.repairer.begin_copy(&mut self.changes, output);
        }
        self.repairer.end_copy(&mut self.changes, output)?;
        let tables = &mut self.changes.router.tables;
        self.repairer.inspect(tables, output)?;
        let mut is_held = self.hold.applies(tables);
        if !is_held {
            tables.iter_mut().zip(&mut output.writers).try_for_each(|(table, writer)| table.settle(writer))?;
            is_held = self.hold.applies(tables);
        }
        self.repairer.begin_copy(&mut self.changes, output)?;
        announce(&mut self.changes.router.tables, output)?;
        if is_held {
            self.hold.0.get_or_insert_with(Instant::now);
            return Ok(());
        }
        self.hold.0 = None;
        self.commit(output)?;
        self.log_ends.tell_freshness(|end| self.changes.position.taken.covers(end), output)
    }

    fn probe(&mut self, output: &mut Output) -> Result<()> {
        let (now, taken) = (Instant::now(), &self.changes.position.taken);
        if now < self.probe_due {
            return Ok(());
        }
        self.probe_due = now + PROBE_INTERVAL;
        // The stream shows neither a reset of the log, nor a dump that is loaded with its GTIDs.
        let extent = server::extent(&mut self.repairer.client)?;
        if !extent.executed.covers(&self.executed) {
            return Err(Error::new(LOG_IS_LOST, RESTORED));
        } else if !taken.covers(&extent.purged) {
            return Err(Error::new(LOG_IS_LOST, PURGED));
        }
        output.statistics.lag = Some(extent.executed.count_beyond(taken));
        self.log_ends.push(now, extent.executed.clone());
        self.executed = extent.executed;
        Ok(())
    }

    fn commit(&mut self, output: &mut Output) -> Result<()> {
        let (mut outdated, tables) = (Vec::new(), &mut self.changes.router.tables);
        tables.iter_mut().enumerate().try_for_each(|(place, table)| table.stage(place, &mut outdated, output))?;
        let taken = &self.changes.position.taken;
        if !output.is_empty() || (self.stored.0.elapsed() >= POSITION_INTERVAL && *taken != self.stored.1) {
            output.commit(Position { outdated, ..self.changes.durable_position() }.to_text()?)?;
            self.stored = (Instant::now(), taken.clone());
        }
        announce(&mut self.changes.router.tables, output)
    }
}
