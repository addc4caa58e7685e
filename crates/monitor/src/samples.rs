//! Samples for the history relations. Their rows come from what should be running, not from what has reported, so a
//! sample is always whole.

use std::time::Duration;

use freshet_catalog::builtin::history::{CPU_HISTORY, LAG_HISTORY, REPLICA_METRICS_HISTORY, SIZE_HISTORY};
use freshet_coordinator::{Coordinator, Load};
use freshet_protocol::DataflowAccount;
use freshet_value::Datum::{self, Bool, Text};
use freshet_value::{Id, Result, Timestamp};

use crate::Monitor;
use crate::collectors::Run;
use crate::rows::{Rows, count, instant, maybe_count, maybe_interval};

/// By the account itself, which is what makes its figures final.
fn hydration_complete(account: Option<&DataflowAccount>) -> Datum<'static> {
    Bool(account.is_some_and(|account| account.hydration.is_some()))
}

pub fn sizes(monitor: &Monitor, run: &mut Run) -> Result<()> {
    let (seen, peaks) = monitor.coordinator.take_peak_sizes();
    for (replica, object) in seen.placements().filter(|(_, object)| object.dataflow.holds_arrangement()) {
        let account = replica.account(object);
        let size = maybe_count(account.map(|account| account.held.bytes));
        let peak = maybe_count(peaks.get(&replica.id).and_then(|peaks| peaks.get(&object.dataflow.id)).copied());
        let (replica, object) = (Text(&replica.id_text), Text(&object.id_text));
        run.rows.push(SIZE_HISTORY, &[replica, object, size, instant(run.time), hydration_complete(account), peak]);
    }
    Ok(())
}

pub fn cpu(monitor: &Monitor, run: &mut Run) -> Result<()> {
    let seen = monitor.coordinator.observe();
    for (replica, object) in seen.placements() {
        let account = replica.account(object);
        let (replica, object, cpu) = (Text(&replica.id_text), Text(&object.id_text), account.map(|it| it.cpu_ns));
        run.rows
            .push(CPU_HISTORY, &[replica, object, maybe_count(cpu), instant(run.time), hydration_complete(account)]);
    }
    Ok(())
}

pub fn lag(monitor: &Monitor, run: &mut Run) -> Result<()> {
    let seen = monitor.coordinator.observe();
    let mut freshness = monitor.freshness.lock();
    for object in seen.clusters.values().flat_map(|cluster| &cluster.objects) {
        let id @ Id::User(_) = object.id else { continue };
        let [lag, peak] = [freshness.lag(id), freshness.take_peak_lag(id)].map(maybe_interval);
        run.rows.push(LAG_HISTORY, &[Text(&object.id_text), lag, instant(run.time), peak]);
    }
    Ok(())
}

pub fn replica_metrics(monitor: &Monitor, run: &mut Run) -> Result<()> {
    run.rows = take_loads(&monitor.coordinator, run.time);
    Ok(())
}

/// What each replica has used since the previous call.
pub fn take_loads(coordinator: &Coordinator, now: Timestamp) -> Rows {
    let mut rows = Rows::default();
    for (id, cluster, loads) in coordinator.take_loads(now) {
        let (id, cluster) = (id.to_string(), cluster.to_string());
        for (process, load) in (0..).zip(loads) {
            let figures = [sustained_nano_cores(&load), Some(load.peak_memory_bytes), Some(load.peak_disk_bytes)];
            let has_reported = load.peak_memory_bytes > 0;
            let [cpu, memory, disk] = figures.map(|figure| maybe_count(figure.filter(|_| has_reported)));
            let row = [Text(&id), count(process), cpu, memory, disk, instant(now), Text(&cluster)];
            rows.push(REPLICA_METRICS_HISTORY, &row);
        }
    }
    rows
}

/// Nothing for a mere burst.
pub fn sustained_nano_cores(load: &Load) -> Option<u64> {
    (load.period >= Duration::from_secs(60)).then(|| load.mean_nano_cores())
}
