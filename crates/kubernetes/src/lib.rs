//! Runs replicas as the pods of StatefulSets.
//!
//! A replica has a StatefulSet and a Service, whose `manifests` follow from its size and from one pod that the operator
//! gives as a pattern. Its pods outlive its incarnations and its servers: each waits for the next control connection.
//! What Kubernetes says of the `pods` is why the replica is not running.

mod api;
mod manifests;
mod pods;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_cluster::{Ending, Enforcement, Exit, Instance, Orchestrator, Placement, Process, ReplicaSpec};
use freshet_protocol::Tokens;
use freshet_value::{Error, Id, Result, SqlState};

use crate::api::{Api, Kind};
use crate::manifests::{Pattern, REPLICA_LABEL};
use crate::pods::Pod;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// After this long without pods, the manifests are applied again, in case somebody has deleted them.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// A dead node never confirms that its pod has ended, and until then the StatefulSet makes no other.
const DELETION_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a kubelet is given to say why a container has ended.
const NEWS_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Kubernetes {
    api: Arc<Api>,
    pattern: Pattern,
    tokens: Tokens,
}

impl Kubernetes {
    /// `pod` is the manifest of the pattern. Without `kubeconfig`, this process must be in a pod itself.
    pub fn connect(pod: &Path, kubeconfig: Option<&Path>, tokens: Tokens) -> Result<Self> {
        let pattern = Pattern::read(pod)?;
        Ok(Self { api: Arc::new(Api::connect(kubeconfig, pattern.namespace())?), pattern, tokens })
    }

    fn await_pods(&self, spec: &ReplicaSpec, is_wanted: &dyn Fn() -> bool) -> Result<Pods, (Exit, Error)> {
        let failed = |error| (Exit::FailedToStart, error);
        let owners = self.pattern.owners(|name| self.api.uid(Kind::ConfigMap, name)).map_err(failed)?;
        let (selector, manifests) =
            (self.pattern.selector(Some(spec.id)), self.pattern.manifests(spec, &owners, &self.tokens));
        self.api.apply(Kind::Service, &manifests.service).map_err(failed)?;
        self.api.apply(Kind::StatefulSet, &manifests.stateful_set).map_err(failed)?;
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        while is_wanted() && began.elapsed() < START_TIMEOUT {
            let mut pods = list_pods(&self.api, &selector).map_err(failed)?;
            if began.elapsed() > DELETION_TIMEOUT {
                let mut lingering = pods.iter().filter(|pod| pod.is_deleted());
                lingering.try_for_each(|pod| self.api.delete(Kind::Pod, &pod.0)).map_err(failed)?;
            }
            pods.retain(|pod| pod.revision() == Some(&manifests.revision));
            if let Some((exit, why)) = pods.iter().find_map(Pod::obstacle) {
                return Err((exit, Error::new(SqlState::INSUFFICIENT_RESOURCES, why)));
            }
            let processes = pods.iter().filter_map(Pod::address).map(|address| Process { address, pid: None });
            let placement = Placement {
                processes: processes.collect(),
                tokens: self.tokens.clone(),
                workers: spec.size.cores as usize,
                enforcement: Enforcement::Kubernetes,
                is_local: false,
            };
            if placement.processes.len() == spec.size.processes {
                return Ok(Pods { api: self.api.clone(), selector, at_start: pods, placement: Arc::new(placement) });
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 5 / 4);
        }
        Err(failed(Error::new(SqlState::INSUFFICIENT_RESOURCES, format!("the pods with {selector} are not running"))))
    }
}

/// In the order of their names.
fn list_pods(api: &Api, selector: &str) -> Result<Vec<Pod>> {
    let mut pods: Vec<_> = api.list(Kind::Pod, selector)?.into_iter().map(Pod).collect();
    pods.sort_by_key(|pod| (pod.name().len(), pod.name().to_owned()));
    Ok(pods)
}

impl Orchestrator for Kubernetes {
    fn start(&self, spec: &ReplicaSpec, is_wanted: &dyn Fn() -> bool) -> Result<Box<dyn Instance>, (Exit, Error)> {
        Ok(Box::new(self.await_pods(spec, is_wanted)?))
    }

    fn remove_orphans(&self, exists: &dyn Fn(Id) -> Result<bool>) -> Result<()> {
        for kind in [Kind::StatefulSet, Kind::Service] {
            for object in self.api.list(kind, &self.pattern.selector(None))? {
                let replica = object["metadata"]["labels"][REPLICA_LABEL].as_str().and_then(|id| id.parse().ok());
                if let Some(replica) = replica
                    && !exists(replica)?
                {
                    self.api.delete(kind, &object)?;
                }
            }
        }
        Ok(())
    }
}

struct Pods {
    api: Arc<Api>,
    selector: String,
    at_start: Vec<Pod>,
    placement: Arc<Placement>,
}

impl Pods {
    fn explain_end(&self) -> Result<Exit> {
        let began = Instant::now();
        loop {
            let pods = list_pods(&self.api, &self.selector)?;
            let exits: Vec<_> = self.at_start.iter().filter_map(|before| before.exit(&pods)).collect();
            if let Some(exit) = exits.iter().find(|exit| **exit == Exit::OutOfMemory).or(exits.first()) {
                return Ok(*exit);
            } else if began.elapsed() > NEWS_TIMEOUT {
                return Ok(Exit::Disconnected);
            }
            std::thread::sleep(2 * FIRST_PAUSE);
        }
    }
}

impl Instance for Pods {
    fn placement(&self) -> Arc<Placement> {
        self.placement.clone()
    }

    fn stop(self: Box<Self>, ending: Ending) -> Exit {
        let delete = || self.at_start.iter().try_for_each(|pod| self.api.delete(Kind::Pod, &pod.0));
        let exit = match ending {
            Ending::Unwanted => Ok(Exit::Disconnected),
            Ending::Stuck => delete().map(|()| Exit::Disconnected),
            Ending::Lost => self.explain_end(),
        };
        exit.inspect_err(|error| tracing::warn!("{error}")).unwrap_or(Exit::Disconnected)
    }
}
