//! SELECT ... FOR UPDATE.

use std::time::Duration;

use freshet_batch::Rows;
use freshet_catalog::{Entry, Privilege, SearchPath};
use freshet_coordinator::RowLock;
use freshet_sql::ast::{self, Expr, ExprKind, FromItem, FromKind, Identifier, Name, QueryBody, SelectItem};
use freshet_value::{Error, Id, Order, Result, Row, SqlState, key, row};

use crate::Session;
use crate::planning::planner::Planned;
use crate::statements::select::select;
use crate::stream::Stream;
use crate::transaction::{MAX_LOCKS, Purpose};
use crate::watch::Watch;

/// The rows of SELECT ... FOR UPDATE wait in memory until they are locked.
const MAX_SELECTED_BYTES: usize = 256 << 20;

/// What SELECT ... FOR UPDATE locks. Its plan gives, after the query's own columns, those that name each table's row.
pub struct ForUpdate {
    /// Each with the number of those columns.
    tables: Vec<(Id, usize)>,
    waits: bool,
}

impl ForUpdate {
    /// Gives the query without its clause, and with the columns that name the rows. Nothing if it has no such clause.
    pub fn of(query: &ast::Query, names: SearchPath) -> Result<Option<(ast::Query, Self)>> {
        let Some(clause) = &query.locking else { return Ok(None) };
        let refuse = |what: &str| Err(Error::unsupported(format!("FOR UPDATE with {what}")).at(clause.position));
        let QueryBody::Select(select) = &query.body else { return refuse("VALUES, UNION, INTERSECT or EXCEPT") };
        if select.distinct.is_some() || !select.group_by.is_empty() || select.having.is_some() {
            return refuse("DISTINCT, GROUP BY or HAVING");
        }
        let mut items = Vec::new();
        select.from.iter().for_each(|item| list_items(item, &mut items));
        if let Some(unknown) = clause.of.iter().find(|name| items.iter().all(|(_, known)| *known != name.text)) {
            let message = format!("relation \"{}\" in FOR UPDATE clause not found in FROM clause", unknown.text);
            return Err(Error::new(SqlState::UNDEFINED_TABLE, message).at(unknown.position));
        }
        items.retain(|(_, name)| clause.of.is_empty() || clause.of.iter().any(|it| it.text == *name));
        let (mut select, mut tables) = (select.clone(), Vec::new());
        for (item, qualifier) in items {
            let is_common = |name: &Name| {
                query.with.iter().flat_map(|with| &with.tables).any(|it| name.parts == [it.name.text.as_str()])
            };
            let table = match &item.kind {
                FromKind::Relation(name) if !is_common(name) => names.item_for(Privilege::Update, name)?,
                FromKind::Relation(_) | FromKind::Functions { .. } if clause.of.is_empty() => continue,
                _ => return refuse("a subquery, a common table or a function"),
            };
            if table.as_table().is_none() {
                return refuse(&table.describe());
            }
            let columns = table.primary_key().map_or_else(|| (0..table.columns().len()).collect(), <[usize]>::to_vec);
            select.items.extend(columns.iter().map(|column| hidden_item(item, qualifier, table, *column)));
            tables.push((table.id, columns.len()));
        }
        let query = ast::Query { body: QueryBody::Select(select), locking: None, ..query.clone() };
        Ok(Some((query, Self { tables, waits: !clause.nowait })))
    }

    pub fn hidden_columns(&self) -> usize {
        self.tables.iter().map(|(_, columns)| columns).sum()
    }
}

/// The items under any joins, each with the name that its columns are qualified by.
fn list_items<'a>(item: &'a FromItem, items: &mut Vec<(&'a FromItem, &'a str)>) {
    match (&item.kind, &item.alias) {
        (_, Some(alias)) => items.push((item, &alias.name.text)),
        (FromKind::Join(join), None) => [&join.left, &join.right].into_iter().for_each(|side| list_items(side, items)),
        (FromKind::Relation(name), None) => items.push((item, name.last())),
        (FromKind::Subquery { .. } | FromKind::Functions { .. }, None) => items.push((item, "")),
    }
}

fn hidden_item(item: &FromItem, qualifier: &str, table: &Entry, column: usize) -> SelectItem {
    let renamed = item.alias.as_ref().and_then(|alias| alias.columns.get(column));
    let name = renamed.map_or(&table.columns()[column].name, |name| &name.text);
    let (parts, position) = (vec![qualifier.to_owned(), name.clone()], item.position);
    let expr = Expr { kind: ExprKind::Column(Name { parts, span: position..position }), position };
    // ORDER BY cannot name it.
    SelectItem { expr, alias: Some(Identifier { text: String::new(), position }) }
}

/// Nothing if the statement must be run again.
pub fn select_for_update(
    session: &mut Session,
    (planned, locking): (&Planned, &ForUpdate),
    parameters: &Row,
    watch: &mut Watch,
) -> Result<Option<Stream>> {
    session.check_writable("SELECT FOR UPDATE")?;
    let Some(stream) = select(session, planned, parameters, Purpose::Writing, watch)? else { return Ok(None) };
    let (catalog, mut rows, mut wanted) = (session.transaction.catalog(), Rows::new(), Vec::new());
    stream.drain(watch, |packed, count, _| {
        let datums = Vec::from_iter(row::iter(packed));
        let (shown, mut hidden) = datums.split_at(datums.len() - locking.hidden_columns());
        for (table, columns) in &locking.tables {
            let (named, mut encoded) = (hidden.split_off(..*columns).unwrap_or_default(), Vec::new());
            if catalog.entry(*table)?.primary_key().is_some() {
                named.iter().for_each(|datum| key::push(&mut encoded, *datum, Order::ASCENDING));
            }
            // An outer join found no row.
            if named.iter().any(|datum| !datum.is_null()) {
                wanted.push(RowLock::new(*table, &encoded, &row::pack(named.iter().copied())));
            }
        }
        rows.push(&row::pack(shown.iter().copied()), count);
        if rows.bytes() > MAX_SELECTED_BYTES || session.transaction.locks.count() + wanted.len() > MAX_LOCKS {
            let message = format!("FOR UPDATE can lock at most {MAX_LOCKS} rows, of {} MiB", MAX_SELECTED_BYTES >> 20);
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        Ok(())
    })?;
    let tables = locking.tables.iter().filter_map(|(table, _)| catalog.get(*table));
    let collections = Vec::from_iter(tables.flat_map(|table| table.written_collections()));
    let timeout = if locking.waits { session.settings().lock_timeout } else { Some(Duration::ZERO) };
    let is_current = session.transaction.lock(&wanted, &collections, timeout, true, watch).map_err(|mut error| {
        if error.code == SqlState::LOCK_NOT_AVAILABLE && !locking.waits {
            error.message = "could not obtain lock on row".into();
        }
        error
    })?;
    Ok(is_current.then(|| Stream::of(rows)))
}
