//! The statement history: what a session adds to it, and what it may read of it.

use freshet_catalog::builtin::roles::MONITOR;
use freshet_coordinator::statement_log::Ended;
use freshet_value::Datum::{self, Float, Int, Null, Text};
use freshet_value::{Error, Id, Row, SqlState};

use crate::Session;
use crate::limits::Limits;

/// What is known of a statement that has run, besides how it ended.
#[derive(Clone, Copy, Default)]
pub struct Work {
    /// Those that it returned or changed.
    pub rows: Option<u64>,
    /// Where it ran, unless that was in the server.
    pub cluster: Option<Id>,
}

impl Session {
    /// The server's own statements are left out.
    pub(crate) fn record(&self, text: &str, limits: &Limits, work: Work, error: Option<&Error>) {
        let (log, settings, presence) = (&self.coordinator.sessions.statements, self.settings(), self.presence());
        let duration = limits.began.elapsed();
        if presence.caller.address.is_none() || text.is_empty() {
            return;
        }
        let Some(sample_rate) = log.sample(limits.began, duration, error.is_some(), settings.sample_rate) else {
            return;
        };
        let (catalog, user) = (self.transaction.catalog(), presence.caller.user);
        let ended = Ended {
            connection: presence.key.process,
            user: (user, catalog.name(user)),
            application: &settings.application_name,
            cluster: work.cluster.map_or(&settings.cluster, |cluster| catalog.name(cluster)),
            text,
            began: presence.time_of(limits.began),
            duration,
            rows: work.rows.filter(|_| error.is_none()),
            error,
        };
        log.keep(&ended, sample_rate);
    }
}

/// Whether the session may see a user's statements.
fn may_see(session: &Session) -> impl Fn(Id) -> bool + use<> {
    let latest = session.coordinator.catalog();
    let rights = session.authority().rights_in(&latest);
    let (sees_all, roles) = (rights.includes(MONITOR), rights.roles());
    move |user| sees_all || roles.contains(&user)
}

/// The rows of `mz_recent_activity_log`.
pub fn list_executions(session: &Session) -> Vec<Row> {
    let (executions, may_see) = (session.coordinator.sessions.statements.executions(), may_see(session));
    let rows = executions.iter().filter(|it| may_see(it.user)).map(|it| {
        let (status, code, message) = match &it.error {
            None => ("success", Null, Null),
            Some((code, message)) => (
                if *code == SqlState::QUERY_CANCELED { "canceled" } else { "error" },
                Text(code.as_str()),
                Text(message),
            ),
        };
        Row::from_iter([
            Int(it.id),
            Int(it.connection.into()),
            Text(&it.user_name),
            Text(&it.application),
            Text(&it.cluster),
            Text(&it.sql),
            Datum::Timestamp(it.began),
            Datum::Timestamp(it.finished()),
            milliseconds(it.duration.as_secs_f64()),
            it.rows.map_or(Null, |rows| Int(rows as i64)),
            Text(status),
            code,
            message,
            Float(it.sample_rate),
        ])
    });
    rows.collect()
}

/// The rows of `mz_statement_totals`.
pub fn list_totals(session: &Session) -> Vec<Row> {
    let (totals, may_see) = (session.coordinator.sessions.statements.totals(), may_see(session));
    let rows = totals.iter().filter(|(group, _)| may_see(group.user)).map(|(group, totals)| {
        Row::from_iter([
            Text(&group.user_name),
            Text(&group.cluster),
            Text(&group.sql),
            Int(totals.calls.round() as i64),
            Int(totals.errors as i64),
            Int(totals.rows.round() as i64),
            milliseconds(totals.seconds),
            milliseconds(totals.longest.as_secs_f64()),
            Datum::Timestamp(totals.last_finished),
        ])
    });
    rows.collect()
}

fn milliseconds(seconds: f64) -> Datum<'static> {
    Float((seconds * 1e6).round() / 1e3)
}
