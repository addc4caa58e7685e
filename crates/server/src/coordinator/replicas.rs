//! The replicas that the catalog asks for, and what their links report.

use std::sync::Arc;

use freshet_catalog::Entry;
use freshet_cluster::{Exit, Link, LinkEvent, Online, ReplicaSpec, Size};
use freshet_compute::loan::Borrowed;
use freshet_plan::Source;
use freshet_protocol::Report;
use freshet_store::Run;
use freshet_value::{Id, Result, SqlState, Timestamp};

use super::backlog::CHECKS_PER_ALLOWANCE;
use super::{Books, Collections, Coordinator, State, wall_clock};
use crate::budget;

/// The runs in memory that a replica is sent at once may take this part of its own.
const SENT_DIVISOR: u64 = 8;

pub struct ReplicaState {
    pub cluster: Id,
    memory_bytes: u64,
    pub online: Option<Online>,
    pub status: StatusChange,
    pub out_of_memory_count: u32,
    pub books: Arc<Books>,
    /// The indexes that it has lent, which a session can read without asking.
    pub(super) borrowed: Arc<Borrowed>,
    /// Another replica answered a query that this one was sent first.
    pub(super) outrun: bool,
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
    pub(super) fn retry_now(&self) {
        self.link.iter().for_each(Link::retry_now);
    }

    pub(super) fn stop(self) {
        self.link.into_iter().for_each(Link::join);
    }
}

impl Coordinator {
    pub(super) fn start_replica(self: &Arc<Self>, state: &mut State, entry: &Entry) {
        let (Some(replica), Some(cluster)) = (entry.as_replica(), entry.record.parent()) else { return };
        let (id, coordinator, writer) = (entry.id, self.clone(), self.clone());
        let size = Size::parse(&replica.size);
        let (processes, memory_bytes) = size.as_ref().map_or((1, u64::MAX), |size| (size.processes, size.memory_bytes));
        let borrowed = Arc::<Borrowed>::default();
        let link = size.and_then(|size| {
            // The store may have come from a deployment with other zones.
            let zone = self.availability_zones.iter().find(|zone| **zone == replica.zone).cloned().unwrap_or_default();
            let blobs = self.store.blobs().location().clone();
            let (spec, confirm) =
                (ReplicaSpec { id, cluster, size, zone, blobs }, move || writer.store.confirm_writer());
            let borrowed = borrowed.clone();
            let events = move |event| coordinator.replica_event(cluster, id, &borrowed, event);
            Link::start(self.orchestrator.clone(), spec, confirm, events)
        });
        let link = link.inspect_err(|error| tracing::error!(replica = %id, "cannot start: {error}")).ok();
        let reason = link.is_none().then_some(Exit::FailedToStart);
        let status = StatusChange { replica: id, processes, online: false, reason, at: wall_clock() };
        let books = Arc::new(Books::open(processes, status.at));
        let replica = ReplicaState {
            cluster,
            memory_bytes,
            online: None,
            status,
            out_of_memory_count: 0,
            books,
            borrowed,
            outrun: false,
            link,
        };
        state.replicas.insert(id, replica);
        state.status_changes.push(status);
        self.status_changed.ring();
    }

    /// Whether the cluster's replicas have room for so much of runs that are not blobs, which are sent whole.
    pub fn has_room_for(&self, cluster: Id, bytes: usize) -> bool {
        let is_roomy = |replica: &ReplicaState| bytes as u64 <= replica.memory_bytes / SENT_DIVISOR;
        bytes == 0 || self.lock().replicas.values().filter(|replica| replica.cluster == cluster).all(is_roomy)
    }

    /// To be called before dataflows with these inputs are started: writes those to blobs, if the cluster is small.
    pub(super) fn make_room_for(&self, cluster: Id, inputs: impl IntoIterator<Item = Source>) {
        let bytes = inputs.into_iter().map(|input| self.store.snapshot(input.id()).memory_bytes()).sum();
        if !self.has_room_for(cluster, bytes)
            && let Err(error) = self.store.checkpoint()
        {
            tracing::warn!("{error}");
        }
    }

    fn replica_event(&self, cluster: Id, id: Id, borrowed: &Borrowed, mut event: LinkEvent) {
        // Mapping and unmapping take a while, and need no lock.
        match event {
            LinkEvent::Loan(loan) => return borrowed.take(loan),
            LinkEvent::Lost => borrowed.clear(),
            _ => {}
        }
        // Outlives the lock, so that no blob is deleted under it.
        let adopted = if let LinkEvent::Reports(reports) = &mut event { self.adopt(reports) } else { Ok(Vec::new()) };
        if let LinkEvent::Online(_) = &event {
            let state = self.lock();
            let dataflows = state.controller.dataflows().filter(|(_, home, ..)| *home == cluster);
            let inputs = Vec::from_iter(dataflows.flat_map(|(_, _, dataflow, _)| dataflow.plan.sources()));
            drop(state);
            self.make_room_for(cluster, inputs);
        }
        if let LinkEvent::Ended { writer_name, .. } = &event {
            self.orphans.expect_of(writer_name);
        }
        let mut guard = self.lock();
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
            self.status_changed.ring();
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
                        Arc::make_mut(&mut replica.books).enter(accounts, wall_clock());
                        self.status_changed.ring();
                        continue;
                    }
                    if let Report::Failed { dataflow, error } = &report {
                        self.status_changed.ring();
                        tracing::warn!(replica = %id, %dataflow, "{error}");
                        // These may pass, and a dataflow that has failed cannot go on.
                        let may_pass = [SqlState::DISK_FULL, SqlState::IO_ERROR].contains(&error.code);
                        if may_pass && state.controller.computed_by(*dataflow).is_some() {
                            replica.online.iter().for_each(Online::restart);
                        }
                    }
                    state.controller.report(cluster, id, report, &Collections(&self.store));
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
                Arc::make_mut(&mut replica.books).end_life(exit, wall_clock());
                set_status(replica, Some(exit));
            }
        }
        self.dispatch(state);
        if state.delivered_bytes > budget::waiting_bytes() / CHECKS_PER_ALLOWANCE {
            state.delivered_bytes = 0;
            drop(guard);
            self.spill_backlogs();
        }
    }

    /// Takes over the blobs that a replica wrote. Those that the controller has no use for are then deleted.
    fn adopt(&self, reports: &mut [Report]) -> Result<Vec<Run>> {
        let mut blobs = Vec::new();
        for report in reports {
            if let Report::Progress { changes, .. } = report
                && !changes.is_empty()
            {
                self.store.wait_for_room(|| Ok(()))?;
                *changes = changes.drain(..).map(|run| self.store.adopt(run)).collect::<Result<_>>()?;
                blobs.extend(changes.iter().filter(|run| run.is_blob()).cloned());
            }
        }
        Ok(blobs)
    }
}
