//! Which clusters and materialized views the sessions need, so that a cluster is suspended only while none does, and
//! is woken when one does. The monitor decides both.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_value::{Id, Result, Timestamp};
use parking_lot::Mutex;

use crate::{Coordinator, State, Waiter, wall_clock};

/// By cluster, for the queries that run there; and by materialized view, for those that read it from anywhere.
#[derive(Default)]
pub struct Needs(Mutex<HashMap<Id, Needed>>);

#[derive(Clone, Copy, Debug, Default)]
pub struct Needed {
    /// The queries that need it now.
    pub count: usize,
    /// When one last stopped needing it.
    pub until: Timestamp,
}

/// Lasts until it is dropped.
pub struct Need {
    ids: Vec<Id>,
    needs: Arc<Needs>,
}

impl Needs {
    pub(crate) fn take(self: &Arc<Self>, ids: Vec<Id>) -> Need {
        let mut all = self.0.lock();
        ids.iter().for_each(|id| all.entry(*id).or_default().count += 1);
        Need { ids, needs: self.clone() }
    }

    /// Forgets the objects that no longer exist.
    pub fn report(&self, exists: impl Fn(Id) -> bool) -> HashMap<Id, Needed> {
        let mut all = self.0.lock();
        all.retain(|id, needed| needed.count > 0 || exists(*id));
        all.clone()
    }
}

impl Drop for Need {
    fn drop(&mut self) {
        let (now, mut all) = (wall_clock(), self.needs.0.lock());
        for id in &self.ids {
            all.entry(*id).and_modify(|needed| *needed = Needed { count: needed.count - 1, until: now });
        }
    }
}

impl Coordinator {
    /// Takes materialized views, each with its cluster. Returns once none that is behind is on a suspended one.
    pub fn need_views(&self, views: &[(Id, Id)], waiter: &mut dyn Waiter) -> Result<Need> {
        let need = self.sessions.needs.take(views.iter().map(|(view, _)| *view).collect());
        self.wait_until(&mut self.lock(), waiter, |state| {
            let is_awaited = |(view, cluster): &(Id, Id)| {
                let is_there = || state.catalog.get(*view).is_some_and(|it| it.record.cluster() == Some(*cluster));
                state.is_behind(*view) && state.catalog.is_suspended(*cluster) && is_there()
            };
            if !views.iter().any(is_awaited) {
                return Ok(Some(()));
            }
            self.status_changed.ring();
            Ok(None)
        })?;
        Ok(need)
    }
}

impl State {
    /// Whether a read of the collection would have to wait for its dataflow.
    pub(crate) fn is_behind(&self, id: Id) -> bool {
        self.controller.upper(id) <= self.controller.changed(id) || self.controller.is_temporal(id)
    }
}
