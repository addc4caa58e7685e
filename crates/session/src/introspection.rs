//! What a statement learns of the catalog through `pg_catalog`: computed relations, and facts for its functions.

use std::sync::Arc;

use freshet_catalog::builtin::postgres::{self, Viewer};
use freshet_catalog::builtin::status::SESSIONS;
use freshet_coordinator::settings::SETTINGS;
use freshet_expr::{Assignments, Context};
use freshet_store::{Run, Updates};
use freshet_value::{Id, Row, Timestamp};

use crate::Session;
use crate::others::{backends, list_sessions};
use crate::planning::planner::Planned;

/// The rows of a relation that is computed when it is read. Nothing for any other.
pub fn computed_rows(session: &Session, id: Id) -> Option<Run> {
    if id == SESSIONS {
        return Some(list_sessions(session));
    }
    let relation = postgres::find(id).filter(|relation| !relation.is_empty())?;
    let sorted = |rows: Vec<Row>| {
        let mut updates = Updates::new();
        rows.iter().for_each(|row| updates.push(&[], row, Timestamp::MIN, 1));
        Run::new(updates)
    };
    if relation.is_of_sessions() {
        return Some(sorted(with_viewer(session, |viewer| relation.rows(viewer))));
    }
    let run = with_viewer(session, |viewer| viewer.rows(relation, sorted));
    (!run.is_empty()).then(|| Run::clone(&run))
}

/// Adds what the plan's functions need to a context that describes the session.
pub fn inform(session: &Session, context: &mut Context, planned: &Planned, writes: bool) {
    let topics = planned.plan.topics();
    if !topics.is_empty() {
        Arc::make_mut(&mut context.session).directory = with_viewer(session, |viewer| viewer.directory(topics));
    }
    if planned.cluster.is_none() && !writes {
        Arc::make_mut(&mut context.session).assignments = Assignments::allowed();
    }
}

fn with_viewer<T>(session: &Session, view: impl FnOnce(&Viewer) -> T) -> T {
    let settings = || SETTINGS.iter().map(|it| [it.name.into(), session.shown(it), it.default.into(), it.about.into()]);
    let stored = |id| {
        let snapshot = session.coordinator.store.snapshot(id);
        (snapshot.len(), snapshot.bytes())
    };
    view(&Viewer {
        names: session.names(),
        settings: &|| settings().collect(),
        stored: &stored,
        backends: &|| backends(session),
    })
}
