//! Calls of functions and aggregates.

use freshet_expr::resolve::{self, Kind};
use freshet_expr::{Aggregate, Scalar, SortKey};
use freshet_sql::ast;
use freshet_value::{Datum, Error, Order, Referent, Result, SqlState, Type};

use super::arguments::{populates, takes_path};
use super::clause::Clause;
use super::coerce::Need;
use super::collation::{from_key, picked_under, to_key};
use super::data_type::is_built_in;
use super::domain::within_domain;
use super::hypothetical::is_hypothetical;
use super::invocation::Choice;
use super::ordering::order_of;
use super::variable::{Origin, Typed};
use super::{Binder, syntax_error};

/// It takes its arguments by name. Those left out are zero.
const MAKE_INTERVAL: &str = "make_interval";
const INTERVAL_PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];
const ORDERED_SET_AGGREGATES: [&str; 3] = ["mode", "percentile_cont", "percentile_disc"];

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Call, position: usize) -> Result<(Scalar, Type)> {
        match self.choose_function(call)? {
            Choice::Own(invocation) => self.inline(&invocation),
            Choice::BuiltIn(_) if is_hypothetical(call) => self.hypothetical_call(call, position),
            Choice::BuiltIn(arguments) => self.built_in_call(call, arguments, position),
        }
    }

    /// Its arguments may be `bound` already.
    fn built_in_call(
        &mut self,
        call: &ast::Call,
        bound: Option<Vec<Typed>>,
        position: usize,
    ) -> Result<(Scalar, Type)> {
        let name = call.name.last();
        let kind = check_call(call)?;
        match (kind, &call.over) {
            (Some(Kind::Aggregate | Kind::Window), Some(over)) => return self.window_call(call, over, position),
            (Some(Kind::Aggregate), _) => return self.aggregate_call(call, position),
            (Some(Kind::Table), _) => return self.set_call(call, position),
            _ => {}
        }
        if let (None, [argument]) = (kind, call.arguments.as_slice())
            && let Ok(ty) = self.named_type(&call.name)
        {
            return self.explicit_cast(argument, ty);
        }
        let mut arguments = bound.map_or_else(|| self.call_arguments(call, &[]), Ok)?;
        if name == MAKE_INTERVAL {
            arguments = interval_parts(arguments, &call.argument_names, position)?;
        }
        self.scalar_call(call, arguments)
    }

    pub(super) fn scalar_call(&mut self, call: &ast::Call, arguments: Vec<Typed>) -> Result<(Scalar, Type)> {
        let declared = arguments.first().and_then(|first| first.declared.clone());
        if let (Some(ty), "pg_typeof", [_]) = (&declared, call.name.last(), &arguments[..]) {
            let fields = [Datum::Int(ty.oid().into()), Datum::Text(&ty.to_string())].map(Scalar::literal);
            return Ok((Scalar::record(fields.into()), Type::Reference(Referent::Type)));
        }
        let choose = if call.variadic { resolve::spreading } else { resolve::function };
        let (resolved, arguments) = self.overload(arguments, |types| choose(call.name.last(), types))?;
        let value = Scalar::Call(resolved.function.under(self.derived.collation), arguments);
        if !populates(call) {
            return Ok((value, resolved.result));
        }
        let ty = declared.map_or(resolved.result, |declared| *declared);
        Ok((within_domain(value, &ty, true)?, ty))
    }

    fn aggregate_call(&mut self, call: &ast::Call, position: usize) -> Result<(Scalar, Type)> {
        let reference_count = self.level.references.len();
        let mut arguments = self.expressions(&call.arguments)?;
        if call.within_group
            && self.find_source(arguments.iter().map(|it| &it.scalar), Origin::Column, self.depth()).is_some()
        {
            return Err(Error::unsupported("a column among the direct arguments of an ordered-set aggregate"));
        }
        if call.distinct {
            arguments.iter().try_for_each(|argument| Need::Equality.check(argument))?;
        }
        let mut order = Vec::new();
        for key in &call.order_by {
            let value = self.sort_value(&key.expr)?;
            if call.distinct && !arguments.iter().any(|it| self.variables.are_equivalent(&it.scalar, &value.scalar)) {
                let message = "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list";
                return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message).at(value.position));
            }
            // What an ordered-set aggregate sorts by are its first arguments.
            if call.within_group {
                arguments.insert(order.len(), value.clone());
            }
            order.push(SortKey { value: value.into_key()?, order: order_of(key) });
        }
        // DISTINCT lists the values in their order, which the aggregate does not know for a language.
        if call.distinct
            && order.is_empty()
            && call.name.last().ends_with("_agg")
            && let Some(first) = arguments.first().filter(|first| first.collation.language().is_some())
        {
            order.push(SortKey { value: self.settle(first.clone())?.into_key()?, order: Order::ASCENDING });
        }
        let filter = self.call_filter(call)?;
        self.level.references.truncate(reference_count);
        let collation = picked_under(call.name.last(), &arguments);
        let (resolved, mut arguments) =
            self.overload(arguments, |types| resolve::aggregate(call.name.last(), types))?;
        arguments.iter_mut().zip(&resolved.arguments).take(1).try_for_each(|(it, ty)| to_key(it, ty, collation))?;
        let aggregate = Aggregate { function: resolved.function, arguments, distinct: call.distinct, filter, order };
        let mut result = self.add_aggregate(aggregate, &resolved.result, position)?;
        from_key(&mut result, &resolved.result, collation).map(|()| (result, resolved.result))
    }

    pub(super) fn add_aggregate(&mut self, aggregate: Aggregate, ty: &Type, position: usize) -> Result<Scalar> {
        let depth = self.aggregation_depth(aggregate.scalars())?;
        let aggregates = &self.level_at(depth).aggregates;
        if let Some(variable) = aggregates.get(&aggregate) {
            return Ok(variable.scalar());
        }
        super::check_width(aggregates.len() + 1)?;
        let variable = self.variables.add(Origin::Aggregate, ty.clone(), depth, position);
        self.level_at(depth).aggregates.insert(aggregate, variable);
        Ok(variable.scalar())
    }

    /// The query that an aggregate of `inputs` belongs to: the innermost one that they read.
    pub(super) fn aggregation_depth<'s>(&mut self, inputs: impl IntoIterator<Item = &'s Scalar>) -> Result<usize> {
        let sources = self.variables.sources(inputs);
        let sources = || sources.iter().map(|&variable| &self.variables[variable]);
        let depth = sources().map(|facts| facts.depth).max().unwrap_or(self.depth());
        for facts in sources().filter(|facts| facts.depth == depth) {
            let (code, problem) = match facts.origin {
                Origin::Aggregate => (SqlState::GROUPING_ERROR, "be nested"),
                Origin::Window => (SqlState::GROUPING_ERROR, "contain window function calls"),
                Origin::SetFunction => (SqlState::FEATURE_NOT_SUPPORTED, "contain set-returning function calls"),
                Origin::Column | Origin::Defined => continue,
            };
            return Err(Error::new(code, format!("aggregate function calls cannot {problem}")).at(facts.position));
        }
        self.level_at(depth).clause.admit(Origin::Aggregate)?;
        Ok(depth)
    }

    pub(super) fn call_filter(&mut self, call: &ast::Call) -> Result<Option<Scalar>> {
        let filter = call.filter.as_ref();
        filter.map(|filter| self.in_clause(Clause::FILTER, |binder| binder.boolean(filter, "FILTER"))).transpose()
    }

    /// A value that rows are sorted by.
    pub(super) fn sort_value(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let value = self.expression(expr)?;
        Need::Ordering.check(&value)?;
        self.settle(value)
    }
}

/// The arguments of `make_interval` in order; the last of `arguments` are those that have `names`.
fn interval_parts(mut arguments: Vec<Typed>, names: &[ast::Identifier], position: usize) -> Result<Vec<Typed>> {
    let named = arguments.split_off(arguments.len().saturating_sub(names.len()));
    let mut parts: Vec<_> = arguments.into_iter().map(Some).collect();
    parts.resize(parts.len().max(INTERVAL_PARTS.len()), None);
    for (name, value) in names.iter().zip(named) {
        let Some(at) = INTERVAL_PARTS.iter().position(|part| *part == name.text) else {
            let message = format!("function {MAKE_INTERVAL} has no parameter \"{}\"", name.text);
            let hint = format!("Its parameters are {}.", INTERVAL_PARTS.join(", "));
            return Err(Error::new(SqlState::UNDEFINED_FUNCTION, message).with_hint(hint));
        };
        if parts[at].replace(value).is_some() {
            return Err(syntax_error(format!("argument name \"{}\" used more than once", name.text), name.position));
        }
    }
    let zero = || Typed::new(Scalar::literal(Datum::Int(0)), Type::Int4, position);
    Ok(parts.into_iter().map(|part| part.unwrap_or_else(zero)).collect())
}

fn check_within_group(call: &ast::Call, kind: Option<Kind>) -> Result<()> {
    let name = call.name.last();
    let message = match (ORDERED_SET_AGGREGATES.contains(&name), call.within_group) {
        (true, true) if call.over.is_some() => return Err(Error::unsupported(format!("OVER for {name}"))),
        (true, false) => format!("WITHIN GROUP is required for ordered-set aggregate {name}"),
        (false, true) if kind == Some(Kind::Window) => return Err(Error::unsupported(format!("{name} WITHIN GROUP"))),
        (false, true) => format!("{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP"),
        _ => return Ok(()),
    };
    Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message))
}

/// Checks that a call is written as its kind of function must be, and gives that kind if there is such a function.
pub(super) fn check_call(call: &ast::Call) -> Result<Option<Kind>> {
    let name = call.name.last();
    if !is_built_in(&call.name) {
        return Err(Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {} does not exist", call.name)));
    }
    if let Some(argument) = call.argument_names.first().filter(|_| name != MAKE_INTERVAL && !takes_path(call)) {
        return Err(Error::unsupported("passing an argument by name").at(argument.position));
    }
    let kind = resolve::kind(name);
    if call.variadic && kind.is_some_and(|kind| kind != Kind::Scalar) {
        return Err(Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {name} takes no VARIADIC argument")));
    }
    check_within_group(call, kind)?;
    let decorations = [
        (call.star, "(*)"),
        (call.distinct, "DISTINCT"),
        (!call.order_by.is_empty(), "ORDER BY"),
        (call.filter.is_some(), "FILTER"),
        (call.over.is_some(), "OVER"),
    ];
    let message = match (kind, decorations.into_iter().find(|(is_written, _)| *is_written)) {
        (Some(Kind::Window), _) if call.over.is_none() => format!("window function {name} requires an OVER clause"),
        (Some(Kind::Aggregate), _) if name == "count" && call.arguments.is_empty() && !call.star => {
            format!("{name}(*) must be used to call a parameterless aggregate function")
        }
        (Some(Kind::Aggregate | Kind::Window), _) | (_, None) => return Ok(kind),
        (None, Some(_)) => {
            return Err(Error::new(SqlState::UNDEFINED_FUNCTION, format!("aggregate function {name} does not exist")));
        }
        (_, Some((_, written))) => format!("{written} specified, but {name} is not an aggregate function"),
    };
    Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message))
}
