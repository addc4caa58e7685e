//! The rows of `mz_audit_events`.

use freshet_value::Datum::{self, Int, Text};
use freshet_value::{Arena, Jsonb, Result, Row};
use serde_json::json;

use super::history::AUDIT_EVENTS;
use super::listings::object_type;
use crate::{DATABASE, Definition, Draft, Entry, RowChange};

impl Draft {
    /// What committing it at `time` adds to the audit. `new_id` gives each event's number.
    pub fn audit(&self, time: Datum, mut new_id: impl FnMut() -> i64) -> Result<Vec<RowChange>> {
        let dropped = self.dropped().map(|entry| ("drop", &**entry, None));
        let written = self.written().filter_map(|entry| match self.base().get(entry.id) {
            None => Some(("create", &**entry, None)),
            Some(old) => (old.record != entry.record).then_some(("alter", &**entry, Some(&**old))),
        });
        let event = |(event, entry, old): (&str, &Entry, Option<&Entry>)| {
            let (arena, kind) = (Arena::new(), object_type(entry));
            let details = Datum::Jsonb(Jsonb::parse(&details(entry, old), &arena)?);
            let row = [Int(new_id()), Text(event), Text(&kind), details, Text(DATABASE), time];
            Ok((AUDIT_EVENTS, Row::from_iter(row), 1))
        };
        dropped.chain(written).map(event).collect()
    }
}

/// No definition goes in, since one may hold what should not outlive its object.
fn details(entry: &Entry, old: Option<&Entry>) -> String {
    let mut details = json!({ "id": entry.id.to_string(), "name": entry.name() });
    if let Some(old) = old.filter(|old| old.name() != entry.name()) {
        details["old_name"] = old.name().into();
    }
    if let Some(parent) = entry.record.parent() {
        details[if entry.as_replica().is_some() { "cluster_id" } else { "schema_id" }] = parent.to_string().into();
    }
    match &entry.record.definition {
        Definition::Cluster(cluster) => {
            details["size"] = cluster.size.as_str().into();
            details["replication_factor"] = cluster.replication_factor.into();
        }
        Definition::Replica(replica) => details["size"] = replica.size.as_str().into(),
        Definition::Setting(value) => details["value"] = value.as_str().into(),
        _ => {}
    }
    details.to_string()
}
