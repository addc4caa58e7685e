//! Prometheus metrics. Runs are counted as they happen; everything else is observed when it is asked for.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use freshet_coordinator::observation::{Health, Observation, Replica};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Monitor;
use crate::collectors::{ARRANGEMENT_SIZES, COLLECTORS};

pub const METRICS_CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;

pub(crate) type Labels = Vec<(&'static str, String)>;
pub(crate) type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
/// Nothing if the replica has not reported.
type Reading = fn(&Replica) -> Option<f64>;

const REPLICA_GAUGES: &[(&str, &str, Reading)] = &[
    ("replica_online", "Whether the replica is online", |it| Some(it.status.online.into())),
    ("replica_cpu_cores", "The CPU that the replica uses", |it| {
        Some(it.statistics.total(|it| it.cpu_nano_cores)? as f64 / 1e9)
    }),
    ("replica_cpu_limit_cores", "The CPU of the replica's size", |it| {
        Some(it.size.cores as f64 * it.size.processes as f64)
    }),
    ("replica_memory_bytes", "The replica's resident memory", |it| {
        Some(it.statistics.total(|it| it.memory_bytes)? as f64)
    }),
    ("replica_heap_bytes", "The replica's heap", |it| Some(it.statistics.total(|it| it.heap_bytes)? as f64)),
    ("replica_memory_limit_bytes", "The memory of the replica's size", |it| {
        Some(it.size.memory_bytes as f64 * it.size.processes as f64)
    }),
    ("replica_disk_bytes", "What the replica has on its scratch disk", |it| {
        Some(it.statistics.total(|it| it.disk_bytes)? as f64)
    }),
    ("replica_disk_limit_bytes", "The scratch disk of the replica's size", |it| {
        Some(it.size.disk_bytes as f64 * it.size.processes as f64)
    }),
    ("replica_arrangement_bytes", "The heap that the replica's indexes and views take", |it| {
        Some(it.statistics.dataflows.values().map(|account| account.held.bytes).sum::<u64>() as f64)
    }),
];

pub struct Metrics {
    size_collection_time: Histogram,
    size_rows_written: Counter,
    runs: Family<Labels, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        let size_collection_time = Histogram::new(exponential_buckets(0.001, 4.0, 8));
        let metrics = Self { size_collection_time, size_rows_written: Counter::default(), runs: Family::default() };
        // A rate needs its counter to start from zero.
        for (collector, succeeded) in COLLECTORS.iter().flat_map(|it| [(it.name, true), (it.name, false)]) {
            metrics.runs(collector, succeeded);
        }
        metrics
    }
}

impl Metrics {
    /// `rows_written` is absent if the run failed.
    pub fn note_run(&self, collector: &str, took: Duration, rows_written: Option<u64>) {
        self.runs(collector, rows_written.is_some()).inc();
        if collector == ARRANGEMENT_SIZES {
            self.size_collection_time.observe(took.as_secs_f64());
            self.size_rows_written.inc_by(rows_written.unwrap_or(0));
        }
    }

    fn runs(&self, collector: &str, succeeded: bool) -> Counter {
        let status = if succeeded { "succeeded" } else { "failed" };
        self.runs.get_or_create_owned(&vec![("collector", collector.into()), ("status", status.into())])
    }
}

impl Monitor {
    /// The metrics as Prometheus reads them, in the format [`METRICS_CONTENT_TYPE`].
    pub fn encode_metrics(&self) -> Option<String> {
        let (Metrics { size_collection_time, size_rows_written, runs }, mut text) = (&self.metrics, String::new());
        let mut registry = Registry::with_prefix("mz");
        let about = "How long a sample of arrangement sizes takes";
        registry.register("arrangement_sizes_collection_time_seconds", about, size_collection_time.clone());
        let about = "The rows written to the history of arrangement sizes";
        registry.register("arrangement_sizes_rows_written", about, size_rows_written.clone());
        registry.register("collector_runs", "The runs of each collector", runs.clone());
        let seen = self.coordinator.observe();
        register_replicas(&seen, &mut registry);
        self.register_clusters(&seen, &mut registry);
        self.register_connectors(&seen, &mut registry).ok()?;
        prometheus_text::encode(&mut text, &registry).ok().map(|()| text)
    }

    fn register_clusters(&self, seen: &Observation, registry: &mut Registry) {
        let (dataflows, lags, freshness) = (Gauges::default(), Gauges::default(), self.freshness.lock());
        for (id, cluster) in &seen.clusters {
            let name = ("cluster", seen.catalog.name(*id).to_owned());
            for status in Health::ALL.map(Health::name) {
                let count = cluster.health().filter(|(_, health)| health.name() == status).count();
                dataflows.get_or_create(&vec![name.clone(), ("status", status.into())]).set(count as f64);
            }
            let lag = cluster.objects.iter().filter_map(|object| freshness.lag(object.id)).max();
            lags.get_or_create(&vec![name]).set(lag.unwrap_or_default().as_secs_f64());
        }
        registry.register("cluster_dataflows", "The cluster's indexes and materialized views", dataflows);
        registry.register("cluster_lag_seconds", "The greatest lag among the cluster's objects", lags);
    }
}

fn register_replicas(seen: &Observation, registry: &mut Registry) {
    let name = |id| seen.catalog.name(id).to_owned();
    let labelled =
        || seen.replicas().map(|(cluster, it)| (vec![("cluster", name(cluster)), ("replica", name(it.id))], it));
    for (metric, about, reading) in REPLICA_GAUGES {
        let gauges = Gauges::default();
        for (labels, value) in labelled().filter_map(|(labels, replica)| Some((labels, reading(replica)?))) {
            gauges.get_or_create(&labels).set(value);
        }
        registry.register(*metric, *about, gauges);
    }
    let exits = Family::<Labels, Counter>::default();
    for (labels, replica) in labelled() {
        exits.get_or_create(&labels).inc_by(replica.statistics.exit_count);
    }
    registry.register("replica_exits", "How often the replica's process has ended unasked", exits);
}
