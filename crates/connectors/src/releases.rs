//! Having upstreams let go of what they keep for dropped sources, such as a replication slot, which would fill a disk.
//!
//! How to reach a source's upstream is stored before its first task starts, and stays until the upstream has let go. So
//! it outlives the source, its connection and its secrets, and a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::builtin::RELEASES;
use freshet_catalog::{Catalog, Connection, Connector};
use freshet_connect::{Connections, SourceSpec};
use freshet_coordinator::{CommitRequest, Coordinator, Patient, contents};
use freshet_value::{Datum, Diff, Error, Id, Result, Row, row};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const FIRST_INTERVAL: Duration = Duration::from_millis(250);
const MAX_INTERVAL: Duration = Duration::from_secs(10);
/// An upstream that one server cannot reach for this long is taken to be gone.
const PERSEVERANCE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub struct Releases {
    coordinator: Arc<Coordinator>,
    /// By source, each with its row. Locked until a change is committed.
    stored: Mutex<BTreeMap<Id, (Release, Row)>>,
}

/// Stored as JSON.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Release {
    spec: SourceSpec,
    /// Their secrets are named by their files.
    connections: Vec<(Id, Connection)>,
}

impl Release {
    fn of(spec: &SourceSpec, catalog: &Catalog) -> Option<Self> {
        let detach = |id: Id| {
            let Connector::Connection(connection) = catalog.get(id)?.record.connector()? else { return None };
            let mut connection = connection.clone();
            for secret in connection.secrets.values_mut() {
                *secret = catalog.get(*secret)?.secret_file()?;
            }
            Some((id, connection))
        };
        let connections = spec.connections().into_iter().map(detach).collect::<Option<_>>()?;
        spec.source()?.needs_release().then(|| Self { spec: spec.clone(), connections })
    }

    fn attempt(&self, coordinator: &Coordinator) -> Result<()> {
        let reveal = |(id, it): &(Id, Connection)| Ok((*id, it.reveal(|file| coordinator.secrets.read(file))?));
        let connections = Connections(self.connections.iter().map(reveal).collect::<Result<_>>()?);
        self.spec.source().map_or(Ok(()), |source| source.release(&connections)).map_err(|it| connections.redact(it))
    }
}

impl Releases {
    /// Goes on with those that an earlier server left.
    pub fn resume(coordinator: Arc<Coordinator>) -> Result<Arc<Self>> {
        let read = |(packed, _): (Row, Diff)| {
            let damaged = || Error::internal("the record of a source's upstream is damaged");
            let [Datum::Text(id), Datum::Text(json)] = Vec::from_iter(row::iter(&packed))[..] else {
                return Err(damaged());
            };
            Ok((id.parse()?, (serde_json::from_str(json).map_err(|_| damaged())?, packed.clone())))
        };
        let stored: BTreeMap<_, _> =
            contents(&coordinator.store, RELEASES)?.into_iter().map(read).collect::<Result<_>>()?;
        let dropped = Vec::from_iter(stored.keys().copied().filter(|id| !coordinator.catalog().contains(*id)));
        let releases = Arc::new(Self { coordinator, stored: Mutex::new(stored) });
        for source in dropped {
            let releases = releases.clone();
            freshet_coordinator::spawn("release", move || releases.release(source))?;
        }
        Ok(releases)
    }

    /// Stores how to reach the upstream of each source that the catalog has.
    pub fn follow(&self, catalog: &Catalog) -> Result<()> {
        for entry in catalog.entries() {
            let Some(release) = entry.as_source().and_then(|source| Release::of(&source.spec, catalog)) else {
                continue;
            };
            let mut stored = self.stored.lock();
            if stored.get(&entry.id).is_none_or(|(old, _)| *old != release) {
                let json = serde_json::to_string(&release).map_err(Error::internal)?;
                let row = Row::from_iter([Datum::Text(&entry.id.to_string()), Datum::Text(&json)]);
                self.write(stored.get(&entry.id).map(|(_, old)| old), Some(&row))?;
                stored.insert(entry.id, (release, row));
            }
        }
        Ok(())
    }

    /// Those that are still needed.
    pub fn secret_files(&self) -> BTreeSet<Id> {
        let stored = self.stored.lock();
        let connections = stored.values().flat_map(|(release, _)| &release.connections);
        connections.flat_map(|(_, connection)| connection.secrets.values().copied()).collect()
    }

    /// To be called once a dropped source's last task is gone. It may take days.
    pub fn release(&self, source: Id) {
        let Some((release, _)) = self.stored.lock().get(&source).cloned() else { return };
        let (began, mut interval) = (Instant::now(), FIRST_INTERVAL);
        while let Err(error) = release.attempt(&self.coordinator) {
            let gives_up = began.elapsed() > PERSEVERANCE;
            if interval == FIRST_INTERVAL || gives_up {
                tracing::warn!(
                    hint = error.hint.as_deref(),
                    gives_up,
                    "a dropped source is still known upstream: {error}"
                );
            }
            if gives_up {
                break;
            }
            std::thread::sleep(interval);
            interval = (interval * 2).min(MAX_INTERVAL);
        }
        let mut stored = self.stored.lock();
        // After a failure the next server tries again.
        if self.write(stored.get(&source).map(|(_, old)| old), None).is_ok() {
            stored.remove(&source);
            self.coordinator.connectors_changed.ring();
        }
    }

    fn write(&self, old: Option<&Row>, new: Option<&Row>) -> Result<()> {
        let mut request = CommitRequest::default();
        request.write_rows(
            [(old, -1), (new, 1)].into_iter().filter_map(|(row, diff)| Some((RELEASES, row?.clone(), diff))),
        );
        self.coordinator.commit(request, &mut Patient)
    }
}
