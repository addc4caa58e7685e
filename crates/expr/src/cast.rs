//! Conversions between types: which are allowed where, and what they do.

use std::mem::discriminant;
use std::sync::Arc;

use freshet_value::{
    Arena, Column, Datum, Error, Interval, JsonbValue, Numeric, Result, SqlState, Type, datetime, text,
};
use serde::{Deserialize, Serialize};

use crate::call::{check_size, fit_integer, narrow_float, out_of_range, pack_array};
use crate::function::{Form, holds_zone};
use crate::{Context, Env, Function, Scalar, reference, resolve};

/// Where a conversion happens. Each allows what those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CastContext {
    Implicit,
    Assignment,
    Explicit,
}

pub fn can_cast(from: &Type, to: &Type, context: CastContext) -> bool {
    least_context(from, to).is_some_and(|least| least <= context)
}

/// Converts `value` to `to`, modifier included, or fails with 42846. Adds no node if only the label changes.
/// A literal of type `Unknown` is parsed at once, so that bad text is an error here.
pub fn cast(value: Scalar, from: &Type, to: &Type, context: CastContext) -> Result<Scalar> {
    if !can_cast(from, to, context) {
        return Err(Error::new(SqlState::CANNOT_COERCE, format!("cannot cast type {from} to {to}")));
    }
    if is_relabeling(from, to) || matches!(value.as_literal(), Some(Datum::Null)) {
        return Ok(value);
    }
    if *from == Type::Unknown
        && let Some((moment, ty)) = relative_moment(&value, to)?
    {
        return cast(moment, &ty, to, CastContext::Explicit);
    }
    // Only a length tells an explicit cast from another, and expressions that mean the same should be equal.
    let cuts = context == CastContext::Explicit && has_length(to);
    let cast = Cast { from: from.without_modifier(), to: to.clone(), cuts };
    if let (Type::Unknown, Some(literal), []) = (from, value.as_literal(), reference::topics(to)) {
        let (context, arena) = (Context::default(), Arena::new());
        let parsed = cast.apply(literal, &Env::new(&context, &arena))?;
        if !cast.reads_zone() {
            return Ok(Scalar::literal(parsed));
        }
    }
    Ok(Scalar::form(Form::Cast(Arc::new(cast)), [value]))
}

/// What a literal such as `'today'` stands for, as a call that reads the clock, and its type.
fn relative_moment(literal: &Scalar, to: &Type) -> Result<Option<(Scalar, Type)>> {
    let (Some(Datum::Text(word)), Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz) =
        (literal.as_literal(), to)
    else {
        return Ok(None);
    };
    let is = |name: &&str| word.trim().eq_ignore_ascii_case(name);
    let clock = |name| resolve::function(name, &[]).map(|clock| Scalar::Call(clock.function, Vec::new()));
    if is(&"now") {
        return Ok(Some((clock("now")?, Type::TimestampTz)));
    }
    let Some(day) = ["yesterday", "today", "tomorrow"].iter().position(is).filter(|_| *to != Type::Time) else {
        return Ok(None);
    };
    let operands = vec![clock("current_date")?, Scalar::literal(Datum::Int(day as i64 - 1))];
    Ok(Some((Scalar::Call(resolve::operator("+", &[Type::Date, Type::Int4])?.function, operands), Type::Date)))
}

fn has_length(ty: &Type) -> bool {
    matches!(ty.element().unwrap_or(ty), Type::Varchar(Some(_)) | Type::Char(Some(_)))
}

pub(crate) fn is_string(ty: &Type) -> bool {
    matches!(ty, Type::Text | Type::Varchar(_) | Type::Char(_) | Type::Name | Type::Letter)
}

/// A number's place on the ladder that implicit casts climb.
pub(crate) fn number_rank(ty: &Type) -> Option<u8> {
    Some(match ty {
        Type::Int2 => 0,
        Type::Int4 => 1,
        Type::Int8 => 2,
        Type::Numeric(_) => 3,
        Type::Float4 => 4,
        Type::Float8 => 5,
        _ => return None,
    })
}

fn field_pairs<'t>(from: &'t [Column], to: &'t [Column]) -> impl Iterator<Item = (&'t Type, &'t Type)> {
    from.iter().zip(to).map(|(from, to)| (&from.ty, &to.ty))
}

/// The first context that allows a cast, if one does.
fn least_context(from: &Type, to: &Type) -> Option<CastContext> {
    use CastContext::{Assignment, Explicit, Implicit};
    use Type::*;
    if let (Some(from), Some(to)) = (number_rank(from), number_rank(to)) {
        return Some(if from <= to { Implicit } else { Assignment });
    }
    Some(match (from, to) {
        (Array(from), Array(to)) => least_context(from, to)?,
        (Record(_), Record(to)) if to.is_empty() => Implicit,
        (Record(from), Record(to)) if from.len() != to.len() => return None,
        (Record(from), Record(to)) => {
            field_pairs(from, to).try_fold(Implicit, |least, (from, to)| Some(least.max(least_context(from, to)?)))?
        }
        (Reference(from), Reference(to)) if from != to => return None,
        _ if discriminant(from) == discriminant(to) => Implicit,
        (Int2Vector | OidVector, Array(to)) => least_context(from.member(0), to)?,
        (Int2 | Int4 | Int8 | Oid, Reference(_))
        | (Text | Varchar(_), Reference(freshet_value::Referent::Relation))
        | (Reference(_), Oid) => Implicit,
        (Reference(_), Int4 | Int8) | (Text | Varchar(_) | Char(_) | Name, Letter) => Assignment,
        (Unknown, _)
        | (Int2 | Int4 | Int8, Oid)
        | (Date, Timestamp | TimestampTz)
        | (Timestamp, TimestampTz)
        | (Time, Interval) => Implicit,
        (Oid, Int4 | Int8)
        | (Name, Varchar(_) | Char(_))
        | (Timestamp | TimestampTz, Date | Time | Timestamp)
        | (Interval, Time)
        | (Json, Jsonb)
        | (Jsonb, Json) => Assignment,
        (Bool, Int4) | (Int4 | Jsonb, Bool) => Explicit,
        (Jsonb, _) if number_rank(to).is_some() => Explicit,
        _ => match (is_string(from), is_string(to)) {
            (true, true) => Implicit,
            (false, true) => Assignment,
            (true, false) => Explicit,
            (false, false) => return None,
        },
    })
}

/// Whether every value of `from` is, as it stands, the same value of `to`.
fn is_relabeling(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        (Array(from), Array(to)) => is_relabeling(from, to),
        (Record(from), Record(to)) => field_pairs(from, to).all(|(from, to)| is_relabeling(from, to)),
        (Varchar(Some(from)), Varchar(Some(to))) => from <= to,
        (Int2Vector | OidVector, Array(to)) => is_relabeling(from.member(0), to),
        (Int2, Int4)
        | (Int2 | Int4 | Oid, Int8)
        | (Float4, Float8)
        | (Numeric(_), Numeric(None))
        | (Char(_), Char(None))
        | (Unknown | Text | Varchar(_) | Name | Letter | Json, Text | Varchar(None)) => true,
        _ => from == to,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Cast {
    from: Type,
    to: Type,
    /// Whether a string that is too long is cut, rather than refused.
    cuts: bool,
}

impl Scalar {
    /// What it converts, from which type, and to which.
    pub fn as_cast(&self) -> Option<(&Self, &Type, &Type)> {
        let Self::Call(Function(Form::Cast(cast)), operands) = self else { return None };
        Some((operands.first()?, &cast.from, &cast.to))
    }
}

impl Cast {
    pub fn target(&self) -> &Type {
        &self.to
    }

    pub fn is_date_to_timestamp(&self) -> bool {
        self.from == Type::Date && self.to == Type::Timestamp
    }

    pub fn can_fail(&self) -> bool {
        use Type::*;
        match (&self.from, &self.to) {
            (Int2 | Int4 | Int8, Numeric(None) | Float4 | Float8)
            | (Bool, Int4)
            | (Int4, Bool)
            | (Timestamp, Date | Time)
            | (Time, Interval)
            | (Reference(_), Oid)
            | (_, Text | Varchar(None) | Char(None) | Name) => false,
            (_, Varchar(_) | Char(_)) => !self.cuts,
            _ => true,
        }
    }

    pub fn reads_zone(&self) -> bool {
        holds_zone(&self.from) || holds_zone(&self.to)
    }

    #[inline]
    pub fn apply<'a>(&self, value: Datum<'a>, env: &Env<'a>) -> Result<Datum<'a>> {
        self.convert(value, &self.from, &self.to, env)
    }

    /// Converts the value itself, or one of its elements or fields.
    fn convert<'a>(&self, value: Datum<'a>, from: &Type, to: &Type, env: &Env<'a>) -> Result<Datum<'a>> {
        let (zone, arena) = (&env.context.zone, env.arena);
        match (value, from, to) {
            (Datum::Null, ..) => Ok(Datum::Null),
            (Datum::Text(text) | Datum::Char(text), _, Type::Char(None)) => Ok(Datum::Char(text)),
            (_, _, Type::Text | Type::Varchar(None)) => Ok(Datum::Text(to_text(value, from, env)?)),
            (_, _, Type::Char(None)) => Ok(Datum::Char(to_text(value, from, env)?)),
            _ if is_string(to) => text::fit(to_text(value, from, env)?, to, self.cuts, arena),
            (Datum::Text(text) | Datum::Char(text), _, Type::Reference(to)) => reference::parse(*to, text, env),
            (Datum::Int(oid), _, Type::Reference(to)) => {
                reference::from_oid(*to, convert_integer(oid, from, &Type::Oid)?.as_int().unwrap_or_default(), env)
            }
            (Datum::Record(named), Type::Reference(_), _) => convert_integer(reference::oid_of(named), &Type::Oid, to),
            (Datum::Text(text), _, Type::Array(element)) if matches!(**element, Type::Reference(_)) => {
                let names = Type::array_of(Type::Text);
                self.convert(text::parse(text, &names, zone, arena)?, &names, to, env)
            }
            (Datum::Text(text) | Datum::Char(text), _, Type::Array(_)) if self.cuts => {
                let unlimited = to.without_modifier();
                self.convert(text::parse(text, &unlimited, zone, arena)?, &unlimited, to, env)
            }
            (Datum::Text(text) | Datum::Char(text), ..) => text::parse(text, to, zone, arena),
            (Datum::Array(array), _, Type::Array(to)) => {
                let elements = array.iter().map(|element| self.convert(element, from.member(0), to, env));
                Ok(Datum::Array(pack_array(elements.collect::<Result<Vec<_>>>()?, arena)?))
            }
            (Datum::Record(fields), Type::Record(from), Type::Record(to)) => {
                let fields = fields.iter().zip(field_pairs(from, to));
                let fields = fields.map(|(field, (from, to))| self.convert(field, from, to, env));
                Ok(Datum::Record(pack_array(fields.collect::<Result<Vec<_>>>()?, arena)?))
            }
            (Datum::Int(_) | Datum::Float(_) | Datum::Numeric(_), ..) => convert_number(value, from, to, arena),
            _ if from == to => Ok(value),
            (Datum::Bool(value), ..) => Ok(Datum::Int(value.into())),
            (Datum::Jsonb(_), _, Type::Json) => Ok(Datum::Text(to_text(value, from, env)?)),
            (Datum::Jsonb(json), ..) => convert_jsonb(json.value(), to, arena),
            _ => convert_time(value, from, to, env),
        }
    }
}

/// The cast to `text`, which differs from the output form for booleans and for `char(n)`.
pub(crate) fn to_text<'a>(value: Datum<'a>, ty: &Type, env: &Env<'a>) -> Result<&'a str> {
    Ok(match value {
        Datum::Text(text) => text,
        Datum::Char(text) => text.trim_end_matches(' '),
        Datum::Bool(true) => "true",
        Datum::Bool(false) => "false",
        _ => {
            let text = text::to_string(value, ty, &env.context.zone);
            check_size(text.len())?;
            env.arena.alloc_str(&text)
        }
    })
}

fn no_conversion(value: Datum, to: &Type) -> Error {
    Error::internal(format_args!("no conversion of {value:?} to {to}"))
}

fn convert_number<'a>(value: Datum<'a>, from: &Type, to: &Type, arena: &'a Arena) -> Result<Datum<'a>> {
    let numeric = match (value, to) {
        (Datum::Int(value), Type::Numeric(_)) => Numeric::from(value),
        (Datum::Float(value), Type::Numeric(_)) if *from == Type::Float4 => Numeric::from_f32(value as f32, arena),
        (Datum::Float(value), Type::Numeric(_)) => Numeric::from_f64(value, arena),
        (Datum::Numeric(value), Type::Numeric(_)) => value,
        (Datum::Int(value), _) => return convert_integer(value, from, to),
        (Datum::Float(value), Type::Float4) => return narrow_float(value).map(Datum::Float),
        (Datum::Float(_), Type::Float8) => return Ok(value),
        (Datum::Float(value), _) => {
            let rounded = value.round_ties_even();
            return fit_integer((i64::MIN as f64..i64::MAX as f64).contains(&rounded).then_some(rounded as i64), to);
        }
        (Datum::Numeric(value), Type::Float4) => return Ok(Datum::Float(value.to_f32()?.into())),
        (Datum::Numeric(value), Type::Float8) => return Ok(Datum::Float(value.to_f64()?)),
        (Datum::Numeric(value), _) if value.is_finite() => return fit_integer(value.to_i64(), to),
        (Datum::Numeric(value), _) => {
            let what = if value.is_nan() { "NaN" } else { "infinity" };
            return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, format!("cannot convert {what} to {to}")));
        }
        _ => return Err(no_conversion(value, to)),
    };
    match to {
        Type::Numeric(Some((precision, scale))) => numeric.fit(*precision, *scale, arena).map(Datum::Numeric),
        _ => Ok(Datum::Numeric(numeric)),
    }
}

fn convert_integer(value: i64, from: &Type, to: &Type) -> Result<Datum<'static>> {
    Ok(match (from, to) {
        (_, Type::Float4) => Datum::Float((value as f32).into()),
        (_, Type::Float8) => Datum::Float(value as f64),
        (_, Type::Bool) => Datum::Bool(value != 0),
        (Type::Int8, Type::Oid) if u32::try_from(value).is_err() => return Err(out_of_range("OID out of range")),
        // An `oid` and an `int4` are the same 32 bits.
        (_, Type::Oid) => Datum::Int((value as u32).into()),
        (Type::Oid, Type::Int4) => Datum::Int((value as i32).into()),
        _ => return fit_integer(Some(value), to),
    })
}

fn convert_jsonb<'a>(value: JsonbValue<'a>, to: &Type, arena: &'a Arena) -> Result<Datum<'a>> {
    let kind = match value {
        JsonbValue::Bool(value) if *to == Type::Bool => return Ok(Datum::Bool(value)),
        JsonbValue::Number(value) if *to != Type::Bool => {
            return convert_number(Datum::Numeric(value), &Type::Numeric(None), to, arena);
        }
        JsonbValue::Null => "null",
        JsonbValue::Bool(_) => "boolean",
        JsonbValue::Number(_) => "numeric",
        JsonbValue::String(_) => "string",
        JsonbValue::Array(_) => "array",
        JsonbValue::Object(_) => "object",
    };
    let message = format!("cannot cast jsonb {kind} to type {}", to.without_modifier());
    Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message))
}

fn convert_time(value: Datum, from: &Type, to: &Type, env: &Env) -> Result<Datum<'static>> {
    let zone = &env.context.zone;
    let local = match value {
        Datum::Time(micros) => return Ok(Datum::Interval(Interval::from_micros(micros))),
        Datum::Interval(interval) => return Ok(Datum::Time(interval.micros.rem_euclid(datetime::MICROS_PER_DAY))),
        Datum::Date(date) => datetime::date_to_timestamp(date)?,
        Datum::Timestamp(instant) if *from == Type::TimestampTz => zone.to_local(instant)?,
        Datum::Timestamp(local) => local,
        _ => return Err(no_conversion(value, to)),
    };
    Ok(match to {
        Type::Date => Datum::Date(datetime::timestamp_to_date(local)),
        Type::Time => datetime::timestamp_to_time(local).map_or(Datum::Null, Datum::Time),
        Type::TimestampTz => Datum::Timestamp(zone.to_utc(local)?),
        _ => Datum::Timestamp(local),
    })
}
