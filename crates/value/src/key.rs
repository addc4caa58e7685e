#![allow(unused)]
use crate::Datum;
use serde::{Deserialize, Serialize};
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Order { pub descending: bool, pub nulls_first: bool }
impl Order {
    pub const ASCENDING: Self = Self { descending: false, nulls_first: false };
    pub const DESCENDING: Self = Self { descending: true, nulls_first: true };
    pub fn compare(self, a: Datum, b: Datum) -> std::cmp::Ordering { todo!() }
}
pub fn push(key: &mut Vec<u8>, datum: Datum, order: Order) { todo!() }
/// The key of `datums`, each ascending.
pub fn pack<'a>(datums: impl IntoIterator<Item = Datum<'a>>) -> Vec<u8> { todo!() }
pub fn prefix_end(prefix: &[u8]) -> Option<Vec<u8>> { todo!() }
pub fn datum_len(key: &[u8], order: Order) -> usize { todo!() }
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyRange { pub start: Vec<u8>, pub end: Option<Vec<u8>> }
impl KeyRange {
    pub fn all() -> Self { Self::default() }
    pub fn prefix(prefix: &[u8]) -> Self { todo!() }
    pub fn contains(&self, key: &[u8]) -> bool { todo!() }
    pub fn is_empty(&self) -> bool { todo!() }
}
