//! What the workers of one dataflow keep in common: its errors, and the report that they are putting together.
//!
//! The last worker to finish a time sends the report itself, so no other thread stands between it and the server.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_batch::Rows;
use freshet_protocol::Report;
use freshet_store::{BlobStore, Run, Snapshot};
use freshet_value::{Diff, Error, Id, Result, Timestamp};
use parking_lot::Mutex;

use crate::accounting::Tally;
use crate::dataflow::Shard;
use crate::shelf::Shelf;

/// Delivers a report. Any worker may call it, and waits meanwhile.
pub type Reporter = Arc<dyn Fn(Report) + Send + Sync>;

pub struct Ledger {
    id: Id,
    /// Of this process.
    pub workers: usize,
    blobs: BlobStore,
    /// Where the dataflow's output is published, if it is an index.
    pub shelf: Option<Arc<Shelf>>,
    pub tally: Arc<Tally>,
    /// Packed errors with their diffs, until their time is complete.
    errors: Mutex<BTreeMap<Timestamp, BTreeMap<Vec<u8>, Diff>>>,
    progress: Mutex<Progress>,
}

struct Progress {
    /// Absent once the dataflow has failed or been dropped.
    reporter: Option<Reporter>,
    /// The upper and next expiry of each worker, and then of each peer.
    members: Vec<(Timestamp, Option<Timestamp>)>,
    is_temporal: bool,
    reported: Timestamp,
    /// The output at the times that some member has yet to finish.
    changes: BTreeMap<Timestamp, Vec<Run>>,
}

impl Ledger {
    pub fn new(
        id: Id,
        [workers, peers]: [usize; 2],
        blobs: BlobStore,
        shelf: Option<Arc<Shelf>>,
        tally: Arc<Tally>,
        reporter: Reporter,
    ) -> Self {
        let progress = Progress {
            reporter: Some(reporter),
            members: vec![(Timestamp::MIN, None); workers + peers],
            is_temporal: false,
            reported: Timestamp::MIN,
            changes: BTreeMap::new(),
        };
        Self { id, workers, blobs, shelf, tally, errors: Mutex::default(), progress: Mutex::new(progress) }
    }

    pub fn add_error(&self, time: Timestamp, packed: &[u8], diff: Diff) {
        let mut errors = self.errors.lock();
        let count = errors.entry(time).or_default().entry(packed.to_vec()).or_default();
        *count = count.wrapping_add(diff);
    }

    /// The changes to the errors at each time before `upper`, which every operator on every worker has finished.
    /// They all go to the process's first worker, so that an error and its retraction meet, unless in two processes.
    pub fn take_errors(&self, worker: usize, upper: Timestamp) -> Vec<(Timestamp, Rows)> {
        if !self.takes_errors(worker) {
            return Vec::new();
        }
        let into_chunk = |(time, errors): (Timestamp, BTreeMap<Vec<u8>, Diff>)| {
            let mut chunk = Rows::default();
            for (error, diff) in &errors {
                self.tally.count_error(error, *diff);
                chunk.push(error, *diff);
            }
            (time, chunk)
        };
        self.errors.lock().extract_if(..upper, |_, _| true).map(into_chunk).collect()
    }

    pub fn takes_errors(&self, worker: usize) -> bool {
        worker.is_multiple_of(self.workers)
    }

    /// Whether the dataflow has neither failed nor been dropped.
    pub fn is_open(&self) -> bool {
        self.progress.lock().reporter.is_some()
    }

    /// Sends what `report` makes of the dataflow's id, if it is open.
    pub fn report_with(&self, report: impl FnOnce(Id) -> Report) {
        if let Some(reporter) = &self.progress.lock().reporter {
            reporter(report(self.id));
        }
    }

    /// Notes that a worker has finished the times before `upper`, with this output, and reports if it is the last.
    pub fn progress(&self, shard: &Shard, upper: Timestamp, runs: Vec<Run>) -> Result<()> {
        let mut progress = self.progress.lock();
        progress.is_temporal = shard.is_temporal();
        progress.members[shard.worker % self.workers] = (upper, shard.next_expiry(upper));
        self.report(&mut progress, runs)
    }

    /// Likewise for all the workers of a peer.
    pub fn peer_progress(
        &self,
        peer: usize,
        upper: Timestamp,
        expiry: Option<Timestamp>,
        runs: Vec<Run>,
    ) -> Result<()> {
        let mut progress = self.progress.lock();
        progress.members[self.workers + peer] = (upper, expiry);
        self.report(&mut progress, runs)
    }

    fn report(&self, progress: &mut Progress, runs: Vec<Run>) -> Result<()> {
        let Progress { reporter: Some(reporter), members, is_temporal, reported, changes } = progress else {
            return Ok(());
        };
        runs.into_iter().for_each(|run| changes.entry(*run.times().start()).or_default().push(run));
        let upper = members.iter().map(|(upper, _)| *upper).fold(Timestamp::MAX, Timestamp::min);
        if upper <= *reported {
            return Ok(());
        }
        *reported = upper;
        self.tally.note_hydrated();
        // A member that is ahead no longer counts the expiries that it has passed.
        let is_ahead = |finished: Timestamp| finished > upper && *is_temporal;
        let expiries =
            members.iter().filter_map(|(finished, next)| if is_ahead(*finished) { Some(upper) } else { *next });
        let mut finished = Vec::new();
        for (time, runs) in changes.extract_if(..upper, |_, _| true) {
            finished.extend(combine(runs, time, &self.blobs)?);
        }
        finished.iter().for_each(Run::hand_over);
        reporter(Report::Progress { dataflow: self.id, upper, changes: finished, next_expiry: expiries.min() });
        Ok(())
    }

    /// Reports the dataflow's first failure, and nothing after it.
    pub fn fail(&self, error: Error) {
        if let Some(reporter) = self.close(&error) {
            reporter(Report::Failed { dataflow: self.id, error });
        }
    }

    /// Ends the reports, and gives `error` to the queries that wait for the index.
    pub fn close(&self, error: &Error) -> Option<Reporter> {
        self.shelf.iter().for_each(|shelf| shelf.fail(error));
        self.progress.lock().reporter.take()
    }
}

/// Makes one run of the workers' in-memory runs at `time`, in which a row that moved between workers cancels.
fn combine(runs: Vec<Run>, time: Timestamp, blobs: &BlobStore) -> Result<Vec<Run>> {
    if runs.len() == 1 || runs.iter().any(Run::is_blob) {
        return Ok(runs);
    }
    Snapshot { runs }.merged_at(blobs, time)
}
