//! Names and types, relational algebra, the optimizer and EXPLAIN.
