//! What an operator should change, from what the replicas have reported since the server started.
//!
//! Trouble is told at once. Advice to give something up waits until it has been watched for the observation period.

use std::time::Duration;

use freshet_catalog::builtin::status::CLUSTER_ADVICE;
use freshet_catalog::{Catalog, Entry};
use freshet_cluster::{Exit, Size};
use freshet_coordinator::observation::{Cluster, Object, Observation, Replica};
use freshet_protocol::DataflowAccount;
use freshet_sql::{quote_identifier, quote_literal};
use freshet_value::Datum::Text;
use freshet_value::{Id, Timestamp};

use crate::rows::{Rows, maybe_text};

/// A size is too small above the first share, and is chosen so as to stay below the second.
const TOO_FULL_PERCENT: u64 = 80;
const TARGET_PERCENT: u64 = 70;
/// A shorter burst of CPU is not a sustained one.
const SUSTAINED: Duration = Duration::from_secs(60);
/// As far back as the loads that are kept.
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

/// A user's cluster that has replicas.
struct Subject<'a> {
    catalog: &'a Catalog,
    entry: &'a Entry,
    cluster: &'a Cluster,
    now: Timestamp,
    period: Duration,
}

pub fn list(seen: &Observation, period: Duration, rows: &mut Rows) {
    for (id, cluster) in seen.clusters.iter().filter(|(_, cluster)| !cluster.replicas.is_empty()) {
        let Some(entry) = seen.catalog.get(*id).filter(|entry| !entry.is_system()) else { continue };
        let (subject, id) =
            (Subject { catalog: &seen.catalog, entry, cluster, now: seen.time, period }, id.to_string());
        for (kind, rule) in RULES {
            for Advice { object, evidence, statement } in rule(&subject) {
                let object = object.map(|object| object.to_string());
                let row = [Text(&id), maybe_text(object.as_deref()), Text(kind), Text(&evidence), Text(&statement)];
                rows.push(CLUSTER_ADVICE, &row);
            }
        }
    }
}

impl Subject<'_> {
    /// Whether every replica has been watched for a whole period after its `event`.
    fn is_quiet(&self, event: impl Fn(&Replica) -> Timestamp) -> bool {
        let age =
            |it: &Replica| Duration::from_millis(self.now.0.saturating_sub(event(it).max(it.statistics.opened).0));
        self.cluster.replicas.iter().all(|replica| age(replica) >= self.period)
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
        format!("the last {} seconds", self.period.as_secs())
    }
}

/// The most that any replica has needed.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// With what it had to put on its scratch disk.
    memory_bytes: u64,
    nano_cores: u64,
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
    let replicas = &subject.cluster.replicas;
    // The named sizes, among which it chooses, are of one process.
    let (present, mut demand) = (&replicas.first().filter(|it| it.size.processes == 1)?.size, Demand::default());
    for load in replicas.iter().flat_map(|replica| replica.statistics.loads()) {
        demand.memory_bytes = demand.memory_bytes.max(load.peak_memory_bytes + load.peak_disk_bytes);
        demand.nano_cores = demand.nano_cores.max(if load.period >= SUSTAINED { load.mean_nano_cores() } else { 0 });
    }
    let ran_out =
        replicas.iter().flat_map(|replica| &replica.statistics.exits).any(|exit| ran_out_lately(exit, subject.now));
    if ran_out {
        demand.memory_bytes = demand.memory_bytes.max(present.memory_bytes);
    }
    let is_settled = replicas.iter().flat_map(|it| &it.hydrated).all(|it| *it) && subject.is_quiet(|it| it.status.at);
    let better = demand.better_size(present).filter(|_| is_settled || !demand.fits(present, TOO_FULL_PERCENT))?;
    let ([memory, cpu], death) = (demand.percents(present), if ran_out { ", and a replica ran out of it" } else { "" });
    Some(Advice {
        object: None,
        evidence: format!(
            "at size '{}', sustained CPU reached {cpu}%; memory, with hydration and spills, reached {memory}%{death}",
            present.name
        ),
        statement: subject.alter(&format!("SIZE = {}", quote_literal(&better.name)))?,
    })
}

fn ran_out_lately((time, exit): &(Timestamp, Exit), now: Timestamp) -> bool {
    *exit == Exit::OutOfMemory && time.0 + OUT_OF_MEMORY_HOURS * 3_600_000 > now.0
}

fn unused_indexes(subject: &Subject) -> Vec<Advice> {
    let advise = |index: &Object| {
        let id = index.dataflow.id;
        let ready = subject.cluster.accounts(index).filter(|account| has_been_ready(account, subject.period));
        let bytes = ready.map(|account| account.held.bytes).max()?;
        let is_unread = subject.is_quiet(|replica| replica.statistics.last_reads.get(&id).copied().unwrap_or_default());
        (is_unread && !index.has_readers).then(|| Advice {
            object: Some(id),
            evidence: format!("it holds {bytes} bytes, and nothing has read it in {}", subject.period_text()),
            statement: format!("DROP INDEX {}", subject.catalog.qualified_name(id)),
        })
    };
    subject.indexes().filter_map(advise).collect()
}

fn has_been_ready(account: &DataflowAccount, period: Duration) -> bool {
    account.hydration.is_some_and(|took| account.created.elapsed().is_ok_and(|age| age >= took + period))
}

fn idle(subject: &Subject) -> Option<Advice> {
    let is_empty = subject.catalog.users(subject.entry.id).all(|user| user.as_replica().is_some());
    if !is_empty || subject.cluster.has_subscriptions || !subject.is_quiet(|replica| replica.statistics.last_query) {
        return None;
    }
    let cost: u64 = subject.cluster.replicas.iter().map(|replica| replica.size.centicredits_per_hour()).sum();
    let (credits, period) = (cost as f64 / 100.0, subject.period_text());
    Some(Advice {
        object: None,
        evidence: format!("it costs {credits} credits an hour, maintains nothing, and has run no query in {period}"),
        statement: subject.alter("REPLICATION FACTOR = 0")?,
    })
}

fn crash_loops(subject: &Subject) -> Vec<Advice> {
    let advise = |replica: &Replica| {
        let exits = &replica.statistics.exits;
        let recent = exits.iter().filter(|(time, _)| time.0 + CRASH_LOOP_MINUTES * 60_000 > subject.now.0).count();
        let (_, reason) = exits.back().filter(|_| recent >= CRASH_LOOP_EXITS)?;
        let cure = (*reason == Exit::OutOfMemory).then(|| resize(subject)).flatten().map(|advice| advice.statement);
        let (name, id) = (subject.catalog.name(replica.id), quote_literal(&replica.id_text));
        Some(Advice {
            object: Some(replica.id),
            evidence: format!(
                "replica {name} has ended {recent} times in {CRASH_LOOP_MINUTES} minutes, last as {}",
                reason.name()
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
    Some(Advice {
        object: None,
        evidence: format!("if its one replica ends, reads wait until its indexes ({indexes}) have hydrated again"),
        statement: subject.alter("REPLICATION FACTOR = 2")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_memory_counts_for_a_day() {
        let counts = |hours: u64| ran_out_lately(&(Timestamp(0), Exit::OutOfMemory), Timestamp(hours * 3_600_000));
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
