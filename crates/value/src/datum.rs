//! One SQL value, with SQL's order.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use crate::{Arena, Array, Interval, Jsonb, Numeric};

/// A value that borrows from a packed row or an [`Arena`].
///
/// `Ord`, `Eq` and `Hash` are those of `ORDER BY` and `GROUP BY`: NULL equals NULL and comes last, NaN equals NaN and
/// is the greatest number, `1.0 = 1.00`, and `-0 = 0`. Values of different variants are never equal.
#[derive(Clone, Copy, Debug, Default)]
pub enum Datum<'a> {
    #[default]
    Null,
    Bool(bool),
    /// Every integer type but `uint8`, and `oid`.
    Int(i64),
    /// `float8`, or a `float4` widened.
    Float(f64),
    /// `numeric`, `money` and `uint8`.
    Numeric(Numeric<'a>),
    /// `text`, `varchar`, `name`, `json` and `jsonpath`.
    Text(&'a str),
    /// `char(n)`, with its padding, which comparison ignores.
    Char(&'a str),
    Bytes(&'a [u8]),
    /// `uuid`, or a packed [`TimeTz`](crate::TimeTz).
    Uuid([u8; 16]),
    /// Days since 2000-01-01; `i32::MIN` and `i32::MAX` are the infinities.
    Date(i32),
    /// Microseconds since midnight.
    Time(i64),
    /// Microseconds since 2000-01-01, in UTC if the type has a zone; `i64::MIN` and `i64::MAX` are the infinities.
    Timestamp(i64),
    Interval(Interval),
    Jsonb(Jsonb<'a>),
    Array(Array<'a>),
    /// The fields, in order. A range, a network address and a map are records too.
    Record(Array<'a>),
    Enum(EnumValue<'a>),
    /// `citext`, as it was written. Comparison ignores case.
    Citext(&'a str),
}

/// With both its rank and its label, it can be ordered and shown by a reader that knows an older set of labels.
///
/// It is packed, which keeps a [`Datum`] at 24 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C, packed(4))]
pub struct EnumValue<'a> {
    pub rank: i32,
    pub label: &'a str,
}

const _: () = assert!(size_of::<Datum>() == 24);

impl Datum<'_> {
    /// The size of what it points to.
    #[inline]
    pub fn borrowed_bytes(&self) -> usize {
        match self {
            Self::Text(text) | Self::Char(text) | Self::Citext(text) => text.len(),
            Self::Enum(value) => { value.label }.len(),
            Self::Bytes(bytes) | Self::Numeric(Numeric(crate::numeric::Repr::Large { digits: bytes, .. })) => {
                bytes.len()
            }
            Self::Jsonb(value) => value.packed().len(),
            Self::Array(members) | Self::Record(members) => members.packed().len(),
            _ => 0,
        }
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The same value, borrowing only from `arena`.
    pub fn copy_into<'b>(self, arena: &'b Arena) -> Datum<'b> {
        match self {
            Self::Null => Datum::Null,
            Self::Bool(value) => Datum::Bool(value),
            Self::Int(value) => Datum::Int(value),
            Self::Float(value) => Datum::Float(value),
            Self::Numeric(value) => Datum::Numeric(value.copy_into(arena)),
            Self::Text(text) => Datum::Text(arena.alloc_str(text)),
            Self::Char(text) => Datum::Char(arena.alloc_str(text)),
            Self::Bytes(bytes) => Datum::Bytes(arena.alloc_slice_copy(bytes)),
            Self::Uuid(value) => Datum::Uuid(value),
            Self::Date(value) => Datum::Date(value),
            Self::Time(value) => Datum::Time(value),
            Self::Timestamp(value) => Datum::Timestamp(value),
            Self::Interval(value) => Datum::Interval(value),
            Self::Jsonb(value) => Datum::Jsonb(Jsonb::from_packed(arena.alloc_slice_copy(value.packed()))),
            Self::Array(array) => Datum::Array(Array::from_packed(arena.alloc_slice_copy(array.packed()))),
            Self::Record(fields) => Datum::Record(Array::from_packed(arena.alloc_slice_copy(fields.packed()))),
            Self::Enum(EnumValue { rank, label }) => Datum::Enum(EnumValue { rank, label: arena.alloc_str(label) }),
            Self::Citext(text) => Datum::Citext(arena.alloc_str(text)),
        }
    }

    /// Orders values of different variants.
    fn rank(&self) -> u8 {
        match self {
            Self::Bool(_) => 0,
            Self::Int(_) => 1,
            Self::Float(_) => 2,
            Self::Numeric(_) => 3,
            Self::Text(_) => 4,
            Self::Char(_) => 5,
            Self::Bytes(_) => 6,
            Self::Uuid(_) => 7,
            Self::Date(_) => 8,
            Self::Time(_) => 9,
            Self::Timestamp(_) => 10,
            Self::Interval(_) => 11,
            Self::Jsonb(_) => 12,
            Self::Array(_) => 13,
            Self::Record(_) => 14,
            Self::Enum(_) => 15,
            Self::Citext(_) => 16,
            Self::Null => 17,
        }
    }
}

/// An integer that orders as SQL orders floats: one zero, and one NaN above everything.
#[inline]
pub(crate) fn float_rank(value: f64) -> u64 {
    if value.is_nan() {
        return u64::MAX;
    }
    let bits = (value + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

/// The part of a `char(n)` that counts.
#[inline]
pub(crate) fn unpadded(text: &str) -> &[u8] {
    let bytes = text.as_bytes();
    &bytes[..bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}

/// The characters by which a `citext` compares: one for each of its own.
pub fn fold_case(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|character| crate::Collation::Default.lower(character))
}

impl Ord for Datum<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) | (Self::Time(a), Self::Time(b)) => a.cmp(b),
            (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => float_rank(*a).cmp(&float_rank(*b)),
            (Self::Numeric(a), Self::Numeric(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Char(a), Self::Char(b)) => unpadded(a).cmp(unpadded(b)),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Uuid(a), Self::Uuid(b)) => a.cmp(b),
            (Self::Date(a), Self::Date(b)) => a.cmp(b),
            (Self::Interval(a), Self::Interval(b)) => a.cmp(b),
            (Self::Jsonb(a), Self::Jsonb(b)) => a.cmp(b),
            (Self::Array(a), Self::Array(b)) | (Self::Record(a), Self::Record(b)) => a.cmp(b),
            (Self::Enum(a), Self::Enum(b)) => a.cmp(b),
            (Self::Citext(a), Self::Citext(b)) => fold_case(a).cmp(fold_case(b)),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

/// Derives `PartialOrd`, `PartialEq` and `Eq` from a type's own `Ord`.
macro_rules! compare_by_ord {
    ($type:ty) => {
        impl PartialOrd for $type {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl PartialEq for $type {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                self.cmp(other).is_eq()
            }
        }

        impl Eq for $type {}
    };
}
pub(crate) use compare_by_ord;

compare_by_ord!(Datum<'_>);

impl Hash for Datum<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => state.write_u8(u8::MAX),
            Self::Bool(value) => value.hash(state),
            Self::Int(value) | Self::Time(value) | Self::Timestamp(value) => value.hash(state),
            Self::Float(value) => float_rank(*value).hash(state),
            Self::Numeric(value) => value.hash(state),
            Self::Text(text) => text.hash(state),
            Self::Char(text) => unpadded(text).hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
            Self::Uuid(value) => value.hash(state),
            Self::Date(value) => value.hash(state),
            Self::Interval(value) => value.hash(state),
            Self::Jsonb(value) => value.hash(state),
            Self::Array(array) | Self::Record(array) => array.hash(state),
            Self::Enum(value) => value.hash(state),
            Self::Citext(text) => fold_case(text).for_each(|character| character.hash(state)),
        }
    }
}

/// Declares, for the content of a variant, `From` and an accessor that gives `None` for NULL or another variant.
macro_rules! contents {
    ($($accessor:ident: $variant:ident $(| $alias:ident)*, $content:ty;)*) => {$(
        impl<'a> From<$content> for Datum<'a> {
            #[inline]
            fn from(value: $content) -> Self {
                Self::$variant(value)
            }
        }

        impl<'a> Datum<'a> {
            #[inline]
            pub fn $accessor(self) -> Option<$content> {
                match self {
                    Self::$variant(value) $(| Self::$alias(value))* => Some(value),
                    _ => None,
                }
            }
        }
    )*};
}

contents! {
    as_bool: Bool, bool;
    as_int: Int, i64;
    as_float: Float, f64;
    as_numeric: Numeric, Numeric<'a>;
    as_str: Text | Char | Citext, &'a str;
    as_bytes: Bytes, &'a [u8];
    as_interval: Interval, Interval;
    as_jsonb: Jsonb, Jsonb<'a>;
    as_array: Array | Record, Array<'a>;
}

impl<'a, T: Into<Datum<'a>>> From<Option<T>> for Datum<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
