//! Clusters that look after themselves: this tells `sizing` and `suspension` what it sees, and commits what they
//! decide, together with the evidence.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use freshet_catalog::builtin::history::CLUSTER_DECISIONS;
use freshet_catalog::builtin::roles::FIRST_ROLE;
use freshet_catalog::ddl::Ddl;
use freshet_catalog::{Catalog, Draft, Entry, Namespace, Resize, SizeRange};
use freshet_cluster::{Exit, Size};
use freshet_coordinator::observation::{Cluster, Replica};
use freshet_coordinator::{CommitRequest, Patient};
use freshet_value::Datum::Text;
use freshet_value::{Id, Result, Row, Timestamp};

use crate::rows::{instant, maybe_text};
use crate::sizing::{Decision, Event, Reading, Situation, Sizing, slice_length};
use crate::suspension::{Suspension, Verdict, Wants};
use crate::{Monitor, wording};

/// Nothing tells of the end of a need, so one that lasts is looked at again after this part of SUSPEND AFTER.
const LOOKS_IN_A_WAIT: u32 = 4;
/// An earlier death is of no account to a cluster that has just been given a MAX SIZE.
const RECENT_DEATH_MS: u64 = 60_000;
/// New replicas have this long to catch up, or several times what the old ones took to hydrate.
const MIN_RESIZE_TIMEOUT: Duration = Duration::from_secs(3600);
const HYDRATIONS_IN_A_TIMEOUT: u32 = 4;

#[derive(Default)]
pub struct Automation(HashMap<Id, Memory>);

/// What is remembered of one cluster.
#[derive(Clone, Default)]
struct Memory {
    sizing: Sizing,
    /// The size that it was last told to take, until that resize has ended.
    attempt: Option<Size>,
    /// When a replica last ran out of memory, as far as `sizing` has heard.
    last_death: Timestamp,
    suspension: Option<Suspension>,
}

/// One cluster, at one look.
struct Look<'a> {
    monitor: &'a Monitor,
    wants: &'a Wants<'a>,
    id: Id,
    record: &'a freshet_catalog::Cluster,
    cluster: &'a Cluster,
}

impl Automation {
    /// A cluster that fails does not hold up the others.
    pub fn advance(&mut self, monitor: &Monitor) -> Result<()> {
        let coordinator = &monitor.coordinator;
        let (mut earlier, catalog) = (std::mem::take(&mut self.0), coordinator.catalog());
        let needs = coordinator.sessions.needs.report(|id| catalog.contains(id));
        if !catalog.members(Namespace::Clusters).any(|entry| is_automated(&catalog, entry)) {
            return Ok(());
        }
        let (seen, empty, mut outcome) = (coordinator.observe(), Cluster::default(), Ok(()));
        let wants = Wants::new(&seen, needs);
        for entry in seen.catalog.members(Namespace::Clusters).filter(|entry| is_automated(&seen.catalog, entry)) {
            let (id, Some(record)) = (entry.id, entry.as_cluster()) else { continue };
            let look = Look { monitor, wants: &wants, id, record, cluster: seen.clusters.get(&id).unwrap_or(&empty) };
            let before = earlier.remove(&id).unwrap_or_default();
            let mut memory = before.clone();
            let acted = look.act(&mut memory);
            // What was not committed has to be decided again.
            self.0.insert(id, if acted.is_ok() { memory } else { before });
            outcome = outcome.and(acted);
        }
        outcome
    }
}

fn is_automated(catalog: &Catalog, entry: &Entry) -> bool {
    entry.as_cluster().filter(|cluster| cluster.replication_factor > 0).is_some_and(|cluster| {
        cluster.range.is_some() || cluster.suspend_after_ms.is_some() || lacks_replicas(catalog, entry.id, cluster)
    })
}

/// A suspension does not conflict with an ALTER CLUSTER, which may therefore have counted on replicas that are gone.
fn lacks_replicas(catalog: &Catalog, id: Id, cluster: &freshet_catalog::Cluster) -> bool {
    let count = catalog.replicas(id).count();
    count < cluster.replication_factor as usize
        && cluster.resize.is_none()
        && (count > 0 || cluster.suspend_after_ms.is_none())
}

impl Look<'_> {
    fn act(&self, memory: &mut Memory) -> Result<()> {
        if lacks_replicas(&self.wants.seen.catalog, self.id, self.record) {
            let sizes = [None, Some(&*self.record.size)];
            return self.commit("wake", sizes, "it was altered as it stopped", |ddl| ddl.set_suspended(self.id, false));
        }
        let has_changed = match self.record.suspend_after_ms {
            Some(after) => self.suspend_or_wake(memory, Duration::from_millis(after))?,
            None => {
                memory.suspension = None;
                false
            }
        };
        let is_steady = !has_changed && self.record.resize.is_none() && !self.cluster.replicas.is_empty();
        match self.record.range.as_ref().filter(|_| is_steady) {
            Some(range) => self.resize(memory, range),
            None => {
                memory.sizing.interrupt();
                Ok(())
            }
        }
    }

    /// Returns whether it did either.
    fn suspend_or_wake(&self, memory: &mut Memory, after: Duration) -> Result<bool> {
        let suspension = memory.suspension.get_or_insert_with(|| Suspension::new(self.wants, self.cluster));
        let (size, is_suspended) = (Some(&*self.record.size), self.wants.seen.catalog.is_suspended(self.id));
        match suspension.judge(self.wants, self.id, self.cluster) {
            Verdict::Needed(reason) if is_suspended => {
                return self
                    .commit("wake", [None, size], &reason, |ddl| ddl.set_suspended(self.id, false))
                    .map(|()| true);
            }
            Verdict::Needed(_) => self.look_again_in(after / LOOKS_IN_A_WAIT),
            Verdict::UnneededFor(_) if is_suspended || self.record.resize.is_some() => {}
            Verdict::UnneededFor(length) if length < after => self.look_again_in(after - length),
            Verdict::UnneededFor(length) => {
                let evidence = format!("nothing had needed it for {}", wording::span(length));
                return self
                    .commit("suspend", [size, None], &evidence, |ddl| ddl.set_suspended(self.id, true))
                    .map(|()| true);
            }
        }
        Ok(false)
    }

    fn resize(&self, memory: &mut Memory, range: &SizeRange) -> Result<()> {
        let (seen, replicas, size) = (self.wants.seen, &self.cluster.replicas, Size::parse(&self.record.size)?);
        let period = self.monitor.coordinator.system_settings(&seen.catalog)?.sizing_period;
        self.look_again_in(slice_length(period));
        let deaths = replicas.iter().flat_map(|it| &it.statistics.exits).filter(|(_, exit)| *exit == Exit::OutOfMemory);
        let death = deaths
            .map(|(at, _)| *at)
            .max()
            .filter(|at| *at > memory.last_death && at.0 + RECENT_DEATH_MS > seen.time.0);
        let event = match (memory.attempt.take().filter(|_| self.record.resize_failure.is_some()), death) {
            (Some(tried), _) => Event::Undone(tried),
            (None, Some(at)) => {
                memory.last_death = at;
                Event::OutOfMemory
            }
            (None, None) if replicas.iter().any(|replica| replica.status.online) => Event::Reading(self.reading()),
            (None, None) => {
                memory.sizing.interrupt();
                return Ok(());
            }
        };
        // Replicas that have died, and so answer nothing, are not worth waiting for beside the new ones.
        let is_serving = |replica: &Replica| replica.status.online && replica.hydrated.iter().all(|it| *it);
        let is_graceful = !matches!(event, Event::OutOfMemory) || replicas.iter().any(is_serving);
        let steps = Size::parse(&range.min)?.steps_to(&Size::parse(&range.max)?);
        let at = Situation { now: seen.time, size: &size, steps: &steps, period };
        let Some(Decision { size: next, is_growth, evidence }) = memory.sizing.handle(event, &at) else {
            return Ok(());
        };

        let accounts = replicas.iter().flat_map(|replica| replica.statistics.dataflows.values());
        let hydration = accounts.filter_map(|account| account.hydration).max().unwrap_or_default();
        let wanted = Resize {
            size: next.name.clone(),
            replication_factor: self.record.replication_factor,
            deadline_unix_ms: seen.time.0
                + MIN_RESIZE_TIMEOUT.max(hydration * HYDRATIONS_IN_A_TIMEOUT).as_millis() as u64,
            commit_on_timeout: false,
        };
        let (action, sizes) = (if is_growth { "grow" } else { "shrink" }, [Some(&*size.name), Some(&*next.name)]);
        self.commit(action, sizes, &evidence, |ddl| ddl.resize_cluster(self.id, wanted, is_graceful))?;
        memory.attempt = Some(next);
        Ok(())
    }

    fn reading(&self) -> Reading {
        let (mut reading, Cluster { replicas, objects, .. }) = (Reading::default(), self.cluster);
        for replica in replicas {
            let processes = replica.size.processes as u64;
            for used in replica.statistics.processes.iter().filter_map(|process| process.account) {
                reading.cores = reading.cores.max((used.cpu_nano_cores * processes) as f64 / 1e9);
                reading.memory_bytes = reading.memory_bytes.max(used.memory_bytes.max(used.heap_bytes) * processes);
                reading.disk_bytes = reading.disk_bytes.max(used.disk_bytes * processes);
            }
            let mut accounts = objects.iter().filter(|it| it.failure.is_none()).filter_map(|it| replica.account(it));
            reading.is_hydrating |= accounts.any(|account| account.hydration.is_none());
        }
        let freshness = self.monitor.freshness.lock();
        // Its lag may also be that of a source, which says nothing of how far it has got with what it was given.
        let own_lags = objects.iter().filter(|object| object.is_working).filter_map(|object| {
            let unreached_ms = self.wants.seen.time.0.saturating_sub(self.wants.frontiers.get(&object.id)?.upper.0);
            Some(freshness.lag(object.id)?.min(Duration::from_millis(unreached_ms)))
        });
        Reading { lag: own_lags.max().unwrap_or_default(), ..reading }
    }

    fn look_again_in(&self, delay: Duration) {
        self.monitor.coordinator.status_changed.ring_at(Instant::now() + delay);
    }

    fn commit(
        &self,
        action: &str,
        sizes: [Option<&str>; 2],
        evidence: &str,
        change: impl FnOnce(&mut Ddl) -> Result<()>,
    ) -> Result<()> {
        let (coordinator, seen, [from, to]) = (&self.monitor.coordinator, self.wants.seen, sizes.map(maybe_text));
        let mut draft = Draft::new(seen.catalog.clone());
        coordinator.edit_catalog(&mut draft, "", FIRST_ROLE, &coordinator.defaults, change)?;
        let row =
            Row::from_iter([Text(&self.id.to_string()), instant(seen.time), Text(action), from, to, Text(evidence)]);
        let mut request = CommitRequest { draft: Some(draft), ..CommitRequest::default() };
        request.write_rows([(CLUSTER_DECISIONS, row, 1)]);
        coordinator.commit(request, &mut Patient)?;
        tracing::info!(cluster = seen.catalog.name(self.id), action, "{evidence}");
        Ok(())
    }
}
