//! Brings the status relations up to date, in one commit that writes only what changed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::builtin::history::REPLICA_STATUS_HISTORY;
use freshet_catalog::{Catalog, RowChange};
use freshet_coordinator::Coordinator;
use freshet_coordinator::observation::{News, Observation};
use freshet_value::{Id, Result, Row};

use crate::jobs::Jobs;
use crate::last_uses::LastUses;
use crate::recent_sizes::RecentSizes;
use crate::replica_history::ReplicaHistory;
use crate::rows::{Rows, commit};
use crate::usage::Usage;
use crate::{Monitor, advice, status};

/// While nothing can be committed, history beyond this many rows is lost.
const MAX_UNWRITTEN_ROWS: usize = 100_000;

pub struct Publisher {
    published: HashSet<(Id, Row)>,
    /// History that has yet to be committed.
    unwritten: Rows,
    catalog: Arc<Catalog>,
    jobs: Jobs,
    usage: Usage,
    replicas: ReplicaHistory,
    last_uses: LastUses,
    recent_sizes: RecentSizes,
}

/// Usage grows all the time, so it must not be a reason to commit by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Billing {
    WithOtherChanges,
    Now,
}

pub struct Published {
    /// Without the wait for the commit.
    pub work: Duration,
    pub usage_rows: usize,
}

impl Publisher {
    pub fn resume(coordinator: &Coordinator) -> Result<Self> {
        let (replicas, last_uses) =
            (ReplicaHistory::resume(&coordinator.store)?, LastUses::resume(&coordinator.store)?);
        let mut stored = Rows::default();
        replicas.list(&mut stored);
        last_uses.list(&mut stored);
        Ok(Self {
            published: stored.0.into_iter().collect(),
            replicas,
            last_uses,
            recent_sizes: RecentSizes::default(),
            unwritten: Rows::default(),
            catalog: coordinator.catalog(),
            jobs: Jobs::default(),
            usage: Usage::resume(&coordinator.store)?,
        })
    }
}

impl Monitor {
    pub(crate) fn publish(&self, billing: Billing) -> Result<Published> {
        let Publisher { published, unwritten, catalog, jobs, usage, replicas, last_uses, recent_sizes } =
            &mut *self.publisher.lock();
        let News { seen, began, status_changes, jobs: ended_jobs } = self.coordinator.take_news();

        if !Arc::ptr_eq(&std::mem::replace(catalog, seen.catalog.clone()), &seen.catalog) {
            // A setting may have changed.
            self.collectors_due.iter().for_each(|alarm| alarm.ring());
        }
        for change in status_changes {
            status::push_status(unwritten, REPLICA_STATUS_HISTORY, &change);
        }
        jobs.list(&seen, ended_jobs, &self.identity, unwritten);
        let settings = self.coordinator.system_settings(&seen.catalog)?;
        if !settings.history_interval.is_zero()
            && let Some(delay) = recent_sizes.record(&seen, unwritten)
        {
            self.coordinator.status_changed.ring_at(Instant::now() + delay);
        }
        replicas.follow(&seen, unwritten);
        last_uses.follow(&seen);
        unwritten.0.truncate(MAX_UNWRITTEN_ROWS);
        usage.accrue(&seen);

        let mut present = self.status_rows(&seen);
        replicas.list(&mut present);
        last_uses.list(&mut present);
        let evidence = self.evidence.lock().clone();
        let past = advice::Past { evidence: evidence.as_deref(), replicas, last_uses };
        advice::list(&seen, past, settings.advice_period, &mut present);
        let present: HashSet<_> = present.0.into_iter().collect();
        let mut changes: Vec<_> = difference(published, &present).chain(unwritten.insertions()).collect();
        if changes.is_empty() && billing == Billing::WithOtherChanges {
            return Ok(Published { work: began.elapsed(), usage_rows: 0 });
        }
        let billed = usage.changes();
        let done =
            Published { work: began.elapsed(), usage_rows: billed.iter().filter(|(.., diff)| *diff > 0).count() };
        changes.extend(billed);
        commit(&self.coordinator, changes)?;
        (*published, *unwritten) = (present, Rows::default());
        usage.note_stored(seen.time);
        Ok(done)
    }

    fn status_rows(&self, seen: &Observation) -> Rows {
        let mut rows = Rows::default();
        status::LISTINGS.iter().for_each(|list| list(seen, &mut rows));
        let mut freshness = self.freshness.lock();
        if let Some(delay) = freshness.sample(seen) {
            self.coordinator.status_changed.ring_at(Instant::now() + delay);
        }
        freshness.list(&mut rows);
        rows
    }
}

fn difference<'a>(before: &'a HashSet<(Id, Row)>, after: &'a HashSet<(Id, Row)>) -> impl Iterator<Item = RowChange> {
    let (gone, new) = (before.difference(after).map(|it| (it, -1)), after.difference(before).map(|it| (it, 1)));
    gone.chain(new).map(|((relation, row), diff)| (*relation, row.clone(), diff))
}
