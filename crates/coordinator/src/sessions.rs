//! The open sessions, so that others can see what one is doing, cancel its statement, or end it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use freshet_value::{Error, Id, Result, SqlState, datetime};
use parking_lot::Mutex;

use crate::Needs;
use crate::settings::Values;
use crate::statement_log::StatementLog;

/// From so many sessions on, what huge pages waste for each thread outweighs their speed.
const CROWD: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CancelKey {
    pub process: i32,
    pub secret: i32,
}

/// Who has opened a session.
pub struct Caller {
    /// The role that logged in.
    pub user: Id,
    /// Absent for the server itself.
    pub address: Option<SocketAddr>,
    /// Wakes a session that waits for its client.
    pub hang_up: Box<dyn Fn() + Send + Sync>,
}

/// What other threads can reach of a session.
pub struct Presence {
    pub key: CancelKey,
    pub caller: Caller,
    pub connected: Instant,
    connected_at: SystemTime,
    pub canceled: AtomicBool,
    terminated: AtomicBool,
    pub activity: Mutex<Activity>,
}

#[derive(Clone)]
pub struct Activity {
    pub state: &'static str,
    pub settings: Arc<Values>,
    /// The text that it is running, and since when.
    pub statement: Option<(Arc<str>, Instant)>,
    /// As `now()` gives it, while a transaction is open.
    pub transaction_began: Option<i64>,
}

#[derive(Default)]
pub struct Sessions {
    open: Mutex<Open>,
    pub needs: Arc<Needs>,
    pub statements: StatementLog,
}

#[derive(Default)]
struct Open {
    by_process: BTreeMap<i32, Arc<Presence>>,
    last_process: i32,
}

/// A session's place among the open ones, until it is dropped.
pub struct Registration {
    pub presence: Arc<Presence>,
    sessions: Arc<Sessions>,
}

impl Sessions {
    pub fn register(self: &Arc<Self>, caller: Caller, settings: Arc<Values>) -> Result<Registration> {
        let secret = getrandom::u32().map_err(Error::internal)?.cast_signed();
        let mut sessions = self.open.lock();
        let mut unused = (sessions.last_process..i32::MAX).chain(0..i32::MAX).map(|before| before + 1);
        let process = unused.find(|process| !sessions.by_process.contains_key(process)).unwrap_or_default();
        let presence = Arc::new(Presence {
            key: CancelKey { process, secret },
            caller,
            connected: Instant::now(),
            connected_at: SystemTime::now(),
            canceled: AtomicBool::new(false),
            terminated: AtomicBool::new(false),
            activity: Mutex::new(Activity { state: "idle", settings, statement: None, transaction_began: None }),
        });
        sessions.last_process = process;
        sessions.by_process.insert(process, presence.clone());
        if sessions.by_process.len() == CROWD {
            freshet_compute::memory::forgo_huge_pages();
        }
        Ok(Registration { presence, sessions: self.clone() })
    }

    pub fn all(&self) -> Vec<Arc<Presence>> {
        self.open.lock().by_process.values().cloned().collect()
    }

    pub fn get(&self, process: i32) -> Option<Arc<Presence>> {
        self.open.lock().by_process.get(&process).cloned()
    }

    pub fn cancel(&self, key: CancelKey) {
        self.get(key.process).filter(|session| session.key == key).inspect(|session| session.cancel());
    }
}

impl Presence {
    /// A moment of the session's as a `timestamptz`: the same whenever it is asked for, so that it tells statements apart.
    pub fn time_of(&self, moment: Instant) -> i64 {
        let time = self.connected_at + moment.saturating_duration_since(self.connected);
        datetime::from_unix_micros(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64)
    }

    pub fn cancel(&self) {
        self.canceled.store(true, Ordering::Relaxed);
    }

    pub fn terminate(&self) {
        if !self.terminated.swap(true, Ordering::Relaxed) {
            (self.caller.hang_up)();
        }
    }

    pub fn check_alive(&self) -> Result<()> {
        if self.terminated.load(Ordering::Relaxed) { Err(terminated()) } else { Ok(()) }
    }
}

pub fn terminated() -> Error {
    Error::new(SqlState::ADMIN_SHUTDOWN, "terminating connection due to administrator command")
}

impl Deref for Registration {
    type Target = Presence;

    fn deref(&self) -> &Presence {
        &self.presence
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.sessions.open.lock().by_process.remove(&self.key.process);
    }
}
