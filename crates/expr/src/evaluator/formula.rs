//! Arithmetic on integers and numerics that stays in 64 bits, evaluated on packed columns.
//!
//! Its values travel in registers, where a `Datum` goes through memory. It gives up on NULL, on overflow and on wide
//! values, and the caller then evaluates the expression in the general way.

use freshet_value::{Datum, Numeric, Type};

use super::walk::Walk;
use crate::function::Form;
use crate::{Function, Scalar};

/// A coefficient and a scale.
type Decimal = (i64, u8);

#[derive(Clone, Debug)]
pub(super) struct Formula {
    root: Operation,
    is_integer: bool,
}

#[derive(Clone, Debug)]
struct Operation {
    operator: Operator,
    operands: [Term; 2],
    /// The greatest coefficient that the result's type holds.
    limit: i64,
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Add,
    Subtract,
    Multiply,
}

#[derive(Clone, Debug)]
enum Term {
    Column(usize),
    Constant(Decimal),
    Operation(Box<Operation>),
}

impl Formula {
    pub fn of(scalar: &Scalar) -> Option<Self> {
        Operation::of(scalar).map(|(root, is_integer)| Self { root, is_integer })
    }

    #[inline(always)]
    pub fn value(&self, input: &Walk) -> Option<Datum<'static>> {
        let (coefficient, scale) = self.root.value(input)?;
        Some(if self.is_integer { Datum::Int(coefficient) } else { Datum::Numeric(Numeric::new(coefficient, scale)) })
    }
}

impl Operation {
    /// With whether its result is an integer.
    fn of(scalar: &Scalar) -> Option<(Self, bool)> {
        let Scalar::Call(Function(Form::Declared(overload)), arguments) = scalar else { return None };
        let operator = match overload.name() {
            "+" => Operator::Add,
            "-" => Operator::Subtract,
            "*" => Operator::Multiply,
            _ => return None,
        };
        let [left, right] = &arguments[..] else { return None };
        // The difference of two dates is an integer too.
        overload.arguments.iter().try_for_each(|ty| limit_of(ty).map(drop))?;
        let (limit, is_integer) = (limit_of(&overload.result)?, !matches!(overload.result, Type::Numeric(_)));
        Some((Self { operator, operands: [Term::of(left)?, Term::of(right)?], limit }, is_integer))
    }

    fn value(&self, input: &Walk) -> Option<Decimal> {
        let ((a, a_scale), (b, b_scale)) = (self.operands[0].value(input)?, self.operands[1].value(input)?);
        let scale = a_scale.max(b_scale);
        let aligned = || Some((shifted(a, scale - a_scale)?, shifted(b, scale - b_scale)?));
        let result = match self.operator {
            Operator::Add => (aligned().and_then(|(a, b)| a.checked_add(b))?, scale),
            Operator::Subtract => (aligned().and_then(|(a, b)| a.checked_sub(b))?, scale),
            Operator::Multiply => (a.checked_mul(b)?, a_scale.checked_add(b_scale)?),
        };
        (-self.limit..=self.limit).contains(&result.0).then_some(result)
    }
}

impl Term {
    fn of(scalar: &Scalar) -> Option<Self> {
        match (scalar, scalar.as_cast()) {
            (Scalar::Column(column), _) => Some(Self::Column(*column)),
            (Scalar::Literal(constant), _) => constant.iter().decimal().map(Self::Constant),
            (_, Some((integer, Type::Int2 | Type::Int4 | Type::Int8, Type::Int8 | Type::Numeric(None)))) => {
                Self::of(integer)
            }
            _ => Operation::of(scalar).map(|(operation, _)| Self::Operation(Box::new(operation))),
        }
    }

    #[inline(always)]
    fn value(&self, input: &Walk) -> Option<Decimal> {
        match self {
            Self::Column(column) => input.at(*column).decimal(),
            Self::Constant(value) => Some(*value),
            Self::Operation(operation) => operation.value(input),
        }
    }
}

fn limit_of(ty: &Type) -> Option<i64> {
    match ty {
        Type::Int2 => Some(i16::MAX.into()),
        Type::Int4 => Some(i32::MAX.into()),
        Type::Int8 | Type::Numeric(_) => Some(i64::MAX),
        _ => None,
    }
}

#[inline(always)]
fn shifted(coefficient: i64, zeros: u8) -> Option<i64> {
    (0..zeros).try_fold(coefficient, |value, _| value.checked_mul(10))
}
