//! The sink of a materialized view or a subscription: it sorts each time's changes into runs, for the server.

use std::rc::Rc;

use freshet_batch::{BATCH_BYTES, Batch};
use freshet_store::{Cursor, Run, Snapshot, Sorter};
use freshet_value::{KeyRange, Result, Timestamp};

use super::operator::{Operator, Role, Turn};
use super::shard::Shard;
use super::time::Time;
use crate::memory::SortShare;

/// What becomes of the changes at the first time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FirstChanges {
    Skipped,
    Reported,
    /// They include the negation of what the server has. Equal rows must come to the same worker, to cancel there.
    Reconciled,
}

pub struct ChangeSink {
    shard: Rc<Shard>,
    first: FirstChanges,
    sorting: Option<Sorting>,
    /// Finished, and not yet reported.
    runs: Vec<Run>,
    reported: Timestamp,
}

/// The changes at one time.
struct Sorting {
    time: Timestamp,
    sorter: Sorter,
    share: SortShare,
    /// Reads the runs of a first sort into `sorter`, so that what cancels between them is gone.
    second_pass: Option<Cursor>,
}

impl ChangeSink {
    pub fn new(shard: Rc<Shard>, first: FirstChanges) -> Self {
        Self { reported: shard.first_output, shard, first, sorting: None, runs: Vec::new() }
    }

    /// Goes on with a time that has all its changes.
    fn finish(&mut self, mut sorting: Sorting, turn: &mut Turn) -> Result<()> {
        let Sorting { time, sorter, share, second_pass } = &mut sorting;
        while let Some(cursor) = second_pass
            && let Some((key, row, diff)) = cursor.next()?
        {
            sorter.push_at(key, row, *time, diff)?;
            sorter.keep_below(share.buffer_bytes())?;
            turn.fuel.spend(1);
            if !turn.fuel.remains() {
                self.sorting = Some(sorting);
                return Ok(());
            }
        }
        let Sorting { time, sorter, share, second_pass } = sorting;
        let runs = sorter.finish()?;
        if runs.len() > 1
            && time == self.shard.first_output
            && self.first == FirstChanges::Reconciled
            && second_pass.is_none()
        {
            let second_pass = Some(Snapshot { runs }.read_at(&self.shard.blobs, time, &KeyRange::all())?);
            self.sorting = Some(Sorting { time, sorter: Sorter::new(&self.shard.blobs), share, second_pass });
        } else {
            self.runs.extend(runs);
        }
        Ok(())
    }
}

impl Operator for ChangeSink {
    fn run(&mut self, turn: &mut Turn) -> Result<()> {
        for (time, errors) in self.shard.ledger.take_errors(self.shard.worker, turn.frontier.timestamp) {
            turn.inbox.push(Time::opening(time), 0, Batch::Rows(errors));
        }
        while turn.fuel.remains() {
            if let Some(sorting) = self.sorting.take_if(|sorting| sorting.time < turn.taken().timestamp) {
                self.finish(sorting, turn)?;
                continue;
            }
            let Some(bunch) = turn.inbox.take_ready(turn.frontier, BATCH_BYTES) else { break };
            let time = bunch.time.timestamp.max(self.shard.first_output);
            turn.fuel.spend(bunch.len());
            if time > self.shard.first_output || self.first != FirstChanges::Skipped {
                let Sorting { sorter, share, .. } = self.sorting.get_or_insert_with(|| {
                    let sorter = Sorter::new(&self.shard.blobs);
                    Sorting { time, sorter, share: SortShare::claim(), second_pass: None }
                });
                for chunk in &bunch.chunks {
                    self.shard.clock.limits.count_output(&self.shard, chunk.bytes())?;
                    chunk.iter().try_for_each(|(row, diff)| sorter.push_at(&[], row, time, diff))?;
                }
                sorter.keep_below(share.buffer_bytes())?;
            }
        }
        self.shard.set_absorbed(turn.taken());
        let upper = self.sorting.as_ref().map_or(turn.taken().timestamp, |sorting| sorting.time);
        if upper > self.reported {
            self.reported = upper;
            self.shard.ledger.progress(&self.shard, upper, std::mem::take(&mut self.runs))?;
            self.shard.note_finished(upper);
        }
        Ok(())
    }

    fn role(&self) -> Role {
        Role::Sink
    }
}
