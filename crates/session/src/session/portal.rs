//! Named statements and portals, and the calls that each protocol makes on them. A cursor is a portal.

use std::sync::Arc;

use freshet_catalog::builtin::postgres::Cursor;
use freshet_sql::Shape;
use freshet_sql::ast::{Identifier, Parsed};
use freshet_value::{Column, Error, Members, Result, Row, SqlState, Type};

use crate::history::Work;
use crate::limits::Limits;
use crate::planning::prepared::Prepared;
use crate::statements::Outcome;
use crate::stream::{Demand, Stream};
use crate::watch::Watch;
use crate::{Client, Description, Format, Session, TransactionStatus};

const MAX_STATEMENTS: usize = 100_000;
const MAX_PORTALS: usize = 1000;

pub struct Portal {
    description: Arc<Description>,
    /// One for each column.
    formats: Vec<Format>,
    /// What its errors' positions are in.
    text: Option<Arc<str>>,
    state: State,
    /// If DECLARE made it, with the number of its transaction.
    declared: Option<(Cursor, u64)>,
}

enum State {
    Bound(Arc<Prepared>, Row),
    Started(Outcome),
    Finished,
}

impl Portal {
    fn new(prepared: Arc<Prepared>, parameters: Row, formats: &[Format]) -> Result<Self> {
        let columns = prepared.description.columns.as_ref().map_or(0, Vec::len);
        let formats = match formats {
            [] | [_] => vec![formats.first().copied().unwrap_or(Format::Text); columns],
            _ if formats.len() == columns || prepared.description.columns.is_none() => formats.to_vec(),
            _ => {
                let message =
                    format!("bind message has {} result formats but query has {columns} columns", formats.len());
                return Err(Error::new(SqlState::PROTOCOL_VIOLATION, message));
            }
        };
        let (description, text) = (prepared.description.clone(), Some(prepared.text.clone()));
        Ok(Self { description, formats, text, state: State::Bound(prepared, parameters), declared: None })
    }

    pub fn columns(&self) -> Option<&[Column]> {
        self.description.columns.as_deref()
    }
}

impl Session {
    /// Runs all the statements of a simple query. An error's position is in `text`.
    pub fn simple_query(&mut self, text: &str, client: &mut dyn Client) -> Result<()> {
        self.statements.remove("");
        self.portals.remove("");
        if let Some((prepared, parameters)) = self.by_shape(text)? {
            let mut watch = self.watch(client, Some(text.into()));
            let result = self.run_to_end(Portal::new(prepared, parameters, &[])?, true, &mut watch);
            self.record(text.trim_ascii().trim_end_matches(';'), &watch.limits, watch.work, result.as_ref().err());
            return result;
        }
        let limits = self.limits();
        let parsed = limits.parse(text).inspect_err(|error| self.record(text, &limits, Work::default(), Some(error)));
        let (statements, text) = (parsed?, Arc::<str>::from(text));
        let count = statements.len();
        if count == 0 {
            return client.empty().and_then(|()| self.sync());
        }
        for (place, Parsed { statement, span, has_hints }) in statements.into_iter().enumerate() {
            let mut watch = self.watch(client, Some(text.clone()));
            let prepared = Prepared::new(self, text.clone(), Some(statement), Vec::new(), &watch.limits);
            let result = prepared.map(|it| it.noting_hints(has_hints)).and_then(|prepared| {
                if !prepared.description.parameters.is_empty() {
                    return Err(Error::new(SqlState::UNDEFINED_PARAMETER, "there is no parameter $1").at(span.start));
                }
                self.run_to_end(Portal::new(prepared, Row::default(), &[])?, place + 1 == count, &mut watch)
            });
            self.record(&text[span], &watch.limits, watch.work, result.as_ref().err());
            result?;
        }
        Ok(())
    }

    /// The `last` statement of a simple query commits an implicit transaction.
    fn run_to_end(&mut self, mut portal: Portal, last: bool, watch: &mut Watch) -> Result<()> {
        self.start(&mut portal, last, watch)?;
        portal.columns().map_or(Ok(()), |columns| watch.client.describe(columns))?;
        self.send(&mut portal, None, watch)?;
        drop(portal);
        if last { self.sync() } else { Ok(()) }
    }

    /// `Type::Unknown` asks for inference. An error's position is in `text`.
    pub fn prepare(&mut self, name: &str, text: &str, types: Vec<Type>) -> Result<()> {
        let limits = self.limits();
        let prepared = self.compile_one(text, types, &limits);
        let prepared = prepared.inspect_err(|error| self.record(text, &limits, Work::default(), Some(error)))?;
        self.keep_statement(name, prepared)
    }

    fn compile_one(&mut self, text: &str, types: Vec<Type>, limits: &Limits) -> Result<Arc<Prepared>> {
        let mut statements = limits.parse(text)?;
        if statements.len() > 1 {
            return Err(Error::new(
                SqlState::SYNTAX_ERROR,
                "cannot insert multiple commands into a prepared statement",
            ));
        }
        let has_hints = statements.iter().any(|parsed| parsed.has_hints);
        let statement = statements.pop().map(|parsed| parsed.statement);
        Prepared::new(self, text.into(), statement, types, limits).map(|it| it.noting_hints(has_hints))
    }

    pub fn describe_statement(&self, name: &str) -> Result<Arc<Description>> {
        Ok(self.statement(name)?.description.clone())
    }

    /// `formats` are as on the wire: none, one for all, or one for each column.
    pub fn bind(&mut self, name: &str, statement: &str, parameters: Row, formats: &[Format]) -> Result<()> {
        self.keep_portal(name, Portal::new(self.statement(statement)?.clone(), parameters, formats)?)
    }

    /// With one format for each column.
    pub fn describe_portal(&self, name: &str) -> Result<(Arc<Description>, &[Format])> {
        let portal = self.portals.get(name).ok_or_else(|| no_portal(name))?;
        Ok((portal.description.clone(), &portal.formats))
    }

    /// The text that the positions of the portal's errors are in.
    pub fn portal_text(&self, name: &str) -> Option<Arc<str>> {
        self.portals.get(name)?.text.clone()
    }

    /// `last` says that Sync is known to come next, so that a lone statement can commit, and retry, by itself.
    pub fn execute(&mut self, name: &str, limit: Option<u64>, last: bool, client: &mut dyn Client) -> Result<()> {
        let (name, mut portal) = self.portals.remove_entry(name).ok_or_else(|| no_portal(name))?;
        let (mut watch, transaction) = (self.watch(client, portal.text.clone()), self.transaction.number);
        let result = self.start(&mut portal, last, &mut watch).and_then(|()| self.send(&mut portal, limit, &mut watch));
        self.record(portal.text.as_deref().unwrap_or_default(), &watch.limits, watch.work, result.as_ref().err());
        result?;
        if self.transaction.number == transaction {
            self.portals.insert(name, portal);
        }
        Ok(())
    }

    pub fn close_statement(&mut self, name: &str) {
        self.statements.remove(name);
    }

    pub fn close_portal(&mut self, name: &str) {
        self.portals.remove(name);
    }

    /// Commits an implicit transaction.
    pub fn sync(&mut self) -> Result<()> {
        let is_unused = self.transaction.began.is_none() && self.portals.is_empty();
        if self.transaction.status == TransactionStatus::Idle && !is_unused {
            self.commit(false, &mut self.limits())
        } else {
            Ok(())
        }
    }

    pub(crate) fn statement(&self, name: &str) -> Result<&Arc<Prepared>> {
        let missing = || {
            Error::new(SqlState::INVALID_SQL_STATEMENT_NAME, format!("prepared statement \"{name}\" does not exist"))
        };
        self.statements.get(name).ok_or_else(missing)
    }

    pub(crate) fn keep_statement(&mut self, name: &str, prepared: Arc<Prepared>) -> Result<()> {
        if !name.is_empty() && self.statements.contains_key(name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_PREPARED_STATEMENT, message));
        }
        check_room(name, self.statements.len(), MAX_STATEMENTS, "prepared statements")?;
        self.statements.insert(name.into(), prepared);
        Ok(())
    }

    pub(crate) fn cursor(&self, name: &Identifier) -> Result<&Portal> {
        self.portals.get(&name.text).ok_or_else(|| no_cursor(&name.text))
    }

    pub(crate) fn cursors(&self) -> Vec<Cursor> {
        self.portals.values().filter_map(|portal| Some(portal.declared.as_ref()?.0.clone())).collect()
    }

    /// Closes all portals but the cursors WITH HOLD that the transactions before this one have declared.
    pub(crate) fn keep_cursors_held_before(&mut self, transaction: u64) {
        self.portals
            .retain(|_, it| it.declared.as_ref().is_some_and(|(cursor, of)| cursor.is_held && *of < transaction));
    }

    pub(crate) fn open_cursor(&mut self, cursor: Cursor, columns: &[Column], stream: Stream) -> Result<()> {
        let description = Arc::new(Description { parameters: Vec::new(), columns: Some(columns.to_vec()) });
        let (formats, state) = (vec![Format::Text; columns.len()], State::Started(Outcome::Rows(stream, None)));
        let (name, declared) = (cursor.name.clone(), Some((cursor, self.transaction.number)));
        self.keep_portal(&name, Portal { description, formats, text: None, state, declared })
    }

    fn keep_portal(&mut self, name: &str, portal: Portal) -> Result<()> {
        if !name.is_empty() && self.portals.contains_key(name) {
            return Err(Error::new(SqlState::DUPLICATE_CURSOR, format!("cursor \"{name}\" already exists")));
        }
        check_room(name, self.portals.len(), MAX_PORTALS, "cursors")?;
        self.portals.insert(name.into(), portal);
        Ok(())
    }

    fn start(&mut self, portal: &mut Portal, last: bool, watch: &mut Watch) -> Result<()> {
        match &portal.state {
            State::Bound(prepared, parameters) => {
                portal.state = State::Started(self.run(prepared, parameters, last, watch)?)
            }
            State::Started(_) | State::Finished => self.transaction.check_not_aborted()?,
        }
        Ok(())
    }

    /// Sends a started portal's rows, up to `limit`, and how it ends.
    fn send(&mut self, portal: &mut Portal, limit: Option<u64>, watch: &mut Watch) -> Result<()> {
        let (zone, columns) = (self.time_zone().clone(), portal.description.columns.as_deref().unwrap_or_default());
        let send_row = |client: &mut dyn Client, row: &[u8]| client.row(row, columns, &portal.formats, &zone);
        let tag = match &mut portal.state {
            State::Started(Outcome::Done(tag)) => std::mem::take(tag),
            State::Started(Outcome::Rows(stream, tag)) => {
                let sent = stream.send(Demand { rows: limit, ..Demand::default() }, watch, send_row)?;
                watch.work.rows = Some(sent);
                if limit == Some(sent) {
                    return watch.client.suspend();
                }
                return watch.client.complete(&tag.clone().unwrap_or_else(|| format!("SELECT {sent}")));
            }
            State::Started(Outcome::Fetch { cursor, demand }) => {
                let mut source = self.portals.remove(cursor).ok_or_else(|| no_cursor(cursor))?;
                let rows = limit.into_iter().chain(demand.rows).min();
                let sent = self.fetch(&mut source, columns, Demand { rows, ..*demand }, watch, send_row)?;
                self.portals.insert(cursor.clone(), source);
                demand.rows = demand.rows.map(|rows| rows - sent);
                if limit == Some(sent) && demand.rows != Some(0) {
                    return watch.client.suspend();
                }
                format!("FETCH {sent}")
            }
            State::Bound(..) | State::Finished => {
                return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, "the portal has already been run"));
            }
        };
        portal.state = State::Finished;
        watch.work.rows = tag.rsplit(' ').next().and_then(|count| count.parse().ok());
        if tag.is_empty() { watch.client.empty() } else { watch.client.complete(&tag) }
    }

    fn fetch(
        &mut self,
        source: &mut Portal,
        columns: &[Column],
        demand: Demand,
        watch: &mut Watch,
        send_row: impl FnMut(&mut dyn Client, &[u8]) -> Result<()>,
    ) -> Result<u64> {
        if !source
            .columns()
            .unwrap_or_default()
            .iter()
            .map(|column| &column.ty)
            .eq(columns.iter().map(|column| &column.ty))
        {
            return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, "cached plan must not change result type"));
        }
        self.start(source, false, watch)?;
        match &mut source.state {
            State::Started(Outcome::Rows(stream, _)) => stream.send(demand, watch, send_row),
            _ => Err(Error::new(SqlState::INVALID_CURSOR_STATE, "the cursor gives no rows")),
        }
    }

    /// The type that a client means by an oid. Zero asks for it to be inferred.
    pub fn parameter_type(&mut self, oid: u32) -> Result<Type> {
        if oid >= Type::FIRST_UNFIXED_OID {
            self.transaction.refresh_catalog()?;
        }
        let ty = if oid == 0 { Some(Type::Unknown) } else { self.transaction.catalog().type_with_oid(oid) };
        ty.ok_or_else(|| Error::unsupported(format!("a parameter of the type with OID {oid}")))
    }

    /// A parameter's type as it is now, if it holds an enum: that may have gained a label since it was prepared.
    pub fn current_enum(&mut self, ty: &Type) -> Result<Option<Type>> {
        let mut holds_enum = false;
        ty.visit_defined(&mut |defined| holds_enum |= matches!(defined.members, Members::Labels(_)));
        if !holds_enum {
            return Ok(None);
        }
        self.transaction.refresh_catalog()?;
        Ok(self.transaction.catalog().type_with_oid(ty.oid()))
    }

    /// A statement that does what `text` does, and its parameters, if statements of its shape share a plan.
    fn by_shape(&mut self, text: &str) -> Result<Option<(Arc<Prepared>, Row)>> {
        let Some(shape) = Shape::of(text) else { return Ok(None) };
        if self.transaction.check_not_aborted().and_then(|()| self.transaction.refresh_catalog()).is_err() {
            return Ok(None);
        }
        let mut shapes = std::mem::take(&mut self.shapes);
        let found = shapes.find(self, shape);
        self.shapes = shapes;
        found
    }
}

fn check_room(name: &str, count: usize, limit: usize, what: &str) -> Result<()> {
    if count >= limit {
        return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, format!("a session can have at most {limit} {what}")));
    }
    // One without a name only takes the place of the last.
    if name.is_empty() { Ok(()) } else { freshet_coordinator::budget::check_keeping() }
}

fn no_portal(name: &str) -> Error {
    Error::new(SqlState::INVALID_CURSOR_NAME, format!("portal \"{name}\" does not exist"))
}

fn no_cursor(name: &str) -> Error {
    Error::new(SqlState::INVALID_CURSOR_NAME, format!("cursor \"{name}\" does not exist"))
}
