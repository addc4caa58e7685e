//! Tests of the public interface: tables of cases with PostgreSQL's answers, and seeded properties.

mod generate;
mod properties;
mod tables;
