//! Turns what the coordinator knows of replicas into the rows of built-in relations, writing only what changed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::builtin::status::{
    HYDRATION_STATUSES, REPLICA_PROCESSES, REPLICA_STATUS_HISTORY, REPLICA_STATUSES,
};
use freshet_value::Datum::{self, Bool, Int, Null, Text};
use freshet_value::{Id, Result, Row, datetime};

use crate::coordinator::{CommitRequest, Coordinator, Patient, State, StatusChange};
use crate::session::Session;

const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);
const EXPIRED_HISTORY: &str =
    "SELECT * FROM mz_internal.mz_cluster_replica_status_history WHERE occurred_at < now() - interval '30 days'";

#[derive(Default)]
pub struct Publisher {
    published: BTreeSet<(Id, Row)>,
    pruned: Option<Instant>,
}

impl Publisher {
    pub fn publish(&mut self, coordinator: &Arc<Coordinator>) -> Result<()> {
        let mut state = coordinator.lock();
        let (present, history) = (present_rows(&state), std::mem::take(&mut state.status_changes));
        let can_prune =
            state.replicas.values().any(|it| it.cluster == freshet_catalog::builtin::MZ_SYSTEM && it.online.is_some());
        drop(state);

        let mut request = CommitRequest::default();
        let gone = self.published.difference(&present).map(|(relation, row)| (*relation, row.clone(), -1));
        request.write_rows(
            gone.chain(present.difference(&self.published).map(|(relation, row)| (*relation, row.clone(), 1))),
        );
        request.write_rows(history.iter().map(|change| (REPLICA_STATUS_HISTORY, status_row(change), 1)));
        commit(coordinator, request)?;
        self.published = present;

        // The history grows only here, so here is often enough to prune it.
        if can_prune && self.pruned.is_none_or(|pruned| pruned.elapsed() > PRUNE_INTERVAL) {
            self.pruned = Some(Instant::now());
            let expired = Session::internal_query(coordinator.clone(), "mz_system", EXPIRED_HISTORY)?;
            let mut request = CommitRequest::default();
            request.write_rows(expired.into_iter().map(|row| (REPLICA_STATUS_HISTORY, row, -1)));
            commit(coordinator, request)?;
        }
        Ok(())
    }
}

fn commit(coordinator: &Arc<Coordinator>, request: CommitRequest) -> Result<()> {
    if request.writes.is_empty() { Ok(()) } else { coordinator.commit(request, &mut Patient) }
}

fn present_rows(state: &State) -> BTreeSet<(Id, Row)> {
    let mut rows = BTreeSet::new();
    for (id, replica) in &state.replicas {
        let name = id.to_string();
        rows.insert((REPLICA_STATUSES, status_row(&replica.status)));
        if let Some(online) = &replica.online {
            let address = online.endpoint.address().to_string();
            let row = [Text(&name), Int(0), Int(online.pid.into()), Text(&address), Text(online.enforcement.name())];
            rows.insert((REPLICA_PROCESSES, Row::from_iter(row)));
        }
        for hydration in state.controller.hydration(replica.cluster, *id) {
            let object = hydration.dataflow.to_string();
            rows.insert((HYDRATION_STATUSES, Row::from_iter([Text(&object), Text(&name), Bool(hydration.hydrated)])));
        }
    }
    rows
}

fn status_row(change: &StatusChange) -> Row {
    let status = Text(if change.online { "online" } else { "offline" });
    let at = Datum::Timestamp(datetime::from_unix_micros(change.at.0 as i64 * 1000));
    Row::from_iter([
        Text(&change.replica.to_string()),
        Int(0),
        status,
        change.reason.map_or(Null, |exit| Text(exit.name())),
        at,
    ])
}
