//! What dbt's adapter asks of Materialize before a deployment.

use freshet_value::Datum::Text;

use super::{Relation, empty, relation};
use crate::builtin::MZ_INTERNAL;
use crate::{Namespace, Privilege};

const fn internal(relation: Relation) -> Relation {
    Relation { schema: MZ_INTERNAL, ..relation }
}

pub(super) const RELATIONS: &[Relation] = &[
    internal(relation(
        1150,
        "mz_cluster_schedules",
        "cluster_id text, type text = manual, refresh_hydration_time_estimate interval = NULL",
        |viewer, emit| viewer.catalog().members(Namespace::Clusters).for_each(|it| emit(&[Text(&it.id.to_string())])),
    )),
    internal(relation(
        1151,
        "mz_show_my_database_privileges",
        "name text = freshet, privilege_type text",
        |viewer, emit| {
            emit(&[Text(Privilege::Usage.keyword())]);
            if viewer.names.rights().has_on_system(Privilege::Create) {
                emit(&[Text(Privilege::Create.keyword())]);
            }
        },
    )),
    internal(empty(
        1152,
        "mz_show_default_privileges",
        "object_owner text, database text, schema text, object_type text, grantee text, privilege_type text",
    )),
];
