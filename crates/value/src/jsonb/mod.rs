//! SQL's `jsonb`: JSON that is parsed once, and then read in place.
//!
//! A `jsonb` is one packed datum. A JSON array is an array of such datums, and an object is a record of keys and values
//! by turns, with shorter keys first and no key twice. So every part of a `jsonb` is itself one, without copying.

mod build;
mod parse;
mod write;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

pub use self::parse::JsonbParser;
use crate::datum::compare_by_ord;
use crate::{Datum, Numeric, row};

#[derive(Clone, Copy)]
pub struct Jsonb<'a>(&'a [u8]);

/// The outermost level of a [`Jsonb`].
#[derive(Clone)]
pub enum JsonbValue<'a> {
    Null,
    Bool(bool),
    Number(Numeric<'a>),
    String(&'a str),
    Array(JsonbArray<'a>),
    Object(JsonbObject<'a>),
}

/// Iterates over the elements.
#[derive(Clone)]
pub struct JsonbArray<'a>(row::Iter<'a>);

impl<'a> Iterator for JsonbArray<'a> {
    type Item = Jsonb<'a>;

    #[inline]
    fn next(&mut self) -> Option<Jsonb<'a>> {
        self.0.next_raw().map(Jsonb)
    }
}

/// Iterates over the keys and their values.
#[derive(Clone)]
pub struct JsonbObject<'a>(row::Iter<'a>);

impl<'a> Iterator for JsonbObject<'a> {
    type Item = (&'a str, Jsonb<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.as_str()?, Jsonb(self.0.next_raw()?)))
    }
}

impl<'a> JsonbObject<'a> {
    pub fn get(&self, key: &str) -> Option<Jsonb<'a>> {
        self.clone().find(|field| field.0 == key).map(|field| field.1)
    }
}

impl<'a> Jsonb<'a> {
    pub const NULL: Self = Self(&[row::NULL]);

    #[inline]
    pub(crate) fn from_packed(datum: &'a [u8]) -> Self {
        Self(datum)
    }

    #[inline]
    pub(crate) fn packed(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    fn datum(self) -> Datum<'a> {
        row::iter(self.0).next().unwrap_or_default()
    }

    #[inline]
    pub fn value(self) -> JsonbValue<'a> {
        match self.datum() {
            Datum::Bool(value) => JsonbValue::Bool(value),
            Datum::Numeric(value) => JsonbValue::Number(value),
            Datum::Text(text) => JsonbValue::String(text),
            Datum::Array(elements) => JsonbValue::Array(JsonbArray(elements.iter())),
            Datum::Record(fields) => JsonbValue::Object(JsonbObject(fields.iter())),
            _ => JsonbValue::Null,
        }
    }

    /// The content, if this is a string.
    pub fn as_str(self) -> Option<&'a str> {
        self.datum().as_str()
    }

    /// Whether this is neither an array nor an object.
    pub fn is_scalar(self) -> bool {
        self.datum().as_array().is_none()
    }

    /// The bytes that it takes.
    pub fn size(self) -> usize {
        self.0.len()
    }

    /// Whether `part` is this very value, or lies in it. An equal value elsewhere does not count.
    pub fn encloses(self, part: Jsonb) -> bool {
        self.0.as_ptr_range().contains(&part.0.as_ptr())
    }

    /// The keys and values, or the elements, directly inside; nothing for a scalar.
    fn members(self) -> JsonbArray<'a> {
        JsonbArray(self.datum().as_array().unwrap_or_default().iter())
    }

    /// What sorts first: the kind, and then the number of members. An empty array that is `outermost` sorts before
    /// everything, as it does in PostgreSQL.
    fn rank(self, outermost: bool) -> [i64; 2] {
        let size = self.members().count() as i64;
        let kind = match self.value() {
            JsonbValue::Array(_) if outermost && size == 0 => 0,
            JsonbValue::Null => 1,
            JsonbValue::String(_) => 2,
            JsonbValue::Number(_) => 3,
            JsonbValue::Bool(_) => 4,
            JsonbValue::Array(_) => 5,
            JsonbValue::Object(_) => 6,
        };
        [kind, size]
    }

    fn compare(self, other: Self, outermost: bool) -> Ordering {
        self.rank(outermost).cmp(&other.rank(outermost)).then_with(|| match self.datum() {
            Datum::Array(_) | Datum::Record(_) => {
                let mut orders = self.members().zip(other.members()).map(|(a, b)| a.compare(b, false));
                orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
            }
            scalar => scalar.cmp(&other.datum()),
        })
    }

    /// Spells the value out as scalars, such that values sort as these sequences do.
    pub(crate) fn for_each_sort_token(self, outermost: bool, emit: &mut impl FnMut(Datum)) {
        self.rank(outermost).into_iter().for_each(|number| emit(Datum::Int(number)));
        match self.datum() {
            Datum::Array(_) | Datum::Record(_) => {
                self.members().for_each(|member| member.for_each_sort_token(false, emit))
            }
            scalar => emit(scalar),
        }
    }
}

impl Ord for Jsonb<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.compare(*other, true)
    }
}

compare_by_ord!(Jsonb<'_>);

impl Hash for Jsonb<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.datum().hash(state);
    }
}
