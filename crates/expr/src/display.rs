#![allow(unused)]
use crate::*;
use std::fmt;
impl Scalar {
    /// As SQL. A column beyond `names` is shown as `#3`, which is how `Display` shows them all.
    pub fn display<'s>(&'s self, names: &'s [String]) -> impl fmt::Display + 's {
        ""
    }
}
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}
impl SortKey {
    pub fn display<'s>(&'s self, names: &'s [String]) -> impl fmt::Display + 's {
        ""
    }
}
impl Aggregate {
    pub fn display<'s>(&'s self, names: &'s [String]) -> impl fmt::Display + 's {
        ""
    }
}
impl Window {
    pub fn display<'s>(&'s self, names: &'s [String]) -> impl fmt::Display + 's {
        ""
    }
}
impl TableFunction {
    pub fn display<'s>(&'s self, names: &'s [String]) -> impl fmt::Display + 's {
        ""
    }
}
