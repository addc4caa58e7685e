//! The replica: dataflows, arrangements and the queries that read them.
