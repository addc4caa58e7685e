//! A statement whose WITH has writes.
//!
//! Its parts are computed in order, all from the rows as they were before it, and only then staged. What a part returns
//! is read by the later ones as a collection that only the session has.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_batch::Rows;
use freshet_catalog::SearchPath;
use freshet_expr::{Scalar, Volatility};
use freshet_plan::{Names, Shape, bind};
use freshet_sql::ast::{Name, Statement, With};
use freshet_sql::select_from;
use freshet_store::{Snapshot, Sorter};
use freshet_value::{Error, Id, Result, Row, Type};

use crate::Session;
use crate::planning::compile::{Compiled, Work, bind_write, compile_query, compile_write};
use crate::references::enforce;
use crate::statements::Outcome;
use crate::statements::select::select;
use crate::statements::write::{Computed, compute, is_any_replaced_twice};
use crate::transaction::Purpose;
use crate::watch::Watch;

struct PartNames<'a> {
    names: SearchPath<'a>,
    returned: Vec<(Name, Arc<Shape>)>,
    /// The writes that return nothing.
    silent: Vec<String>,
    /// Under RECURSIVE, the queries that are in sight and have not been reached.
    later: Vec<String>,
}

impl Names for PartNames<'_> {
    fn relation(&self, name: &Name) -> Result<Arc<Shape>> {
        if self.silent.iter().any(|silent| name.parts == [silent.as_str()]) {
            return Err(Error::unsupported(format!("reading WITH query \"{name}\", which has no RETURNING,")));
        }
        if self.later.iter().any(|later| name.parts == [later.as_str()]) {
            return Err(Error::unsupported(format!("reading \"{name}\" before its place in WITH RECURSIVE")));
        }
        self.returned.iter().find(|(it, _)| it == name).map_or_else(|| self.names.relation(name), |it| Ok(it.1.clone()))
    }

    fn target(&self, name: &Name) -> Result<Arc<Shape>> {
        self.names.target(name)
    }

    fn defined_type(&self, name: &Name) -> Result<Option<Type>> {
        self.names.defined_type(name)
    }

    fn functions(&self, name: &Name) -> Result<Vec<Arc<freshet_value::Routine>>> {
        self.names.functions(name)
    }

    fn relation_in_body(&self, name: &Name) -> Result<Arc<Shape>> {
        self.names.relation(name)
    }

    fn is_for_part(&self) -> bool {
        true
    }
}

/// The collection of what a part returns.
fn collection(part: usize) -> Id {
    Id::Transient(u64::from(u32::MAX) << 16 | part as u64)
}

pub fn compile(
    session: &Session,
    writes: &[(usize, Statement)],
    body: &Statement,
    parameters: &mut Vec<Type>,
) -> Result<Compiled> {
    let (mut body, mut parts) = (body.clone(), Vec::new());
    let with =
        body.with_mut().and_then(Option::take).ok_or_else(|| Error::internal("a statement has lost its WITH"))?;
    if with.tables.len() > bind::MAX_RELATIONS {
        let message = format!("a statement can have at most {} relations and subqueries", bind::MAX_RELATIONS);
        return Err(Error::new(freshet_value::SqlState::STATEMENT_TOO_COMPLEX, message));
    }
    let later = with.tables.iter().filter(|_| with.recursive).map(|table| table.name.text.clone()).collect();
    let mut names = PartNames { names: session.names(), returned: Vec::new(), silent: Vec::new(), later };
    let mut before = With { tables: Vec::new(), ..with.clone() };
    for (place, mut table) in with.tables.into_iter().enumerate() {
        let name = Statement::returned_by(table.query.position);
        let part = match writes.iter().find(|(at, _)| *at == place) {
            Some((_, write)) => Some(compile_part(session, &names, (write.clone(), &before), parameters)?),
            None => {
                let own = Name { parts: vec![table.name.text.clone()], span: name.span.clone() };
                let mut query = select_from(own, Vec::new());
                query.with.insert(before.clone()).tables.push(table.clone());
                let query = bind::query(&query, &names, parameters)?;
                // Each part computes for itself the queries that it reads, unless they could then differ.
                let mut is_volatile = false;
                query
                    .relation
                    .visit_scalars(0, &mut |it: &Scalar, _| is_volatile |= it.volatility() == Volatility::Volatile);
                is_volatile.then(|| compile_query(session, query)).transpose()?
            }
        };
        names.later.retain(|later| *later != table.name.text);
        if let Some(Compiled { work, columns }) = part {
            let (id, schema) = (collection(parts.len()), String::new());
            parts.push(work);
            let Some(columns) = columns else {
                names.silent.push(table.name.text);
                continue;
            };
            let shape = Shape {
                id,
                schema,
                name: table.name.text.clone(),
                columns,
                order: Vec::new(),
                primary_key: Vec::new(),
                table: None,
            };
            names.returned.push((name.clone(), Arc::new(shape)));
            (table.query, table.traversal) = (select_from(name, Vec::new()), None);
        }
        before.tables.push(table);
    }
    let Compiled { work, columns } = compile_part(session, &names, (body, &before), parameters)?;
    parts.push(work);
    Ok(Compiled { work: Work::Parts(parts), columns })
}

fn compile_part(
    session: &Session,
    names: &PartNames,
    (mut statement, with): (Statement, &With),
    parameters: &mut Vec<Type>,
) -> Result<Compiled> {
    statement.with_mut().into_iter().for_each(|own| *own = Some(with.clone()));
    match &statement {
        Statement::Write(write) => compile_write(session, bind_write(session, names, write, parameters)?),
        Statement::Query(query) => compile_query(session, bind::query(query, names, parameters)?),
        _ => Err(Error::internal("a part of a statement is no query and no write")),
    }
}

/// Nothing if the catalog or the rows have changed, so that the statement must be planned and run again.
pub fn run(session: &mut Session, parts: &[Work], parameters: &Row, watch: &mut Watch) -> Result<Option<Outcome>> {
    if !session.transaction.pin_as_planned(watch)? {
        return Ok(None);
    }
    let computed = compute_all(session, parts, parameters, watch);
    session.transaction.returned.clear();
    let Some((mut writes, outcome)) = computed? else { return Ok(None) };

    let mut replaced = BTreeMap::<Id, Snapshot>::new();
    for Computed { table, writer, .. } in &mut writes {
        let runs = writer.replaced.take().map(Sorter::finish).transpose()?;
        replaced.entry(table.entry.id).or_default().runs.extend(runs.into_iter().flatten());
    }
    for (table, rows) in replaced {
        if is_any_replaced_twice(&session.transaction, session.transaction.catalog().entry(table)?, &rows)? {
            return Err(Error::unsupported("changing a row twice in one statement"));
        }
    }
    let touched = Vec::from_iter(writes.iter_mut().map(|it| std::mem::take(&mut it.writer.touched)));
    let (before, mut is_staged) = (session.transaction.changes.clone(), true);
    for Computed { table, writer, .. } in writes {
        is_staged = is_staged && writer.lock_and_stage(&table.entry, &mut session.transaction, false, watch)?;
    }
    if is_staged && enforce(session, touched, watch)? {
        return Ok(Some(outcome));
    }
    session.transaction.changes = before;
    Ok(None)
}

/// The changes of each write, and what the last part gives.
fn compute_all(
    session: &mut Session,
    parts: &[Work],
    parameters: &Row,
    watch: &mut Watch,
) -> Result<Option<(Vec<Computed>, Outcome)>> {
    let mut writes = Vec::new();
    for (place, part) in parts.iter().enumerate() {
        let (is_last, mut rows) = (place + 1 == parts.len(), Rows::new());
        match part {
            Work::Write(write, planned) => {
                let Some(mut computed) = compute(session, (write, planned), parameters, true, watch)? else { break };
                if is_last {
                    let outcome = computed.take_outcome(write);
                    writes.push(computed);
                    return Ok(Some((writes, outcome)));
                }
                rows = std::mem::take(&mut computed.returned);
                writes.push(computed);
            }
            Work::Query(planned) => {
                let Some(stream) = select(session, planned, parameters, Purpose::Writing, watch)? else { break };
                // An error in it must come before the commit.
                if is_last {
                    let stream = stream.kept(session.coordinator.store.blobs(), watch)?;
                    return Ok(Some((writes, Outcome::Rows(stream, None))));
                }
                stream.drain(watch, |packed, count, _| {
                    rows.push(packed, count);
                    Ok(())
                })?;
            }
            _ => return Err(Error::internal("a part of a statement is no query and no write")),
        }
        let mut sorter = Sorter::new(session.coordinator.store.blobs());
        rows.iter().try_for_each(|(packed, count)| sorter.push(&[], packed, count))?;
        session.transaction.returned.insert(collection(place), sorter.finish()?);
    }
    Ok(None)
}
