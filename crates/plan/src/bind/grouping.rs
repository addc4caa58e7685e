//! GROUP BY: the grouping sets, the reduction, and the rule that what follows reads only keys and aggregates.

use std::collections::BTreeSet;

use freshet_expr::{Aggregate, Scalar};
use freshet_sql::ast::{self, GroupItem};
use freshet_value::{Datum, Error, Result, SqlState, Type};

use super::clause::Clause;
use super::coerce::Need;
use super::output::Outputs;
use super::rows::Rows;
use super::scope::{Presence, Range};
use super::variable::{Definition, Origin, Typed, Variable};
use super::{Binder, MAX_GROUPING_SETS};
use crate::Relation;

/// `grouping` gives a bit for each argument, in an int4.
const MAX_GROUPING_ARGUMENTS: usize = 31;

/// Positions among the keys.
type Set = BTreeSet<usize>;

pub(super) struct Grouping {
    /// Each key, with the variable that holds it afterwards. A key that is a column keeps its variable.
    keys: Vec<(Scalar, Variable)>,
    /// The output that each written key is. Two that have one expression are two keys, of which a set may have one.
    outputs: Vec<usize>,
    sets: Vec<Set>,
}

impl Grouping {
    fn position(&self, scalar: &Scalar) -> Option<usize> {
        (0..self.keys.len()).filter(|&at| self.keys[at].0 == *scalar).min_by_key(|&at| self.outputs.get(at))
    }

    /// The key that is the output at `at`.
    fn of_output(&self, at: usize, scalar: &Scalar) -> Option<usize> {
        self.outputs.iter().position(|&output| output == at).filter(|&key| self.keys[key].0 == *scalar)
    }
}

impl Binder<'_> {
    pub(super) fn grouping_call(&mut self, arguments: &[ast::Expr], position: usize) -> Result<Scalar> {
        if arguments.len() > MAX_GROUPING_ARGUMENTS {
            let message = format!("GROUPING must have fewer than {} arguments", MAX_GROUPING_ARGUMENTS + 1);
            return Err(Error::new(SqlState::TOO_MANY_ARGUMENTS, message));
        }
        let arguments = self.expressions(arguments)?;
        let depth = self.aggregation_depth(arguments.iter().map(|argument| &argument.scalar))?;
        let scalars = |values: &[Typed]| values.iter().map(|value| value.scalar.clone()).collect::<Vec<_>>();
        let calls = &self.level_at(depth).groupings;
        if let Some((variable, _)) = calls.iter().find(|(_, earlier)| scalars(earlier) == scalars(&arguments)) {
            return Ok(variable.scalar());
        }
        super::check_width(calls.len() + 1)?;
        let variable = self.variables.add(Origin::Aggregate, Type::Int4, depth, position);
        self.level_at(depth).groupings.push((variable, arguments));
        Ok(variable.scalar())
    }

    /// How the query is grouped, if it is. Every other clause must be bound already.
    pub(super) fn group_by(&mut self, select: &ast::Select, outputs: &mut Outputs) -> Result<Option<Grouping>> {
        let level = &self.level;
        if select.group_by.is_empty()
            && select.having.is_none()
            && level.aggregates.is_empty()
            && level.groupings.is_empty()
        {
            return Ok(None);
        }
        if let (true, Some(&variable)) = (level.is_recursive_term, level.aggregates.values().min()) {
            let message = "aggregate functions are not allowed in a recursive query's recursive term";
            return Err(Error::new(SqlState::INVALID_RECURSION, message).at(self.variables[variable].position));
        }
        super::check_width(select.group_by.len())?;
        let output_count = outputs.values.len();
        let mut grouping = Grouping { keys: Vec::new(), outputs: Vec::new(), sets: vec![Set::new()] };
        for item in &select.group_by {
            let choices = grouping_sets(item, &mut |exprs| {
                exprs.iter().map(|expr| self.group_key(expr, outputs, &mut grouping)).collect()
            })?;
            grouping.sets = product(&grouping.sets, &choices)?;
        }
        outputs.values.truncate(output_count);
        if select.distinct_groups {
            grouping.sets.sort();
            grouping.sets.dedup();
        }
        if grouping.sets.len() > 1 {
            grouping.keys.iter().for_each(|&(_, variable)| self.variables[variable].nullable = true);
        }
        Ok(Some(grouping))
    }

    fn group_key(&mut self, expr: &ast::Expr, outputs: &mut Outputs, grouping: &mut Grouping) -> Result<usize> {
        let at = self.in_clause(Clause::GROUP_BY, |binder| binder.output_for(expr, outputs, "GROUP BY"))?;
        let key = &outputs.values[at];
        self.readmit(&key.scalar, Clause::GROUP_BY)?;
        Need::Equality.check(key)?;
        Ok(grouping.of_output(at, &key.scalar).unwrap_or_else(|| {
            let (depth, is_first) = (self.depth(), grouping.position(&key.scalar).is_none());
            let own = Variable::of(&key.scalar).filter(|&variable| is_first && self.variables[variable].depth == depth);
            let variable =
                own.unwrap_or_else(|| self.variables.add(Origin::Column, key.ty.clone(), depth, key.position));
            grouping.keys.push((key.scalar.clone(), variable));
            grouping.outputs.push(at);
            grouping.keys.len() - 1
        }))
    }

    /// Groups `rows`, and rewrites `readers`, which start with the outputs, and the query's window and set calls
    /// to read the groups.
    pub(super) fn reduce<'s>(
        &mut self,
        mut rows: Rows,
        mut grouping: Grouping,
        readers: impl Iterator<Item = &'s mut Scalar>,
    ) -> Result<Rows> {
        self.expand_sets_for(&mut rows, grouping.keys.iter().map(|(key, _)| key));
        let mut read = BTreeSet::new();
        for (output, reader) in readers.enumerate() {
            // A constant is a key only where it is the whole of a column.
            match grouping.of_output(output, reader).or_else(|| grouping.position(reader)) {
                Some(at) => *reader = grouping.keys[at].1.scalar(),
                None => self.regroup(reader, &grouping, &mut read),
            }
        }
        let (mut windows, mut sets) =
            (std::mem::take(&mut self.level.windows), std::mem::take(&mut self.level.set_calls));
        let window_scalars = windows.iter_mut().flat_map(|(_, window)| window.scalars_mut());
        for reader in window_scalars.chain(sets.iter_mut().flat_map(|(_, call)| &mut call.arguments)) {
            self.regroup(reader, &grouping, &mut read);
        }
        (self.level.windows, self.level.set_calls) = (windows, sets);
        let calls = self.grouping_calls(&grouping)?;
        read.retain(|&variable| rows.holds(variable));
        self.add_dependent_keys(&mut grouping, &read)?;

        let (mut keys, mut variables): (Vec<_>, Vec<_>) = grouping.keys.into_iter().unzip();
        let mut aggregates = Vec::from_iter(self.level.aggregates.drain());
        aggregates.sort_unstable_by_key(|(_, variable)| *variable);
        let (mut aggregates, results): (Vec<_>, Vec<_>) = aggregates.into_iter().unzip();
        for aggregate in aggregates.iter_mut().filter(|aggregate| aggregate.shows_arrival_order()) {
            aggregate.order.clone_from(&rows.order.keys);
        }
        for input in keys.iter_mut().chain(aggregates.iter_mut().flat_map(Aggregate::scalars_mut)) {
            rows.lower(&mut self.variables, input);
        }
        variables.extend(results.into_iter().chain(calls.iter().map(|(variable, _)| *variable)));
        let reduce = |input, set| reduce_set(input, set, &keys, &aggregates, &calls);
        let relation = if let [set] = grouping.sets.as_slice() {
            reduce(rows.relation, set)
        } else {
            let (id, arity) = (self.new_local(), rows.arity());
            let inputs = grouping.sets.iter().map(|set| reduce(Relation::Local { id, arity }, set)).collect();
            rows.relation.let_in(id, Relation::Union { inputs })
        };
        Ok(Rows::new(relation, &variables))
    }

    /// Replaces the keys in `scalar`, and in the definitions that it reads, and notes the other variables in `read`.
    fn regroup(&mut self, scalar: &mut Scalar, grouping: &Grouping, read: &mut BTreeSet<Variable>) {
        if let Some(at) = grouping.position(scalar).filter(|_| scalar.as_literal().is_none()) {
            *scalar = grouping.keys[at].1.scalar();
        } else if let Some(variable) = Variable::of(scalar) {
            if read.insert(variable)
                && let Some(mut definition) = self.variables[variable].definition.take()
            {
                let mut regroup = |scalar: &mut Scalar| self.regroup(scalar, grouping, read);
                match &mut definition {
                    Definition::Value(value) => regroup(value),
                    Definition::Subquery(relation, _) => relation.visit_mut(&mut |it| it.scalars_mut(&mut regroup)),
                }
                self.variables[variable].definition = Some(definition);
            }
        } else {
            scalar.children_mut().for_each(|child| self.regroup(child, grouping, read));
        }
    }

    /// The calls of `grouping`, with the position of each argument among the keys.
    fn grouping_calls(&mut self, grouping: &Grouping) -> Result<Vec<(Variable, Vec<usize>)>> {
        let key = |argument: &Typed| {
            let message = "arguments to GROUPING must be grouping expressions of the associated query level";
            let found = grouping.keys.iter().position(|(key, _)| self.variables.are_equivalent(key, &argument.scalar));
            found.ok_or_else(|| Error::new(SqlState::GROUPING_ERROR, message).at(argument.position))
        };
        let calls = self.level.groupings.iter();
        calls.map(|(variable, arguments)| Ok((*variable, arguments.iter().map(key).collect::<Result<_>>()?))).collect()
    }

    /// Adds `columns` to every set. Each must follow from its table's primary key, which every set must have.
    fn add_dependent_keys(&self, grouping: &mut Grouping, columns: &BTreeSet<Variable>) -> Result<()> {
        let first_use = |variable| self.level.references.iter().find(|(read, _)| *read == variable).map(|&(_, at)| at);
        let mut columns: Vec<_> = columns.iter().copied().collect();
        columns.sort_by_cached_key(|&variable| first_use(variable));
        for variable in columns {
            let scalar = variable.scalar();
            let owner = self.level.ranges.iter().find_map(|range| {
                Some((range, range.name.as_ref()?, range.columns.iter().find(|column| column.value == scalar)?))
            });
            let is_always_grouped = |key: &Variable| {
                grouping.position(&key.scalar()).is_some_and(|at| grouping.sets.iter().all(|set| set.contains(&at)))
            };
            // A whole row's marker follows from the row's columns, which are checked too.
            let is_marker = |range: &Range| matches!(range.presence, Presence::Marked(marker) if marker == variable);
            match owner {
                Some((Range { primary_key, .. }, ..))
                    if !primary_key.is_empty() && primary_key.iter().all(is_always_grouped) => {}
                Some((_, table, column)) => {
                    return Err(ungrouped(&format!("{table}.{}", column.name), first_use(variable)));
                }
                None if self.level.ranges.iter().any(is_marker) => {}
                None => return Err(ungrouped("?column?", first_use(variable))),
            }
            grouping.sets.iter_mut().for_each(|set| set.extend([grouping.keys.len()]));
            grouping.keys.push((scalar, variable));
        }
        Ok(())
    }
}

fn ungrouped(column: &str, position: Option<usize>) -> Error {
    let message = format!("column \"{column}\" must appear in the GROUP BY clause or be used in an aggregate function");
    let mut error = Error::new(SqlState::GROUPING_ERROR, message);
    error.position = position;
    error
}

/// The rows for one grouping set: every key (NULL unless it is in `set`), the aggregates, and the `grouping` calls.
fn reduce_set(
    input: Relation,
    set: &Set,
    keys: &[Scalar],
    aggregates: &[Aggregate],
    calls: &[(Variable, Vec<usize>)],
) -> Relation {
    let mut outputs = vec![Scalar::null(); keys.len()];
    set.iter().zip(0..).for_each(|(&key, at)| outputs[key] = Scalar::Column(at));
    outputs.extend((set.len()..set.len() + aggregates.len()).map(Scalar::Column));
    let bits = |arguments: &[usize]| arguments.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key)));
    outputs.extend(calls.iter().map(|(_, arguments)| Scalar::literal(Datum::Int(bits(arguments)))));
    if set.is_empty() && aggregates.is_empty() {
        return Relation::unit().select(outputs);
    }
    input.reduce(set.iter().map(|&key| keys[key].clone()).collect(), aggregates.to_vec()).select(outputs)
}

/// The sets that one item of GROUP BY stands for.
fn grouping_sets(item: &GroupItem, keys: &mut impl FnMut(&[ast::Expr]) -> Result<Set>) -> Result<Vec<Set>> {
    let mut sets = vec![Set::new()];
    match item {
        GroupItem::Set(exprs) => sets = vec![keys(exprs)?],
        GroupItem::Rollup(steps) => {
            for step in steps {
                sets.insert(0, &sets[0] | &keys(step)?);
                check_set_count(sets.len())?;
            }
        }
        GroupItem::Cube(dimensions) => {
            for dimension in dimensions {
                sets = product(&sets, &[keys(dimension)?, Set::new()])?;
            }
        }
        GroupItem::GroupingSets(items) => {
            sets.clear();
            for item in items {
                sets.extend(grouping_sets(item, keys)?);
                check_set_count(sets.len())?;
            }
        }
    }
    Ok(sets)
}

fn product(left: &[Set], right: &[Set]) -> Result<Vec<Set>> {
    check_set_count(left.len() * right.len())?;
    Ok(left.iter().flat_map(|first| right.iter().map(move |second| first | second)).collect())
}

fn check_set_count(count: usize) -> Result<()> {
    if count > MAX_GROUPING_SETS {
        let message = format!("too many grouping sets present (maximum {MAX_GROUPING_SETS})");
        return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message));
    }
    Ok(())
}
