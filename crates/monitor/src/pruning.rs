//! How long each history is kept.

use std::time::Duration;

use freshet_catalog::builtin::history::*;
use freshet_value::{Id, Result};

use crate::Monitor;
use crate::collectors::Run;
use crate::rows::commit;

/// The rows that one commit retracts.
const BATCH_ROWS: usize = 100_000;
/// What is left after so many waits for the next run.
const MAX_BATCHES: usize = 100;
/// For the query that finds one batch, which may scan a long history.
const TIMEOUT: &str = "5min";

enum Keep {
    Hours(u64),
    Days(u64),
    RetentionPeriod,
}

/// Each with the column that holds a row's time.
const HISTORIES: &[(Id, &str, Keep)] = &[
    (SIZE_HISTORY, "collection_timestamp", Keep::RetentionPeriod),
    (CPU_HISTORY, "collection_timestamp", Keep::RetentionPeriod),
    (LAG_HISTORY, "collection_timestamp", Keep::RetentionPeriod),
    (COLLECTION_LOG, "collection_time", Keep::Days(7)),
    (JOB_HISTORY, "run_datetime", Keep::Days(30)),
    (REPLICA_METRICS_HISTORY, "occurred_at", Keep::Days(30)),
    (REPLICA_STATUS_HISTORY, "occurred_at", Keep::Days(30)),
    (REPLICA_HISTORY, "dropped_at", Keep::Days(30)),
    (CLUSTER_DECISIONS, "occurred_at", Keep::Days(30)),
    (RECENT_SIZES, "occurred_at", Keep::Hours(2)),
    (CLUSTER_USAGE, "hour", Keep::Days(400)),
    (AUDIT_EVENTS, "occurred_at", Keep::Days(400)),
];

/// A history that fails does not hold up the others. The first error is the run's.
pub fn prune(monitor: &Monitor, run: &mut Run) -> Result<()> {
    let mut outcome = Ok(());
    for history in HISTORIES.iter().filter(|(id, ..)| monitor.coordinator.estimated_rows(*id) > 0) {
        outcome = outcome.and(prune_history(monitor, run, history));
    }
    outcome
}

fn prune_history(monitor: &Monitor, run: &mut Run, (id, column, keep): &(Id, &str, Keep)) -> Result<()> {
    let coordinator = &monitor.coordinator;
    let kept = match keep {
        Keep::Hours(hours) => Duration::from_secs(hours * 3600),
        Keep::Days(days) => Duration::from_secs(days * 86_400),
        Keep::RetentionPeriod => run.settings.history_retention,
    };
    let cutoff = run.time.0.saturating_sub(kept.as_millis() as u64) as f64 / 1000.0;
    // A sample leaves whole, even from a batch that ends in the middle of it.
    let query = format!(
        "WITH expired AS (SELECT * FROM {} WHERE \"{column}\" < to_timestamp({cutoff}))
        SELECT * FROM expired WHERE \"{column}\" <=
            (SELECT max(at) FROM (SELECT \"{column}\" AS at FROM expired ORDER BY 1 LIMIT {BATCH_ROWS}) AS batch)",
        coordinator.catalog().qualified_name(*id)
    );
    for _ in 0..MAX_BATCHES {
        let expired = freshet_session::internal_query_within(TIMEOUT, coordinator.clone(), "mz_system", &query)?;
        let count = expired.len();
        commit(coordinator, expired.into_iter().map(|row| (*id, row, -1)))?;
        run.committed += count;
        if count < BATCH_ROWS {
            break;
        }
    }
    Ok(())
}

/// For how long the relation's rows are kept, as the catalog's reference says it.
pub fn retention_reference(relation: Id) -> Option<String> {
    HISTORIES.iter().find(|(id, ..)| *id == relation).map(|(.., keep)| match keep {
        Keep::Hours(hours) => format!("{hours} hours"),
        Keep::Days(days) => format!("{days} days"),
        Keep::RetentionPeriod => "`arrangement_size_retention_period`".into(),
    })
}
