#![allow(unused)]
use crate::*;
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Jsonb<'a>(&'a [u8]);
pub enum JsonbValue<'a> { Null, Bool(bool), Number(Numeric<'a>), String(&'a str), Array(JsonbArray<'a>), Object(JsonbObject<'a>) }
/// An iterator over the elements.
pub struct JsonbArray<'a>(&'a [u8]);
/// An iterator over the keys and values.
pub struct JsonbObject<'a>(&'a [u8]);
impl<'a> Jsonb<'a> {
    pub const NULL: Self = Self(&[]);
    pub(crate) fn from_packed(bytes: &'a [u8]) -> Self { Self(bytes) }
    pub(crate) fn packed(self) -> &'a [u8] { self.0 }
    pub fn value(self) -> JsonbValue<'a> { todo!() }
    pub fn parse(text: &str, arena: &'a Arena) -> Result<Self> { todo!() }
    /// SQL's `to_jsonb`, except that NULL becomes JSON's null.
    pub fn from_datum(datum: Datum<'a>, ty: &Type, zone: &TimeZone, arena: &'a Arena) -> Result<Self> { todo!() }
    pub fn array<'e>(elements: impl IntoIterator<Item = Jsonb<'e>>, arena: &'a Arena) -> Result<Self> { todo!() }
    /// Of fields with one key, the last wins.
    pub fn object<'e>(fields: impl IntoIterator<Item = (&'e str, Jsonb<'e>)>, arena: &'a Arena) -> Result<Self> { todo!() }
}
impl Jsonb<'_> { pub(crate) fn for_each_sort_token(self, f: &mut dyn FnMut(Datum)) { todo!() } }
impl std::fmt::Display for Jsonb<'_> { fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { todo!() } }
