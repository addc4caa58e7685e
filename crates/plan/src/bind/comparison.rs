//! Operators, and the tests that SQL builds from them. Where both sides are written as rows, they go field by field.

use freshet_expr::{CastContext, Comparison, Scalar, resolve};
use freshet_sql::ast::{self, ExprKind, Quantifier, Test};
use freshet_value::{Error, Result, SqlState, Type};

use super::collation::{compared_under, to_key};
use super::expression::negated_if;
use super::variable::{Origin, Typed, Variable};
use super::{Binder, check_width, syntax_error};

const COMPARISONS: [&str; 6] = ["=", "<>", "<", "<=", ">", ">="];

/// Types that are compared with each other as they are, so that NULLIF keeps the type of its first argument.
const FAMILIES: [&[Type]; 3] = [
    &[Type::Int2, Type::Int4, Type::Int8],
    &[Type::Float4, Type::Float8],
    &[Type::Date, Type::Timestamp, Type::TimestampTz],
];

#[derive(Clone)]
pub(super) enum Operand {
    Value(Typed),
    Row(Vec<Typed>),
}

impl Operand {
    pub fn into_value(self, position: usize) -> Result<Typed> {
        match self {
            Self::Value(value) => Ok(value),
            Self::Row(fields) => {
                Typed::record((1..).map(|number| format!("f{number}")).zip(fields).collect(), position)
            }
        }
    }

    pub fn into_fields(self) -> Vec<Typed> {
        match self {
            Self::Value(value) => vec![value],
            Self::Row(fields) => fields,
        }
    }
}

impl Binder<'_> {
    pub(super) fn operand(&mut self, expr: &ast::Expr) -> Result<Operand> {
        let ExprKind::Row(exprs) = &expr.kind else { return self.expression(expr).map(Operand::Value) };
        let mut fields = Vec::new();
        for expr in exprs {
            match self.expansion(expr)? {
                Some(expanded) => fields.extend(expanded.into_iter().map(|(_, field)| field)),
                None => fields.push(self.expression(expr)?),
            }
            check_width(fields.len())?;
        }
        self.field_positions.insert(expr.position, fields.iter().map(|field| field.position).collect());
        Ok(Operand::Row(fields))
    }

    pub(super) fn repeatable_operand(&mut self, expr: &ast::Expr, times: usize) -> Result<Operand> {
        let operand = self.operand(expr)?;
        self.repeat_fields(operand, times)
    }

    fn repeat_fields(&mut self, operand: Operand, times: usize) -> Result<Operand> {
        match operand {
            Operand::Value(value) => self.repeatable(value, times).map(Operand::Value),
            Operand::Row(fields) => {
                fields.into_iter().map(|field| self.repeatable(field, times)).collect::<Result<_>>().map(Operand::Row)
            }
        }
    }

    pub(super) fn operation(
        &mut self,
        name: &str,
        left: Option<&ast::Expr>,
        right: &ast::Expr,
        position: usize,
    ) -> Result<Typed> {
        let Some(left) = left else {
            let operand = self.expression(right)?;
            return self.operator(name, vec![operand], position);
        };
        let left = self.operand(left)?;
        let right = match (&left, &right.kind) {
            (Operand::Row(fields), ExprKind::Subquery(query)) => Operand::Row(self.row_subquery(query, fields.len())?),
            _ => self.operand(right)?,
        };
        if let (Operand::Row(_), Operand::Row(_)) = (&left, &right) {
            return Ok(Typed::new(self.compare(name, left, right, position)?, Type::Bool, position));
        }
        self.operator(name, vec![left.into_value(position)?, right.into_value(position)?], position)
    }

    pub(super) fn operator(&mut self, name: &str, mut operands: Vec<Typed>, position: usize) -> Result<Typed> {
        let is_time = |operand: &Typed| operand.scalar.is_mz_now() || operand.ty == Type::MzTimestamp;
        if operands.iter().any(is_time) && COMPARISONS.contains(&name) {
            for operand in &mut operands {
                let written = operand.scalar.as_literal().filter(|_| operand.ty == Type::Unknown);
                if written.and_then(|it| it.as_str()).is_some_and(|text| text.trim().parse::<f64>().is_err()) {
                    let instant =
                        self.coerce(operand.clone(), &Type::TimestampTz, freshet_expr::CastContext::Implicit)?;
                    *operand = Typed::new(instant, Type::TimestampTz, operand.position);
                }
                if let Some(milliseconds) = resolve::epoch_milliseconds(&operand.scalar, &operand.ty) {
                    *operand = Typed::new(milliseconds, Type::Numeric(None), operand.position);
                }
            }
        }
        let order = compared_under(name, &operands).map_err(|error| error.at(position))?;
        let (resolved, mut arguments) =
            self.overload(operands, |types| resolve::operator(name, types)).map_err(|error| error.at(position))?;
        for (argument, ty) in arguments.iter_mut().zip(&resolved.arguments) {
            to_key(argument, ty, order)?;
        }
        let function = resolved.function.under(self.derived.collation);
        Ok(Typed::new(Scalar::Call(function, arguments), resolved.result, position))
    }

    /// An operator that must give a boolean.
    pub(super) fn predicate(&mut self, name: &str, left: Typed, right: Typed, position: usize) -> Result<Scalar> {
        let result = self.operator(name, vec![left, right], position)?;
        expect_boolean(name, &result.ty).map_err(|error| error.at(position))?;
        Ok(result.scalar)
    }

    pub(super) fn compare(&mut self, name: &str, left: Operand, right: Operand, position: usize) -> Result<Scalar> {
        let mut pairs = pair_up(left, right, position)?;
        if pairs.len() > 1 && matches!(name, "=" | "<>") {
            let tests = pairs.into_iter().map(|(left, right)| self.predicate(name, left, right, position));
            return tests.collect::<Result<_>>().map(if name == "=" { Scalar::And } else { Scalar::Or });
        }
        if pairs.is_empty() || (pairs.len() > 1 && !COMPARISONS.contains(&name)) {
            return Err(Error::unsupported(format!("operator {name} between rows of {} fields", pairs.len())));
        }
        let (left, right) = pairs.swap_remove(pairs.len() - 1);
        let mut rest = self.predicate(name, left, right, position)?;
        // `a <= x AND (a < x OR rest)` leaves the first field a plain bound, which an index can use.
        let strict = name.trim_end_matches('=');
        for (left, right) in pairs.into_iter().rev() {
            let (left, right) = (self.repeatable(left, 2)?, self.repeatable(right, 2)?);
            let bound = self.predicate(&format!("{strict}="), left.clone(), right.clone(), position)?;
            rest = Scalar::And(vec![bound, Scalar::Or(vec![self.predicate(strict, left, right, position)?, rest])]);
        }
        Ok(rest)
    }

    pub(super) fn not_distinct(&mut self, left: &ast::Expr, right: &ast::Expr, position: usize) -> Result<Scalar> {
        let mut tests = Vec::new();
        for (left, right) in pair_up(self.operand(left)?, self.operand(right)?, position)? {
            tests.push(match (&left.ty, &right.ty) {
                (_, Type::Unknown) if right.scalar == Scalar::null() => left.scalar.is_null(),
                (Type::Unknown, _) if left.scalar == Scalar::null() => right.scalar.is_null(),
                _ => {
                    let (_, mut sides) = self.overload(vec![left, right], |types| resolve::operator("=", types))?;
                    Scalar::is_not_distinct(sides.remove(0), sides.remove(0))
                }
            });
        }
        Ok(all_of(tests))
    }

    pub(super) fn test(&mut self, operand: &ast::Expr, test: Test, negated: bool) -> Result<Scalar> {
        let construct = |word| format!("IS {}{word}", if negated { "NOT " } else { "" });
        let or_false = |scalar| Scalar::Coalesce(vec![scalar, Scalar::boolean(false)]);
        let holds = match test {
            Test::True => or_false(self.boolean(operand, &construct("TRUE"))?),
            Test::False => or_false(!self.boolean(operand, &construct("FALSE"))?),
            Test::Unknown => self.boolean(operand, &construct("UNKNOWN"))?.is_null(),
            Test::Null => {
                // A row is NULL if all its fields are, and NOT NULL if none is.
                let fields = match self.operand(operand)? {
                    Operand::Value(row) if row.ty.fields().is_some() => {
                        self.fields(row)?.into_iter().map(|(_, field)| field).collect()
                    }
                    operand => operand.into_fields(),
                };
                return Ok(all_of(fields.into_iter().map(|it| negated_if(negated, it.scalar.is_null())).collect()));
            }
        };
        Ok(negated_if(negated, holds))
    }

    pub(super) fn between(
        &mut self,
        [operand, low, high]: [&ast::Expr; 3],
        symmetric: bool,
        negated: bool,
        position: usize,
    ) -> Result<Scalar> {
        let ranges = if symmetric { 2 } else { 1 };
        let operand = self.repeatable_operand(operand, 2 * ranges)?;
        let (low, high) = (self.repeatable_operand(low, ranges)?, self.repeatable_operand(high, ranges)?);
        let mut test = |low: &Operand, high: &Operand| {
            let (lower, upper) = if negated { ("<", ">") } else { (">=", "<=") };
            let lower = self.compare(lower, operand.clone(), low.clone(), position)?;
            let sides = vec![lower, self.compare(upper, operand.clone(), high.clone(), position)?];
            Ok(if negated { Scalar::Or(sides) } else { Scalar::And(sides) })
        };
        match (symmetric, negated) {
            (false, _) => test(&low, &high),
            (true, false) => Ok(Scalar::Or(vec![test(&low, &high)?, test(&high, &low)?])),
            (true, true) => Ok(Scalar::And(vec![test(&low, &high)?, test(&high, &low)?])),
        }
    }

    pub(super) fn in_list(&mut self, operand: &ast::Expr, list: &[ast::Expr], position: usize) -> Result<Scalar> {
        let sought = self.operand(operand)?;
        let items = list.iter().map(|item| self.operand(item)).collect::<Result<Vec<_>>>()?;
        let by_field = self.items_compared_by_field((operand, &sought), (list, &items));
        if !by_field.contains(&true)
            && let Some(test) = self.in_constants(&sought, &items)?
        {
            return Ok(test);
        }
        let sought = self.repeat_fields(sought, items.len())?;
        let tests = items.into_iter().zip(by_field).map(|(item, by_field)| {
            let sought = sought.clone();
            let (left, right) = if by_field { (self.row_of(sought)?, self.row_of(item)?) } else { (sought, item) };
            self.compare("=", left, right, position)
        });
        tests.collect::<Result<_>>().map(any_of)
    }

    /// In IN, unlike `=`, PostgreSQL takes a row that is cast to a composite type as still written, so that a NULL field
    /// equals nothing. But several constants of that type become an array, whose elements are compared whole.
    fn items_compared_by_field(
        &self,
        (operand, sought): (&ast::Expr, &Operand),
        (list, items): (&[ast::Expr], &[Operand]),
    ) -> Vec<bool> {
        if !is_written_row(operand, sought) {
            return vec![false; items.len()];
        }
        let is_constant = |item: &Operand| match item {
            Operand::Value(value) => !self.reads_own_rows(&value.scalar),
            Operand::Row(fields) => !fields.iter().any(|field| self.reads_own_rows(&field.scalar)),
        };
        let has_its_type = |item: &Operand| match (sought, item) {
            (Operand::Value(sought), Operand::Value(item)) => {
                sought.ty.as_defined().is_some() && (item.ty == sought.ty || item.ty == Type::Unknown)
            }
            _ => false,
        };
        let constants = Vec::from_iter(items.iter().filter(|item| is_constant(item)));
        let is_array = constants.len() > 1 && constants.into_iter().all(has_its_type);
        let by_field = |(expr, item)| is_written_row(expr, item) && !(is_array && is_constant(item));
        list.iter().zip(items).map(by_field).collect()
    }

    /// Whether it names a column of the innermost query, also inside an aggregate.
    fn reads_own_rows(&self, scalar: &Scalar) -> bool {
        self.variables.sources([scalar]).into_iter().any(|variable| {
            let facts = &self.variables[variable];
            let aggregate = self.level.aggregates.iter().filter(|(_, own)| **own == variable);
            let mut inputs = aggregate.flat_map(|(it, _)| it.scalars());
            facts.depth == self.depth()
                && (facts.origin != Origin::Aggregate || inputs.any(|input| self.reads_own_rows(input)))
        })
    }

    fn row_of(&mut self, operand: Operand) -> Result<Operand> {
        let Operand::Value(row) = operand else { return Ok(operand) };
        Ok(Operand::Row(self.fields(row)?.into_iter().map(|(_, field)| field).collect()))
    }

    /// One test for a list of constants that have a type in common with the operand.
    fn in_constants(&mut self, operand: &Operand, list: &[Operand]) -> Result<Option<Scalar>> {
        let (Operand::Value(operand), [_, _, ..]) = (operand, list) else { return Ok(None) };
        let mut values = vec![operand.clone()];
        for item in list {
            match item {
                Operand::Value(item) if Variable::all_in(&item.scalar).is_empty() => values.push(item.clone()),
                _ => return Ok(None),
            }
        }
        let Ok(ty) = self.common_type(&values, "IN").map(|ty| ty.without_modifier()) else { return Ok(None) };
        let equality = match resolve::operator("=", &[operand.ty.clone(), ty.clone()]) {
            Ok(equality) if equality.function.as_comparison() == Some(Comparison::Equal) => equality,
            _ => return Ok(None),
        };
        let sought = self.coerce(values.remove(0), &equality.arguments[0], CastContext::Implicit)?;
        let constants = values.into_iter().map(|item| {
            let position = item.position;
            let item = Typed::new(self.coerce(item, &ty, CastContext::Implicit)?, ty.clone(), position);
            self.coerce(item, &equality.arguments[1], CastContext::Implicit)
        });
        Ok(Some(Scalar::in_list(sought, constants.collect::<Result<_>>()?)))
    }

    pub(super) fn quantified_array(
        &mut self,
        left: &ast::Expr,
        name: &str,
        quantifier: Quantifier,
        array: &ast::Expr,
    ) -> Result<Scalar> {
        let (left, array) = (self.expression(left)?, self.expression(array)?);
        let element = match &array.ty {
            Type::Array(_) | Type::Int2Vector | Type::OidVector => array.ty.member(0),
            Type::Unknown => &Type::Unknown,
            _ => {
                return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires array on right side"));
            }
        };
        let mut test = resolve::operator(name, &[left.ty.clone(), element.clone()])?;
        test.function = test.function.under(self.derived.collation);
        expect_boolean(name, &test.result)?;
        let (order, arrays) = (compared_under(name, [&left, &array])?, resolve::array_type(test.arguments[1].clone())?);
        let mut left = self.coerce(left, &test.arguments[0], CastContext::Implicit)?;
        let mut array = self.coerce(array, &arrays, CastContext::Implicit)?;
        to_key(&mut left, &test.arguments[0], order).and_then(|()| to_key(&mut array, &arrays, order))?;
        Ok(match quantifier {
            Quantifier::Any => Scalar::any(test.function, left, array),
            Quantifier::All => Scalar::all(test.function, left, array),
        })
    }

    pub(super) fn null_if(
        &mut self,
        value: &ast::Expr,
        unwanted: &ast::Expr,
        position: usize,
    ) -> Result<(Scalar, Type)> {
        let (value, unwanted) = (self.expression(value)?, self.expression(unwanted)?);
        let value = self.repeatable(value, 2)?;
        let compared_as = resolve::operator("=", &[value.ty.clone(), unwanted.ty.clone()])?.arguments.swap_remove(0);
        let keeps_type = compared_as == value.ty.without_modifier()
            || FAMILIES.iter().any(|family| family.contains(&value.ty) && family.contains(&compared_as));
        let ty = if keeps_type { value.ty.clone() } else { compared_as };
        let is_unwanted = self.predicate("=", value.clone(), unwanted, position)?;
        let value = self.coerce(value, &ty, CastContext::Implicit)?;
        Ok((Scalar::Case(vec![(is_unwanted, Scalar::null())], Box::new(value)), ty))
    }
}

/// Whether it is `ROW(...)`, bare or cast straight to a composite type.
fn is_written_row(mut expr: &ast::Expr, bound: &Operand) -> bool {
    let Operand::Value(value) = bound else { return true };
    while let ExprKind::Cast { operand, .. } = &expr.kind {
        expr = operand;
    }
    matches!(expr.kind, ExprKind::Row(_))
        && value.ty.fields().is_some_and(|fields| !fields.is_empty())
        && value.declared_type().as_domain().is_none()
        && value.scalar.as_cast().is_none()
}

fn pair_up(left: Operand, right: Operand, position: usize) -> Result<Vec<(Typed, Typed)>> {
    match (left, right) {
        (Operand::Row(left), Operand::Row(right)) if left.len() == right.len() => {
            Ok(left.into_iter().zip(right).collect())
        }
        (Operand::Row(_), Operand::Row(_)) => {
            Err(syntax_error("unequal number of entries in row expressions", position))
        }
        (left, right) => Ok(vec![(left.into_value(position)?, right.into_value(position)?)]),
    }
}

fn expect_boolean(operator: &str, result: &Type) -> Result<()> {
    if *result != Type::Bool {
        let message = format!("operator {operator} must yield type boolean here, not type {result}");
        return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
    }
    Ok(())
}

pub(super) fn all_of(mut terms: Vec<Scalar>) -> Scalar {
    if terms.len() == 1 { terms.remove(0) } else { Scalar::And(terms) }
}

pub(super) fn any_of(mut terms: Vec<Scalar>) -> Scalar {
    if terms.len() == 1 { terms.remove(0) } else { Scalar::Or(terms) }
}
