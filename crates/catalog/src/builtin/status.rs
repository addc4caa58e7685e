//! The built-in relations that tell how the running system is doing. The server writes them.

use freshet_value::Id;

use super::{MZ_INTERNAL, Relation, Rows};

pub const REPLICA_STATUSES: Id = Id::System(200);
pub const REPLICA_STATUS_HISTORY: Id = Id::System(201);
pub const REPLICA_PROCESSES: Id = Id::System(202);
pub const HYDRATION_STATUSES: Id = Id::System(203);

pub(super) const RELATIONS: &[Relation] = &[
    Relation {
        id: REPLICA_STATUSES,
        schema: MZ_INTERNAL,
        name: "mz_cluster_replica_statuses",
        columns: "replica_id text, process_id int8, status text, reason text, updated_at timestamptz",
        about: "Whether each replica is `online` or `offline`, and why.",
        rows: Rows::Status,
    },
    Relation {
        id: REPLICA_STATUS_HISTORY,
        schema: MZ_INTERNAL,
        name: "mz_cluster_replica_status_history",
        columns: "replica_id text, process_id int8, status text, reason text, occurred_at timestamptz",
        about: "Each change of a replica's status, for 30 days.",
        rows: Rows::History,
    },
    Relation {
        id: REPLICA_PROCESSES,
        schema: MZ_INTERNAL,
        name: "mz_cluster_replica_processes",
        columns: "replica_id text, process_id int8, pid int8, address text, enforcement text",
        about: "The process of each online replica, and what holds it to its size.",
        rows: Rows::Status,
    },
    Relation {
        id: HYDRATION_STATUSES,
        schema: MZ_INTERNAL,
        name: "mz_hydration_statuses",
        columns: "object_id text, replica_id text, hydrated bool",
        about: "Whether each index and materialized view has hydrated, on each replica of its cluster.",
        rows: Rows::Status,
    },
];
