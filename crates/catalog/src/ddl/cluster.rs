//! Clusters and their replicas.
//!
//! A resize adds *pending* replicas of the new size beside the old ones. The server ends it later, one way or the other.

use freshet_cluster::Size;
use freshet_sql::ast::{Identifier, NamedOption};
use freshet_sql::quote_identifier;
use freshet_value::{Error, Id, Result, SqlState};

use super::{Ddl, FollowUp};
use crate::options::{invalid, milliseconds, pick};
use crate::{Cluster, Definition, Entry, Namespace, Privilege, Replica, Resize};

const MAX_REPLICAS_IN_A_CLUSTER: u32 = 16;
const DEFAULT_RESIZE_TIMEOUT_MS: u64 = 24 * 3_600_000;
const PENDING_SUFFIX: &str = "-pending";

impl Ddl<'_> {
    pub(super) fn create_cluster(
        &mut self,
        name: &Identifier,
        if_not_exists: bool,
        options: &[NamedOption],
    ) -> Result<()> {
        self.rights().require_on_system(Privilege::CreateCluster, "create cluster")?;
        let [size, factor] = pick(options, ["size", "replication factor"])?;
        let size = required_size(size, name)?;
        let factor = factor.map(parse_factor).transpose()?.unwrap_or(1);
        if self.claim(Namespace::Clusters, &name.text, name.position, if_not_exists)? {
            self.add_cluster(&name.text, size, factor)?;
        }
        Ok(())
    }

    pub(super) fn add_cluster(&mut self, name: &str, size: &str, replication_factor: u32) -> Result<()> {
        let cluster =
            Cluster { size: size.to_owned(), replication_factor, managed: true, resize: None, resize_failure: None };
        let id = self.create(Namespace::Clusters, name, Definition::Cluster(cluster))?.id;
        self.keep_replicas(id, size, replication_factor, false)
    }

    pub(super) fn create_replica(
        &mut self,
        cluster: &Identifier,
        name: &Identifier,
        if_not_exists: bool,
        options: &[NamedOption],
    ) -> Result<()> {
        let catalog = self.draft.catalog().clone();
        let entry = catalog.cluster(&cluster.text).map_err(|error| error.at(cluster.position))?;
        let id = self.owned(entry, cluster.position)?.id;
        self.check_unmanaged(id).map_err(|error| error.at(cluster.position))?;
        let [size, zone] = pick(options, ["size", "availability zone"])?;
        let size = required_size(size, name)?.to_owned();
        let zone = match zone {
            None => self.emptiest_zone(id, false),
            Some(zone) => {
                self.availability_zones.iter().find(|known| Some(known.as_str()) == zone.text()).cloned().ok_or_else(
                    || {
                        invalid(zone, "a known zone")
                            .with_hint(format!("The zones are {}.", self.availability_zones.join(", ")))
                    },
                )?
            }
        };
        if self.claim(Namespace::In(id), &name.text, name.position, if_not_exists)? {
            if catalog.replicas(id).count() >= MAX_REPLICAS_IN_A_CLUSTER as usize {
                let message = format!("a cluster can have at most {MAX_REPLICAS_IN_A_CLUSTER} replicas");
                return Err(Error::new(SqlState::CONFIGURATION_LIMIT_EXCEEDED, message));
            }
            self.edit_cluster(id, |cluster| cluster.managed = false)?;
            self.create(Namespace::In(id), &name.text, Definition::Replica(Replica { size, zone, pending: false }))?;
        }
        Ok(())
    }

    pub(super) fn alter_cluster(
        &mut self,
        entry: &Entry,
        options: &[NamedOption],
        wait: Option<&[NamedOption]>,
    ) -> Result<FollowUp> {
        let (id, old) = (entry.id, entry.as_cluster().ok_or_else(|| Error::internal("SET of no cluster"))?);
        if !old.managed && self.draft.catalog().replicas(id).next().is_some() {
            let message = format!("cluster \"{}\" has replicas that were added by hand", entry.name());
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .with_hint("Use CREATE and DROP CLUSTER REPLICA, or drop those replicas first."));
        }
        let [size, factor] = pick(options, ["size", "replication factor"])?;
        let [timeout, on_timeout] = pick(wait.unwrap_or_default(), ["timeout", "on timeout"])?;
        let wanted =
            old.resize.as_ref().map_or((&old.size, old.replication_factor), |it| (&it.size, it.replication_factor));
        let size = size.map(parse_size).transpose()?.unwrap_or(wanted.0);
        let factor = factor.map(parse_factor).transpose()?.unwrap_or(wanted.1);
        let timeout_ms = timeout.map(milliseconds).transpose()?.unwrap_or(DEFAULT_RESIZE_TIMEOUT_MS);
        let commit_on_timeout = on_timeout.map(parse_on_timeout).transpose()?.unwrap_or(false);

        let graceful = size != old.size && factor > 0 && old.replication_factor > 0;
        let resize = graceful.then(|| Resize {
            size: size.to_owned(),
            replication_factor: factor,
            deadline_unix_ms: self.now_unix_ms.saturating_add(timeout_ms),
            commit_on_timeout,
        });
        self.edit_cluster(id, |cluster| {
            *cluster = Cluster { managed: true, resize, resize_failure: None, ..old.clone() };
            if !graceful {
                (cluster.size, cluster.replication_factor) = (size.to_owned(), factor);
            }
        })?;
        self.keep_replicas(id, size, if graceful { factor } else { 0 }, true)?;
        if !graceful {
            self.keep_replicas(id, size, factor, false)?;
        }
        Ok(if wait.is_some() { FollowUp::AwaitResize { cluster: id } } else { FollowUp::None })
    }

    /// Ends a resize: the pending replicas take the old ones' place, or for the reason given, are dropped.
    pub fn end_resize(&mut self, id: Id, failure: Option<String>) -> Result<()> {
        let catalog = self.draft.catalog().clone();
        let Some(resize) = catalog.entry(id)?.as_cluster().and_then(|cluster| cluster.resize.clone()) else {
            return Ok(());
        };
        let succeeded = failure.is_none();
        let (kept, dropped): (Vec<_>, Vec<_>) =
            catalog.replicas(id).partition(|(_, replica)| replica.pending == succeeded);
        dropped.into_iter().for_each(|(entry, _)| self.draft.remove(entry.id));
        for (entry, replica) in kept.into_iter().filter(|_| succeeded) {
            self.draft.edit(entry.id, |record| {
                record.name = record.name.trim_end_matches(PENDING_SUFFIX).to_owned();
                record.definition = Definition::Replica(Replica { pending: false, ..replica.clone() });
            })?;
        }
        self.edit_cluster(id, |cluster| {
            (cluster.resize, cluster.resize_failure) = (None, failure);
            if succeeded {
                (cluster.size, cluster.replication_factor) = (resize.size, resize.replication_factor);
            }
        })
    }

    /// Replicas are added, renamed and dropped by hand only where the replication factor leaves them alone.
    pub(super) fn check_unmanaged(&self, cluster: Id) -> Result<()> {
        let entry = self.draft.catalog().entry(cluster)?;
        if entry.as_cluster().is_some_and(|cluster| cluster.replication_factor > 0) {
            let message = format!("the replicas of cluster \"{}\" follow its replication factor", entry.name());
            let hint = format!(
                "ALTER CLUSTER {} SET (REPLICATION FACTOR = ...); at 0 they are managed by hand.",
                quote_identifier(entry.name())
            );
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(hint));
        }
        Ok(())
    }

    /// Makes the cluster's pending replicas, or its others, `r1` to `r<count>` of that size.
    fn keep_replicas(&mut self, cluster: Id, size: &str, count: u32, pending: bool) -> Result<()> {
        let suffix = if pending { PENDING_SUFFIX } else { "" };
        let names: Vec<_> = (1..=count).map(|number| format!("r{number}{suffix}")).collect();
        let catalog = self.draft.catalog().clone();
        for (entry, replica) in catalog.replicas(cluster).filter(|(_, replica)| replica.pending == pending) {
            if replica.size != size || !names.contains(&entry.record.name) {
                self.draft.remove(entry.id);
            }
        }
        for name in names {
            if self.draft.catalog().find(Namespace::In(cluster), &name).is_none() {
                let replica = Replica { size: size.to_owned(), zone: self.emptiest_zone(cluster, pending), pending };
                self.create(Namespace::In(cluster), &name, Definition::Replica(replica))?;
            }
        }
        Ok(())
    }

    fn emptiest_zone(&self, cluster: Id, pending: bool) -> String {
        let peers = |zone: &&String| {
            self.draft.catalog().replicas(cluster).filter(|(_, it)| it.pending == pending && it.zone == **zone).count()
        };
        self.availability_zones.iter().min_by_key(peers).cloned().unwrap_or_default()
    }

    fn edit_cluster(&mut self, id: Id, edit: impl FnOnce(&mut Cluster)) -> Result<()> {
        let edited = self.draft.edit(id, |record| {
            if let Definition::Cluster(cluster) = &mut record.definition {
                edit(cluster);
            }
        });
        edited.map(drop)
    }
}

fn required_size<'a>(size: Option<&'a NamedOption>, name: &Identifier) -> Result<&'a str> {
    let missing =
        || Error::new(SqlState::SYNTAX_ERROR, "SIZE is required").with_hint("Add SIZE = '25cc'.").at(name.position);
    parse_size(size.ok_or_else(missing)?)
}

fn parse_size(option: &NamedOption) -> Result<&str> {
    let text = option.text().unwrap_or_default();
    Size::parse(text).map(|_| text).map_err(|error| error.at(option.position))
}

fn parse_factor(option: &NamedOption) -> Result<u32> {
    let factor = option.text().and_then(|text| text.parse().ok()).filter(|factor| *factor <= MAX_REPLICAS_IN_A_CLUSTER);
    factor.ok_or_else(|| invalid(option, &format!("a number from 0 to {MAX_REPLICAS_IN_A_CLUSTER}")))
}

fn parse_on_timeout(option: &NamedOption) -> Result<bool> {
    match option.text().map(str::to_lowercase).as_deref() {
        Some("commit") => Ok(true),
        Some("rollback") => Ok(false),
        _ => Err(invalid(option, "COMMIT or ROLLBACK")),
    }
}
