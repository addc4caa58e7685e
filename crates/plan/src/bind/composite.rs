//! Rows and arrays as values: building them, and taking them apart.

use freshet_expr::{CastContext, Scalar, resolve};
use freshet_sql::ast::{self, ExprKind, Subscript};
use freshet_value::{Column, Datum, Error, Result, SqlState, Type};

use super::variable::Typed;
use super::{Binder, check_width};

/// Each level doubles the quotes in the text form of those inside it.
const MAX_VALUE_NESTING: usize = 10;

impl Typed {
    /// A row of `fields`. Those without a type are text.
    pub fn record(fields: Vec<(String, Typed)>, position: usize) -> Result<Self> {
        let split = |(name, field): (String, Typed)| {
            (field.scalar, Column::new(name, if field.ty == Type::Unknown { Type::Text } else { field.ty }))
        };
        let (scalars, columns) = fields.into_iter().map(split).unzip();
        let ty = Type::Record(columns);
        check_width(field_count(&ty))?;
        if nesting(&ty) > MAX_VALUE_NESTING {
            let message = format!("rows and arrays can be nested at most {MAX_VALUE_NESTING} deep");
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message).at(position));
        }
        Ok(Self::new(Scalar::record(scalars), ty, position))
    }
}

/// At every depth, since nesting can double a type at each step.
fn field_count(ty: &Type) -> usize {
    match ty {
        Type::Record(fields) => fields.iter().map(|field| 1 + field_count(&field.ty)).sum(),
        Type::Array(element) => field_count(element),
        _ => 0,
    }
}

fn nesting(ty: &Type) -> usize {
    match ty {
        Type::Record(fields) => 1 + fields.iter().map(|field| nesting(&field.ty)).max().unwrap_or(0),
        Type::Array(element) => 1 + nesting(element),
        _ => 0,
    }
}

pub(super) fn array_type(element: Type) -> Result<Type> {
    match element {
        Type::Array(_) => Err(Error::unsupported("an array of more than one dimension")),
        element => Ok(Type::array_of(element)),
    }
}

impl Binder<'_> {
    /// The named values that `expr` stands for, if it is `*`, `table.*` or `(row).*`.
    pub(super) fn expansion(&mut self, expr: &ast::Expr) -> Result<Option<Vec<(String, Typed)>>> {
        match &expr.kind {
            ExprKind::Star(table) => self.star(table.as_ref(), expr.position).map(Some),
            ExprKind::Field { row, field: None } => {
                let row = self.expression(row)?;
                self.fields(row).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn fields(&mut self, row: Typed) -> Result<Vec<(String, Typed)>> {
        let Type::Record(columns) = row.ty.clone() else {
            let message = format!("type {} is not composite", row.ty.without_modifier());
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message).at(row.position));
        };
        let row = self.repeatable(row, columns.len())?;
        let field = |(at, column): (usize, Column)| {
            (column.name, Typed::new(row.scalar.clone().field(at), column.ty, row.position))
        };
        Ok(columns.into_iter().enumerate().map(field).collect())
    }

    pub(super) fn field(&mut self, row: &ast::Expr, name: &ast::Identifier) -> Result<(Scalar, Type)> {
        let (row, name) = (self.expression(row)?, &name.text);
        let Type::Record(mut columns) = row.ty else {
            let message = format!("column notation .{name} applied to type {}, which is not a composite type", row.ty);
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message).at(row.position));
        };
        let Some(at) = columns.iter().position(|column| column.name == *name) else {
            let message = format!("could not identify column \"{name}\" in record data type");
            return Err(Error::new(SqlState::UNDEFINED_COLUMN, message).at(row.position));
        };
        Ok((row.scalar.field(at), columns.swap_remove(at).ty))
    }

    /// `ARRAY[elements]`; `cast_to` is the element type of a cast around it.
    pub(super) fn array(&mut self, elements: &[ast::Expr], cast_to: Option<&Type>) -> Result<(Scalar, Type)> {
        let elements = self.expressions(elements)?;
        if let Some(nested) = elements.iter().find(|element| element.ty.element().is_some()) {
            array_type(nested.ty.clone())?;
        }
        let (scalars, element) = match cast_to {
            Some(ty) => {
                let scalars = elements.into_iter().map(|element| self.coerce(element, ty, CastContext::Explicit));
                (scalars.collect::<Result<_>>()?, ty.clone())
            }
            None if elements.is_empty() => {
                let error = Error::new(SqlState::INDETERMINATE_DATATYPE, "cannot determine type of empty array");
                return Err(error.with_hint("Give it one with a cast, as in ARRAY[]::integer[]."));
            }
            None => self.unify(elements, "ARRAY")?,
        };
        Ok((Scalar::array(scalars), Type::array_of(element)))
    }

    pub(super) fn subscript(&mut self, base: &ast::Expr, subscripts: &[Subscript]) -> Result<(Scalar, Type)> {
        let base = self.expression(base)?;
        match (&base.ty, subscripts) {
            (Type::Array(element), [Subscript::Index(index)]) => {
                Ok((base.scalar.subscript(self.index(index)?), (**element).clone()))
            }
            (Type::Array(_), [Subscript::Slice { low, high }]) => {
                let low = low.as_ref().map(|low| self.index(low)).transpose()?;
                let high = high.as_ref().map(|high| self.index(high)).transpose()?;
                Ok((base.scalar.slice(low, high), base.ty))
            }
            (Type::Int2Vector | Type::OidVector, [Subscript::Index(index)]) => {
                let (plus, one) = (resolve::operator("+", &[Type::Int4, Type::Int4])?, Scalar::literal(Datum::Int(1)));
                let position = Scalar::Call(plus.function, vec![self.index(index)?, one]);
                Ok((base.scalar.subscript(position), base.ty.member(0).clone()))
            }
            (Type::Array(_), _) => Err(Error::unsupported("more than one subscript of an array")),
            (Type::Jsonb, _) => self.jsonb_subscripts(base, subscripts),
            (ty, _) => {
                let message = format!("cannot subscript type {ty} because it does not support subscripting");
                Err(Error::new(SqlState::DATATYPE_MISMATCH, message).at(base.position))
            }
        }
    }

    fn index(&mut self, expr: &ast::Expr) -> Result<Scalar> {
        let index = self.expression(expr)?;
        self.require(index, &Type::Int4, "an array subscript")
    }

    /// `value[a][b]` is `value #> ARRAY[a, b]`.
    fn jsonb_subscripts(&mut self, base: Typed, subscripts: &[Subscript]) -> Result<(Scalar, Type)> {
        let position = base.position;
        let mut path = Vec::new();
        for subscript in subscripts {
            let Subscript::Index(step) = subscript else {
                return Err(Error::new(SqlState::DATATYPE_MISMATCH, "jsonb subscript does not support slices"));
            };
            let step = self.expression(step)?;
            path.push(self.require(step, &Type::Text, "a jsonb subscript")?);
        }
        let path = Typed::new(Scalar::array(path), Type::array_of(Type::Text), position);
        self.operator("#>", vec![base, path], position).map(|value| (value.scalar, value.ty))
    }
}
