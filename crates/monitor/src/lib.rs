//! Looking after clusters: their status, history, cost and resizes.
//!
//! It takes four threads, and none needs anything of the clusters that it watches. One sleeps until the coordinator
//! has news, takes an observation, has the `publisher` write the rows of the status relations that changed, and does
//! what `automation` decides. Two sleep until one of the `collectors` in their lane is due. The last sends `probes`.

mod advice;
mod automation;
mod collectors;
mod connector_metrics;
mod evidence;
mod freshness;
mod identity;
mod jobs;
mod last_uses;
mod metrics;
mod probes;
mod pruning;
mod publisher;
mod recent_sizes;
mod replica_history;
mod resize;
mod rows;
mod samples;
mod schedule;
mod sizing;
mod status;
mod suspension;
mod timetable;
mod usage;
mod wording;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::metrics::METRICS_CONTENT_TYPE;
pub use self::pruning::retention_reference;
use freshet_coordinator::{Alarm, Coordinator, wall_clock};
use freshet_value::{Result, Timestamp};
use parking_lot::Mutex;

/// Gathers a burst of news into one commit.
const MIN_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// With many objects, publishing rests so many times as long as it worked.
const REST_PER_WORK: u32 = 9;
const RETRY: Duration = Duration::from_secs(1);

pub struct Monitor {
    coordinator: Arc<Coordinator>,
    identity: identity::Identity,
    started: Timestamp,
    /// Absent until it has first been read.
    evidence: Mutex<Option<Arc<evidence::Evidence>>>,
    /// Locked until what it has decided is committed.
    publisher: Mutex<publisher::Publisher>,
    freshness: Mutex<freshness::Freshness>,
    /// One for each lane.
    collectors_due: [Alarm; collectors::LANES.len()],
    metrics: metrics::Metrics,
}

impl Monitor {
    pub fn start(coordinator: Arc<Coordinator>) -> Result<Arc<Self>> {
        let monitor = Arc::new(Self {
            identity: identity::Identity::establish(&coordinator)?,
            publisher: Mutex::new(publisher::Publisher::resume(&coordinator)?),
            coordinator,
            started: wall_clock(),
            evidence: Mutex::default(),
            freshness: Mutex::default(),
            collectors_due: Default::default(),
            metrics: metrics::Metrics::default(),
        });
        let watcher = monitor.clone();
        freshet_coordinator::spawn("monitor", move || watcher.watch())?;
        let coordinator = monitor.coordinator.clone();
        freshet_coordinator::spawn("probes", move || probes::keep_probing(&coordinator))?;
        for lane in collectors::LANES {
            let collector = monitor.clone();
            freshet_coordinator::spawn("collectors", move || collector.collect(lane))?;
        }
        Ok(monitor)
    }

    /// Bills and samples the replicas until now, before they are stopped.
    pub fn finish(&self) {
        let loads = samples::take_loads(&self.coordinator, wall_clock());
        let billed = self.publish(publisher::Billing::Now);
        if let Err(error) = billed.and_then(|_| rows::commit(&self.coordinator, loads.insertions())) {
            tracing::warn!("the last usage was not recorded: {error}");
        }
    }

    fn watch(&self) {
        let (news, mut resizes) = (&self.coordinator.status_changed, resize::Resizes::default());
        let mut automation = automation::Automation::default();
        loop {
            news.wait();
            let mut work = Duration::ZERO;
            let published = self.publish(publisher::Billing::WithOtherChanges).map(|done| work = done.work);
            let automated = published.and_then(|()| automation.advance(self));
            match automated.and_then(|()| resizes.advance(&self.coordinator)) {
                Ok(false) => {}
                Ok(true) => news.ring_at(Instant::now() + resize::CHECK_INTERVAL),
                Err(_) if self.coordinator.is_stopping() => return,
                Err(error) => {
                    tracing::warn!("cluster maintenance failed: {error}");
                    news.ring_at(Instant::now() + RETRY);
                }
            }
            std::thread::sleep((work * REST_PER_WORK).clamp(MIN_PAUSE, MAX_PAUSE));
        }
    }
}
