//! Keeping one connector task going: choosing its replica, starting it again when it ends, and backing off.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, Connector};
use freshet_cluster::Endpoint;
use freshet_connect::{Connections, Failure, Setback};
use freshet_coordinator::Coordinator;
use freshet_value::{Error, Id, Result, SqlState};
use parking_lot::Mutex;

use crate::progress::Standing;
use crate::remote::Remote;
use crate::status::{Health, Report};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// How often a driver without a task looks for a replica, or for a change to its object.
const IDLE_INTERVAL: Duration = Duration::from_millis(100);

/// What is particular to a kind of connector.
pub trait Job: Sized + Send + 'static {
    /// Called once, before any task, and whether or not the cluster has a replica.
    fn recover(&mut self, driver: &Driver) -> Result<()>;

    /// Sends a task through `remote`, and serves it for as long as it lasts.
    fn run(&mut self, remote: &mut Remote, catalog: &Catalog, connections: Connections) -> Result<Infallible, End>;

    /// A failure that trying again cannot help, which an earlier server recorded.
    fn failure(&self, _: &Catalog) -> Option<Error> {
        None
    }

    fn set_failure(&mut self, _: &Driver, _: Option<&Error>) -> Result<()> {
        Ok(())
    }

    /// Called several times a second while it has no task.
    fn tend(&mut self, _: &Driver) {}

    /// Called when the object has been dropped and its last task is gone.
    fn dropped(self) {}
}

/// Why a task is over. An `Error` converts to a failure that is worth a retry.
pub enum End {
    Failed(Failure),
    /// Its replica has ended or gone silent.
    Lost,
    /// Its object has been dropped or changed.
    Outdated,
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Failed(Failure::Transient(error))
    }
}

pub struct Driver {
    pub coordinator: Arc<Coordinator>,
    /// Of the source or the sink.
    pub id: Id,
    cluster: Id,
    pub(crate) report: Mutex<Report>,
}

impl Driver {
    pub fn new(coordinator: Arc<Coordinator>, id: Id, cluster: Id) -> Arc<Self> {
        Arc::new(Self { coordinator, id, cluster, report: Mutex::new(Report::new()) })
    }

    pub fn start(self: Arc<Self>, job: impl Job) -> Result<Arc<Self>> {
        let driver = self.clone();
        freshet_coordinator::spawn("driver", move || driver.drive(job))?;
        Ok(self)
    }

    /// Changes what the status relations will say.
    pub fn report(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.report.lock());
        self.coordinator.connectors_changed.ring();
    }

    pub fn set_health(&self, health: Health) {
        if self.report.lock().health != health {
            if let Health::Stalled(error) | Health::Failed(error) = &health {
                tracing::warn!(connector = %self.id, "{error}");
            }
            self.coordinator.set_obstacle(self.id, health.obstacle());
            self.report(|report| report.set_health(health));
        }
        self.update_lag();
    }

    /// Takes a [`freshet_connect::Notice::Freshness`].
    pub fn set_freshness(&self, age: Option<Duration>) {
        self.report.lock().set_freshness(age);
        self.update_lag();
    }

    /// To be called every second or so while a task runs, since its silence is news too.
    pub fn update_lag(&self) {
        let change = self.report.lock().take_lag_change();
        change.into_iter().for_each(|since| self.coordinator.set_lagging(self.id, since));
    }

    /// Has readers, the lag and the status follow the standing of one of a source's tables.
    pub(crate) fn set_standing(&self, table: Id, standing: &Standing) {
        let stop = if let Some(Setback::Stopped(error)) = &standing.setback { Some(error) } else { None };
        self.coordinator.set_readable(table, standing.is_loaded, stop);
        let mut since = None;
        self.report(|report| since = report.set_standing(table, standing));
        if table != self.id {
            self.coordinator.set_lagging(table, since);
        }
    }

    fn drive(&self, mut job: impl Job) {
        while let Err(error) = job.recover(self) {
            self.set_health(Health::Stalled(error));
            std::thread::sleep(MAX_BACKOFF);
            if !self.coordinator.catalog().contains(self.id) {
                return;
            }
        }
        let catalog = self.coordinator.catalog();
        if let Some(error) = job.failure(&catalog) {
            self.fail(&mut job, &catalog, error);
        }
        drop(catalog);
        let (mut backoff, mut previous) = (FIRST_BACKOFF, None);
        loop {
            let catalog = self.coordinator.catalog();
            let Some(connector) = catalog.get(self.id).and_then(|entry| entry.record.connector()) else { break };
            let began = Instant::now();
            let allowed = catalog.require_owners_rights(self.id);
            let revealed =
                allowed.and_then(|()| catalog.connections(&connector.connections(), &self.coordinator.secrets));
            let Err(end) = revealed.map_err(End::from).and_then(|connections| {
                job.set_failure(self, None)?;
                let (replica, endpoint) = self.await_replica(&mut job, &catalog, previous)?;
                previous = Some(replica);
                // A task takes its slot or its topic from whoever has it, which must not be a later server's task.
                self.coordinator.store.confirm_writer()?;
                let mut remote = Remote::connect(self, catalog.clone(), replica, &endpoint)?;
                let Err(end) = job.run(&mut remote, &catalog, connections);
                remote.hang_up(&end);
                Err::<Infallible, _>(end)
            });
            backoff = if began.elapsed() > MAX_BACKOFF { FIRST_BACKOFF } else { (backoff * 2).min(MAX_BACKOFF) };
            match end {
                End::Outdated => backoff = FIRST_BACKOFF,
                End::Lost => {
                    self.set_health(Health::Starting);
                    self.rest(&mut job, &catalog, Some(FIRST_BACKOFF));
                }
                End::Failed(Failure::Transient(error)) => {
                    self.set_health(Health::Stalled(error));
                    self.rest(&mut job, &catalog, Some(backoff));
                }
                End::Failed(Failure::Permanent(error)) => {
                    // If this cannot be stored, the next server's task meets the failure again.
                    job.set_failure(self, Some(&error)).ok();
                    self.fail(&mut job, &catalog, error);
                }
            }
        }
        job.dropped();
    }

    /// Waits until the object changes.
    fn fail(&self, job: &mut impl Job, catalog: &Arc<Catalog>, error: Error) {
        self.set_health(Health::Failed(error));
        self.rest(job, catalog, None);
    }

    /// Waits that long, or without end, unless the object changes first.
    fn rest(&self, job: &mut impl Job, catalog: &Arc<Catalog>, length: Option<Duration>) {
        let (began, mut catalog) = (Instant::now(), catalog.clone());
        while length.is_none_or(|length| began.elapsed() < length) && self.check_current(&mut catalog).is_ok() {
            job.tend(self);
            std::thread::sleep(IDLE_INTERVAL);
        }
    }

    /// The first online replica after `previous`, so that each gets its turn when tasks fail.
    fn await_replica(
        &self,
        job: &mut impl Job,
        catalog: &Arc<Catalog>,
        previous: Option<Id>,
    ) -> Result<(Id, Arc<Endpoint>), End> {
        let mut catalog = catalog.clone();
        loop {
            let chosen = self.online().into_iter().min_by_key(|(id, _)| Some(*id) <= previous);
            let has_replicas = self.coordinator.catalog().replicas(self.cluster).next().is_some();
            if let Some(chosen) = chosen {
                if self.report.lock().health == Health::Paused {
                    self.set_health(Health::Starting);
                }
                return Ok(chosen);
            }
            self.set_health(if has_replicas { Health::Starting } else { Health::Paused });
            job.tend(self);
            std::thread::sleep(IDLE_INTERVAL);
            self.check_current(&mut catalog)?;
        }
    }

    pub(crate) fn online(&self) -> Vec<(Id, Arc<Endpoint>)> {
        self.coordinator.online_replicas(self.cluster)
    }

    /// Fails if a task that was made from `known` would now be made differently. Otherwise brings `known` up to date.
    pub(crate) fn check_current(&self, known: &mut Arc<Catalog>) -> Result<(), End> {
        let latest = self.coordinator.catalog();
        if !Arc::ptr_eq(known, &latest) && self.ingredients(known) != self.ingredients(&latest) {
            return Err(End::Outdated);
        }
        *known = latest;
        Ok(())
    }

    /// What can change under a task: its object and its tables, their requests to be read again, its connections,
    /// the files of their secrets, and whether its owner may use them.
    fn ingredients<'c>(&self, catalog: &'c Catalog) -> (Vec<(Id, u64)>, Vec<&'c Connector>, bool) {
        let connector = |id| catalog.get(id).and_then(|it| it.record.connector());
        let connections = connector(self.id).map(Connector::connections).into_iter().flatten().filter_map(connector);
        let with_secrets = connections.flat_map(|it| it.references().into_iter().filter_map(connector).chain([it]));
        let tables = catalog.users(self.id).filter(|user| user.as_source_table().is_some());
        let objects = catalog.get(self.id).into_iter().chain(tables);
        let is_allowed = catalog.require_owners_rights(self.id).is_ok();
        (objects.map(|entry| (entry.id, entry.resyncs())).collect(), with_secrets.collect(), is_allowed)
    }
}

/// What a task's replica not answering looks like in a status.
pub(crate) fn silent() -> Error {
    Error::new(SqlState::CONNECTION_FAILURE, "the replica that it runs on does not answer")
}
