//! The metrics of sources and sinks, which are read from the built-in relations that show the same.

use std::collections::HashMap;

use freshet_catalog::builtin::connectors::{SINK_STATISTICS, SINK_STATUSES, SOURCE_STATISTICS, SOURCE_STATUSES};
use freshet_coordinator::contents;
use freshet_coordinator::observation::Observation;
use freshet_value::{Datum, Id, Result, row};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use crate::Monitor;
use crate::metrics::{Gauges, Labels};

const STATUSES: [&str; 5] = ["starting", "running", "stalled", "paused", "failed"];

/// Each is named for its kind and its column: the kind, its relation, the column, and what it counts.
const COUNTERS: [(&str, Id, &str, &str); 5] = [
    ("source", SOURCE_STATISTICS, "messages_received", "The messages that the source has read"),
    ("source", SOURCE_STATISTICS, "bytes_received", "The bytes that the source has read"),
    ("source", SOURCE_STATISTICS, "messages_rejected", "The messages that the source could not decode"),
    ("sink", SINK_STATISTICS, "messages_committed", "The messages that the sink has written"),
    ("sink", SINK_STATISTICS, "bytes_committed", "The bytes that the sink has written"),
];

impl Monitor {
    pub(crate) fn register_connectors(&self, seen: &Observation, registry: &mut Registry) -> Result<()> {
        let (lagging, lags) = (HashMap::<_, _>::from_iter(seen.lagging.iter().copied()), Gauges::default());
        for (kind, relation) in [("source", SOURCE_STATUSES), ("sink", SINK_STATUSES)] {
            let gauges = Gauges::default();
            self.visit(seen, kind, (relation, "status"), |id, labels, present| {
                for status in STATUSES {
                    let labels = [&labels[..], &[("status", status.into())]].concat();
                    gauges.get_or_create(&labels).set((present.as_str() == Some(status)).into());
                }
                if kind == "source" {
                    let source = seen.catalog.get(id).and_then(|entry| entry.fed_by());
                    let since = source.into_iter().chain([id]).filter_map(|id| lagging.get(&id)).min();
                    lags.get_or_create(&labels)
                        .set(since.map_or(0, |it| seen.time.0.saturating_sub(it.0)) as f64 / 1e3);
                }
            })?;
            registry.register(format!("{kind}_status"), format!("Whether the {kind} has that status"), gauges);
        }
        registry.register("source_lag_seconds", "How far the source, or its table, is behind its upstream", lags);
        for (kind, relation, column, about) in COUNTERS {
            let counters = Family::<Labels, Counter>::default();
            self.visit(seen, kind, (relation, column), |_, labels, count| {
                counters.get_or_create(&labels).inc_by(count.as_int().unwrap_or(0) as u64);
            })?;
            registry.register(format!("{kind}_{column}"), about, counters);
        }
        Ok(())
    }

    /// Visits one column of a relation whose first is an object's id, with the object and its labels.
    fn visit(
        &self,
        seen: &Observation,
        kind: &'static str,
        (relation, column): (Id, &str),
        mut visit: impl FnMut(Id, Labels, Datum),
    ) -> Result<()> {
        let place = seen.catalog.entry(relation)?.columns().iter().position(|it| it.name == column);
        for (packed, _) in contents(&self.coordinator.store, relation)? {
            let id = row::iter(&packed).next().and_then(|id| id.as_str()?.parse().ok());
            let value = place.and_then(|place| row::iter(&packed).nth(place));
            if let Some((id, value)) = id.filter(|id| seen.catalog.contains(*id)).zip(value) {
                visit(id, vec![(kind, seen.catalog.qualified_name(id))], value);
            }
        }
        Ok(())
    }
}
