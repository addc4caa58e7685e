//! Rows in bulk.

mod rows;

pub use rows::Rows;
