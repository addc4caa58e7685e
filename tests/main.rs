//! End-to-end tests: a real server and its replicas, driven over the wire, with PostgreSQL as the oracle.
//!
//! They are one binary, so that the server is linked once. `README.md` in this folder says how to steer them.

mod access;
mod alter_table;
mod analytics;
mod automation;
mod backup;
mod change_costs;
mod clients;
mod columns;
mod concurrency;
mod damage;
mod dump;
mod expiry;
mod failover;
mod foreign_keys;
mod histories;
mod history;
mod http;
mod import;
mod indexes;
mod install;
mod kafka;
mod kubernetes;
mod limits;
mod loans;
mod locks;
mod manual;
mod materialize;
mod memory;
mod migrations;
mod monitoring;
mod parquet;
mod postgres_sink;
mod power_loss;
mod pressure;
mod protocol;
mod random;
mod recovery;
mod replace;
mod saved_state;
mod scale;
mod semi_joins;
mod shapes;
mod shared;
mod slt;
mod sources;
mod speculation;
mod statement_history;
mod subscribe;
mod tutorial;
mod upgrades;

use freshet_support as support;
