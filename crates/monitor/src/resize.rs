//! Ending resizes: the new replicas take over once they have caught up, and are dropped if they cannot.

use std::sync::Arc;
use std::time::Duration;

use freshet_catalog::Resize;
use freshet_coordinator::observation::{PendingReplica, PendingReplicas};
use freshet_coordinator::{Coordinator, wall_clock};
use freshet_value::{Result, Timestamp};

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
        let PendingReplicas { catalog, closed, clusters } = coordinator.pending_replicas(self.earlier);
        self.earlier = (!clusters.is_empty()).then_some(closed);
        for (cluster, pending) in clusters {
            let Some(resize) = catalog.get(cluster).and_then(|it| it.as_cluster()?.resize.as_ref()) else { continue };
            let failure = match judge(resize, &pending) {
                Verdict::Wait => continue,
                Verdict::Complete => None,
                Verdict::Undo(reason) => Some(reason),
            };
            coordinator.change_catalog(catalog.clone(), |ddl| ddl.end_resize(cluster, failure))?;
        }
        Ok(self.earlier.is_some())
    }
}

fn judge(resize: &Resize, pending: &[PendingReplica]) -> Verdict {
    if pending.iter().all(|replica| replica.has_caught_up) {
        Verdict::Complete
    } else if pending.iter().any(|replica| replica.out_of_memory_count >= MAX_OUT_OF_MEMORY) {
        Verdict::Undo(format!("a replica of size '{}' ran out of memory", resize.size))
    } else if wall_clock().0 < resize.deadline_unix_ms {
        Verdict::Wait
    } else if resize.commit_on_timeout {
        Verdict::Complete
    } else {
        Verdict::Undo(format!("the replicas of size '{}' did not catch up before the timeout", resize.size))
    }
}
