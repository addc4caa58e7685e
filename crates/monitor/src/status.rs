//! The status relations that follow from an observation alone.

use freshet_catalog::builtin::status::*;
use freshet_coordinator::StatusChange;
use freshet_coordinator::observation::{Health, Observation};
use freshet_value::Datum::{Bool, Float, Null, Text};
use freshet_value::Id;

use crate::rows::{Rows, count, instant, maybe_count, maybe_text};

pub const LISTINGS: &[fn(&Observation, &mut Rows)] = &[replicas, metrics, hydration, costs, dataflows, saved];

/// The same in the status and in its history.
pub fn push_status(rows: &mut Rows, relation: Id, change: &StatusChange) {
    let (replica, status) = (change.replica.to_string(), Text(if change.online { "online" } else { "offline" }));
    for process in 0..change.processes as u64 {
        let reason = maybe_text(change.reason.map(|exit| exit.name()));
        rows.push(relation, &[Text(&replica), count(process), status, reason, instant(change.at)]);
    }
}

fn replicas(seen: &Observation, rows: &mut Rows) {
    for (_, replica) in seen.replicas() {
        push_status(rows, REPLICA_STATUSES, &replica.status);
        let Some(placement) = &replica.placement else { continue };
        for (number, process) in (0..).zip(&placement.processes) {
            let (pid, address) = (maybe_count(process.pid.map(u64::from)), process.address.to_string());
            let row = [Text(&replica.id_text), count(number), pid, Text(&address), Text(placement.enforcement.name())];
            rows.push(REPLICA_PROCESSES, &row);
        }
    }
}

fn metrics(seen: &Observation, rows: &mut Rows) {
    for (cluster, replica) in seen.replicas() {
        let (id, size, cluster) = (Text(&replica.id_text), &replica.size, cluster.to_string());
        let limits = [size.cores * 1_000_000_000, size.memory_bytes, size.disk_bytes, size.memory_bytes];
        for (number, process) in (0..).map(count).zip(&replica.statistics.processes) {
            let used = process.account.map(|it| [it.cpu_nano_cores, it.memory_bytes, it.disk_bytes, it.heap_bytes]);
            let [cpu, memory, disk, heap] = used.map_or([Null; 4], |used| used.map(count));
            rows.push(
                REPLICA_METRICS,
                &[id, number, cpu, memory, disk, heap, count(size.memory_bytes), Text(&cluster)],
            );
            let [cpu, memory, disk, heap] = std::array::from_fn(|place| match used {
                Some(used) if limits[place] > 0 => Float(100.0 * used[place] as f64 / limits[place] as f64),
                _ => Null,
            });
            rows.push(REPLICA_UTILIZATION, &[id, number, cpu, memory, disk, heap]);
        }
    }
}

fn hydration(seen: &Observation, rows: &mut Rows) {
    for cluster in seen.clusters.values() {
        for replica in &cluster.replicas {
            for (object, &hydrated) in cluster.objects.iter().zip(&replica.hydrated) {
                let (id, replica, account) = (Text(&object.id_text), Text(&replica.id_text), replica.account(object));
                // The news that it has hydrated comes before its account does.
                let progress = account.filter(|account| account.hydration.is_some() || !hydrated);
                let [read, total] = progress.map_or([Null; 2], |it| [it.rows_read, it.rows_total].map(count));
                rows.push(HYDRATION_STATUSES, &[id, replica, Bool(hydrated), read, total]);
                let took = account.and_then(|account| account.hydration).map(|took| took.as_nanos() as u64);
                rows.push(HYDRATION_TIMES, &[replica, id, maybe_count(took)]);
            }
        }
    }
}

fn costs(seen: &Observation, rows: &mut Rows) {
    for (replica, object) in seen.placements() {
        let Some(account) = replica.account(object) else { continue };
        let (replica, id) = (Text(&replica.id_text), Text(&object.id_text));
        rows.push(OBJECT_CPU, &[replica, id, count(account.cpu_ns)]);
        if object.dataflow.holds_arrangement() {
            rows.push(OBJECT_SIZES, &[replica, id, count(account.held.bytes), count(account.held.disk_bytes)]);
        }
        if account.error_count > 0 {
            rows.push(ERROR_COUNTS, &[replica, id, count(account.error_count.cast_unsigned())]);
        }
    }
}

fn dataflows(seen: &Observation, rows: &mut Rows) {
    for cluster in seen.clusters.values() {
        for (object, health) in cluster.health() {
            let (id, error) =
                (Text(&object.id_text), if let Health::Error(error) = health { Text(error) } else { Null });
            rows.push(DATAFLOW_STATUSES, &[id, Text(health.name()), error]);
            let largest = cluster.accounts(object).map(|account| account.held).max_by_key(|held| held.bytes);
            if let Some(held) = largest.filter(|_| object.dataflow.holds_arrangement()) {
                let [records, batches, bytes, disk] =
                    [held.records, held.batches, held.bytes, held.disk_bytes].map(count);
                rows.push(ARRANGEMENT_SIZES, &[id, records, batches, bytes, disk]);
            }
        }
    }
}

fn saved(seen: &Observation, rows: &mut Rows) {
    for (object, time, bytes) in &seen.saved {
        rows.push(SAVED_STATES, &[Text(&object.to_string()), instant(*time), count(*bytes)]);
    }
}
