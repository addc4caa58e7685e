//! The numbered migrations from an empty store to the one that this build serves.
//!
//! A store's version is the number of the last one applied to it. A new store gets them all, so it cannot differ from
//! an upgraded one. A migration that has been released never changes: the next change is the next migration.

use freshet_value::{Error, Result, SqlState};

use super::Ddl;
use crate::builtin::MZ_INTERNAL;
use crate::builtin::derived::INDEXES;
use crate::{Cluster, DEFAULT_CLUSTER, Definition, Grant, Namespace, Privilege, Record};

pub struct Migration {
    pub number: u32,
    pub name: &'static str,
    pub cost: Cost,
    /// Its edits are committed together with the new version.
    pub apply: fn(&mut Ddl) -> Result<()>,
}

/// What an operator should expect of a migration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// The same few catalog rows, whatever the store holds.
    CatalogOnly,
    /// Work that grows with the stored rows, as described.
    MovesData(&'static str),
}

pub const MIGRATIONS: &[Migration] = &[
    Migration {
        number: 1,
        name: "create the public schema and the default cluster",
        cost: Cost::CatalogOnly,
        apply: create_defaults,
    },
    Migration {
        number: 2,
        name: "index the collection log and the job history",
        cost: Cost::MovesData("a replica reads both tables into memory in the background; no write waits"),
        apply: index_histories,
    },
    Migration {
        number: 3,
        name: "let every role use the public schema and the default cluster",
        cost: Cost::CatalogOnly,
        apply: share_defaults,
    },
];

fn create_defaults(ddl: &mut Ddl) -> Result<()> {
    ddl.create(Namespace::Schemas, "public", Definition::Schema)?;
    let cluster = Cluster { size: "50cc".into(), replication_factor: 1, managed: true, ..Cluster::default() };
    ddl.add_cluster(DEFAULT_CLUSTER, cluster)
}

fn index_histories(ddl: &mut Ddl) -> Result<()> {
    let names = ["idx_collection_log_watermark", "idx_job_history_server_run"];
    INDEXES.iter().filter(|index| names.contains(&index.name)).try_for_each(|index| {
        let record = Record::new(Namespace::In(MZ_INTERNAL), index.name, Definition::Index(index.definition()));
        ddl.draft.put(index.id, record).map(drop)
    })
}

fn share_defaults(ddl: &mut Ddl) -> Result<()> {
    let (catalog, usage) = (ddl.draft.catalog().clone(), Grant { grantee: None, privilege: Privilege::Usage });
    let defaults = [catalog.find(Namespace::Schemas, "public"), catalog.find(Namespace::Clusters, DEFAULT_CLUSTER)];
    let mut defaults = defaults.into_iter().flatten();
    defaults.try_for_each(|entry| ddl.draft.edit(entry.id, |record| record.grants.extend([usage])).map(drop))
}

/// The migrations that a store at `version` still needs. Refuses a store that a later build has upgraded.
pub fn pending(version: u32) -> Result<&'static [Migration]> {
    MIGRATIONS.get(version as usize..).ok_or_else(|| {
        let message = format!("the store is at version {version}, newer than this server's {}", MIGRATIONS.len());
        Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint("Run the version of Freshet that last used it, or serve a backup from before the upgrade.")
    })
}

impl std::fmt::Display for Migration {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let cost = match self.cost {
            Cost::CatalogOnly => "catalog only",
            Cost::MovesData(cost) => cost,
        };
        write!(formatter, "migration {}: {} ({cost})", self.number, self.name)
    }
}
