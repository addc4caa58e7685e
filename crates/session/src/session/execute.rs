//! Running one statement, up to the point where its rows are ready to be sent.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_batch::Rows;
use freshet_catalog::builtin::postgres::Cursor;
use freshet_catalog::ddl;
use freshet_catalog::options::{milliseconds, pick};
use freshet_coordinator::{Reservation, Waiter};
use freshet_expr::Env;
use freshet_plan::bind;
use freshet_sql::ast::{self, Command, Identifier, Parsed, Statement};
use freshet_value::{Arena, Datum, Error, Result, Row, SqlState, row};

use crate::others::signal_all;
use crate::planning::compile::{Compiled, Work};
use crate::planning::explain;
use crate::planning::planner::Planned;
use crate::planning::prepared::Prepared;
use crate::references::set_constraints;
use crate::statements::analyze::analyze;
use crate::statements::definition::define;
use crate::statements::for_update::select_for_update;
use crate::statements::load::copy_from;
use crate::statements::rewrite::truncate;
use crate::statements::select::select;
use crate::statements::subscribe::subscribe;
use crate::statements::unload::copy_to;
use crate::statements::{Outcome, with_writes, write};
use crate::stream::{Demand, Stream, Wait};
use crate::transaction::Purpose;
use crate::watch::Watch;
use crate::{Session, TransactionStatus};

const RETRIED: [SqlState; 2] = [SqlState::SERIALIZATION_FAILURE, SqlState::DEADLOCK_DETECTED];
/// A statement that has lost so often reserves those of its tables that its role may write.
const ATTEMPTS_BEFORE_RESERVING: u32 = 2;
/// One that has so often taken longer than writers may be kept waiting by a reader is not going to commit.
const MAX_LAPSES: u32 = 5;
const MAX_ATTEMPTS: u32 = 1000;
const MAX_FETCH_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

impl Session {
    /// With `last`, nothing follows in an implicit transaction. If nothing came before either, the statement commits
    /// by itself, and is run again if it loses to another.
    pub(crate) fn run(
        &mut self,
        prepared: &Prepared,
        parameters: &Row,
        last: bool,
        watch: &mut Watch,
    ) -> Result<Outcome> {
        let notice = prepared.notice.lock().take();
        notice.map_or(Ok(()), |notice| watch.notice(notice))?;
        let lone = last && self.transaction.status == TransactionStatus::Idle && self.transaction.began.is_none();
        let repeatable = lone
            && !matches!(
                prepared.statement,
                Some(Statement::Command(Command::CopyFrom { .. }) | Statement::CopyTo { .. })
            );
        let (mut contested, mut written, mut attempts, mut lapses) = (BTreeSet::new(), BTreeSet::new(), 0, 0);
        loop {
            self.transaction.lone = lone;
            self.transaction.begin_statement();
            let mut result = self.run_once(prepared, parameters, watch);
            if attempts > 0 {
                contested
                    .extend(self.transaction.tables().into_iter().filter(|table| self.authority().may_write(*table)));
                written.extend(&self.transaction.targets);
            }
            if result.is_ok() && self.transaction.lone {
                result = self.commit(watch.reservation.is_some(), watch).and(result);
            }
            attempts += 1;
            lapses += u32::from(watch.reservation.as_ref().is_some_and(Reservation::has_lapsed));
            match result {
                Err(error) if RETRIED.contains(&error.code) && lapses == MAX_LAPSES => {
                    watch.reservation = None;
                    return Err(error.with_hint(
                        "What the statement reads keeps changing. Select into a temporary table, and write from that.",
                    ));
                }
                Err(error) if RETRIED.contains(&error.code) && repeatable && attempts < MAX_ATTEMPTS => {}
                result => {
                    watch.reservation = None;
                    return result;
                }
            }
            self.rollback();
            watch.check()?;
            let is_reserved = watch.reservation.as_ref().is_some_and(|held| held.covers(&contested));
            if attempts >= ATTEMPTS_BEFORE_RESERVING && !is_reserved {
                watch.reservation = None;
                watch.reservation =
                    Some(self.coordinator.reservations.reserve(&contested & &written, contested.clone(), watch)?);
            }
        }
    }

    fn run_once(&mut self, prepared: &Prepared, parameters: &Row, watch: &mut Watch) -> Result<Outcome> {
        loop {
            self.check_usable(prepared.statement.as_ref())?;
            let compiled = prepared.compiled(self, watch)?;
            self.authority().check_still_readable(&compiled.work)?;
            let outcome = match (&compiled.work, &prepared.statement) {
                (Work::Empty, _) | (_, None) => Some(Outcome::Done(String::new())),
                (Work::Write(write, planned), _) => {
                    let written = watch.limits.clone().evaluate(|| write::run(self, write, planned, parameters, watch));
                    written.map_err(|error| self.authority().without_unreadable_row(write, error))?
                }
                (Work::Parts(parts), _) => {
                    let written = watch.limits.clone().evaluate(|| with_writes::run(self, parts, parameters, watch));
                    let writes =
                        parts.iter().filter_map(|it| if let Work::Write(write, _) = it { Some(write) } else { None });
                    written.map_err(|error| {
                        writes.fold(error, |error, it| self.authority().without_unreadable_row(it, error))
                    })?
                }
                (Work::Analyze(planned), _) => analyze(self, planned, parameters, watch)?,
                (Work::Command(command), _) => Some(self.run_command(command, prepared, watch)?),
                (Work::Query(planned), Some(statement)) => {
                    let stream = self.query(planned, parameters, watch)?;
                    match stream.map(|stream| self.deliver(stream, statement, &compiled, watch)).transpose() {
                        // It was dropped under the query, which has sent no row yet.
                        Err(error)
                            if error.code == SqlState::SERIALIZATION_FAILURE
                                && !matches!(statement, Statement::CopyTo { .. })
                                && self.transaction.has_outlived_an_index(&planned.sources) =>
                        {
                            None
                        }
                        outcome => outcome?,
                    }
                }
                (Work::Subscribe(plan), Some(statement)) => {
                    let stream = subscribe(self, plan, parameters, watch)?;
                    // It may need a cluster that is suspended.
                    self.coordinator.status_changed.ring();
                    stream.map(|stream| self.deliver(stream, statement, &compiled, watch)).transpose()?
                }
            };
            match outcome {
                Some(outcome) => return Ok(outcome),
                None => {
                    self.transaction.reads.forget_statement();
                    watch.check()?;
                }
            }
        }
    }

    /// Nothing if the catalog has changed, so that the statement must be planned again.
    fn query(&mut self, planned: &Planned, parameters: &Row, watch: &mut Watch) -> Result<Option<Stream>> {
        planned.notices.iter().try_for_each(|notice| watch.notice(notice.clone()))?;
        if let Some(for_update) = &planned.for_update {
            return select_for_update(self, (planned, for_update), parameters, watch);
        }
        match select(self, planned, parameters, Purpose::Reading, watch)? {
            Some(ids) if !planned.signals.is_empty() => signal_all(self, ids, &planned.signals, watch).map(Some),
            stream => Ok(stream),
        }
    }

    /// Puts a query's rows where its statement wants them.
    fn deliver(
        &mut self,
        mut stream: Stream,
        statement: &Statement,
        compiled: &Compiled,
        watch: &mut Watch,
    ) -> Result<Outcome> {
        let columns = compiled.columns.as_deref().unwrap_or_default();
        Ok(match statement {
            Statement::Declare { name, is_held, .. } => {
                match &compiled.work {
                    _ if !is_held => self.transaction.require_block("DECLARE CURSOR")?,
                    Work::Query(planned) if planned.for_update.is_none() => {
                        stream = stream.kept(self.coordinator.store.blobs(), watch)?
                    }
                    _ => return Err(Error::unsupported("a cursor WITH HOLD for SUBSCRIBE or FOR UPDATE")),
                }
                let (statement, created) =
                    (watch.text.clone().unwrap_or_default(), self.transaction.began.unwrap_or(0));
                self.open_cursor(
                    Cursor { name: name.text.clone(), statement, is_held: *is_held, created },
                    columns,
                    stream,
                )?;
                Outcome::Done("DECLARE CURSOR".into())
            }
            Statement::CopyTo { options, place, .. } => {
                let total = copy_to(self, stream, (compiled, columns), (options, place.as_deref()), watch)?;
                Outcome::Done(format!("COPY {total}"))
            }
            _ => {
                stream.start(watch)?;
                Outcome::Rows(stream, matches!(statement, Statement::Show(_)).then(|| "SHOW".into()))
            }
        })
    }

    fn run_command(&mut self, command: &Command, prepared: &Prepared, watch: &mut Watch) -> Result<Outcome> {
        let tag = match command {
            Command::Definition(definition) => return define(self, definition, &prepared.text, watch),
            Command::CopyFrom { table, columns, options, filter, place } => {
                let limits = watch.limits.clone();
                return limits
                    .evaluate(|| copy_from(self, table, columns, (options, place.as_deref()), filter.as_deref(), watch))
                    .map(Outcome::Done);
            }
            Command::Execute { name, arguments } => return self.execute_by_name(name, arguments, watch),
            Command::Fetch { cursor, count, options } => {
                let [timeout] = pick(options, ["timeout"])?;
                let timeout =
                    timeout.map(milliseconds).transpose()?.map(|it| Duration::from_millis(it).min(MAX_FETCH_TIMEOUT));
                let wait = timeout.map_or(Wait::ForTheFirstRow, |timeout| Wait::Until(Instant::now() + timeout));
                return Ok(Outcome::Fetch { cursor: cursor.text.clone(), demand: Demand { rows: *count, wait } });
            }
            Command::Explain(explain) => {
                let mut rows = Rows::new();
                let text = watch
                    .limits
                    .plan(|| explain::describe(self, explain, &mut prepared.description.parameters.clone()))?;
                text.lines().for_each(|line| rows.push(&row::pack([Datum::Text(line)]), 1));
                return Ok(Outcome::Rows(Stream::of(rows), Some("EXPLAIN".into())));
            }
            Command::Transaction(statement) => self.control_transaction(statement, watch)?,
            Command::SetConstraints { names, deferred } => {
                set_constraints(self, names, *deferred, watch).map(|()| "SET CONSTRAINTS")?
            }
            Command::Refresh(name) => {
                self.authority().rights().require_owner(ddl::resolve(
                    self.names(),
                    ast::ObjectKind::MaterializedView,
                    name,
                )?)?;
                let message = "REFRESH has nothing to do: a materialized view is always current";
                watch.notice(Error::new(SqlState::SUCCESSFUL_COMPLETION, message))?;
                "REFRESH MATERIALIZED VIEW"
            }
            Command::Truncate { tables, restart_identity, cascade } => {
                truncate(self, tables, *restart_identity, *cascade, watch).map(|()| "TRUNCATE TABLE")?
            }
            Command::Set { name, value, local } => self.set(name, value.as_deref(), *local, watch).map(|()| "SET")?,
            Command::Reset(name) => self.set(name, None, false, watch).map(|()| "RESET")?,
            Command::ResetAll => self.reset_all().map(|()| "RESET")?,
            Command::Discard(what) => self.discard(*what)?,
            Command::Prepare { name, types, statement } => {
                self.prepare_by_name(name, types, statement, &prepared.text, watch).map(|()| "PREPARE")?
            }
            Command::Deallocate(Some(name)) => self
                .statement(&name.text)
                .map(drop)
                .map(|()| self.close_statement(&name.text))
                .map(|()| "DEALLOCATE")?,
            Command::Deallocate(None) => {
                self.statements.clear();
                "DEALLOCATE ALL"
            }
            Command::Close(Some(name)) => {
                self.cursor(name).map(drop).map(|()| self.close_portal(&name.text)).map(|()| "CLOSE CURSOR")?
            }
            Command::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Command::Unlisten => "UNLISTEN",
            Command::Maintain { command, tables } => {
                tables.iter().try_for_each(|table| self.names().item(table).map(drop))?;
                let message = format!("{command} has nothing to do: the store compacts and counts its rows by itself");
                watch.notice(Error::new(SqlState::SUCCESSFUL_COMPLETION, message))?;
                command
            }
        };
        Ok(Outcome::Done(tag.into()))
    }

    fn prepare_by_name(
        &mut self,
        name: &Identifier,
        types: &[ast::TypeName],
        parsed: &Parsed,
        text: &Arc<str>,
        watch: &Watch,
    ) -> Result<()> {
        let declared = types.iter().map(|ty| bind::declared_type(ty, &self.names())).collect::<Result<Vec<_>>>()?;
        let types = declared.iter().map(|ty| ty.without_domain()).collect();
        let prepared = Prepared::new(self, text.clone(), Some(parsed.statement.clone()), types, &watch.limits)?;
        prepared.declared.get_or_init(|| declared);
        self.keep_statement(&name.text, prepared)
    }

    fn execute_by_name(&mut self, name: &Identifier, arguments: &[ast::Expr], watch: &mut Watch) -> Result<Outcome> {
        let prepared = self.statement(&name.text)?.clone();
        let types = &prepared.description.parameters;
        if matches!(prepared.statement, Some(Statement::Command(Command::Execute { .. }))) {
            return Err(Error::unsupported("EXECUTE of an EXECUTE"));
        }
        if arguments.len() != types.len() {
            let message = format!("wrong number of parameters for prepared statement \"{}\"", name.text);
            return Err(Error::new(SqlState::SYNTAX_ERROR, message).with_detail(format!(
                "Expected {} parameters but got {}.",
                types.len(),
                arguments.len()
            )));
        }
        let (context, arena, mut parameters) = (self.context(Row::default(), true), Arena::new(), Row::default());
        for (at, (argument, ty)) in arguments.iter().zip(types).enumerate() {
            let (scalar, _) = bind::scalar_in(&self.names(), argument, ("", &[]), Some(ty), "EXECUTE parameters")?;
            let scalar =
                bind::within_domain(scalar, prepared.declared.get().and_then(|all| all.get(at)).unwrap_or(ty), true)?;
            parameters.push(watch.limits.evaluate(|| scalar.eval(&[], &Env::new(&context, &arena)))?);
        }
        // A position would be in the text that prepared it.
        self.run_once(&prepared, &parameters, watch).map_err(Error::without_position)
    }

    /// Fails in an aborted transaction, unless the statement leaves it; and brings the catalog up to date.
    pub(crate) fn check_usable(&mut self, statement: Option<&Statement>) -> Result<()> {
        use ast::Transaction::{Chain, Commit, Rollback, RollbackTo};
        if matches!(
            statement,
            None | Some(Statement::Command(Command::Transaction(Commit | Rollback | Chain { .. } | RollbackTo(_))))
        ) {
            return Ok(());
        }
        self.transaction.check_not_aborted()?;
        self.coordinator.store.confirm_writer()?;
        self.transaction.refresh_catalog()
    }
}
