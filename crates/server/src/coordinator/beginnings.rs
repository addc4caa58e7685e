//! A sink without a snapshot tells of every change after its creation, so that time is held for its driver.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_catalog::Entry;
use freshet_cluster::HoldId;
use freshet_value::{Id, Timestamp};

use super::{Coordinator, Hold, State};

/// By sink.
pub type Beginnings = HashMap<Id, (Timestamp, HoldId)>;

impl State {
    /// To be called before the entry's own collections are added, which is how a new one is known.
    pub(super) fn hold_beginning(&mut self, entry: &Entry, time: Timestamp) {
        if let Some(sink) = entry.as_sink().filter(|it| !it.spec.snapshot && !self.controller.contains(it.progress)) {
            self.beginnings.insert(entry.id, (time, self.controller.hold(time, Some(vec![sink.from]))));
        }
    }

    pub(super) fn forget_beginning(&mut self, sink: Id) {
        if let Some((_, hold)) = self.beginnings.remove(&sink) {
            self.controller.release(hold);
        }
    }
}

impl Coordinator {
    pub fn take_beginning(self: &Arc<Self>, sink: Id) -> Option<Hold> {
        let (time, id) = self.lock().beginnings.remove(&sink)?;
        Some(Hold { time, id, coordinator: self.clone() })
    }
}
