//! The store through its public interface, on real files.

mod aging;
mod alteration;
mod columns;
mod damage;
mod decoding;
mod directory;
mod fixture;
mod garbage;
mod model;
mod reading;
mod values;
