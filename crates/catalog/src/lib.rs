//! Objects, DDL and the built-in relations.
