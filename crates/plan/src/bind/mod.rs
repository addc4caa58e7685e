//! The binder: settles names and types as PostgreSQL does, and turns a syntax tree into a [`Relation`].
//!
//! An expression binds to a scalar over *variables* (`variable`), which `scope` finds by name. A subquery, an
//! aggregate, a window call or a set-returning call is a variable too, noted down when it is met. Once all of a
//! query's clauses are bound, `select` builds its operators in SQL's order, and `rows` gives each variable a position.

mod arguments;
mod assignment;
mod call;
mod clause;
mod coerce;
mod collation;
mod common_table;
mod comparison;
mod composite;
mod conflict;
mod data_type;
mod domain;
mod expression;
mod from;
mod grouping;
mod hypothetical;
mod inline;
mod insert;
mod invocation;
mod join;
mod merge;
mod mutual;
mod ordering;
mod output;
mod query;
mod row_order;
mod rows;
mod scope;
mod select;
mod set_function;
mod subquery;
mod traversal;
mod variable;
mod window;
mod write;

use std::collections::BTreeMap;

use freshet_expr::Scalar;
use freshet_sql::ast;
use freshet_value::{Column, Error, Id, Result, SqlState, Type};

use crate::{LocalId, Names, ParameterTypes, Query, Relation, Write};
use clause::Clause;
pub use collation::collation;
use common_table::CommonTable;
pub use data_type::{column_type, data_type, declared_type, stored_type};
pub use domain::{VALUE, within_domain};
pub use inline::function_body;
pub use invocation::is_like_built_in;
use scope::Level;
use variable::Variables;

/// The most items of FROM and subqueries that one statement may have.
pub const MAX_RELATIONS: usize = 500;
/// The most columns that a query or an item of FROM may have, and the most fields in a row value, at any depth.
pub const MAX_COLUMNS: usize = Type::MAX_FIELDS;
pub const MAX_GROUPING_SETS: usize = 4096;

/// Binds a query. On `Ok`, `parameters` has a known type for every parameter up to the last one used.
pub fn query(query: &ast::Query, names: &dyn Names, parameters: &mut ParameterTypes) -> Result<Query> {
    let table = statement(names, parameters, |binder| binder.query(query))?;
    Ok(Query { relation: table.relation, columns: table.columns, order: table.order.into_sort() })
}

pub fn write(write: &ast::Write, names: &dyn Names, parameters: &mut ParameterTypes) -> Result<Write> {
    statement(names, parameters, |binder| match write {
        ast::Write::Insert(insert) => binder.write(insert.with.as_ref(), |binder| binder.insert(insert)),
        ast::Write::Update(update) => binder.write(update.with.as_ref(), |binder| binder.update(update)),
        ast::Write::Delete(delete) => binder.write(delete.with.as_ref(), |binder| binder.delete(delete)),
        ast::Write::Merge(merge) => binder.write(merge.with.as_ref(), |binder| binder.merge(merge)),
    })
}

/// Binds an expression over one row: a DEFAULT, a CHECK, an index key or an argument of EXECUTE.
///
/// It may read `columns`, bare or qualified by `table`, as `Scalar::Column`. With a `target` it is cast as an
/// assignment would be. `clause` names the place in errors: "aggregate functions are not allowed in `clause`".
pub fn scalar(
    expr: &ast::Expr,
    table: &str,
    columns: &[Column],
    target: Option<&Type>,
    clause: &'static str,
) -> Result<(Scalar, Type)> {
    scalar_in(&freshet_value::Meanings::default(), expr, (table, columns), target, clause)
}

/// The same, where it may name the types and the functions that `names` has.
pub fn scalar_in(
    names: &dyn Names,
    expr: &ast::Expr,
    (table, columns): (&str, &[Column]),
    target: Option<&Type>,
    clause: &'static str,
) -> Result<(Scalar, Type)> {
    let mut binder = Binder { names: Some(names), is_lone: true, ..Binder::default() };
    for ty in columns.iter().map(Column::declared_type).chain(target) {
        ty.visit_defined(&mut |defined| binder.types_in_sight.push(Type::Defined(defined.clone())));
    }
    let (row, _) = binder.add_range(table, Relation::empty(columns.len()), columns);
    let value = binder.in_clause(Clause::scalar(clause), |binder| binder.expression(expr))?;
    let (mut scalar, ty) = match target.map(Type::without_domain) {
        Some(ty) => (binder.require(value, &ty, clause)?, ty),
        None => binder.settle(value).map(|value| (value.scalar, value.ty))?,
    };
    row.locate(&mut scalar);
    scalar.read_zoned_literals();
    Ok((scalar, ty))
}

/// The time of AS OF or UP TO, as milliseconds or as a `timestamptz`. It leaves other parameters without a type.
pub fn instant(expr: &ast::Expr, parameters: &mut ParameterTypes) -> Result<Scalar> {
    struct NoNames;
    impl Names for NoNames {
        fn relation(&self, name: &ast::Name) -> Result<std::sync::Arc<crate::Shape>> {
            Err(Error::unsupported("a relation in AS OF").at(name.position()))
        }
    }
    let mut binder = Binder { names: Some(&NoNames), parameters: parameters.clone(), ..Binder::default() };
    let value = binder.in_clause(Clause::scalar("AS OF"), |binder| binder.expression(expr))?;
    let is_time = matches!(value.ty, Type::Timestamp | Type::TimestampTz | Type::Date)
        || matches!(&expr.kind, ast::ExprKind::Literal(ast::Literal::String(it)) if it.trim().parse::<i64>().is_err());
    let scalar = binder.require(value, if is_time { &Type::TimestampTz } else { &Type::Int8 }, "AS OF")?;
    *parameters = binder.parameters;
    Ok(scalar)
}

fn statement<T>(
    names: &dyn Names,
    parameters: &mut ParameterTypes,
    bind: impl Fn(&mut Binder) -> Result<T>,
) -> Result<T> {
    let start =
        |marks_rows| Binder { names: Some(names), parameters: parameters.clone(), marks_rows, ..Binder::default() };
    let mut binder = start(false);
    let mut bound = bind(&mut binder)?;
    if binder.needs_marks {
        binder = start(true);
        bound = bind(&mut binder)?;
    }
    if let Some(at) = binder.parameters.iter().position(|ty| *ty == Type::Unknown && !names.is_for_part()) {
        let message = format!("could not determine data type of parameter ${}", at + 1);
        return Err(Error::new(SqlState::INDETERMINATE_DATATYPE, message));
    }
    *parameters = binder.parameters;
    Ok(bound)
}

/// The state of binding one statement. It is of no use after an error.
#[derive(Default)]
struct Binder<'a> {
    names: Option<&'a dyn Names>,
    /// It is one expression, which has neither relations nor parameters.
    is_lone: bool,
    /// Present if it is the body of a function.
    frame: Option<inline::Frame>,
    /// How many levels the bodies of functions have added to the deepest expression so far.
    inlined_levels: usize,
    /// The table that it writes.
    written: Option<Id>,
    /// The defined types that a lone expression can always name: those of its row and of its result.
    types_in_sight: Vec<Type>,
    parameters: ParameterTypes,
    variables: Variables,
    /// The collation of the operands that the current expression has so far.
    derived: collation::Derived,
    /// The innermost query.
    level: Level,
    /// The queries around it, from the outermost in.
    outer_levels: Vec<Level>,
    /// Those in sight, the innermost last.
    common_tables: Vec<CommonTable>,
    /// The constructs around this point in which a recursive query may not read itself.
    recursion_barriers: Vec<&'static str>,
    /// Where the fields of each written row stand, by the row's own position.
    field_positions: BTreeMap<usize, Vec<usize>>,
    /// The name of each scalar subquery's column, by the subquery's position.
    subquery_names: BTreeMap<usize, String>,
    /// Whether outer joins mark the rows that they did not pad. Only a reference to a whole row needs that, and it
    /// comes too late to ask: it sets `needs_marks`, and the statement is bound again.
    marks_rows: bool,
    needs_marks: bool,
    relation_count: usize,
    local_count: u32,
    /// The nodes that were copied because there was no relation to compute them in.
    copied_nodes: usize,
}

impl Binder<'_> {
    fn count_relation(&mut self, position: usize) -> Result<()> {
        self.relation_count += 1;
        if self.relation_count > MAX_RELATIONS {
            let message = format!("a statement can have at most {MAX_RELATIONS} relations and subqueries");
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message).at(position));
        }
        Ok(())
    }

    fn new_local(&mut self) -> LocalId {
        self.local_count += 1;
        LocalId(self.local_count - 1)
    }
}

fn check_width(columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        return Err(Error::new(SqlState::TOO_MANY_COLUMNS, format!("a row can have at most {MAX_COLUMNS} columns")));
    }
    Ok(())
}

fn syntax_error(message: impl Into<String>, position: usize) -> Error {
    Error::new(SqlState::SYNTAX_ERROR, message).at(position)
}
