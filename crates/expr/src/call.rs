//! What the body of a function is given: its arguments, their types, and somewhere to put its result.

use freshet_value::{
    Arena, Array, Datum, Error, Interval, Jsonb, Numeric, Result, SqlState, TimeZone, Type, allowance, row, text,
};

use crate::definition::Set;
use crate::function::Overload;
use crate::{Context, Env};

/// The size of the largest string, array or JSON value that a function builds.
pub(crate) const MAX_VALUE_BYTES: usize = 256 << 20;

pub(crate) struct Call<'a, 'c> {
    pub arguments: &'c [Datum<'a>],
    pub overload: &'a Overload,
    pub context: &'a Context,
    pub arena: &'a Arena,
}

/// Declares the accessors of arguments. Resolution has fixed each argument's type, so a mismatch is a bug.
macro_rules! accessors {
    ($($name:ident -> $content:ty: $($variant:ident)|+, $fallback:expr;)*) => {$(
        #[inline]
        pub fn $name(&self, index: usize) -> $content {
            match self.arguments[index] {
                $(Datum::$variant(value))|+ => value,
                other => {
                    debug_assert!(false, "{} got {other:?} for argument {index}", self.overload.name());
                    $fallback
                }
            }
        }
    )*};
}

impl<'a> Call<'a, '_> {
    accessors! {
        bool -> bool: Bool, false;
        int -> i64: Int, 0;
        float -> f64: Float, 0.0;
        numeric -> Numeric<'a>: Numeric, Numeric::ZERO;
        text -> &'a str: Text | Char | Citext, "";
        bytes -> &'a [u8]: Bytes, &[];
        date -> i32: Date, 0;
        time -> i64: Time, 0;
        timestamp -> i64: Timestamp, 0;
        interval -> Interval: Interval, Interval::default();
        jsonb -> Jsonb<'a>: Jsonb, Jsonb::NULL;
        array -> Array<'a>: Array | Record, Array::EMPTY;
    }

    /// An argument that may be left out or NULL, read by an accessor: `call.optional(2, Call::int)`.
    pub fn optional<V>(&self, index: usize, accessor: fn(&Self, usize) -> V) -> Option<V> {
        self.arguments.get(index).filter(|argument| !argument.is_null()).map(|_| accessor(self, index))
    }

    /// The type of an argument. Those that `VARIADIC` spreads share the last.
    pub fn ty(&self, index: usize) -> &'a Type {
        &self.overload.arguments[index.min(self.overload.arguments.len() - 1)]
    }

    pub fn zone(&self) -> &'a TimeZone {
        &self.context.zone
    }

    pub fn env(&self) -> Env<'a> {
        Env::new(self.context, self.arena)
    }

    /// A result of the call's integer type. `None` is an overflow.
    #[inline]
    pub fn integer(&self, value: Option<i64>) -> Result<Datum<'a>> {
        fit_integer(value, &self.overload.result)
    }

    /// A text result, copied into the arena.
    pub fn string(&self, text: &str) -> Result<Datum<'a>> {
        check_size(text.len())?;
        Ok(Datum::Text(self.arena.alloc_str(text)))
    }

    /// A text result made of these pieces.
    pub fn joined<'p>(&self, pieces: impl IntoIterator<Item = &'p str>) -> Result<Datum<'a>> {
        let mut text = bumpalo::collections::String::new_in(self.arena);
        for piece in pieces {
            check_size(text.len() + piece.len())?;
            text.push_str(piece);
        }
        Ok(Datum::Text(text.into_bump_str()))
    }

    /// A value as a client is shown it, unless it is NULL.
    pub fn shown(&self, value: Datum<'a>, ty: &Type) -> Option<&'a str> {
        let format = || &*self.arena.alloc_str(&text::to_string(value, ty, self.zone()));
        (!value.is_null()).then(|| value.as_str().unwrap_or_else(format))
    }

    /// An array result.
    pub fn array_of<'e>(&self, elements: impl IntoIterator<Item = Datum<'e>>) -> Result<Datum<'a>> {
        pack_array(elements, self.arena).map(Datum::Array)
    }
}

/// A result that needs no memory of its own.
#[inline]
pub(crate) fn ok<'a>(value: impl Into<Datum<'a>>) -> Result<Datum<'a>> {
    Ok(value.into())
}

/// The result of a set-returning function that cannot fail once it has begun.
pub(crate) fn set<'a>(rows: impl Iterator<Item = Datum<'a>> + 'a) -> Result<Set<'a>> {
    Ok(Box::new(rows.map(Ok)))
}

pub(crate) fn invalid_parameter(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}

pub(crate) fn out_of_range(message: impl Into<String>) -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message)
}

pub(crate) fn float_overflow() -> Error {
    out_of_range("value out of range: overflow")
}

pub(crate) fn float_underflow() -> Error {
    out_of_range("value out of range: underflow")
}

/// `value` rounded to a `float4`.
pub(crate) fn narrow_float(value: f64) -> Result<f64> {
    match f64::from(value as f32) {
        0.0 if value != 0.0 => Err(float_underflow()),
        narrow if narrow.is_infinite() && value.is_finite() => Err(float_overflow()),
        narrow => Ok(narrow),
    }
}

/// Refuses to build a value of more than [`MAX_VALUE_BYTES`].
#[inline]
pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_VALUE_BYTES {
        return allowance::check_bytes(bytes);
    }
    Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "requested length too large")
        .with_detail(format!("A value may take at most {} MB.", MAX_VALUE_BYTES >> 20)))
}

/// `value` as an integer of type `ty`. `None` is an overflow.
#[inline]
pub(crate) fn fit_integer(value: Option<i64>, ty: &Type) -> Result<Datum<'static>> {
    let fits = |value: i64| match ty {
        Type::Int2 => i16::try_from(value).is_ok(),
        Type::Int4 => i32::try_from(value).is_ok(),
        _ => true,
    };
    match value {
        Some(value) if fits(value) => Ok(Datum::Int(value)),
        _ => Err(out_of_range(format!("{ty} out of range"))),
    }
}

pub(crate) fn fit_unsigned(value: Option<i128>, ty: &Type) -> Result<Datum<'static>> {
    value.and_then(|value| ty.unsigned(value)).ok_or_else(|| out_of_range(format!("{ty} out of range")))
}

pub(crate) fn pack_array<'a, 'e>(elements: impl IntoIterator<Item = Datum<'e>>, arena: &'a Arena) -> Result<Array<'a>> {
    let mut packed = Vec::new();
    for element in elements {
        row::push(&mut packed, element);
        check_size(packed.len())?;
    }
    Ok(Array::from_packed(arena.alloc_slice_copy(&packed)))
}
