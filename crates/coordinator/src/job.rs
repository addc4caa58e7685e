//! Long jobs, on their way to `mz_job_history`.

use std::time::Duration;

use freshet_value::{Id, Timestamp};

use crate::wall_clock;

/// One that has ended. It waits in the coordinator until the monitor takes it.
pub struct Job {
    pub name: &'static str,
    pub object: Option<Id>,
    pub began: Timestamp,
    pub duration: Duration,
    /// What it did, or why it failed.
    pub outcome: Result<String, String>,
}

impl Job {
    /// One that ends now.
    pub fn ended(name: &'static str, object: Option<Id>, duration: Duration, outcome: Result<String, String>) -> Self {
        let began = Timestamp(wall_clock().0.saturating_sub(duration.as_millis() as u64));
        Self { name, object, began, duration, outcome }
    }
}
