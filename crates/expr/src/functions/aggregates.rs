//! Aggregate functions.

use freshet_value::{self as value, Datum, Error, Order, Result, SqlState, json, row};

use super::datetime::time_tz::TIME_TZ;
use super::networks::INET;
use crate::aggregate::Reduction::{Accumulate, Extreme, Whole};
use crate::aggregate::Statistic::{self, Average, Count, Deviation, Sum, Variance};
use crate::aggregate::{Group, Reduction};
use crate::call::{check_size, invalid_parameter, ok, pack_array};
use crate::definition::Pattern::{self, *};
use crate::definition::{Body, Definition, FLOATS, INTEGERS, declare};
use crate::dimensions::{stack, subscript_error};

const EXACT: &[Pattern] = &[Int2, Int4, Int8, Numeric];
const ORDERED: &[Pattern] = &[
    Int2,
    Int4,
    Int8,
    Oid,
    Float4,
    Float8,
    Numeric,
    Text,
    Char,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    TIME_TZ,
    INET,
    AnyArray,
    Ordered,
];
const GREATEST_FIRST: Order = Order { descending: true, nulls_first: false };

pub(super) const fn aggregate(
    name: &'static str,
    parameters: &'static [Pattern],
    result: Pattern,
    doc: &'static str,
    reduction: Reduction,
) -> Definition {
    declare(name, parameters, result, doc, Body::Aggregate(reduction))
}

/// A measure of spread. Its result is `numeric` for exact numbers, and `float8` for floats.
const fn spread(name: &'static str, result: Pattern, doc: &'static str, statistic: Statistic) -> Definition {
    aggregate(name, &[T], result, doc, Accumulate(statistic)).over(if let Numeric = result { EXACT } else { FLOATS })
}

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    aggregate("count", &[Any], Int8, "The number of values that are not NULL; with `*`, of rows.", Accumulate(Count))
        .optional(1).infallible(),
    aggregate("sum", &[T], Int8, "The sum.", Accumulate(Sum)).over(&[Int2, Int4]),
    aggregate("sum", &[Int8], Numeric, "The sum.", Accumulate(Sum)).infallible(),
    aggregate("sum", &[T], T, "The sum. That of floats is exact until it is rounded, once.", Accumulate(Sum))
        .over(&[Numeric, Float4, Float8, Interval]),
    aggregate("avg", &[T], Numeric, "The mean.", Accumulate(Average)).over(EXACT),
    aggregate("avg", &[T], Float8, "The mean.", Accumulate(Average)).over(FLOATS),
    aggregate("avg", &[Interval], Interval, "The mean.", Accumulate(Average)),
    aggregate("min", &[T], T, "The least value.", Extreme(Order::ASCENDING)).over(ORDERED).infallible(),
    aggregate("max", &[T], T, "The greatest value.", Extreme(GREATEST_FIRST)).over(ORDERED).infallible(),
    aggregate("bool_and", &[Bool], Bool, "Whether all are true.", Accumulate(Statistic::All))
        .also(&["every"]).infallible(),
    aggregate("bool_or", &[Bool], Bool, "Whether any is true.", Accumulate(Statistic::Any)).infallible(),

    spread("var_samp", Numeric, "The variance of a sample.", Variance { sample: true }).also(&["variance"]),
    spread("var_samp", Float8, "The variance of a sample.", Variance { sample: true }).also(&["variance"]),
    spread("var_pop", Numeric, "The variance of a population.", Variance { sample: false }),
    spread("var_pop", Float8, "The variance of a population.", Variance { sample: false }),
    spread("stddev_samp", Numeric, "The standard deviation of a sample.", Deviation { sample: true }).also(&["stddev"]),
    spread("stddev_samp", Float8, "The standard deviation of a sample.", Deviation { sample: true }).also(&["stddev"]),
    spread("stddev_pop", Numeric, "The standard deviation of a population.", Deviation { sample: false }),
    spread("stddev_pop", Float8, "The standard deviation of a population.", Deviation { sample: false }),

    aggregate("bit_and", &[T], T, "The bits set in all.", Accumulate(Statistic::Bits(|set, all| set == all)))
        .over(INTEGERS).infallible(),
    aggregate("bit_or", &[T], T, "The bits set in any.", Accumulate(Statistic::Bits(|set, _| set != 0)))
        .over(INTEGERS).infallible(),
    aggregate("bit_xor", &[T], T, "The bits set in an odd number of values.",
        Accumulate(Statistic::Bits(|set, _| set & 1 == 1))).over(INTEGERS).infallible(),
    aggregate("string_agg", &[T, T], T, "The values, each but the first after its separator.", Whole(string_agg))
        .over(&[Text, Bytea]),
    aggregate("array_agg", &[Element], Stack, "The values, NULLs too, as an array. Arrays gain a dimension.",
        Whole(array_agg)).sees_nulls(),
    aggregate("json_agg", &[Any], Json, "The values as a JSON array.", Whole(json_agg)).sees_nulls(),
    aggregate("jsonb_agg", &[Any], Jsonb, "The values as a JSON array.", Whole(jsonb_agg)).sees_nulls(),
    aggregate("json_object_agg", &[Any, Any], Json, "The keys and values as an object.", Whole(json_object_agg))
        .sees_nulls(),
    aggregate("jsonb_object_agg", &[Any, Any], Jsonb, "The keys and values as an object.", Whole(jsonb_object_agg))
        .sees_nulls(),
    aggregate("only_value", &[Element], Element, "The value in the group's only row; a second row is an error.",
        Whole(only_value)).sees_nulls(),
];

fn array_agg<'a>(group: &Group<'a, '_>) -> Result<Datum<'a>> {
    let values = group.rows()?.map(|[value, _]| value);
    if group.types.first().and_then(value::Type::element).is_none() {
        return pack_array(values, group.env.arena).map(Datum::Array);
    }
    let arrays = values.map(|value| match value.as_array() {
        None => Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays")),
        Some(array) if array.is_empty() => Err(subscript_error("cannot accumulate empty arrays")),
        Some(array) => Ok(array),
    });
    check_size(
        group.inputs.iter().map(|(_, count)| (*count as usize).saturating_mul(size_of::<value::Array>())).sum(),
    )?;
    let stacked = stack(&arrays.collect::<Result<Vec<_>>>()?, group.env.arena)?;
    stacked.map(Datum::Array).ok_or_else(|| subscript_error("cannot accumulate arrays of different dimensionality"))
}

fn string_agg<'a>(group: &Group<'a, '_>) -> Result<Datum<'a>> {
    let bytes = |part: Datum<'a>| part.as_str().map(str::as_bytes).or(part.as_bytes()).unwrap_or_default();
    let mut joined = bumpalo::collections::Vec::new_in(group.env.arena);
    for part in group.rows()?.flat_map(|[value, separator]| [separator, value]).skip(1) {
        check_size(joined.len() + bytes(part).len())?;
        joined.extend_from_slice_copy(bytes(part));
    }
    match group.types[0] {
        value::Type::Bytea => ok(joined.into_bump_slice()),
        _ => ok(value::text::from_utf8(joined.into_bump_slice())?),
    }
}

/// A `json` value: what `write` appends for each row, between brackets and separators.
fn json_list<'a>(
    group: &Group<'a, '_>,
    [open, separator, close]: [&str; 3],
    write: impl Fn([Datum; 2], &mut String) -> Result<()>,
) -> Result<Datum<'a>> {
    let mut out = String::new();
    for (index, arguments) in group.rows()?.enumerate() {
        out.push_str(if index == 0 { open } else { separator });
        write(arguments, &mut out)?;
        check_size(out.len())?;
    }
    ok(&*group.env.arena.alloc_str(&(out + close)))
}

fn json_agg<'a>(group: &Group<'a, '_>) -> Result<Datum<'a>> {
    let ty = &group.types[0];
    let separator = if ty.element().is_some() || ty.fields().is_some() { ", \n " } else { ", " };
    json_list(group, ["[", separator, "]"], |[element, _], out| {
        json::write_datum(element, ty, &group.env.context.zone, out);
        Ok(())
    })
}

fn json_object_agg<'a>(group: &Group<'a, '_>) -> Result<Datum<'a>> {
    json_list(group, ["{ ", ", ", " }"], |[key, field], out| {
        json::write_string(&object_key(group, key)?, out);
        out.push_str(" : ");
        json::write_datum(field, &group.types[1], &group.env.context.zone, out);
        Ok(())
    })
}

fn object_key(group: &Group, key: Datum) -> Result<String> {
    if key.is_null() {
        return Err(invalid_parameter("field name must not be null"));
    }
    json::key_text(key, &group.types[0], &group.env.context.zone)
}

/// Argument `index` of each row as `jsonb`.
fn jsonb_values<'a>(group: &Group<'a, '_>, index: usize) -> Result<Vec<value::Jsonb<'a>>> {
    let size =
        |(input, count): &(&[u8], i64)| (input.len() + size_of::<value::Jsonb>()).saturating_mul(*count as usize);
    check_size(group.inputs.iter().map(size).fold(0, usize::saturating_add))?;
    let (zone, arena) = (&group.env.context.zone, group.env.arena);
    group
        .rows()?
        .map(|arguments| value::Jsonb::from_datum(arguments[index], &group.types[index], zone, arena))
        .collect()
}

fn jsonb_agg<'a>(group: &Group<'a, '_>) -> Result<Datum<'a>> {
    ok(value::Jsonb::array(jsonb_values(group, 0)?, group.env.arena)?)
}

fn jsonb_object_agg<'a>(group: &Group<'a, '_>) -> Result<Datum<'a>> {
    let fields = jsonb_values(group, 1)?;
    let keys = group.rows()?.map(|[key, _]| object_key(group, key)).collect::<Result<Vec<_>>>()?;
    ok(value::Jsonb::object(keys.iter().map(String::as_str).zip(fields), group.env.arena)?)
}

fn only_value<'a>(group: &Group<'a, '_>) -> Result<Datum<'a>> {
    let [(input, 1)] = group.inputs else {
        let message = "more than one row returned by a subquery used as an expression";
        return Err(Error::new(SqlState::CARDINALITY_VIOLATION, message));
    };
    Ok(row::iter(input).next().unwrap_or_default())
}
