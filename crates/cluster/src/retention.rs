//! Retained history: how far back each stored collection stays readable, and how that survives a restart.
//!
//! A view's output is not logged as it is made, so a crash may take its last changes. A view whose history is retained
//! computes them again, one time after another, and so does every dataflow upstream of it.

use std::collections::HashMap;

use freshet_value::{Id, Timestamp};

use crate::holds::Limits;
use crate::{Controller, Role};

/// A reader that is no further behind holds the present itself back, which spares the store a history.
const GRACE_MILLISECONDS: u64 = 1000;
/// History is given up so many times in its period, when no write prompts it.
const STEPS_PER_PERIOD: u64 = 16;

#[derive(Default)]
pub struct Retention {
    /// In milliseconds, by collection. It is zero for one that is only kept for its readers.
    periods: HashMap<Id, u64>,
    /// By reader: a collection, and the time of it that the reader has reached.
    readers: HashMap<Id, (Id, Timestamp)>,
}

/// What the store has of a table or a view when the server starts.
pub struct Recovered {
    pub history_since: Timestamp,
    pub since: Timestamp,
    /// Of a view. `MIN` if it was never complete.
    pub complete_through: Timestamp,
    /// Whether a view is complete up to the start, because nothing that bears on it was written since.
    pub is_current: bool,
    /// The first time at which a view's plan may be run.
    pub formed: Timestamp,
}

impl Retention {
    pub fn set_periods(&mut self, periods: HashMap<Id, u64>) {
        self.periods = periods;
    }

    /// Keeps a collection's history from `time` on, as far as it is still there, or with nothing lets it go.
    pub fn hold(&mut self, reader: Id, hold: Option<(Id, Timestamp)>) {
        self.readers.remove(&reader);
        self.readers.extend(hold.map(|hold| (reader, hold)));
    }

    pub fn is_retained(&self, id: Id) -> bool {
        self.periods.contains_key(&id)
    }

    pub fn has_period(&self, id: Id) -> bool {
        self.periods.get(&id).is_some_and(|period| *period > 0)
    }

    pub(crate) fn limit(&self, limits: &mut Limits, now: Timestamp, closed: Timestamp) {
        for (id, period) in self.periods.iter().filter(|(_, period)| **period > 0) {
            limits.keep_history(*id, Timestamp(now.0.saturating_sub(*period)));
        }
        for (id, time) in self.readers.values().copied() {
            limits.keep_history(id, time);
            if time.0.saturating_add(GRACE_MILLISECONDS) > closed.0 {
                limits.hold_back(id, time);
            }
        }
    }
}

impl Controller {
    /// The first time at which the collection can be read, if need be from its history.
    pub fn history_since(&self, id: Id) -> Timestamp {
        self.graph.get(id).map_or(Timestamp::MAX, |collection| collection.history_since)
    }

    /// In how many milliseconds some history is worth giving up, even if nothing is written.
    pub fn history_delay(&self) -> Option<u64> {
        let has_history = |id: Id| self.graph.get(id).is_some_and(|it| it.history_since < it.since);
        let periods = self.retention.periods.iter().filter(|(id, period)| **period > 0 && has_history(**id));
        periods.map(|(_, period)| period / STEPS_PER_PERIOD).min()
    }

    /// To be called once, when every collection has been added as of the server's start.
    pub fn recover(&mut self, recovered: impl Fn(Id) -> Recovered) {
        let order = self.graph.order();
        // The time from which each is needed, and then the time at which each dataflow is to start.
        let (mut needed, mut starts) = (HashMap::<Id, Timestamp>::new(), HashMap::new());
        for id in order.iter().rev().copied() {
            let Some(collection) = self.graph.get(id) else { continue };
            let (role, inputs) = (collection.flow.as_ref().map(|flow| flow.role), collection.inputs.clone());
            let need = needed.get(&id).copied().filter(|need| *need < self.graph.closed);
            let start = if role == Some(Role::Index) {
                need.map(|need| (need, Timestamp::MIN, Timestamp::MIN))
            } else {
                let it = recovered(id);
                if it.is_current {
                    self.resume(id);
                }
                if need.is_none() && !self.retention.is_retained(id) {
                    continue;
                }
                self.graph.lower_since(id, it.history_since, it.since);
                let start = match it.complete_through {
                    Timestamp::MIN if self.retention.is_retained(id) => need.unwrap_or(it.since).min(it.since),
                    Timestamp::MIN => need.unwrap_or(self.graph.closed),
                    complete => complete,
                };
                (role.is_some() && !it.is_current).then_some((start, it.complete_through, it.formed))
            };
            let Some(start @ (time, ..)) = start else { continue };
            starts.insert(id, start);
            for input in inputs {
                needed.entry(input).and_modify(|need| *need = time.min(*need)).or_insert(time);
            }
        }
        let mut gaps = Vec::new();
        for (id, (wanted, complete, formed)) in order.iter().filter_map(|id| Some((*id, *starts.get(id)?))) {
            let inputs = self.graph.get(id).into_iter().flat_map(|collection| &collection.inputs);
            let start = inputs.map(|input| self.history_since(*input)).fold(wanted.max(formed), Timestamp::max);
            let Some(flow) = self.graph.flow_mut(id) else { continue };
            flow.start = start;
            if complete > Timestamp::MIN {
                flow.upper = complete.next();
                gaps.push((id, flow.upper..start));
            } else {
                self.graph.lower_since(id, start, start);
            }
        }
        gaps.into_iter().for_each(|(view, times)| drop(self.skip(view, times)));
    }
}
