//! Clusters and their replicas.
//!
//! A resize adds *pending* replicas of the new size beside the old ones. The server ends it later, one way or the other.
//!
//! A *suspended* cluster has a replication factor and no replicas. Its own record does not say so, and therefore a
//! transaction that creates something in it does not conflict with its waking.

use std::ops::RangeInclusive;

use freshet_cluster::Size;
use freshet_sql::ast::{Identifier, NamedOption};
use freshet_sql::quote_identifier;
use freshet_value::{Error, Id, Result, SqlState};

use super::{Ddl, FollowUp};
use crate::options::{invalid, milliseconds, pick};
use crate::{Catalog, Cluster, Definition, Entry, Namespace, Privilege, Replica, Resize, SizeRange};

const MAX_REPLICAS_IN_A_CLUSTER: u32 = 16;
const DEFAULT_RESIZE_TIMEOUT_MS: u64 = 24 * 3_600_000;
const PENDING_SUFFIX: &str = "-pending";
const OPTIONS: [&str; 4] = ["size", "replication factor", "max size", "suspend after"];
const SUSPEND_AFTER_MS: RangeInclusive<u64> = 1000..=365 * 24 * 3_600_000;

impl Catalog {
    pub fn is_suspended(&self, cluster: Id) -> bool {
        self.get(cluster).and_then(|entry| entry.as_cluster()).is_some_and(|it| it.replication_factor > 0)
            && self.replicas(cluster).next().is_none()
    }
}

impl Cluster {
    /// The size and the replication factor that it has, or is being given.
    pub(crate) fn wanted(&self) -> (&str, u32) {
        self.resize.as_ref().map_or((&self.size, self.replication_factor), |it| (&it.size, it.replication_factor))
    }
}

impl Ddl<'_> {
    pub(super) fn create_cluster(
        &mut self,
        name: &Identifier,
        if_not_exists: bool,
        options: &[NamedOption],
    ) -> Result<()> {
        self.rights().require_on_system(Privilege::CreateCluster, "create cluster")?;
        let [size, factor, max, suspend] = pick(options, OPTIONS)?;
        let size = required_size(size, name)?;
        let cluster = Cluster {
            size: size.to_owned(),
            replication_factor: factor.map(parse_factor).transpose()?.unwrap_or(1),
            managed: true,
            range: max.map(|max| size_range(size, parse_size(max)?, max)).transpose()?,
            suspend_after_ms: suspend.map(parse_suspension).transpose()?,
            ..Cluster::default()
        };
        if self.claim(Namespace::Clusters, &name.text, name.position, if_not_exists)? {
            self.add_cluster(&name.text, cluster)?;
        }
        Ok(())
    }

    pub(super) fn add_cluster(&mut self, name: &str, cluster: Cluster) -> Result<()> {
        let id = self.create(Namespace::Clusters, name, Definition::Cluster(cluster.clone()))?.id;
        self.keep_replicas(id, &cluster.size, cluster.replication_factor, false)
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
        if entry.as_cluster().is_some_and(|it| it.range.is_some() || it.suspend_after_ms.is_some()) {
            let message = format!("cluster \"{}\" starts and sizes its own replicas", entry.name());
            let hint = format!("ALTER CLUSTER {} RESET (MAX SIZE, SUSPEND AFTER)", quote_identifier(entry.name()));
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .with_hint(hint)
                .at(cluster.position));
        }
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
        [options, reset]: [&[NamedOption]; 2],
        wait: Option<&[NamedOption]>,
    ) -> Result<FollowUp> {
        let (id, old) = (entry.id, entry.as_cluster().ok_or_else(|| Error::internal("SET of no cluster"))?);
        if !old.managed && self.draft.catalog().replicas(id).next().is_some() {
            let message = format!("cluster \"{}\" has replicas that were added by hand", entry.name());
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .with_hint("Use CREATE and DROP CLUSTER REPLICA, or drop those replicas first."));
        }
        let [size, factor, max, suspend] = pick(options, OPTIONS)?;
        let [no_factor, no_max, no_suspend] = pick(reset, [OPTIONS[1], OPTIONS[2], OPTIONS[3]])?;
        let [timeout, on_timeout] = pick(wait.unwrap_or_default(), ["timeout", "on timeout"])?;
        let (in_force, old_factor) = old.wanted();
        let min = size.map(parse_size).transpose()?.or(old.range.as_ref().map(|it| &*it.min)).unwrap_or(in_force);
        let largest = max.map(parse_size).transpose()?.or(old.range.as_ref().map(|it| &*it.max));
        let range = match largest.zip(max.or(size)) {
            Some((largest, blamed)) => Some(size_range(min, largest, blamed)?),
            None => old.range.clone().filter(|_| no_max.is_none()),
        };
        let size = match range.as_ref().filter(|_| size.is_none()) {
            Some(range) if Size::parse(in_force)?.is_within(&Size::parse(&range.max)?) => in_force,
            Some(range) => &range.max,
            None => min,
        };
        let factor = factor.map(parse_factor).transpose()?.or(no_factor.map(|_| 1));
        let timeout_ms = timeout.map(milliseconds).transpose()?.unwrap_or(DEFAULT_RESIZE_TIMEOUT_MS);
        let wanted = Resize {
            size: size.to_owned(),
            replication_factor: factor.unwrap_or(old_factor),
            deadline_unix_ms: self.now_unix_ms.saturating_add(timeout_ms),
            commit_on_timeout: on_timeout.map(parse_on_timeout).transpose()?.unwrap_or(false),
        };
        let suspend_after_ms =
            suspend.map(parse_suspension).transpose()?.or(old.suspend_after_ms.filter(|_| no_suspend.is_none()));
        self.edit_cluster(id, |cluster| (cluster.range, cluster.suspend_after_ms) = (range, suspend_after_ms))?;
        self.resize_cluster(id, wanted, true)?;
        Ok(if wait.is_some() { FollowUp::AwaitResize { cluster: id } } else { FollowUp::None })
    }

    /// With `is_graceful`, any replicas that it has go on until those of the new size have caught up.
    pub fn resize_cluster(&mut self, id: Id, wanted: Resize, is_graceful: bool) -> Result<()> {
        let (catalog, size, factor) = (self.draft.catalog().clone(), &wanted.size, wanted.replication_factor);
        let is_other_size = catalog.entry(id)?.as_cluster().is_some_and(|cluster| cluster.size != *size);
        let is_graceful = is_graceful && is_other_size && factor > 0 && catalog.replicas(id).next().is_some();
        self.edit_cluster(id, |cluster| {
            (cluster.managed, cluster.resize, cluster.resize_failure) =
                (true, is_graceful.then(|| wanted.clone()), None);
            if !is_graceful {
                (cluster.size, cluster.replication_factor) = (size.clone(), factor);
            }
        })?;
        self.keep_replicas(id, size, if is_graceful { factor } else { 0 }, true)?;
        if is_graceful { Ok(()) } else { self.keep_replicas(id, size, factor, false) }
    }

    /// Takes a cluster's replicas away, or gives them back.
    pub fn set_suspended(&mut self, id: Id, is_suspended: bool) -> Result<()> {
        let entry = self.draft.catalog().entry(id)?.clone();
        let cluster = entry.as_cluster().ok_or_else(|| Error::internal("suspending no cluster"))?;
        self.keep_replicas(id, &cluster.size, if is_suspended { 0 } else { cluster.replication_factor }, false)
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

/// `blamed` is the option that the statement gave.
fn size_range(min: &str, max: &str, blamed: &NamedOption) -> Result<SizeRange> {
    if !Size::parse(min)?.is_within(&Size::parse(max)?) {
        let message = format!("MAX SIZE '{max}' is smaller than SIZE '{min}'");
        return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
            .with_hint("MAX SIZE needs at least the cores and the memory of SIZE.")
            .at(blamed.position));
    }
    Ok(SizeRange { min: min.into(), max: max.into() })
}

fn parse_suspension(option: &NamedOption) -> Result<u64> {
    let length = Some(milliseconds(option)?).filter(|length| SUSPEND_AFTER_MS.contains(length));
    length.ok_or_else(|| invalid(option, "between a second and a year"))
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
