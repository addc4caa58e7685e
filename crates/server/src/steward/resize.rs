//! Ending resizes: the new replicas take over once they have caught up, and are dropped if they cannot.

use std::sync::Arc;
use std::time::Duration;

use freshet_catalog::{Entry, Namespace, Resize};
use freshet_value::{Result, Timestamp};

use crate::coordinator::{Coordinator, State, wall_clock};

pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// Once might be bad luck.
const MAX_OUT_OF_MEMORY: u32 = 2;

#[derive(Default)]
pub struct Resizes {
    /// The closed time at the previous check: a replica that has passed it is keeping up.
    earlier: Option<Timestamp>,
}

enum Verdict {
    Wait,
    Complete,
    Undo(String),
}

impl Resizes {
    /// Returns whether any was under way.
    pub fn advance(&mut self, coordinator: &Arc<Coordinator>) -> Result<bool> {
        let state = coordinator.lock();
        let (catalog, time) = (state.catalog.clone(), self.earlier.unwrap_or(state.closed()));
        let resizing = catalog
            .members(Namespace::Clusters)
            .filter_map(|entry| Some((entry, entry.as_cluster()?.resize.as_ref()?)));
        let verdicts: Vec<_> =
            resizing.map(|(cluster, resize)| (cluster.id, judge(&state, cluster, resize, time))).collect();
        self.earlier = (!verdicts.is_empty()).then(|| state.closed());
        drop(state);
        for (cluster, verdict) in verdicts {
            let failure = match verdict {
                Verdict::Wait => continue,
                Verdict::Complete => None,
                Verdict::Undo(reason) => Some(reason),
            };
            coordinator.change_catalog(catalog.clone(), |ddl| ddl.end_resize(cluster, failure))?;
        }
        Ok(self.earlier.is_some())
    }
}

fn judge(state: &State, cluster: &Entry, resize: &Resize, time: Timestamp) -> Verdict {
    let pending =
        || state.catalog.replicas(cluster.id).filter(|(_, replica)| replica.pending).map(|(entry, _)| entry.id);
    let too_small =
        |id| state.replicas.get(&id).is_some_and(|replica| replica.out_of_memory_count >= MAX_OUT_OF_MEMORY);
    if pending().all(|id| state.controller.has_caught_up(cluster.id, id, time)) {
        Verdict::Complete
    } else if pending().any(too_small) {
        Verdict::Undo(format!("a replica of size '{}' ran out of memory", resize.size))
    } else if wall_clock().0 < resize.deadline_unix_ms {
        Verdict::Wait
    } else if resize.commit_on_timeout {
        Verdict::Complete
    } else {
        Verdict::Undo(format!("the replicas of size '{}' did not catch up before the timeout", resize.size))
    }
}
