//! The replicas that the catalog asks for, and what their links report.

use std::sync::Arc;

use freshet_catalog::Entry;
use freshet_cluster::{Endpoint, Exit, Link, LinkEvent, Online, Placement, ReplicaSpec, Size};
use freshet_compute::loan::Borrowed;
use freshet_plan::Source;
use freshet_protocol::{Report, Saved};
use freshet_store::Run;
use freshet_value::{Id, Result, SqlState, Timestamp};

use crate::subscription::limit_backlogs;
use crate::{Collections, Coordinator, ReplicaStatistics, State, wall_clock};

/// The runs in memory that a replica is sent at once may take this part of its own.
const SENT_DIVISOR: u64 = 8;

pub(crate) struct ReplicaState {
    pub cluster: Id,
    memory_bytes: u64,
    pub online: Option<Online>,
    pub status: StatusChange,
    pub out_of_memory_count: u32,
    pub statistics: Arc<ReplicaStatistics>,
    /// The indexes that it has lent, which a session can read without asking.
    pub(crate) borrowed: Arc<Borrowed>,
    /// Another replica answered a query that this one was sent first.
    pub(crate) outrun: bool,
    link: Option<Link>,
}

#[derive(Clone, Copy, Debug)]
pub struct StatusChange {
    pub replica: Id,
    /// They come and go together.
    pub processes: usize,
    pub online: bool,
    /// Why it is offline, unless it is starting for the first time.
    pub reason: Option<Exit>,
    pub at: Timestamp,
}

impl ReplicaState {
    pub(crate) fn retry_now(&self) {
        self.link.iter().for_each(Link::retry_now);
    }

    pub(crate) fn stop(self) {
        self.link.into_iter().for_each(Link::join);
    }

    pub(crate) fn start(coordinator: &Arc<Coordinator>, state: &mut State, entry: &Entry) {
        let (Some(replica), Some(cluster)) = (entry.as_replica(), entry.record.parent()) else { return };
        let (id, writer) = (entry.id, coordinator.clone());
        let size = Size::parse(&replica.size);
        let (processes, memory_bytes) = size.as_ref().map_or((1, u64::MAX), |size| (size.processes, size.memory_bytes));
        let borrowed = Arc::new(Borrowed::new(size.as_ref().map_or(1, |size| size.cores as usize)));
        let link = size.and_then(|size| {
            // The store may have come from a deployment with other zones.
            let zone =
                coordinator.availability_zones.iter().find(|zone| **zone == replica.zone).cloned().unwrap_or_default();
            let blobs = coordinator.store.blobs().location().clone();
            let (spec, confirm) =
                (ReplicaSpec { id, cluster, size, zone, blobs }, move || writer.store.confirm_writer());
            let listener = Listener { coordinator: coordinator.clone(), cluster, id, borrowed: borrowed.clone() };
            Link::start(coordinator.orchestrator.clone(), spec, confirm, move |event| listener.handle(event))
        });
        let link = link.inspect_err(|error| tracing::error!(replica = %id, "cannot start: {error}")).ok();
        let reason = link.is_none().then_some(Exit::FailedToStart);
        let status = StatusChange { replica: id, processes, online: false, reason, at: wall_clock() };
        let statistics = Arc::new(ReplicaStatistics::open(processes, status.at));
        let replica = Self {
            cluster,
            memory_bytes,
            online: None,
            status,
            out_of_memory_count: 0,
            statistics,
            borrowed,
            outrun: false,
            link,
        };
        state.replicas.insert(id, replica);
        state.status_changes.push(status);
        coordinator.status_changed.ring();
    }
}

impl Coordinator {
    /// Whether the cluster's replicas have room for so much of runs that are not blobs, which are sent whole.
    pub fn has_room_for(&self, cluster: Id, bytes: usize) -> bool {
        let is_roomy = |replica: &ReplicaState| bytes as u64 <= replica.memory_bytes / SENT_DIVISOR;
        bytes == 0 || self.lock().replicas.values().filter(|replica| replica.cluster == cluster).all(is_roomy)
    }

    /// To be called before dataflows with these inputs are started: writes those to blobs, if the cluster is small.
    pub(crate) fn make_room_for(&self, cluster: Id, inputs: impl IntoIterator<Item = Source>) {
        let bytes = inputs.into_iter().map(|input| self.store.snapshot(input.id()).memory_bytes()).sum();
        if !self.has_room_for(cluster, bytes)
            && let Err(error) = self.store.checkpoint()
        {
            tracing::warn!("{error}");
        }
    }

    /// Has the status tell whether that incarnation of the replica answers. It is not restarted for its silence.
    pub fn set_responsive(&self, id: Id, placement: &Arc<Placement>, is_responsive: bool) {
        let State { replicas, status_changes, .. } = &mut *self.lock();
        let is_same = |it: &ReplicaState| it.online.as_ref().is_some_and(|it| Arc::ptr_eq(&it.placement, placement));
        if let Some(replica) = replicas.get_mut(&id).filter(|it| is_same(it) && it.status.online != is_responsive) {
            let reason = (!is_responsive).then_some(Exit::Unresponsive);
            replica.status = StatusChange { online: is_responsive, reason, at: wall_clock(), ..replica.status };
            status_changes.push(replica.status);
            self.status_changed.ring();
        }
    }

    /// The incarnation of each replica that is connected.
    pub fn placements(&self) -> Vec<(Id, Arc<Placement>)> {
        self.lock().replicas.iter().filter_map(|(id, it)| Some((*id, it.online.as_ref()?.placement.clone()))).collect()
    }

    /// Where those of the cluster's replicas that are online take queries and tasks.
    pub fn online_replicas(&self, cluster: Id) -> Vec<(Id, Arc<Endpoint>)> {
        let state = self.lock();
        let replicas = state.replicas.iter().filter(|(_, replica)| replica.cluster == cluster);
        replicas.filter_map(|(id, replica)| Some((*id, replica.online.as_ref()?.endpoint.clone()))).collect()
    }
}

/// Acts on what one replica's link reports, on that link's thread.
struct Listener {
    coordinator: Arc<Coordinator>,
    cluster: Id,
    id: Id,
    borrowed: Arc<Borrowed>,
}

impl Listener {
    fn handle(&self, mut event: LinkEvent) {
        let Self { ref coordinator, cluster, id, ref borrowed } = *self;
        // Mapping and unmapping take a while, and need no lock.
        match event {
            LinkEvent::Loan(loan) => return borrowed.take(loan),
            LinkEvent::Lost => borrowed.clear(),
            _ => {}
        }
        // Outlives the lock, so that no blob is deleted under it.
        let adopted = if let LinkEvent::Reports(reports) = &mut event { self.adopt(reports) } else { Ok(Vec::new()) };
        if let LinkEvent::Online(_) = &event {
            let state = coordinator.lock();
            let dataflows = state.controller.dataflows().filter(|(_, home, ..)| *home == cluster);
            let inputs = Vec::from_iter(dataflows.flat_map(|(_, _, dataflow, _)| dataflow.plan.sources()));
            drop(state);
            coordinator.make_room_for(cluster, inputs);
        }
        if let LinkEvent::Ended { writer_name, .. } = &event {
            coordinator.orphans.expect_of(writer_name);
        }
        let mut guard = coordinator.lock();
        let state = &mut *guard;
        let Some(replica) = state.replicas.get_mut(&id) else { return };
        if let (Err(error), Some(online)) = (&adopted, &replica.online) {
            tracing::error!(replica = %id, "{error}");
            // Its later reports would leave a gap, so none is taken before it has started again.
            online.restart();
            event = LinkEvent::Lost;
        }
        let mut set_status = |replica: &mut ReplicaState, reason: Option<Exit>| {
            replica.status = StatusChange { online: reason.is_none(), reason, at: wall_clock(), ..replica.status };
            state.status_changes.push(replica.status);
            coordinator.status_changed.ring();
        };
        match event {
            LinkEvent::Online(online) => {
                replica.online = Some(online);
                set_status(replica, None);
                state.controller.replica_connected(cluster, id);
            }
            LinkEvent::Reports(reports) => {
                for report in reports {
                    if let Report::Accounts(accounts) = report {
                        Arc::make_mut(&mut replica.statistics).record(accounts, wall_clock());
                        coordinator.status_changed.ring();
                        continue;
                    }
                    if let Report::Failed { dataflow, error } = &report {
                        coordinator.status_changed.ring();
                        tracing::warn!(replica = %id, %dataflow, "{error}");
                        // These may pass, and a dataflow that has failed cannot go on.
                        let may_pass = [SqlState::DISK_FULL, SqlState::IO_ERROR].contains(&error.code);
                        if may_pass && state.controller.computed_by(*dataflow).is_some() {
                            replica.online.iter().for_each(Online::restart);
                        }
                    }
                    if let Report::Damaged(error) = &report {
                        tracing::warn!(replica = %id, "starting again without saved state: {}", error.message);
                        replica.online.iter().for_each(Online::restart);
                    }
                    state.controller.report(cluster, id, report, &Collections(&coordinator.store));
                }
                state.expect_history();
            }
            LinkEvent::Loan(_) => {}
            LinkEvent::Lost => {
                replica.online = None;
                state.controller.replica_lost(cluster, id);
            }
            LinkEvent::Ended { exit, .. } => {
                replica.out_of_memory_count += u32::from(exit == Exit::OutOfMemory);
                Arc::make_mut(&mut replica.statistics).record_exit(exit, wall_clock());
                set_status(replica, Some(exit));
            }
        }
        coordinator.dispatch(state);
        limit_backlogs(coordinator, guard);
    }

    /// Takes over the blobs that a replica wrote. Those that the controller has no use for are then deleted.
    fn adopt(&self, reports: &mut [Report]) -> Result<Vec<Run>> {
        let mut blobs = Vec::new();
        for report in reports {
            if let Report::Saved(Saved { part: Ok(part), .. }) = report {
                self.coordinator.store.adopt_saved(part)?;
            }
            if let Report::Progress { changes, .. } = report
                && !changes.is_empty()
            {
                self.coordinator.store.wait_for_room(|| Ok(()))?;
                *changes = changes.drain(..).map(|run| self.coordinator.store.adopt(run)).collect::<Result<_>>()?;
                blobs.extend(changes.iter().filter(|run| run.is_blob()).cloned());
            }
        }
        Ok(blobs)
    }
}
