//! Replacing several runs by one, and forgetting the distinctions between times up to a since.

use freshet_value::Timestamp;

use crate::run::Contents;
use crate::snapshot::total_bytes;
use crate::{Run, Updates};

/// The time to which a merge advances earlier ones. Going past the runs' own times would gain nothing, and would
/// store a time at which nothing was written.
pub(crate) fn floor(runs: &[Run], since: Timestamp) -> Timestamp {
    runs.iter().map(|run| *run.times().end()).max().map_or(since, |latest| latest.min(since))
}

/// Whether merging `runs` would only copy them.
pub(crate) fn is_futile(runs: &[Run], since: Timestamp) -> bool {
    matches!(runs, [run] if *run.times().start() >= floor(runs, since))
}

/// About how much of `runs` is left if every retraction among them cancels a row.
pub(crate) fn surviving_bytes(runs: &[Run]) -> usize {
    total_bytes(runs).saturating_sub(runs.iter().map(|run| 2 * run.retractions().bytes).sum())
}

/// Merges in-memory runs. `None` if everything cancels.
pub(crate) fn in_memory(runs: &[Run], since: Timestamp) -> Option<Run> {
    if is_futile(runs, since) {
        return runs.first().cloned();
    }
    let floor = floor(runs, since);
    let mut parts: Vec<_> = (runs.iter())
        .map(|run| {
            let Contents::Memory(updates) = run.contents() else { unreachable!("a blob among the in-memory runs") };
            (&**updates, move |time| run.stamp().unwrap_or(time).max(floor))
        })
        .collect();
    // Runs that do not overlap, as when keys ascend, then need no sort.
    parts.sort_by_key(|(updates, _)| updates.iter().next());
    Some(Run::new(Updates::joined(&parts))).filter(|run| !run.is_empty())
}
