//! The categories of types, and the one type that several can share.

use freshet_value::{Column, Error, Result, SqlState, Type};

use crate::cast::{is_string, number_rank};
use crate::{CastContext, can_cast};

/// Types that resolution treats as kin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Category {
    Boolean,
    Number,
    String,
    DateTime,
    Span,
    Array,
    Record,
    /// Of a parameter that takes many types.
    Polymorphic,
    Other,
}

pub(super) fn category(ty: &Type) -> Category {
    match ty {
        Type::Bool => Category::Boolean,
        Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz => Category::DateTime,
        Type::Interval => Category::Span,
        Type::Array(_) | Type::Int2Vector | Type::OidVector => Category::Array,
        Type::Reference(_) => Category::Number,
        Type::Record(_) => Category::Record,
        _ if is_string(ty) => Category::String,
        _ if *ty == Type::Oid || number_rank(ty).is_some() => Category::Number,
        _ => Category::Other,
    }
}

/// Whether the others of its category lean towards this type.
pub(super) fn is_preferred(ty: &Type) -> bool {
    matches!(ty, Type::Bool | Type::Float8 | Type::Oid | Type::Text | Type::TimestampTz | Type::Interval)
}

/// The type of a UNION's column, a CASE, an ARRAY and the like: text if all are unknown, and with a modifier only if
/// all have the same. Fails with 42804 "types a and b cannot be matched", before which the caller puts its construct.
pub fn common_type(types: &[Type]) -> Result<Type> {
    let mut known = types.iter().filter(|ty| **ty != Type::Unknown);
    let Some(mut common) = known.next() else { return Ok(Type::Text) };
    let implicit = |from, to| can_cast(from, to, CastContext::Implicit);
    for next in known {
        let widths_differ = matches!((common, next), (Type::Record(a), Type::Record(b)) if a.len() != b.len());
        if category(common) != category(next) || widths_differ {
            let message =
                format!("types {} and {} cannot be matched", common.without_modifier(), next.without_modifier());
            return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
        }
        if !is_preferred(common) && implicit(common, next) && !implicit(next, common) {
            common = next;
        }
    }
    match common {
        Type::Record(fields) => common_fields(fields, types).map(Type::Record),
        _ if types.iter().all(|ty| ty == common) => Ok(common.clone()),
        _ => Ok(common.without_modifier()),
    }
}

/// `fields`, each with the common type of that field in all the records among `types`.
fn common_fields(fields: &[Column], types: &[Type]) -> Result<Vec<Column>> {
    let unify = |(index, field): (usize, &Column)| {
        let versions = types.iter().filter_map(|ty| match ty {
            Type::Record(fields) => Some(fields[index].ty.clone()),
            _ => None,
        });
        Ok(Column::new(&field.name, common_type(&versions.collect::<Vec<_>>())?))
    };
    fields.iter().enumerate().map(unify).collect()
}
