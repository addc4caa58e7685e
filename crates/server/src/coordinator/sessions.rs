//! The open sessions, so that another connection can cancel one's statement.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use freshet_value::{Error, Result};

use super::Coordinator;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CancelKey {
    pub process: i32,
    pub secret: i32,
}

#[derive(Default)]
pub struct Sessions {
    cancel_flags: HashMap<CancelKey, Arc<AtomicBool>>,
    last_process: i32,
}

/// A session's place among the open ones, until it is dropped.
pub struct Registration {
    pub key: CancelKey,
    pub canceled: Arc<AtomicBool>,
    coordinator: Arc<Coordinator>,
}

impl Coordinator {
    pub fn register(self: &Arc<Self>) -> Result<Registration> {
        let secret = getrandom::u32().map_err(Error::internal)?.cast_signed();
        let mut sessions = self.sessions.lock();
        sessions.last_process = sessions.last_process.checked_add(1).unwrap_or(1);
        let key = CancelKey { process: sessions.last_process, secret };
        let canceled = sessions.cancel_flags.entry(key).or_default().clone();
        Ok(Registration { key, canceled, coordinator: self.clone() })
    }

    pub fn cancel(&self, key: CancelKey) {
        if let Some(canceled) = self.sessions.lock().cancel_flags.get(&key) {
            canceled.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.coordinator.sessions.lock().cancel_flags.remove(&self.key);
    }
}
