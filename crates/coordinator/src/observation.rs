//! The running system at one moment, copied so that whoever looks at it does nothing under the lock.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::sync::Arc;
use std::time::Instant;

use freshet_catalog::{Catalog, Namespace};
use freshet_cluster::{Placement, Size, Stall};
use freshet_protocol::{Dataflow, DataflowAccount};
use freshet_store::Store;
use freshet_value::{Id, Timestamp};

use crate::{Coordinator, Job, Load, ReplicaStatistics, State, StatusChange, wall_clock};

pub struct Observation {
    pub time: Timestamp,
    pub catalog: Arc<Catalog>,
    /// Those that have a replica or a dataflow.
    pub clusters: BTreeMap<Id, Cluster>,
    /// Of the users' collections.
    pub frontiers: Vec<Frontiers>,
    /// The sources and their tables that lag behind their upstreams, each with the last time at which it did not.
    pub lagging: Vec<(Id, Timestamp)>,
    /// The objects that have saved state, each with its time and its size in bytes.
    pub saved: Vec<(Id, Timestamp, u64)>,
}

#[derive(Default)]
pub struct Cluster {
    pub replicas: Vec<Replica>,
    pub objects: Vec<Object>,
    pub has_subscriptions: bool,
    /// What its subscriptions read.
    pub subscribed: Vec<Id>,
}

pub struct Replica {
    pub id: Id,
    pub id_text: String,
    pub size: Size,
    pub status: StatusChange,
    /// While it is online.
    pub placement: Option<Arc<Placement>>,
    pub statistics: Arc<ReplicaStatistics>,
    /// For each of the cluster's objects.
    pub hydrated: Vec<bool>,
}

/// An index or a materialized view.
pub struct Object {
    /// Its dataflow has another once it has been replaced.
    pub id: Id,
    pub id_text: String,
    pub dataflow: Arc<Dataflow>,
    /// Whether another dataflow reads it.
    pub has_readers: bool,
    pub failure: Option<String>,
    /// A read of it would have to wait.
    pub is_behind: bool,
    /// It has changes to work on, and waits for no other cluster.
    pub is_working: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frontiers {
    pub object: Id,
    pub since: Timestamp,
    /// `MIN` until it has hydrated.
    pub upper: Timestamp,
    /// The latest write that bears on it.
    pub changed: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health<'a> {
    Running,
    Hydrating,
    Paused,
    Error(&'a str),
}

/// What has happened since the previous news, and what it has led to.
pub struct News {
    pub seen: Observation,
    /// When the copying began, without the wait for the lock.
    pub began: Instant,
    pub status_changes: Vec<StatusChange>,
    pub jobs: Vec<Job>,
}

/// How the replicas that are to take over in a resize are doing.
pub struct PendingReplicas {
    pub catalog: Arc<Catalog>,
    /// The latest time that can be read.
    pub closed: Timestamp,
    /// By cluster, for each that is being resized.
    pub clusters: BTreeMap<Id, Vec<PendingReplica>>,
}

pub struct PendingReplica {
    pub has_caught_up: bool,
    pub out_of_memory_count: u32,
}

impl Coordinator {
    pub fn observe(&self) -> Observation {
        Observation::of(&self.lock(), &self.store)
    }

    pub fn take_news(&self) -> News {
        let mut state = self.lock();
        let (began, seen) = (Instant::now(), Observation::of(&state, &self.store));
        News { seen, began, status_changes: take(&mut state.status_changes), jobs: take(&mut state.jobs) }
    }

    /// With the most that each dataflow has held since the previous call, by replica and then by dataflow.
    pub fn take_peak_sizes(&self) -> (Observation, HashMap<Id, HashMap<Id, u64>>) {
        let mut state = self.lock();
        let peaks = state
            .replicas
            .iter_mut()
            .map(|(id, it)| (*id, Arc::make_mut(&mut it.statistics).take_peak_sizes()))
            .collect();
        (Observation::of(&state, &self.store), peaks)
    }

    /// Each replica, with its cluster and with the load of each of its processes since the previous call.
    pub fn take_loads(&self, now: Timestamp) -> Vec<(Id, Id, Vec<Load>)> {
        let replicas = &mut self.lock().replicas;
        replicas
            .iter_mut()
            .map(|(id, it)| (*id, it.cluster, Arc::make_mut(&mut it.statistics).take_loads(now)))
            .collect()
    }

    /// What an index or a materialized view has cost on a replica, as that last reported.
    pub fn account(&self, object: Id, replica: Id) -> Option<Arc<DataflowAccount>> {
        let state = self.lock();
        state.replicas.get(&replica)?.statistics.dataflows.get(&state.controller.dataflow_id(object)).cloned()
    }

    /// A replica has caught up if it has passed `time`, or else the latest time.
    pub fn pending_replicas(&self, time: Option<Timestamp>) -> PendingReplicas {
        let state = self.lock();
        let (catalog, closed) = (state.catalog.clone(), state.closed());
        let pending = |cluster: Id| {
            let replicas =
                catalog.replicas(cluster).filter(|(_, replica)| replica.pending).map(|(entry, _)| PendingReplica {
                    has_caught_up: state.controller.has_caught_up(cluster, entry.id, time.unwrap_or(closed)),
                    out_of_memory_count: state.replicas.get(&entry.id).map_or(0, |replica| replica.out_of_memory_count),
                });
            (cluster, replicas.collect())
        };
        let resizing =
            catalog.members(Namespace::Clusters).filter(|it| it.as_cluster().is_some_and(|it| it.resize.is_some()));
        let clusters = resizing.map(|cluster| pending(cluster.id)).collect();
        PendingReplicas { catalog, closed, clusters }
    }
}

impl Observation {
    fn of(state: &State, store: &Store) -> Self {
        let (catalog, controller, mut clusters) = (&state.catalog, &state.controller, BTreeMap::<Id, Cluster>::new());
        let stall = controller.stalls();
        for (id, home, dataflow, has_readers) in controller.dataflows() {
            let cluster = clusters.entry(home).or_default();
            if !catalog.contains(id) {
                cluster.has_subscriptions = true;
                cluster.subscribed.extend(dataflow.plan.sources().into_iter().map(|source| source.id()));
                continue;
            }
            let changed = controller.changed(id);
            let failure = match (controller.upper(id) <= changed).then(|| stall(id, changed)).flatten() {
                Some(Stall::Failed(error)) => Some(error.message.clone()),
                _ => None,
            };
            let upper = controller.upper(id);
            let is_working =
                upper <= changed && matches!(stall(id, upper), Some(Stall::Behind { cluster, .. }) if cluster == home);
            cluster.objects.push(Object {
                id,
                id_text: id.to_string(),
                dataflow: dataflow.clone(),
                has_readers,
                failure,
                is_behind: state.is_behind(id),
                is_working,
            });
        }
        for (&id, replica) in &state.replicas {
            let size = catalog.get(id).and_then(|entry| Size::parse(&entry.as_replica()?.size).ok());
            let (Some(size), cluster) = (size, clusters.entry(replica.cluster).or_default()) else { continue };
            let upper = |object: &Object| controller.replica_upper(replica.cluster, id, object.id);
            cluster.replicas.push(Replica {
                id,
                id_text: id.to_string(),
                size,
                status: replica.status,
                placement: replica.online.as_ref().map(|online| online.placement.clone()),
                statistics: replica.statistics.clone(),
                hydrated: cluster.objects.iter().map(|object| upper(object) > Timestamp::MIN).collect(),
            });
        }
        let collections = catalog.entries().filter(|entry| !entry.is_system() && controller.contains(entry.id));
        let frontiers = collections.map(|entry| Frontiers {
            object: entry.id,
            since: if entry.is_index() { controller.since(entry.id) } else { controller.history_since(entry.id) },
            upper: controller.upper(entry.id),
            changed: controller.changed(entry.id),
        });
        let lagging = state.loading.lagging.iter().map(|(id, since)| (*id, *since)).collect();
        Self {
            time: wall_clock(),
            catalog: catalog.clone(),
            clusters,
            frontiers: frontiers.collect(),
            lagging,
            saved: store.saved_states(),
        }
    }

    /// Each with its cluster.
    pub fn replicas(&self) -> impl Iterator<Item = (Id, &Replica)> {
        self.clusters.iter().flat_map(|(id, cluster)| cluster.replicas.iter().map(|replica| (*id, replica)))
    }

    /// Every object on every replica of its cluster, whether or not the replica has reported it.
    pub fn placements(&self) -> impl Iterator<Item = (&Replica, &Object)> {
        let clusters = self.clusters.values();
        clusters.flat_map(|it| it.replicas.iter().flat_map(|replica| it.objects.iter().map(move |own| (replica, own))))
    }
}

impl Cluster {
    pub fn accounts<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a DataflowAccount> {
        self.replicas.iter().filter_map(|replica| replica.account(object))
    }

    pub fn health(&self) -> impl Iterator<Item = (&Object, Health<'_>)> {
        self.objects.iter().enumerate().map(|(place, object)| {
            let erring = self.accounts(object).find(|account| account.error_count > 0);
            let error = erring.map(|account| account.first_error.as_deref().unwrap_or("a query of it gives the error"));
            let health = match object.failure.as_deref().or(error) {
                Some(error) => Health::Error(error),
                None if self.replicas.is_empty() => Health::Paused,
                None if self.replicas.iter().any(|replica| replica.hydrated[place]) => Health::Running,
                None => Health::Hydrating,
            };
            (object, health)
        })
    }
}

impl Replica {
    pub fn account(&self, object: &Object) -> Option<&DataflowAccount> {
        self.statistics.dataflows.get(&object.dataflow.id).map(Arc::as_ref)
    }
}

impl Health<'_> {
    pub const ALL: [Self; 4] = [Self::Running, Self::Hydrating, Self::Paused, Self::Error("")];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Hydrating => "hydrating",
            Self::Paused => "paused",
            Self::Error(_) => "error",
        }
    }
}
