//! Loops over whole columns of words, for the functions that most rows go through.
//!
//! A kernel gives what its function's declaration would for each row, or else `None`: for other forms of column, and
//! wherever a result might overflow. The declaration is then called row by row.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use arrow_array::Array;
use arrow_buffer::NullBuffer;
use freshet_batch::Column;
use freshet_value::datetime::MICROS_PER_DAY;
use freshet_value::{Datum, Type, Word};

use crate::function::Form;
use crate::{Comparison, Function};

/// Takes the arguments, the number of rows, and the type of the result.
pub(crate) type Kernel = fn(&[Column], usize, &Type) -> Option<Column>;

/// Dates within so many days of 2000 are all timestamps too.
const NEAR_DAYS: i64 = 2_000_000;

pub(crate) fn apply(function: &Function, arguments: &[Column], len: usize) -> Option<Column> {
    match (&function.0, arguments) {
        (Form::Declared(overload), _) => overload.definition.kernel?(arguments, len, &overload.result),
        (Form::Compare(comparison), _) => compare(*comparison, arguments, len),
        (Form::Cast(cast), [value]) => convert(value, cast.source(), cast.target()),
        (Form::Not, [Column::Words(Word::Bool, values)]) => {
            Some(Column::Words(Word::Bool, values.unary(|value| i64::from(value == 0))))
        }
        (Form::IsNull, [values]) => {
            Some(Column::words(Word::Bool, (0..len).map(|row| values.is_null(row).into()).collect(), None))
        }
        _ => None,
    }
}

struct Operand<'a> {
    word: Word,
    /// One value stands for all, if there is only one.
    values: Cow<'a, [i64]>,
    nulls: Option<&'a NullBuffer>,
}

impl<'a> Operand<'a> {
    fn pair(arguments: &'a [Column]) -> Option<[Self; 2]> {
        let operand = |column: &'a Column| match column {
            Column::Words(word, values) => {
                Some(Self { word: *word, values: values.values()[..].into(), nulls: values.nulls() })
            }
            Column::Constant(value, _) => {
                Word::split(value).map(|(word, value, _)| Self { word, values: vec![value].into(), nulls: None })
            }
            _ => None,
        };
        let [left, right] = arguments else { return None };
        Some([operand(left)?, operand(right)?])
    }

    /// Both with words of one kind: decimals at the greater of their scales.
    fn aligned(arguments: &'a [Column]) -> Option<[Self; 2]> {
        let mut pair = Self::pair(arguments)?;
        if let [Word::Decimal(left), Word::Decimal(right)] = [pair[0].word, pair[1].word]
            && left != right
        {
            let (lesser, factor) =
                (&mut pair[usize::from(right < left)], 10_i64.checked_pow(left.abs_diff(right).into())?);
            lesser.values = lesser.values.iter().map(|it| it.checked_mul(factor)).collect::<Option<Vec<_>>>()?.into();
            lesser.word = Word::Decimal(left.max(right));
        }
        (pair[0].word == pair[1].word).then_some(pair)
    }
}

/// `operation` gives a result, and whether the kernel has to give up.
#[inline(always)]
fn zip(
    [left, right]: &[Operand; 2],
    len: usize,
    word: Word,
    operation: impl Fn(i64, i64) -> (i64, bool),
) -> Option<Column> {
    let (mut results, mut has_failed) = (vec![0; len], false);
    let mut compute = |result: &mut i64, left: i64, right: i64| {
        let fails;
        (*result, fails) = operation(left, right);
        has_failed |= fails;
    };
    match (&left.values[..], &right.values[..]) {
        ([left], [right]) => results.iter_mut().for_each(|result| compute(result, *left, *right)),
        (lefts, [right]) => results.iter_mut().zip(lefts).for_each(|(result, left)| compute(result, *left, *right)),
        ([left], rights) => results.iter_mut().zip(rights).for_each(|(result, right)| compute(result, *left, *right)),
        (lefts, rights) => results.iter_mut().zip(lefts).zip(rights).for_each(|((it, a), b)| compute(it, *a, *b)),
    }
    (!has_failed).then(|| Column::words(word, results, NullBuffer::union(left.nulls, right.nulls)))
}

/// Integers or decimals, whose results must fit `ty`.
#[inline(always)]
fn exact(
    operands: &[Operand; 2],
    (len, word, ty): (usize, Word, &Type),
    operation: impl Fn(i64, i64) -> (i64, bool),
) -> Option<Column> {
    let spare_bits = match ty {
        Type::Int2 => 48,
        Type::Int4 => 32,
        _ => return zip(operands, len, word, operation),
    };
    zip(operands, len, word, |left, right| {
        let (result, overflows) = operation(left, right);
        (result, overflows | (result << spare_bits >> spare_bits != result))
    })
}

/// Results that are infinite or NaN are left to the declaration, and so is a zero that may be an underflow.
#[inline(always)]
fn inexact(
    operands: &[Operand; 2],
    len: usize,
    ty: &Type,
    operation: impl Fn(f64, f64) -> (f64, bool),
) -> Option<Column> {
    (*ty == Type::Float8).then_some(())?;
    zip(operands, len, Word::Float, |left, right| {
        let (result, is_doubtful) = operation(f64::from_bits(left as u64), f64::from_bits(right as u64));
        (result.to_bits() as i64, is_doubtful | !result.is_finite())
    })
}

pub(crate) fn add(arguments: &[Column], len: usize, ty: &Type) -> Option<Column> {
    let operands = Operand::aligned(arguments)?;
    match operands[0].word {
        Word::Float => inexact(&operands, len, ty, |left, right| (left + right, false)),
        word => exact(&operands, (len, word, ty), i64::overflowing_add),
    }
}

pub(crate) fn subtract(arguments: &[Column], len: usize, ty: &Type) -> Option<Column> {
    let operands = Operand::aligned(arguments)?;
    match operands[0].word {
        Word::Float => inexact(&operands, len, ty, |left, right| (left - right, false)),
        word => exact(&operands, (len, word, ty), i64::overflowing_sub),
    }
}

pub(crate) fn multiply(arguments: &[Column], len: usize, ty: &Type) -> Option<Column> {
    let operands = Operand::pair(arguments)?;
    let word = match [operands[0].word, operands[1].word] {
        [Word::Int, Word::Int] => Word::Int,
        [Word::Decimal(left), Word::Decimal(right)] => Word::Decimal(left.checked_add(right)?),
        [Word::Float, Word::Float] => {
            return inexact(&operands, len, ty, |a, b| (a * b, (a * b == 0.0) & (a != 0.0) & (b != 0.0)));
        }
        _ => return None,
    };
    exact(&operands, (len, word, ty), i64::overflowing_mul)
}

/// Of integers.
pub(crate) fn divide(arguments: &[Column], len: usize, ty: &Type) -> Option<Column> {
    let quotient = |left: i64, right| left.checked_div(right).map_or((0, true), |quotient| (quotient, false));
    exact(&Operand::pair(arguments)?, (len, Word::Int, ty), quotient)
}

/// Of integers.
pub(crate) fn remainder(arguments: &[Column], len: usize, ty: &Type) -> Option<Column> {
    let remainder = |left: i64, right| left.checked_rem(right).map_or((0, true), |remainder| (remainder, false));
    exact(&Operand::pair(arguments)?, (len, Word::Int, ty), remainder)
}

fn compare(comparison: Comparison, arguments: &[Column], len: usize) -> Option<Column> {
    use std::cmp::Ordering::{Equal, Greater, Less};
    let operands = Operand::aligned(arguments)?;
    let [less, equal, greater] = [Less, Equal, Greater].map(|ordering| comparison.holds(ordering));
    let holds = |below: bool, above: bool| i64::from((less & below) | (greater & above) | (equal & !below & !above));
    if operands[0].word != Word::Float {
        return zip(&operands, len, Word::Bool, |left, right| (holds(left < right, left > right), false));
    }
    zip(&operands, len, Word::Bool, |left, right| {
        let (left, right) = (f64::from_bits(left as u64), f64::from_bits(right as u64));
        (holds(left < right, left > right), left.is_nan() | right.is_nan())
    })
}

fn convert(column: &Column, from: &Type, to: &Type) -> Option<Column> {
    let Column::Words(word, values) = column else { return None };
    let is_integer = matches!(from, Type::Int2 | Type::Int4 | Type::Int8);
    match (word, to) {
        (Word::Int, Type::Int8) if is_integer => Some(column.clone()),
        (Word::Int, Type::Numeric(None)) if is_integer => Some(Column::Words(Word::Decimal(0), values.clone())),
        (Word::Int, Type::Float8) if is_integer => {
            Some(Column::Words(Word::Float, values.unary(|value| (value as f64).to_bits() as i64)))
        }
        (Word::Date, Type::Timestamp) if values.values().iter().all(|days| (-NEAR_DAYS..NEAR_DAYS).contains(days)) => {
            Some(Column::Words(Word::Timestamp, values.unary(|days| days * MICROS_PER_DAY)))
        }
        _ => None,
    }
}

/// The words for which a comparison with `constant` holds, if they are a range that is not empty.
pub(crate) fn allowed_words(word: Word, comparison: Comparison, constant: Datum) -> Option<RangeInclusive<i64>> {
    let limit = match (word, Word::of(constant)?) {
        (Word::Decimal(scale), (Word::Decimal(own), value)) => {
            value.checked_mul(10_i64.checked_pow(scale.checked_sub(own)?.into())?)?
        }
        (_, (own, value)) if own == word && word.is_plain() => value,
        _ => return None,
    };
    Some(match comparison {
        Comparison::Equal => limit..=limit,
        Comparison::Less => i64::MIN..=limit.checked_sub(1)?,
        Comparison::LessOrEqual => i64::MIN..=limit,
        Comparison::Greater => limit.checked_add(1)?..=i64::MAX,
        Comparison::GreaterOrEqual => limit..=i64::MAX,
        Comparison::NotEqual => return None,
    })
}
