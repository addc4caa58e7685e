//! The table of benchmarks. Each starts its own servers, asserts that the answers are right, and returns its figures.

mod analytics;
mod copy;
mod failover;
mod freshness;
mod history;
mod hydration_memory;
mod idle;
mod index_memory;
mod inserts;
mod isolation;
mod join;
mod kafka_source;
mod limits;
mod lookups;
mod mysql_source;
mod newest;
mod nexmark;
mod pgbench;
mod postgres_mirror;
mod postgres_sink;
mod postgres_source;
mod restart;
mod scaling;
mod shared;
mod tpch;
mod upstream;

use crate::figure::Figure;
use crate::measure::Effort;

pub struct Benchmark {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(Effort) -> Vec<Figure>,
}

const fn benchmark(name: &'static str, run: fn(Effort) -> Vec<Figure>, about: &'static str) -> Benchmark {
    Benchmark { name, about, run }
}

pub const BENCHMARKS: &[Benchmark] = &[
    benchmark("join", join::run, "A three-way join with GROUP BY, beside hand-typed differential dataflow"),
    benchmark("scaling", scaling::run, "Hydration with two workers against one, and with ten times the data"),
    benchmark("nexmark", nexmark::run, "Nexmark's queries over a stream of events, beside hand-typed dbsp"),
    benchmark(
        "analytics",
        analytics::run,
        "TPC-H's queries run once and hydrated, and its disk, beside DuckDB and PostgreSQL",
    ),
    benchmark("tpch", tpch::run, "TPC-H's queries as views, beside PostgreSQL's REFRESH and DuckDB"),
    benchmark("freshness", freshness::run, "A one-row write, then a read through two clusters, beside PostgreSQL"),
    benchmark("idle", idle::run, "What many views cost when nothing changes them"),
    benchmark("lookups", lookups::run, "Prepared point lookups, beside PostgreSQL"),
    benchmark("inserts", inserts::run, "One-row INSERTs from many clients, beside PostgreSQL"),
    benchmark("pgbench", pgbench::run, "pgbench's default script, beside PostgreSQL"),
    benchmark("copy", copy::run, "COPY FROM, beside PostgreSQL"),
    benchmark("failover", failover::run, "What a reader sees when a replica is killed, frozen or resized"),
    benchmark("restart", restart::run, "From a kill to a fresh answer, with saved state and without"),
    benchmark(
        "isolation",
        isolation::run,
        "Lookups under writes, while another cluster is saturated or their own hydrates",
    ),
    benchmark("hydration-memory", hydration_memory::run, "Peak memory of count and sum by key, as the input grows"),
    benchmark("index-memory", index_memory::run, "An index's bytes a row, and reported sizes against the heap"),
    benchmark("newest", newest::run, "The newest rows of each key from ordered indexes, beside PostgreSQL"),
    benchmark("history", history::run, "One object's history of sizes, among many objects and among few"),
    benchmark("limits", limits::run, "Large statements, values and catalogs, beside ones of a tenth the size"),
    benchmark("postgres-source", postgres_source::run, "A source's snapshot and latency, beside PostgreSQL's own"),
    benchmark("postgres-mirror", postgres_mirror::run, "What a source's inspections and copies cost, with 500 tables"),
    benchmark(
        "postgres-sink",
        postgres_sink::run,
        "A sink's first contents beside PostgreSQL's own COPY, and its delay",
    ),
    benchmark("mysql-source", mysql_source::run, "A MySQL source's snapshot beside a bare SELECT, and its latency"),
    benchmark("shared", shared::run, "A store in S3 and PostgreSQL, beside an embedded one"),
    benchmark("kafka-source", kafka_source::run, "Ingesting JSON and Avro, beside a bare consumer"),
];
