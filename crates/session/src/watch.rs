//! What can end a running statement from outside: a cancel, its timeout, or its client leaving.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_coordinator::settings::Values;
use freshet_coordinator::{Reservation, Waiter};
use freshet_value::{Error, Result, SqlState};

use crate::history::Work;
use crate::limits::Limits;
use crate::{Client, Notice};

/// Asking whether the client has left is a system call.
const HANGUP_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// One statement's client, and its time.
pub struct Watch<'a> {
    pub client: &'a mut dyn Client,
    /// Given up if the statement stalls, so that other writers do not stall with it.
    pub reservation: Option<Reservation>,
    /// How often the statement has been run again because it was overtaken.
    pub reruns: u32,
    pub text: Option<Arc<str>>,
    pub work: Work,
    settings: Arc<Values>,
    pub limits: Limits,
    client_seen: Instant,
    /// What it was last known to wait for.
    stall: Option<Error>,
}

impl<'a> Watch<'a> {
    pub fn new(client: &'a mut dyn Client, limits: Limits, settings: Arc<Values>, text: Option<Arc<str>>) -> Self {
        Self {
            client,
            reservation: None,
            reruns: 0,
            text,
            work: Work::default(),
            settings,
            client_seen: limits.began,
            limits,
            stall: None,
        }
    }

    /// The session's, when the statement began.
    pub fn settings(&self) -> &Values {
        &self.settings
    }

    pub fn notice(&mut self, notice: Error) -> Result<()> {
        if self.settings.hide_notices { Ok(()) } else { self.client.notice(&Notice::Info(notice)) }
    }

    pub fn warn(&mut self, code: SqlState, message: &str) -> Result<()> {
        if self.settings.hide_warnings {
            Ok(())
        } else {
            self.client.notice(&Notice::Warning(Error::new(code, message)))
        }
    }

    /// Runs `work`, which is to call its argument now and then.
    pub fn interruptible<T>(&mut self, work: impl FnOnce(&dyn Fn() -> Result<()>) -> T) -> T {
        let watch = RefCell::new(self);
        work(&|| watch.borrow_mut().check())
    }

    fn with_stall(&self, mut error: Error) -> Error {
        if let Some(stall) = self.stall.as_ref().filter(|_| error.code == SqlState::QUERY_CANCELED) {
            error.message = format!("{}, while {}", error.message, stall.message);
            error.hint.clone_from(&stall.hint);
        }
        error
    }
}

impl Waiter for Watch<'_> {
    fn check(&mut self) -> Result<()> {
        self.limits.check().map_err(|error| self.with_stall(error))?;
        let now = Instant::now();
        if now - self.client_seen >= HANGUP_CHECK_INTERVAL {
            self.client_seen = now;
            if self.client.is_gone() {
                return Err(Error::new(SqlState::CONNECTION_FAILURE, "the client has gone"));
            }
        }
        Ok(())
    }

    fn explain(&mut self, reason: Error) {
        self.reservation = None;
        if self.stall.as_ref() != Some(&reason) {
            // If the client is gone, the next check finds out.
            let _ = self.notice(reason.clone()).and_then(|()| self.client.flush());
            self.stall = Some(reason);
        }
    }
}
