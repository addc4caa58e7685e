//! The status relations that follow from an observation alone.

use freshet_catalog::builtin::status::*;
use freshet_value::Datum::{self, Bool, Float, Int, Null, Text};

use super::observation::{Health, Observation};
use super::rows::{PROCESS_ID, Rows, count, instant, maybe_count, maybe_text};
use crate::coordinator::StatusChange;

pub const LISTINGS: &[fn(&Observation, &mut Rows)] = &[replicas, metrics, hydration, costs, dataflows];

/// The same in the status and in its history.
pub fn status_row<'a>(replica: &'a str, change: &StatusChange) -> [Datum<'a>; 5] {
    let status = Text(if change.online { "online" } else { "offline" });
    [Text(replica), PROCESS_ID, status, maybe_text(change.reason.map(|exit| exit.name())), instant(change.at)]
}

fn replicas(seen: &Observation, rows: &mut Rows) {
    for (_, replica) in seen.replicas() {
        rows.push(REPLICA_STATUSES, &status_row(&replica.id_text, &replica.status));
        if let Some(process) = &replica.process {
            let (pid, enforcement) = (Int(process.pid.into()), Text(process.enforcement.name()));
            rows.push(
                REPLICA_PROCESSES,
                &[Text(&replica.id_text), PROCESS_ID, pid, Text(&process.address), enforcement],
            );
        }
    }
}

fn metrics(seen: &Observation, rows: &mut Rows) {
    for (cluster, replica) in seen.replicas() {
        let (id, size) = (Text(&replica.id_text), &replica.size);
        let limits = [size.cores * 1_000_000_000, size.memory_bytes, size.disk_bytes, size.memory_bytes];
        let used = replica.books.process.map(|it| [it.cpu_nano_cores, it.memory_bytes, it.disk_bytes, it.heap_bytes]);
        let [cpu, memory, disk, heap] = used.map_or([Null; 4], |used| used.map(count));
        let limit = count(size.memory_bytes);
        rows.push(REPLICA_METRICS, &[id, PROCESS_ID, cpu, memory, disk, heap, limit, Text(&cluster.to_string())]);
        let [cpu, memory, disk, heap] = std::array::from_fn(|place| match used {
            Some(used) if limits[place] > 0 => Float(100.0 * used[place] as f64 / limits[place] as f64),
            _ => Null,
        });
        rows.push(REPLICA_UTILIZATION, &[id, PROCESS_ID, cpu, memory, disk, heap]);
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
        let mut push = |relation, amount| {
            rows.push(relation, &[Text(&replica.id_text), Text(&object.id_text), count(amount)]);
        };
        push(OBJECT_CPU, account.cpu_ns);
        if object.dataflow.holds_arrangement() {
            push(OBJECT_SIZES, account.held.bytes);
        }
        if account.error_count > 0 {
            push(ERROR_COUNTS, account.error_count);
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
                rows.push(ARRANGEMENT_SIZES, &[id, count(held.records), count(held.batches), count(held.bytes)]);
            }
        }
    }
}
