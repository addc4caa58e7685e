//! Running sources and sinks.
//!
//! Each has a [`driver`] thread, which keeps one task going on one replica of its cluster. What a driver does with its
//! task is a `Job`. The supervisor here starts a driver for each that the catalog has, publishes what the drivers
//! report, and clears away what dropped objects leave behind. It sleeps until there is news.

mod driver;
mod progress;
mod rejects;
mod releases;
mod remote;
mod request;
mod sink;
mod source;
mod status;
mod webhooks;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, Connector, Entry};
use freshet_connect::SourceSpec;
use freshet_coordinator::Coordinator;
use freshet_value::{Id, Result};

use self::driver::Driver;
pub use self::request::WebhookRequest;
pub use self::webhooks::Webhooks;

/// Gathers a burst of news into one commit.
const PAUSE: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);

struct Supervisor {
    coordinator: Arc<Coordinator>,
    /// The catalog that `drivers` and `secret_files` agree with.
    catalog: Arc<Catalog>,
    drivers: BTreeMap<Id, Arc<Driver>>,
    secret_files: BTreeSet<Id>,
    /// The files of secrets that the catalog no longer has.
    old_secret_files: BTreeSet<Id>,
    releases: Arc<releases::Releases>,
    statuses: status::Publisher,
    rejects: rejects::Pruner,
    webhooks: Arc<Webhooks>,
}

/// To be called before any session starts, whose new secrets would look like leftovers.
pub fn start(coordinator: Arc<Coordinator>) -> Result<Arc<Webhooks>> {
    let webhooks = Arc::new(Webhooks::new(coordinator.clone()));
    let mut supervisor = Supervisor {
        webhooks: webhooks.clone(),
        catalog: Arc::default(),
        drivers: BTreeMap::new(),
        secret_files: coordinator.secrets.files()?.into_iter().collect(),
        old_secret_files: BTreeSet::new(),
        releases: releases::Releases::resume(coordinator.clone())?,
        statuses: status::Publisher::default(),
        rejects: rejects::Pruner::start(coordinator.clone())?,
        coordinator: coordinator.clone(),
    };
    supervisor.step()?;
    freshet_coordinator::spawn("connectors", move || {
        loop {
            coordinator.connectors_changed.wait();
            if let Err(error) = supervisor.step() {
                if coordinator.is_stopping() {
                    return;
                }
                tracing::warn!("maintenance of sources and sinks failed: {error}");
                coordinator.connectors_changed.ring_at(Instant::now() + RETRY);
            }
            std::thread::sleep(PAUSE);
        }
    })?;
    Ok(webhooks)
}

impl Supervisor {
    fn step(&mut self) -> Result<()> {
        let catalog = self.coordinator.catalog();
        if !Arc::ptr_eq(&catalog, &self.catalog) {
            self.follow(&catalog)?;
            self.catalog = catalog;
        }
        self.remove_old_secrets()?;
        self.webhooks.report(&self.drivers);
        self.statuses.publish(&self.coordinator, &self.catalog, self.drivers.values())
    }

    fn follow(&mut self, catalog: &Catalog) -> Result<()> {
        self.releases.follow(catalog)?;
        for entry in catalog.entries() {
            if !self.drivers.contains_key(&entry.id)
                && let Some(driver) = self.start_driver(entry)?
            {
                self.drivers.insert(entry.id, driver);
            }
        }
        // A driver sees for itself that its object is gone.
        self.drivers.retain(|id, _| catalog.contains(*id));
        self.rejects.catalog_changed();
        let files: BTreeSet<Id> = catalog.entries().filter_map(|entry| entry.secret_file()).collect();
        self.old_secret_files.extend(self.secret_files.difference(&files));
        self.secret_files = files;
        Ok(())
    }

    fn remove_old_secrets(&mut self) -> Result<()> {
        if !self.old_secret_files.is_empty() {
            let needed = self.releases.secret_files();
            self.old_secret_files.difference(&needed).try_for_each(|file| self.coordinator.secrets.remove(*file))?;
            self.old_secret_files.retain(|file| needed.contains(file));
        }
        Ok(())
    }

    fn start_driver(&self, entry: &Entry) -> Result<Option<Arc<Driver>>> {
        let driver = |cluster| Driver::new(self.coordinator.clone(), entry.id, cluster);
        match entry.record.connector() {
            Some(Connector::Source(source)) if matches!(source.spec, SourceSpec::Webhook(_)) => {
                let driver = driver(source.cluster);
                driver.set_health(status::Health::Running);
                Ok(Some(driver))
            }
            Some(Connector::Source(it)) => {
                driver(it.cluster).start(source::SourceJob::new(entry.id, it.clone(), self.releases.clone())).map(Some)
            }
            Some(Connector::Sink(it)) => driver(it.cluster).start(sink::SinkJob::new(it.clone())).map(Some),
            _ => Ok(None),
        }
    }
}
