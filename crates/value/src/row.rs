#![allow(unused)]
use crate::{Datum, Error};
use serde::{Deserialize, Serialize};
pub fn push(row: &mut Vec<u8>, datum: Datum) { todo!() }
pub fn pack<'a>(datums: impl IntoIterator<Item = Datum<'a>>) -> Vec<u8> { todo!() }
pub fn iter(row: &[u8]) -> Iter<'_> { Iter(row) }
pub fn pack_error(error: &Error) -> Vec<u8> { todo!() }
pub fn as_error(row: &[u8]) -> Option<Error> { todo!() }
pub fn is_error(row: &[u8]) -> bool { todo!() }
#[derive(Clone)]
pub struct Iter<'a>(&'a [u8]);
impl<'a> Iter<'a> {
    /// Steps over a datum without decoding it; false at the end of the row.
    pub fn skip_datum(&mut self) -> bool { todo!() }
    /// The packed bytes of the next datum.
    pub fn next_raw(&mut self) -> Option<&'a [u8]> { todo!() }
    /// The datums not yet read, as a packed row.
    pub fn rest(&self) -> &'a [u8] { self.0 }
}
impl<'a> Iterator for Iter<'a> { type Item = Datum<'a>; fn next(&mut self) -> Option<Datum<'a>> { todo!() } }
/// An owned packed row. Also `From<Vec<u8>>`, `From<&[u8]>`, `Borrow<[u8]>`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Row(Vec<u8>);
impl Row {
    /// The datums.
    pub fn iter(&self) -> Iter<'_> { iter(&self.0) }
    pub fn push(&mut self, datum: Datum) { todo!() }
    pub fn as_bytes(&self) -> &[u8] { &self.0 }
    pub fn into_bytes(self) -> Vec<u8> { self.0 }
}
impl std::ops::Deref for Row { type Target = [u8]; fn deref(&self) -> &[u8] { &self.0 } }
impl From<Vec<u8>> for Row { fn from(b: Vec<u8>) -> Self { Self(b) } }
impl From<&[u8]> for Row { fn from(b: &[u8]) -> Self { Self(b.to_vec()) } }
impl<'a> FromIterator<Datum<'a>> for Row { fn from_iter<I: IntoIterator<Item = Datum<'a>>>(d: I) -> Self { Self(pack(d)) } }
