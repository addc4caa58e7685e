//! Sessions, transactions, the timeline, and the PostgreSQL and HTTP endpoints.
