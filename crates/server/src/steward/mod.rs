//! The thread that looks after clusters: it publishes their status, and ends their resizes. It sleeps until the
//! coordinator has news.

mod resize;
mod status;

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_value::Result;

use crate::coordinator::Coordinator;

/// Gathers a burst of news into one commit.
const PAUSE: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);

pub fn start(coordinator: Arc<Coordinator>) -> Result<()> {
    let (mut statuses, mut resizes) = (status::Publisher::default(), resize::Resizes::default());
    crate::spawn("steward", move || {
        loop {
            coordinator.status_changed.wait();
            match statuses.publish(&coordinator).and_then(|()| resizes.advance(&coordinator)) {
                Ok(false) => {}
                Ok(true) => coordinator.status_changed.ring_at(Instant::now() + resize::CHECK_INTERVAL),
                Err(error) => {
                    tracing::warn!("cluster upkeep failed: {error}");
                    coordinator.status_changed.ring_at(Instant::now() + RETRY);
                }
            }
            std::thread::sleep(PAUSE);
        }
    })?;
    Ok(())
}
