//! SEARCH and CYCLE: columns that a recursive query computes from its own, and from their values a step earlier.

use freshet_expr::{CastContext, Comparison, Scalar, can_cast, resolve};
use freshet_sql::ast::{self, ExprKind, FromKind, QueryBody};
use freshet_value::{Column, Datum, Error, Result, SqlState, Type};

use super::coerce::Need;
use super::query::Table;
use super::scope::{Range, RangeColumn};
use super::variable::Typed;
use super::{Binder, syntax_error};

/// A range in which the recursive term has the earlier values, whatever it calls the query. No SQL can name it.
const EARLIER: &str = "";

/// The added columns, in order.
pub(super) fn added(traversal: &ast::Traversal) -> Vec<&ast::Identifier> {
    let search = traversal.search.iter().map(|search| &search.sequence);
    search.chain(traversal.cycle.iter().flat_map(|cycle| [&cycle.mark, &cycle.path])).collect()
}

/// The recursive term of the query `name`, with the earlier values as its last columns.
pub(super) fn carrying(step: &ast::Query, name: &str, traversal: &ast::Traversal) -> Result<ast::Query> {
    fn reads(item: &ast::FromItem, name: &str) -> bool {
        match &item.kind {
            FromKind::Relation(relation) => relation.parts == [name],
            FromKind::Join(join) => item.alias.is_none() && (reads(&join.left, name) || reads(&join.right, name)),
            _ => false,
        }
    }
    let (mut step, position) = (step.clone(), step.position);
    let is_hidden = step.with.iter().flat_map(|with| &with.tables).any(|table| table.name.text == name);
    let QueryBody::Select(select) = &mut step.body else {
        return Err(syntax_error(
            "with a SEARCH or CYCLE clause, the right side of the UNION must be a SELECT",
            position,
        ));
    };
    if is_hidden || !select.from.iter().any(|item| reads(item, name)) {
        let place = format!("SEARCH or CYCLE where \"{name}\" is not in the FROM of its own recursive term");
        return Err(Error::unsupported(place).at(position));
    }
    select.items.extend(added(traversal).into_iter().map(|column| {
        let name = ast::Name { parts: vec![EARLIER.into(), column.text.clone()], span: position..position };
        ast::SelectItem { expr: ast::Expr { kind: ExprKind::Column(name), position }, alias: None }
    }));
    Ok(step)
}

/// A row of the columns that a clause lists.
fn row_of(listed: &[ast::Identifier], own: &[Column], values: &[Scalar], clause: &str) -> Result<Vec<(String, Typed)>> {
    let field = |(place, name): (usize, &ast::Identifier)| {
        if listed[..place].iter().any(|earlier| earlier.text == name.text) {
            let message = format!("{clause} column \"{}\" specified more than once", name.text);
            return Err(Error::new(SqlState::DUPLICATE_COLUMN, message).at(name.position));
        }
        let at = own.iter().position(|column| column.name == name.text).ok_or_else(|| {
            syntax_error(format!("{clause} column \"{}\" not in WITH query column list", name.text), name.position)
        })?;
        Ok((name.text.clone(), Typed::new(values[at].clone(), own[at].ty.clone(), name.position)))
    };
    listed.iter().enumerate().map(field).collect()
}

/// `row` after the rows of `earlier`.
fn path(row: Typed, earlier: Option<Scalar>) -> Result<(Scalar, Type)> {
    let ty = Type::array_of(row.ty.clone());
    let Some(earlier) = earlier else { return Ok((Scalar::array(vec![row.scalar]), ty)) };
    Ok((
        Scalar::Call(resolve::function("array_append", &[ty.clone(), row.ty])?.function, vec![earlier, row.scalar]),
        ty,
    ))
}

impl Binder<'_> {
    /// Copies the last `count` columns of the last range to the range [`EARLIER`].
    pub(super) fn set_earlier_aside(&mut self, count: usize) {
        let Some(range) = self.level.ranges.pop() else { return };
        let columns = range.columns[range.columns.len() - count..].to_vec();
        let earlier = Range { name: Some(EARLIER.into()), columns, qualified_only: true, ..Range::default() };
        self.level.ranges.extend([earlier, range]);
    }

    /// The recursive term can name the added columns, but `*` does not have them.
    pub(super) fn leave_out_earlier(&self, columns: &mut Vec<RangeColumn>) {
        for range in self.level.ranges.iter().filter(|range| range.name.as_deref() == Some(EARLIER)) {
            columns.retain(|column| range.columns.iter().all(|earlier| earlier.value != column.value));
        }
    }

    /// One side of the UNION, with the added columns after `own`. If it `is_step`, it ends with their earlier values.
    pub(super) fn traversed(
        &mut self,
        side: Table,
        own: &[Column],
        traversal: &ast::Traversal,
        is_step: bool,
    ) -> Result<Table> {
        let names = added(traversal);
        let position = names.first().map_or(0, |name| name.position);
        if side.values.len() != own.len() + if is_step { names.len() } else { 0 } {
            return Err(syntax_error("each UNION query must have the same number of columns", position));
        }
        let mut earlier = (own.len()..).map(|at| is_step.then_some(Scalar::Column(at)));
        let (mut relation, mut values, mut extra) = (side.relation, Vec::new(), Vec::new());
        for (value, column) in side.values.into_iter().zip(own) {
            let is_wider = self
                .common_type(&[Typed::new(Scalar::null(), column.ty.clone(), 0), value.clone()], "UNION")?
                != column.ty;
            if value.ty != Type::Unknown && is_wider || !can_cast(&value.ty, &column.ty, CastContext::Implicit) {
                let message = format!(
                    "column \"{}\" has type {} in the non-recursive term, but not overall",
                    column.name, column.ty
                );
                return Err(Error::new(SqlState::DATATYPE_MISMATCH, message).at(value.position));
            }
            values.push(self.coerce(value, &column.ty, CastContext::Implicit)?);
        }
        if let Some(search) = &traversal.search {
            let (mut fields, earlier) = (row_of(&search.columns, own, &values, "search")?, earlier.next().flatten());
            extra.push(if search.is_breadth_first {
                let plus = resolve::operator("+", &[Type::Int8, Type::Int8])?.function;
                let number = |value| Scalar::literal(Datum::Int(value));
                let depth = earlier.map_or(number(0), |it| Scalar::Call(plus, vec![it.field(0), number(1)]));
                fields.insert(0, ("*DEPTH*".into(), Typed::new(depth, Type::Int8, position)));
                Typed::record(fields, position).map(|row| (row.scalar, row.ty))?
            } else {
                path(Typed::record(fields, position)?, earlier)?
            });
        }
        if let Some(cycle) = &traversal.cycle {
            let marks = self.expressions(&cycle.values)?;
            let fields = row_of(&cycle.columns, own, &values, "cycle")?;
            marks
                .iter()
                .chain(fields.iter().map(|field| &field.1))
                .try_for_each(|value| Need::Equality.check(value))?;
            let ((marks, ty), row) = (self.unify(marks, "CYCLE")?, Typed::record(fields, position)?);
            let (mut mark, [earlier_mark, earlier_path]) =
                (marks[1].clone(), [(); 2].map(|()| earlier.next().flatten()));
            if let Some((earlier_mark, seen)) = earlier_mark.zip(earlier_path.clone()) {
                relation = relation.filter(vec![Scalar::compare(Comparison::NotEqual, earlier_mark, marks[0].clone())]);
                let equals = resolve::operator("=", &[Type::Int4, Type::Int4])?.function;
                mark = Scalar::Case(
                    vec![(Scalar::any(equals, row.scalar.clone(), seen), marks[0].clone())],
                    Box::new(mark),
                );
            }
            extra.extend([(mark, ty), path(row, earlier_path)?]);
        }
        let mut columns = own.to_vec();
        for (name, (value, ty)) in names.into_iter().zip(extra) {
            if columns.iter().any(|column| column.name == name.text) {
                return Err(syntax_error(
                    format!("column name \"{}\" already used in WITH query", name.text),
                    name.position,
                ));
            }
            columns.push(Column::new(&name.text, ty));
            values.push(value);
        }
        Ok(Table::new(relation.select(values), columns, std::iter::repeat(position)))
    }
}
