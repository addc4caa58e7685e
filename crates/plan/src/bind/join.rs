//! Joins: their conditions, the columns that USING merges, and the choice between `Join` and `Apply`.

use freshet_expr::{Comparison, Scalar};
use freshet_sql::ast::{self, JoinCondition};
use freshet_value::{Error, Result, SqlState, Type};

use super::Binder;
use super::clause::Clause;
use super::query::define_locals;
use super::row_order::RowOrder;
use super::rows::Rows;
use super::scope::{Presence, Range, RangeColumn, bare_columns};
use super::variable::{Origin, Typed, Variable};
use crate::{ApplyKind, JoinKind, Relation};

impl Binder<'_> {
    pub(super) fn join(&mut self, join: &ast::Join) -> Result<Rows> {
        let pads_left = matches!(join.kind, ast::JoinKind::Right | ast::JoinKind::Full);
        let pads_right = matches!(join.kind, ast::JoinKind::Left | ast::JoinKind::Full);
        let start = self.level.ranges.len();
        let mut left = self.join_side(&join.left, pads_left)?;
        let middle = self.level.ranges.len();
        let mut right = self.join_side(&join.right, pads_right)?;
        self.check_range_names(start, middle)?;
        if pads_left && left.is_read_by(&right) {
            let message = "invalid reference to the left side of a RIGHT or FULL join";
            let error = Error::new(SqlState::INVALID_COLUMN_REFERENCE, message).at(join.right.position);
            return Err(error.with_hint("A LATERAL reference needs an INNER or a LEFT join."));
        }
        let on = match &join.condition {
            JoinCondition::Cross => Vec::new(),
            JoinCondition::On(condition) => {
                self.seeing_from(start, |binder| binder.conjuncts(Some(condition), Clause::JOIN, "JOIN/ON"))?
            }
            JoinCondition::Using(names, _) => {
                self.using(names.iter().map(|name| name.text.clone()).collect(), join, start, middle)?
            }
            JoinCondition::Natural => {
                let (left, right) = self.level.ranges[start..].split_at(middle - start);
                let shared = bare_columns(left).filter(|it| bare_columns(right).any(|other| other.name == it.name));
                self.using(shared.map(|column| column.name.clone()).collect(), join, start, middle)?
            }
        };
        match join.kind {
            ast::JoinKind::Inner => self.inner_join(&mut left, right, on),
            ast::JoinKind::Left => self.left_join(&mut left, right, on),
            ast::JoinKind::Right => {
                std::mem::swap(&mut left, &mut right);
                self.left_join(&mut left, right, on);
            }
            ast::JoinKind::Full => {
                self.full_join(&mut left, right, on);
                left.order = RowOrder::default();
            }
        }
        Ok(left)
    }

    /// One side of a join. It is `padded` if the join puts NULLs where it has no match.
    fn join_side(&mut self, item: &ast::FromItem, padded: bool) -> Result<Rows> {
        if !padded {
            return self.bind_item(item);
        }
        let first_range = self.level.ranges.len();
        let mut rows = self.barring_recursion("within an outer join", |binder| binder.bind_item(item))?;
        rows.variables().for_each(|variable| self.variables[variable].nullable = true);
        let mut presence = Presence::Unmarked;
        if self.marks_rows {
            let marker = self.variables.add(Origin::Column, Type::Bool, self.depth(), item.position);
            rows.map(marker, Scalar::boolean(true));
            presence = Presence::Marked(marker);
        }
        for range in &mut self.level.ranges[first_range..] {
            if let Presence::Always = range.presence {
                range.presence = presence;
            }
        }
        Ok(rows)
    }

    pub(super) fn inner_join(&mut self, left: &mut Rows, right: Rows, on: Vec<Scalar>) {
        let (mut later, plain): (Vec<_>, Vec<_>) = on.into_iter().partition(|it| self.variables.is_pending(it));
        if left.arity() == 0 || !left.is_read_by(&right) {
            left.join(right, JoinKind::Inner, plain);
            return left.filter(&mut self.variables, later);
        }
        let columns: Vec<_> = right.variables().collect();
        match right.relation {
            Relation::Expand { input, mut function } if input.is_unit() => {
                function.scalars_mut().for_each(|argument| left.locate(argument));
                left.extend(&columns, |relation| relation.expand(function));
                left.order.then(right.order);
            }
            _ => left.apply(&self.variables, right, ApplyKind::Cross),
        }
        later.extend(plain);
        left.filter(&mut self.variables, later);
    }

    pub(super) fn left_join(&mut self, left: &mut Rows, mut right: Rows, on: Vec<Scalar>) {
        let (own, on): (Vec<_>, Vec<_>) =
            on.into_iter().partition(|it| self.variables.is_pending(it) && !self.reads(it, left));
        right.filter(&mut self.variables, own);
        if left.is_read_by(&right) || on.iter().any(|condition| self.variables.is_pending(condition)) {
            right.filter(&mut self.variables, on);
            left.apply(&self.variables, right, ApplyKind::Left);
        } else {
            left.join(right, JoinKind::Left, on);
        }
    }

    /// Each subquery in `on` is computed on the side that it reads, if that is only one.
    fn full_join(&mut self, left: &mut Rows, mut right: Rows, on: Vec<Scalar>) {
        let values: Vec<_> = on.iter().flat_map(Variable::all_in).map(Variable::scalar).collect();
        if values.iter().any(|value| self.reads(value, left) && self.reads(value, &right)) {
            return self.full_join_in_parts(left, right, on);
        }
        for mut value in values {
            let side = if self.reads(&value, &right) { &mut right } else { &mut *left };
            side.compute(&mut self.variables, &mut value, None);
        }
        left.join(right, JoinKind::Full, on);
    }

    /// The inner join, and the rows of each side that are not found in it.
    fn full_join_in_parts(&mut self, left: &mut Rows, mut right: Rows, on: Vec<Scalar>) {
        let (middle, arity) = (left.arity(), left.arity() + right.arity());
        let mut locals = Vec::new();
        let mut share = |binder: &mut Self, rows: &mut Rows| {
            let id = binder.new_local();
            let local = Relation::Local { id, arity: rows.arity() };
            locals.push((id, std::mem::replace(&mut rows.relation, local.clone())));
            local
        };
        let sides = [(share(self, left), 0..middle), (share(self, &mut right), middle..arity)];
        self.inner_join(left, right, on);
        left.truncate(arity);
        let matches = share(self, left);
        let unmatched = sides.map(|(side, place)| {
            let width = place.len();
            let row = |first: usize| Scalar::record((first..first + width).map(Scalar::Column).collect()).identity();
            let is_same = Scalar::compare(Comparison::Equal, row(0), row(width + place.start));
            let column = |at| if place.contains(&at) { Scalar::Column(at - place.start) } else { Scalar::null() };
            side.join(matches.clone(), JoinKind::Anti, vec![is_same]).select((0..arity).map(column).collect())
        });
        left.relation = define_locals(locals, unmatched.into_iter().fold(matches, Relation::union));
    }

    /// Whether `scalar`, or a subquery in it, reads a column of `rows`.
    pub(super) fn reads(&self, scalar: &Scalar, rows: &Rows) -> bool {
        self.variables.sources([scalar]).into_iter().any(|variable| rows.holds(variable))
    }

    /// The condition that the columns called `names` are equal. Each pair becomes one column, ahead of the others.
    fn using(&mut self, names: Vec<String>, join: &ast::Join, start: usize, middle: usize) -> Result<Vec<Scalar>> {
        let position = join.right.position;
        let mut on = Vec::new();
        let mut columns: Vec<RangeColumn> = Vec::new();
        for name in &names {
            let left = using_column(&self.level.ranges[start..middle], name, "left", position)?;
            let right = using_column(&self.level.ranges[middle..], name, "right", position)?;
            [&left, &right].into_iter().for_each(|side| self.note_read(&side.scalar));
            if columns.iter().any(|column| column.name == *name) {
                let message = format!("column name \"{name}\" appears more than once in USING clause");
                return Err(Error::new(SqlState::DUPLICATE_COLUMN, message));
            }
            let (mut sides, ty) = self.unify(vec![left.clone(), right.clone()], "JOIN/USING")?;
            on.push(self.predicate("=", left, right, position)?);
            let value = match join.kind {
                ast::JoinKind::Inner | ast::JoinKind::Left => sides.swap_remove(0),
                ast::JoinKind::Right => sides.swap_remove(1),
                ast::JoinKind::Full => Scalar::Coalesce(sides),
            };
            columns.push(RangeColumn { name: name.clone(), value, ty });
        }
        if let JoinCondition::Using(_, Some(alias)) = &join.condition {
            let (name, end) = (Some(alias.text.clone()), self.level.ranges.len());
            self.level.ranges.push(Range { name, columns: columns.clone(), qualified_only: true, ..Range::default() });
            self.check_range_names(start, end)?;
        }
        let joined = &mut self.level.ranges[start..];
        columns.extend(bare_columns(joined).filter(|column| !names.contains(&column.name)).cloned());
        joined.iter_mut().for_each(|range| range.qualified_only = true);
        self.level.ranges.push(Range { columns, ..Range::default() });
        Ok(on)
    }
}

fn using_column(ranges: &[Range], name: &str, side: &str, position: usize) -> Result<Typed> {
    let mut found = bare_columns(ranges).filter(|column| column.name == name);
    match (found.next(), found.next()) {
        (Some(column), None) => Ok(Typed::new(column.value.clone(), column.ty.clone(), position)),
        (None, _) => Err(Error::new(
            SqlState::UNDEFINED_COLUMN,
            format!("column \"{name}\" specified in USING clause does not exist in {side} table"),
        )),
        _ => Err(Error::new(
            SqlState::AMBIGUOUS_COLUMN,
            format!("common column name \"{name}\" appears more than once in {side} table"),
        )),
    }
}
