//! What a statement learns of the catalog through `pg_catalog`: computed relations, and facts for its functions.

use std::sync::Arc;

use freshet_catalog::builtin::postgres::{self, Viewer};
use freshet_catalog::builtin::status::SESSIONS;
use freshet_coordinator::settings::SETTINGS;
use freshet_expr::{Assignments, Context};
use freshet_sql::ast::Identifier;
use freshet_store::{Run, Updates};
use freshet_value::{Id, Result, Row, Timestamp};

use crate::Session;
use crate::placement::Planned;
use crate::watch::Watch;

impl Session {
    /// The rows of a relation that is computed when it is read. Nothing for any other.
    pub(crate) fn computed_rows(&self, id: Id) -> Option<Run> {
        if id == SESSIONS {
            return Some(self.list_sessions());
        }
        let relation = postgres::find(id).filter(|relation| !relation.is_empty())?;
        let sorted = |rows: Vec<Row>| {
            let mut updates = Updates::new();
            rows.iter().for_each(|row| updates.push(&[], row, Timestamp::MIN, 1));
            Run::new(updates)
        };
        if relation.is_of_sessions() {
            return Some(sorted(self.with_viewer(|viewer| relation.rows(viewer))));
        }
        let run = self.with_viewer(|viewer| viewer.rows(relation, sorted));
        (!run.is_empty()).then(|| Run::clone(&run))
    }

    /// Adds what the plan's functions need to a context that describes the session.
    pub(crate) fn inform(&self, context: &mut Context, planned: &Planned, writes: bool) {
        let topics = planned.plan.topics();
        if !topics.is_empty() {
            Arc::make_mut(&mut context.session).directory = self.with_viewer(|viewer| viewer.directory(topics));
        }
        if planned.cluster.is_none() && !writes {
            Arc::make_mut(&mut context.session).assignments = Assignments::allowed();
        }
    }

    /// Does what a plan's calls of `set_config` asked for.
    pub(crate) fn assign(&mut self, context: &Context, watch: &mut Watch) -> Result<()> {
        context.session.assignments.take().into_iter().try_for_each(|(text, value, local)| {
            self.set(&Identifier { text, position: 0 }, Some(&value), local, watch)
        })
    }

    fn with_viewer<T>(&self, view: impl FnOnce(&Viewer) -> T) -> T {
        let settings =
            || SETTINGS.iter().map(|it| [it.name.into(), self.shown(it), it.default.into(), it.about.into()]);
        let stored = |id| {
            let snapshot = self.coordinator.store.snapshot(id);
            (snapshot.len(), snapshot.bytes())
        };
        view(&Viewer {
            names: self.names(),
            settings: &|| settings().collect(),
            stored: &stored,
            backends: &|| self.backends(),
        })
    }
}
