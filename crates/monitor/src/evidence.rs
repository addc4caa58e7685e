//! What the stored histories say of the last day, for the advice.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_value::Datum::{self, Text};
use freshet_value::{Id, Result, Row, Timestamp};

use crate::Monitor;
use crate::collectors::Run;
use crate::rows::time_of;

const TIMEOUT: &str = "5min";
/// A server that was down for longer has not watched its objects meanwhile.
const SHORT_OUTAGE_MS: u64 = 5 * 60_000;

const DEMANDS: &str = "SELECT cluster_id, max(memory)::int8, max(cpu)::int8
    FROM (SELECT cluster_id, sum(memory_bytes + disk_bytes) AS memory, sum(cpu_nano_cores) AS cpu
          FROM mz_internal.mz_cluster_replica_metrics_history WHERE occurred_at > now() - interval '1 day'
          GROUP BY cluster_id, replica_id, occurred_at) AS samples
    GROUP BY cluster_id";

const ENDINGS: &str = "SELECT r.cluster_id, h.replica_id, h.occurred_at, h.reason, r.memory_bytes
    FROM (SELECT *, row_number() OVER (PARTITION BY replica_id, reason ORDER BY occurred_at DESC) AS age
          FROM mz_internal.mz_cluster_replica_status_history
          WHERE process_id = 0 AND reason <> 'unresponsive' AND occurred_at > now() - interval '1 day') AS h
    JOIN mz_internal.mz_cluster_replica_history r ON r.replica_id = h.replica_id
    WHERE h.age <= 64";

pub struct Evidence {
    /// By cluster, over its present and former replicas.
    pub demands: HashMap<Id, Demand>,
    pub endings: Vec<Ending>,
    /// What came before this does not count as time for which an object has been watched.
    pub watched_since: Timestamp,
}

/// The most that any replica has needed.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// With what it had to put on its scratch disk.
    pub memory_bytes: u64,
    pub nano_cores: u64,
}

/// An incarnation of a replica that ended without being asked to.
#[derive(Clone)]
pub struct Ending {
    pub cluster: Id,
    pub replica: Id,
    pub at: Timestamp,
    pub reason: String,
    /// What its size allowed each process.
    pub memory_bytes: u64,
}

pub fn gather(monitor: &Monitor, _: &mut Run) -> Result<()> {
    let ask =
        |query: &str| freshet_session::internal_query_within(TIMEOUT, monitor.coordinator.clone(), "mz_system", query);
    let known = monitor.evidence.lock().as_ref().map(|evidence| evidence.watched_since);
    let watched_since = match known {
        Some(since) => since,
        None => {
            let last_run = ask(&format!(
                "SELECT max(collection_time) FROM mz_internal.mz_collection_log WHERE collection_time < to_timestamp({})",
                monitor.started.0 as f64 / 1000.0
            ))?;
            let last_run = last_run.first().and_then(|row| time_of(row.iter().next()?)).unwrap_or(Timestamp::MIN);
            if last_run.0 + SHORT_OUTAGE_MS < monitor.started.0 { monitor.started } else { Timestamp::MIN }
        }
    };
    let (demands, endings) = (ask(DEMANDS)?, ask(ENDINGS)?);
    *monitor.evidence.lock() = Some(Arc::new(Evidence {
        demands: demands.iter().filter_map(demand).collect(),
        endings: endings.iter().filter_map(ending).collect(),
        watched_since,
    }));
    Ok(())
}

fn amount(datum: Datum) -> u64 {
    datum.as_int().map_or(0, i64::cast_unsigned)
}

fn demand(row: &Row) -> Option<(Id, Demand)> {
    let [Text(cluster), memory, cpu] = row.iter().collect::<Vec<_>>()[..] else { return None };
    Some((cluster.parse().ok()?, Demand { memory_bytes: amount(memory), nano_cores: amount(cpu) }))
}

fn ending(row: &Row) -> Option<Ending> {
    let [Text(cluster), Text(replica), at, Text(reason), memory] = row.iter().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (cluster, replica) = (cluster.parse().ok()?, replica.parse().ok()?);
    Some(Ending { cluster, replica, at: time_of(at)?, reason: reason.into(), memory_bytes: amount(memory) })
}
