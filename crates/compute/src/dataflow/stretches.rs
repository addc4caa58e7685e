//! Takes a [`Neighbourhood`] through the partitions that have changed, and keeps its checkpoints.

use freshet_batch::Rows;
use freshet_expr::Env;
use freshet_value::Timestamp;

use super::neighbourhood::{Bookmark, Evaluated, Neighbourhood, Version};
use crate::arrangement::{Batch, Lookup, Trace, Values};
use crate::memory::bunch_bytes;

pub struct Stretches {
    neighbourhood: Neighbourhood,
    /// By partition.
    checkpoints: Option<Trace>,
    /// Reads them as they were before the changes.
    former: Option<Lookup>,
    /// Their changes that are not in the trace yet.
    pending: Rows,
    partition: Vec<u8>,
    /// Set while the partition has stretches left.
    bookmark: Option<Bookmark>,
}

impl Stretches {
    pub fn new(neighbourhood: Neighbourhood, checkpoints: Option<Trace>) -> Self {
        Self {
            neighbourhood,
            checkpoints,
            former: None,
            pending: Rows::default(),
            partition: Vec::new(),
            bookmark: None,
        }
    }

    pub fn is_within_partition(&self) -> bool {
        self.bookmark.is_some()
    }

    /// Partitions come in the order of their keys, until [`Self::finish`].
    pub fn enter(&mut self, partition: &[u8]) {
        if let Some(trace) = &self.checkpoints {
            self.former.get_or_insert_with(|| Lookup::new(trace.batches(), Timestamp::MAX)).find(partition);
            partition.clone_into(&mut self.partition);
        }
    }

    /// Leaves in `rows` the next stretch of the partition, as it was and as it is.
    pub fn next(&mut self, [old, new]: [&Values; 2], changes: Option<&Values>, env: &Env, rows: &mut [Rows; 2]) {
        // A later stretch builds on the checkpoints of the earlier ones.
        if self.is_within_partition() || self.pending.bytes() >= bunch_bytes() {
            self.flush();
        }
        let current = self.checkpoints.as_ref().filter(|_| self.is_within_partition());
        let mut current = current.map(|trace| Lookup::new(trace.batches(), Timestamp::MAX));
        let former = self.former.as_ref().map(|lookup| &lookup.values);
        let checkpoints = current.as_mut().map(|lookup| &*lookup.find(&self.partition)).or(former);
        let versions = [Version { values: old, checkpoints: former }, Version { values: new, checkpoints }];
        let mut out = Evaluated { rows: std::mem::take(rows), ..Evaluated::default() };
        let bookmark = self.bookmark.take().unwrap_or_default();
        self.bookmark = self.neighbourhood.next_stretch(versions, changes, &bookmark, env, &mut out);
        *rows = out.rows;
        for (checkpoints, diff) in out.checkpoints.iter().zip([-1, 1]) {
            checkpoints.iter().for_each(|(checkpoint, _)| self.pending.push_keyed(&self.partition, checkpoint, diff));
        }
    }

    pub fn finish(&mut self) {
        self.flush();
        self.checkpoints.as_ref().zip(self.former.take()).inspect(|(trace, lookup)| trace.charge_for(lookup));
    }

    fn flush(&mut self) {
        if let Some(trace) = self.checkpoints.as_ref().filter(|_| !self.pending.is_empty()) {
            trace.insert(Batch::sort(&[std::mem::take(&mut self.pending)], Timestamp::MIN));
        }
    }
}
