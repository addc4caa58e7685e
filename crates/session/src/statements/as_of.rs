//! SELECT ... AS OF, and the times that AS OF and UP TO give.

use freshet_catalog::builtin::postgres::is_computed;
use freshet_coordinator::{Read, wall_clock};
use freshet_expr::{Env, Scalar};
use freshet_plan::bind;
use freshet_sql::ast;
use freshet_value::{Arena, Column, Datum, Error, Result, Row, SqlState, Timestamp, Type, datetime};

use crate::Session;
use crate::planning::planner::Planned;
use crate::statements::for_update::ForUpdate;
use crate::watch::Watch;

pub fn plan(
    session: &Session,
    query: &ast::Query,
    time: &ast::Expr,
    parameters: &mut Vec<Type>,
) -> Result<(Vec<Column>, Planned)> {
    let as_of = Some(Box::new(Instant::bind(time, parameters)?));
    if ForUpdate::of(query, session.names())?.is_some() {
        return Err(Error::unsupported("FOR UPDATE with AS OF").at(time.position));
    }
    let query = bind::query(query, &session.names(), parameters)?;
    let (columns, planned) = (query.columns.clone(), session.planner().historical(true).plan_query(query)?);
    if planned.sources.iter().any(|source| is_computed(source.id())) {
        return Err(Error::unsupported("AS OF on a relation of pg_catalog or information_schema").at(time.position));
    }
    Ok((columns, Planned { as_of, ..planned }))
}

/// The past does not change, so the transaction neither takes its time from this read nor remembers it.
pub fn read(session: &Session, planned: &Planned, time: Timestamp, watch: &mut Watch) -> Result<Option<Read>> {
    require_no_changes(session, "AS OF")?;
    let read = session.coordinator.read_as_of(&planned.sources, time, session.transaction.catalog(), watch)?;
    Ok(read.map(|read| Read { upstream: Vec::new(), ..read }))
}

/// Milliseconds since 1970, or a time.
pub struct Instant {
    value: Scalar,
    position: usize,
}

impl Instant {
    /// To be called before the rest of the statement is bound.
    pub fn bind(expression: &ast::Expr, parameters: &mut Vec<Type>) -> Result<Self> {
        Ok(Self { value: bind::instant(expression, parameters)?, position: expression.position })
    }

    pub fn evaluate(&self, session: &Session, parameters: &Row, watch: &Watch) -> Result<Timestamp> {
        let mut context = session.context(parameters.clone(), true);
        context.mz_now = Some(wall_clock().max(session.coordinator.closed()));
        let milliseconds = watch.limits.evaluate(|| {
            Ok(match self.value.eval(&[], &Env::new(&context, &Arena::new()))? {
                Datum::Int(milliseconds) => milliseconds,
                Datum::Timestamp(micros) => datetime::to_unix_micros(micros).div_euclid(1000),
                _ => -1,
            })
        })?;
        // Dataflows keep a few bits of each time for themselves.
        u64::try_from(milliseconds).ok().filter(|it| *it < 1 << 42).map(Timestamp).ok_or_else(|| {
            Error::new(SqlState::INVALID_PARAMETER_VALUE, "AS OF and UP TO take a time from 1970 to 2109")
                .at(self.position)
        })
    }
}

/// What is read at another time cannot have the transaction's own changes.
pub fn require_no_changes(session: &Session, what: &str) -> Result<()> {
    let changes = &session.transaction.changes;
    if changes.draft.is_empty() && changes.writes.is_empty() {
        return Ok(());
    }
    let message = format!("{what} cannot follow a write or DDL in the same transaction");
    Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message).with_hint("COMMIT first."))
}
