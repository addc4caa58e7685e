//! The work that is due at a time: closing the open time, waking views whose rows expire, giving up history, and
//! saving dataflows. With none due, the thread sleeps without end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::timeline::MAX_OPEN_MS;
use crate::{Alarm, Collections, Coordinator, Patient, State, wall_clock};

const COMPACTION_DELAY: Duration = Duration::from_millis(100);
/// While a long read or a stopped cluster holds history back.
const COMPACTION_RETRY: Duration = Duration::from_secs(1);
/// So that a change of the clock is noticed.
const MAX_EXPIRY_WAIT: Duration = Duration::from_secs(60);
const LONGEST_DELAY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Pacer(Alarm);

impl Pacer {
    pub fn schedule(&self, state: &State) {
        let must_close = state.timeline.latest() > state.closed() && state.controller.has_demand();
        let close_delay = || Duration::from_millis(if state.controller.is_busy() { MAX_OPEN_MS } else { 1 });
        let expiry =
            state.controller.next_expiry().map(|expiry| Duration::from_millis(expiry.0.saturating_sub(wall_clock().0)));
        let delay = must_close.then(close_delay).into_iter().chain(expiry).min();
        let due = delay.map(|delay| Instant::now() + delay.min(MAX_EXPIRY_WAIT));
        if let Some(due) = due.into_iter().chain(state.compaction_due).chain(state.saving_due).min() {
            self.0.ring_at(due);
        }
    }

    pub fn run(&self, coordinator: &Arc<Coordinator>) {
        loop {
            self.0.wait();
            let expired = coordinator.lock().controller.next_expiry().is_some_and(|expiry| expiry <= wall_clock());
            if expired && let Err(error) = coordinator.close_present(&mut Patient) {
                if coordinator.is_stopping() {
                    return;
                }
                tracing::error!("time cannot advance: {error}");
                std::thread::sleep(COMPACTION_RETRY);
            }
            let mut state = coordinator.lock();
            state.timeline.close();
            coordinator.dispatch(&mut state);
            if state.compaction_due.is_some_and(|due| due <= Instant::now()) {
                let history_left = state.controller.compact(wall_clock(), &Collections(&coordinator.store));
                let delay = history_left.then_some(0).or(state.controller.history_delay()).map(Duration::from_millis);
                state.compaction_due = delay.map(|delay| Instant::now() + delay.clamp(COMPACTION_RETRY, LONGEST_DELAY));
                coordinator.store.allow_compaction(freshet_catalog::builtin::RECORDS, state.closed());
                coordinator.store.allow_compaction(freshet_catalog::builtin::COUNTERS, state.closed());
                coordinator.store.allow_compaction(freshet_catalog::builtin::RELEASES, state.closed());
                coordinator.upkeep.wake();
                coordinator.dispatch(&mut state);
            }
            let began = Instant::now();
            let must_wait = |state: &mut State| state.is_saving_due(began) && state.controller.is_speculating();
            coordinator.changed.wait_while(&mut state, must_wait);
            if state.is_saving_due(began) {
                let (now, (_, threshold_bytes)) = (wall_clock(), state.saving);
                let again = state.controller.save(now, threshold_bytes, &Collections(&coordinator.store));
                state.saving_due = again.map(|at| Instant::now() + Duration::from_millis(at.0 - now.0));
                coordinator.dispatch(&mut state);
            }
        }
    }
}

impl State {
    /// To be called when something has changed.
    pub(crate) fn expect_history(&mut self) {
        let (interval, _) = self.saving;
        self.saving_due = self.saving_due.or_else(|| (!interval.is_zero()).then(|| Instant::now() + interval));
        let soon = Instant::now() + COMPACTION_DELAY;
        self.compaction_due = Some(self.compaction_due.map_or(soon, |due| due.min(soon)));
    }

    pub(crate) fn is_saving_due(&self, now: Instant) -> bool {
        self.saving_due.is_some_and(|due| due <= now)
    }

    pub(crate) fn follow_saving_settings(&mut self, coordinator: &Coordinator) {
        let Ok(values) = coordinator.system_settings(&self.catalog) else { return };
        let saving = (values.state_save_interval.min(LONGEST_DELAY), values.state_save_threshold_bytes);
        if std::mem::replace(&mut self.saving, saving) != saving || saving.0.is_zero() {
            self.saving_due = None;
        }
        if saving.0.is_zero() && !coordinator.store.saved_states().is_empty() {
            self.controller.forget_saved(None);
        }
    }
}
