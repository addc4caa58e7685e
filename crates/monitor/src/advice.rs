//! What an operator should change, from the stored histories and from what the replicas have reported since.
//!
//! Trouble is told at once. Advice to give something up waits until it has been watched for the observation period.

use std::time::Duration;

use freshet_catalog::builtin::status::CLUSTER_ADVICE;
use freshet_catalog::{Catalog, Entry};
use freshet_cluster::{Exit, Size};
use freshet_coordinator::observation::{Cluster, Object, Observation, Replica};
use freshet_sql::{quote_identifier, quote_literal};
use freshet_value::Datum::Text;
use freshet_value::{Id, Timestamp};

use crate::evidence::{Demand, Ending, Evidence};
use crate::last_uses::LastUses;
use crate::replica_history::ReplicaHistory;
use crate::rows::{Rows, maybe_text};
use crate::samples::sustained_nano_cores;
use crate::wording;

/// A size is too small above the first share, and is chosen so as to stay below the second.
const TOO_FULL_PERCENT: u64 = 80;
const TARGET_PERCENT: u64 = 70;
/// As far back as the evidence goes.
const OUT_OF_MEMORY_HOURS: u64 = 24;
const CRASH_LOOP_EXITS: usize = 3;
const CRASH_LOOP_MINUTES: u64 = 10;

struct Advice {
    object: Option<Id>,
    evidence: String,
    statement: String,
}

type Rule = fn(&Subject) -> Vec<Advice>;

const RULES: &[(&str, Rule)] = &[
    ("resize", |subject| resize(subject).into_iter().collect()),
    ("unused-index", unused_indexes),
    ("idle-cluster", |subject| idle(subject).into_iter().collect()),
    ("crash-loop", crash_loops),
    ("single-replica", |subject| single_replica(subject).into_iter().collect()),
];

#[derive(Clone, Copy)]
pub struct Past<'a> {
    pub evidence: Option<&'a Evidence>,
    pub replicas: &'a ReplicaHistory,
    pub last_uses: &'a LastUses,
}

/// A user's cluster that has replicas.
struct Subject<'a> {
    catalog: &'a Catalog,
    entry: &'a Entry,
    cluster: &'a Cluster,
    past: Past<'a>,
    /// Of its present and former replicas.
    endings: Vec<Ending>,
    now: Timestamp,
    period: Duration,
}

pub fn list(seen: &Observation, past: Past, period: Duration, rows: &mut Rows) {
    for (id, cluster) in seen.clusters.iter().filter(|(_, cluster)| !cluster.replicas.is_empty()) {
        let Some(entry) = seen.catalog.get(*id).filter(|entry| !entry.is_system()) else { continue };
        let endings = endings(*id, cluster, past);
        let (subject, id) =
            (Subject { catalog: &seen.catalog, entry, cluster, past, endings, now: seen.time, period }, id.to_string());
        for (kind, rule) in RULES {
            for Advice { object, evidence, statement } in rule(&subject) {
                let object = object.map(|object| object.to_string());
                let row = [Text(&id), maybe_text(object.as_deref()), Text(kind), Text(&evidence), Text(&statement)];
                rows.push(CLUSTER_ADVICE, &row);
            }
        }
    }
}

/// A replica knows of its own since the server started. The evidence is older, and has the others.
fn endings(id: Id, cluster: &Cluster, past: Past) -> Vec<Ending> {
    let is_known =
        |it: &Ending| cluster.replicas.iter().any(|own| own.id == it.replica && own.statistics.opened <= it.at);
    let stored = past.evidence.iter().flat_map(|evidence| &evidence.endings);
    let mut endings = Vec::from_iter(stored.filter(|it| it.cluster == id && !is_known(it)).cloned());
    for Replica { id: replica, size, statistics, .. } in &cluster.replicas {
        endings.extend(statistics.exits.iter().map(|(at, exit)| Ending {
            cluster: id,
            replica: *replica,
            at: *at,
            reason: exit.name().into(),
            memory_bytes: size.memory_bytes,
        }));
    }
    endings
}

impl Subject<'_> {
    /// Whether every replica has been watched for a whole period after `event`.
    fn is_quiet(&self, event: Timestamp) -> bool {
        let Some(evidence) = self.past.evidence else { return false };
        let created = self.cluster.replicas.iter().filter_map(|replica| self.past.replicas.created_at(replica.id));
        let since = created.fold(event.max(evidence.watched_since), Timestamp::max);
        Duration::from_millis(self.now.0.saturating_sub(since.0)) >= self.period
    }

    fn is_unused(&self, id: Id) -> bool {
        self.past.last_uses.get(id).is_some_and(|since| self.is_quiet(since))
    }

    /// Nothing for a cluster whose replicas are added by hand, or that is being resized.
    fn alter(&self, option: &str) -> Option<String> {
        self.entry.as_cluster().filter(|cluster| cluster.managed && cluster.resize.is_none())?;
        Some(format!("ALTER CLUSTER {} SET ({option})", quote_identifier(self.entry.name())))
    }

    fn indexes(&self) -> impl Iterator<Item = &Object> {
        self.cluster.objects.iter().filter(|it| self.catalog.get(it.dataflow.id).is_some_and(|entry| entry.is_index()))
    }

    fn period_text(&self) -> String {
        format!("the last {}", wording::span(self.period))
    }

    /// As in `cluster "serving" (2 of size '25cc')`.
    fn describe(&self) -> String {
        let sizes = Vec::from_iter(self.cluster.replicas.iter().map(|replica| &*replica.size.name));
        let sizes = sizes.chunk_by(PartialEq::eq).map(|same| format!("{} of size '{}'", same.len(), same[0]));
        format!("{} ({})", self.entry.describe(), Vec::from_iter(sizes).join(", "))
    }

    /// The most that the object holds on any replica.
    fn bytes_of(&self, object: &Object) -> Option<u64> {
        self.cluster.accounts(object).map(|account| account.held.bytes).max()
    }
}

impl Demand {
    fn percents(self, size: &Size) -> [u64; 2] {
        [self.memory_bytes.saturating_mul(100) / size.memory_bytes, self.nano_cores / (size.cores * 10_000_000)]
    }

    fn fits(self, size: &Size, percent: u64) -> bool {
        self.percents(size).iter().all(|used| *used <= percent)
    }

    /// A larger size if the present one is too full, or else a cheaper one that has room.
    fn better_size(self, present: &Size) -> Option<Size> {
        let mut roomy = Size::named().filter(|size| self.fits(size, TARGET_PERCENT));
        if self.fits(present, TOO_FULL_PERCENT) {
            return roomy.next().filter(|size| size.centicredits_per_hour() < present.centicredits_per_hour());
        }
        let is_larger = |size: &Size| size.cores >= present.cores && size.memory_bytes >= present.memory_bytes;
        roomy.find(is_larger).or(Size::named().last().filter(|size| size != present && is_larger(size)))
    }
}

fn resize(subject: &Subject) -> Option<Advice> {
    let (replicas, range) = (&subject.cluster.replicas, subject.entry.as_cluster()?.range.as_ref());
    // A cluster that sizes itself needs advice only beyond its range.
    let (present, option) = match range {
        Some(range) => (Size::parse(&range.max).ok()?, "MAX SIZE"),
        None => (replicas.first()?.size.clone(), "SIZE"),
    };
    // The named sizes, among which it chooses, are of one process.
    let present = Some(&present).filter(|size| size.processes == 1)?;
    let stored = subject.past.evidence.and_then(|evidence| evidence.demands.get(&subject.entry.id));
    let mut demand = stored.copied().unwrap_or_default();
    for load in replicas.iter().flat_map(|replica| replica.statistics.loads()) {
        demand.memory_bytes = demand.memory_bytes.max(load.peak_memory_bytes + load.peak_disk_bytes);
        demand.nano_cores = demand.nano_cores.max(sustained_nano_cores(load).unwrap_or(0));
    }
    let exceeded = subject.endings.iter().filter(|it| ran_out_lately(it, subject.now)).map(|it| it.memory_bytes).max();
    demand.memory_bytes = demand.memory_bytes.max(exceeded.unwrap_or(0));
    let last_ending = subject.endings.iter().map(|ending| ending.at).max().unwrap_or(Timestamp::MIN);
    let is_settled = replicas.iter().flat_map(|it| &it.hydrated).all(|it| *it) && subject.is_quiet(last_ending);
    let may_shrink = is_settled && range.is_none();
    let better = demand.better_size(present).filter(|_| may_shrink || !demand.fits(present, TOO_FULL_PERCENT))?;
    let death = if exceeded >= Some(present.memory_bytes) { ", and a replica ran out of it" } else { "" };
    let ([memory, cpu], cluster) = (demand.percents(present), subject.entry.describe());
    Some(Advice {
        object: None,
        evidence: format!(
            "in {cluster} at size '{}', sustained CPU reached {cpu}%; memory, with hydration and spills, reached \
             {memory}% of {}{death}; size '{}' has {}",
            present.name,
            wording::bytes(present.memory_bytes),
            better.name,
            wording::bytes(better.memory_bytes),
        ),
        statement: subject.alter(&format!("{option} = {}", quote_literal(&better.name)))?,
    })
}

fn ran_out_lately(ending: &Ending, now: Timestamp) -> bool {
    ending.reason == Exit::OutOfMemory.name() && ending.at.0 + OUT_OF_MEMORY_HOURS * 3_600_000 > now.0
}

fn unused_indexes(subject: &Subject) -> Vec<Advice> {
    let advise = |index: &Object| {
        let bytes = subject.bytes_of(index).filter(|_| subject.is_unused(index.id) && !index.has_readers)?;
        let (name, bytes) = (subject.catalog.qualified_name(index.id), wording::bytes(bytes));
        Some(Advice {
            object: Some(index.id),
            evidence: format!("index {name} holds {bytes}, and nothing has read it in {}", subject.period_text()),
            statement: format!("DROP INDEX {name}"),
        })
    };
    subject.indexes().filter_map(advise).collect()
}

fn idle(subject: &Subject) -> Option<Advice> {
    let is_empty = subject.catalog.users(subject.entry.id).all(|user| user.as_replica().is_some());
    let stops_by_itself = subject.entry.as_cluster()?.suspend_after_ms.is_some();
    if !is_empty || stops_by_itself || subject.cluster.has_subscriptions || !subject.is_unused(subject.entry.id) {
        return None;
    }
    let cost: u64 = subject.cluster.replicas.iter().map(|replica| replica.size.centicredits_per_hour()).sum();
    let (cluster, credits, period) = (subject.describe(), cost as f64 / 100.0, subject.period_text());
    Some(Advice {
        object: None,
        evidence: format!(
            "{cluster} costs {credits} credits an hour, maintains nothing, and has run no query in {period}"
        ),
        statement: subject.alter("REPLICATION FACTOR = 0")?,
    })
}

fn crash_loops(subject: &Subject) -> Vec<Advice> {
    let advise = |replica: &Replica| {
        let is_recent =
            |it: &&Ending| it.replica == replica.id && it.at.0 + CRASH_LOOP_MINUTES * 60_000 > subject.now.0;
        let recent = Vec::from_iter(subject.endings.iter().filter(is_recent));
        let last = recent.iter().max_by_key(|ending| ending.at).filter(|_| recent.len() >= CRASH_LOOP_EXITS)?;
        let cure = ran_out_lately(last, subject.now).then(|| resize(subject)).flatten().map(|advice| advice.statement);
        let (name, id) = (subject.catalog.qualified_name(replica.id), quote_literal(&replica.id_text));
        Some(Advice {
            object: Some(replica.id),
            evidence: format!(
                "replica {name}, of size '{}', has ended {} times in {CRASH_LOOP_MINUTES} minutes, last as {}",
                replica.size.name,
                recent.len(),
                last.reason
            ),
            statement: cure.unwrap_or_else(|| {
                format!("SELECT * FROM mz_internal.mz_cluster_replica_status_history WHERE replica_id = {id}")
            }),
        })
    };
    subject.cluster.replicas.iter().filter_map(advise).collect()
}

fn single_replica(subject: &Subject) -> Option<Advice> {
    let ([_], indexes @ 1..) = (&subject.cluster.replicas[..], subject.indexes().count()) else { return None };
    let bytes = wording::bytes(subject.indexes().filter_map(|index| subject.bytes_of(index)).sum());
    Some(Advice {
        object: None,
        evidence: format!(
            "if the one replica of {} ends, reads wait until its indexes ({indexes}, of {bytes}) have hydrated again",
            subject.entry.describe()
        ),
        statement: subject.alter("REPLICATION FACTOR = 2")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_memory_counts_for_a_day() {
        let (id, reason) = (Id::User(1), Exit::OutOfMemory.name().into());
        let ending = Ending { cluster: id, replica: id, at: Timestamp(0), reason, memory_bytes: 1 };
        let counts = |hours: u64| ran_out_lately(&ending, Timestamp(hours * 3_600_000));
        assert!(counts(23) && !counts(25));
    }

    #[test]
    fn a_size_is_left_above_80_percent_and_chosen_below_70() {
        let better = |size: &str, memory_mib: u64, cores: f64| {
            let demand = Demand { memory_bytes: memory_mib << 20, nano_cores: (cores * 1e9) as u64 };
            demand.better_size(&Size::parse(size).unwrap()).map(|size| size.name).unwrap_or_default()
        };
        assert_eq!(better("25cc", 3200, 0.0), "");
        assert_eq!(better("25cc", 3400, 0.0), "50cc");
        assert_eq!(better("25cc", 10, 0.9), "50cc");
        assert_eq!(better("200cc", 3200, 0.1), "50cc");
        assert_eq!(better("workers=2,mem=64MiB", 64, 0.0), "50cc");
        assert_eq!(better("workers=1,mem=64MiB", 10, 0.0), "");
        assert_eq!(better("400cc", 1 << 20, 0.0), "800cc");
        assert_eq!(better("800cc", 1 << 20, 0.0), "");
    }
}
