//! The built-in relations that tell how the running system is doing. The server writes them.

use freshet_value::Id;

use super::{MZ_CATALOG, MZ_INTERNAL, Relation, Rows};

pub const REPLICA_STATUSES: Id = Id::System(200);
pub const REPLICA_PROCESSES: Id = Id::System(202);
pub const HYDRATION_STATUSES: Id = Id::System(203);
pub const REPLICA_METRICS: Id = Id::System(204);
pub const REPLICA_UTILIZATION: Id = Id::System(205);
pub const HYDRATION_TIMES: Id = Id::System(206);
pub const DATAFLOW_STATUSES: Id = Id::System(207);
pub const ERROR_COUNTS: Id = Id::System(208);
pub const FRONTIERS: Id = Id::System(209);
pub const LAG: Id = Id::System(210);
pub const OBJECT_SIZES: Id = Id::System(211);
pub const ARRANGEMENT_SIZES: Id = Id::System(212);
pub const OBJECT_CPU: Id = Id::System(213);
pub const CLUSTER_ADVICE: Id = Id::System(214);
pub const COLLECTOR_TIMETABLE: Id = Id::System(215);
pub const SESSIONS: Id = Id::System(216);
pub const SAVED_STATES: Id = Id::System(260);
pub const ACTIVITY_LOG: Id = Id::System(320);
pub const STATEMENT_TOTALS: Id = Id::System(321);
pub const DUMP: Id = Id::System(322);

/// Nothing of these is stored: a session lists their rows for each query.
pub const LISTED_WHEN_READ: [Id; 4] = [SESSIONS, ACTIVITY_LOG, STATEMENT_TOTALS, DUMP];

const fn status(id: Id, name: &'static str, columns: &'static str, about: &'static str) -> Relation {
    Relation { id, schema: MZ_INTERNAL, name, columns, about, rows: Rows::Status }
}

pub(super) const RELATIONS: &[Relation] = &[
    status(
        REPLICA_STATUSES,
        "mz_cluster_replica_statuses",
        "replica_id text, process_id int8, status text, reason text, updated_at timestamptz",
        "Whether each process of each replica is `online` or `offline`, and why. One that runs but does not answer is \
         `unresponsive`.",
    ),
    status(
        REPLICA_PROCESSES,
        "mz_cluster_replica_processes",
        "replica_id text, process_id int8, pid int8, address text, enforcement text",
        "The processes of each online replica, and what holds them to its size. A pod has no `pid`.",
    ),
    status(
        REPLICA_METRICS,
        "mz_cluster_replica_metrics",
        "replica_id text, process_id int8, cpu_nano_cores int8, memory_bytes int8, disk_bytes int8, heap_bytes int8, \
         heap_limit int8, cluster_id text",
        "What each process uses; NULL until it has reported. `memory_bytes` is resident and not backed by a file; \
         `disk_bytes` is on its scratch disk.",
    ),
    status(
        REPLICA_UTILIZATION,
        "mz_cluster_replica_utilization",
        "replica_id text, process_id int8, cpu_percent float8, memory_percent float8, disk_percent float8, \
         heap_percent float8",
        "The same, as shares of the replica's size.",
    ),
    status(
        HYDRATION_STATUSES,
        "mz_hydration_statuses",
        "object_id text, replica_id text, hydrated bool, rows_read int8, rows_total int8",
        "Whether each index and materialized view has hydrated, on each replica of its cluster, and how many of its \
         inputs' rows it has read. Until it has hydrated, `rows_total` is an upper bound.",
    ),
    status(
        HYDRATION_TIMES,
        "mz_compute_hydration_times",
        "replica_id text, object_id text, time_ns int8",
        "How long each hydration took; NULL while it goes on.",
    ),
    status(
        DATAFLOW_STATUSES,
        "mz_dataflow_statuses",
        "dataflow_id text, status text, error text",
        "Whether each dataflow is `running`, `hydrating`, in `error`, or `paused` because its cluster has no replica.",
    ),
    status(
        ERROR_COUNTS,
        "mz_compute_error_counts",
        "replica_id text, object_id text, count int8",
        "How many errors each index and materialized view holds, if any.",
    ),
    status(
        FRONTIERS,
        "mz_frontiers",
        "object_id text, read_frontier numeric, write_frontier numeric",
        "The oldest time at which each of the users' collections could be read, and the first that was not yet known, \
         in milliseconds since 1970. Sampled within a second of the object's last change, and left alone while it has \
         none. `write_frontier` is NULL until it has hydrated.",
    ),
    status(
        LAG,
        "mz_wallclock_global_lag",
        "object_id text, lag interval",
        "For how many whole seconds a change to its inputs has been waiting for each of the users' collections: zero \
         if it is up to date, and NULL until it has hydrated, unless it is a materialized view that has no replica.",
    ),
    status(
        OBJECT_SIZES,
        "mz_object_arrangement_sizes",
        "replica_id text, object_id text, size int8, disk_bytes int8",
        "The bytes that each object's arrangements take on each replica, of which `disk_bytes` have spilled. A shared \
         index counts once, under its own id. Subscriptions, and objects with no arrangement, are absent.",
    ),
    Relation {
        schema: MZ_CATALOG,
        ..status(
            ARRANGEMENT_SIZES,
            "mz_arrangement_sizes",
            "object_id text, records int8, batches int8, size int8, disk_bytes int8",
            "Each object's arrangements, on the replica where they are largest.",
        )
    },
    status(
        OBJECT_CPU,
        "mz_object_cpu",
        "replica_id text, object_id text, cpu_ns int8",
        "The CPU time that each index and materialized view has taken since the replica started it.",
    ),
    status(
        SAVED_STATES,
        "mz_saved_states",
        "object_id text, saved_at timestamptz, size int8",
        "The time that each index's or materialized view's saved state has reached, and the bytes that it takes.",
    ),
    status(
        COLLECTOR_TIMETABLE,
        "mz_collectors",
        "name text, cadence interval, next_run timestamptz",
        "How often each collector runs, and when next; NULL if it is turned off.",
    ),
    status(
        SESSIONS,
        "mz_sessions",
        "connection_id int4, role_id text, client_ip text, connected_at timestamptz, application_name text, \
         cluster text, state text, statement_started_at timestamptz, statement text",
        "The open sessions of the reader's roles, or of all roles for `mz_monitor`. `state` is `active`, `idle` or \
         `idle in transaction`. It is listed anew for each query, so it cannot be indexed, materialized or subscribed to.",
    ),
    status(
        ACTIVITY_LOG,
        "mz_recent_activity_log",
        "execution_id int8, connection_id int4, authenticated_user text, application_name text, cluster_name text, \
         sql text, began_at timestamptz, finished_at timestamptz, duration_ms float8, rows_returned int8, \
         finished_status text, error_code text, error_message text, sample_rate float8",
        "The [statements that have ended](monitoring.md#statements), with `success`, `error` or `canceled`. \
         `rows_returned` is also the rows that a write changed. Who sees which, and how it is listed, is as for \
         `mz_sessions`.",
    ),
    status(
        STATEMENT_TOTALS,
        "mz_statement_totals",
        "authenticated_user text, cluster_name text, sql text, calls int8, errors int8, rows_returned int8, \
         total_ms float8, max_ms float8, last_finished_at timestamptz",
        "The same, added up over the statements that differ only in their literals.",
    ),
    status(
        DUMP,
        "mz_dump",
        "position int8, is_data bool, statement text, rows_query text",
        "What [`freshet dump`](upgrades.md#dumps) prints, by `position`. The rows of `rows_query` follow its \
         `statement`. It is listed anew for each query.",
    ),
    status(
        CLUSTER_ADVICE,
        "mz_cluster_advice",
        "cluster_id text, object_id text, kind text, evidence text, statement text",
        "What to change, why, and the SQL that does it. The kinds are `resize`, `unused-index`, `idle-cluster`, \
         `crash-loop` and `single-replica`.",
    ),
];
