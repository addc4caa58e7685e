//! Time in a dataflow: a filter that compares `mz_now()` with a value says when a row comes and goes. Nothing else in
//! a maintained view may depend on when, or by whom, it is evaluated.

use freshet_expr::{Comparison, Scalar, Volatility, resolve};
use freshet_value::{Datum, Error, Numeric, Result, Type};

use crate::planner::Planner;
use crate::scalars::ScalarExt;
use crate::{DataflowOperator, DataflowPlan, Objects, Plan, Relation};

impl Planner<'_> {
    pub(super) fn lower_temporal(&mut self, input: Relation, predicates: Vec<Scalar>) -> Result<DataflowPlan> {
        let (temporal, others): (Vec<_>, Vec<_>) = predicates.into_iter().partition(Scalar::reads_clock);
        let (mut from, mut until) = (Vec::new(), Vec::new());
        for predicate in &temporal {
            let (comparison, bound) = match predicate.as_comparison() {
                Some((comparison, clock, bound)) if clock.is_mz_now() => (comparison, bound.clone()),
                Some((comparison, bound, clock)) if clock.is_mz_now() => (comparison.flipped(), bound.clone()),
                _ => return Err(misplaced_clock()),
            };
            match comparison {
                Comparison::GreaterOrEqual => from.push(bound),
                Comparison::Greater => from.push(first_time_after(bound)?),
                Comparison::Less => until.push(bound),
                Comparison::LessOrEqual => until.push(first_time_after(bound)?),
                Comparison::Equal => {
                    from.push(bound.clone());
                    until.push(first_time_after(bound)?);
                }
                Comparison::NotEqual => return Err(misplaced_clock()),
            }
        }
        Ok(Plan::Own(DataflowOperator::Temporal { input: self.lower_boxed(input.filter(others))?, from, until }))
    }
}

/// The clock counts whole milliseconds, and `bound` need not.
fn first_time_after(bound: Scalar) -> Result<Scalar> {
    const NUMERIC: Type = Type::Numeric(None);
    let floor = Scalar::Call(resolve::function("floor", &[NUMERIC])?.function, vec![bound]);
    let one = Scalar::literal(Datum::Numeric(Numeric::from(1_i64)));
    let mut next = Scalar::Call(resolve::operator("+", &[NUMERIC, NUMERIC])?.function, vec![floor, one]);
    next.fold();
    Ok(next)
}

fn misplaced_clock() -> Error {
    Error::unsupported("in a maintained view, this use of mz_now()").with_hint(
        "Put mz_now() alone on one side of <, <=, >, >=, = or BETWEEN in a WHERE or HAVING clause, joined to other \
         conditions only by AND, as in: WHERE mz_now() <= created_at + interval '5 minutes'.",
    )
}

fn has_timetz(ty: &Type) -> bool {
    *ty == Type::TimeTz || ty.parts().any(has_timetz)
}

/// Refuses a dataflow whose rows could differ between replicas, or change while its sources and `Temporal`s do not.
pub(crate) fn check_maintainable(plan: &DataflowPlan, objects: &dyn Objects) -> Result<()> {
    if let Some(source) = plan.sources().into_iter().find(|source| !objects.has_changes(source.id())) {
        return Err(Error::unsupported(format!("following the changes of {}", objects.describe(source.id()).0))
            .with_hint("It is computed when it is read. Use SELECT, or follow a relation of mz_catalog."));
    }
    let is_unsteady = |scalar: &Scalar| match scalar {
        Scalar::Call(function, _) => function.volatility() != Volatility::Immutable,
        _ => matches!(scalar, Scalar::Parameter(_)),
    };
    match plan.find_scalar(is_unsteady) {
        None => Ok(()),
        Some(scalar) if scalar.is_mz_now() => Err(misplaced_clock()),
        Some(scalar) if let Some((_, _, to)) = scalar.as_cast() => {
            let reason = if has_timetz(to) {
                "A time zone's offset changes with the date"
            } else {
                "What a name means can change"
            };
            Err(Error::unsupported(format!("in a maintained view, a cast to {to}"))
                .with_hint(format!("{reason}. Cast in the query that reads the view.")))
        }
        Some(Scalar::Call(function, _)) => {
            Err(Error::unsupported(format!("in a maintained view, {}()", function.name())).with_hint(
                "Its value is not a function of the view's inputs. Call it in the query that reads the view, or store \
                 its value in a table. To keep rows for a time, compare with mz_now() in a WHERE clause.",
            ))
        }
        Some(_) => Err(Error::unsupported("in a maintained view, a parameter")
            .with_hint("Write its value into the query, or filter by it in the query that reads the view.")),
    }
}
