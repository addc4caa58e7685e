//! The job history. Hydrations and resizes are noticed here; other jobs are handed in by whoever ran them.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use freshet_catalog::Namespace;
use freshet_catalog::builtin::history::JOB_HISTORY;
use freshet_coordinator::Job;
use freshet_coordinator::observation::Observation;
use freshet_value::Datum::Text;
use freshet_value::{Id, Timestamp};

use crate::identity::Identity;
use crate::rows::{Rows, count, instant, maybe_text, milliseconds, outcome};

#[derive(Default)]
pub struct Jobs {
    /// The hydrations that have been listed, by replica, object and start.
    hydrations: HashSet<(Id, Id, SystemTime)>,
    /// When each cluster's resize was first seen, and its new size.
    resizes: HashMap<Id, (Timestamp, String)>,
    last_instance: u64,
}

impl Jobs {
    /// Lists `ended`, and the jobs that have ended since the previous observation.
    pub fn list(&mut self, seen: &Observation, mut ended: Vec<Job>, server: &Identity, rows: &mut Rows) {
        self.notice_hydrations(seen, &mut ended);
        self.notice_resizes(seen, &mut ended);
        for job in ended {
            // Following the clock, they keep growing after a restart.
            self.last_instance = (self.last_instance + 1).max(seen.time.0 * 1000);
            let (object, Ok(message) | Err(message)) = (job.object.map(|id| id.to_string()), &job.outcome);
            let identity = [Text(&server.text), instant(job.began), count(self.last_instance), Text(job.name)];
            let result =
                [maybe_text(object.as_deref()), milliseconds(job.duration), outcome(&job.outcome), Text(message)];
            rows.push(JOB_HISTORY, &[identity, result].concat());
        }
    }

    fn notice_hydrations(&mut self, seen: &Observation, ended: &mut Vec<Job>) {
        let listed = std::mem::take(&mut self.hydrations);
        for (replica, object) in seen.placements() {
            let (id @ Id::User(_), Some(account)) = (object.id, replica.account(object)) else { continue };
            let (Some(duration), key) = (account.hydration, (replica.id, id, account.created)) else { continue };
            self.hydrations.insert(key);
            if !listed.contains(&key) {
                let began =
                    Timestamp(account.created.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64);
                let replica = seen.catalog.qualified_name(replica.id);
                let outcome = Ok(format!("read {} rows on replica {replica}", account.rows_read));
                ended.push(Job { name: "hydration", object: Some(id), began, duration, outcome });
            }
        }
    }

    fn notice_resizes(&mut self, seen: &Observation, ended: &mut Vec<Job>) {
        let cluster = |id: Id| seen.catalog.get(id).and_then(|entry| entry.as_cluster());
        let wanted = |id: Id| cluster(id).and_then(|cluster| Some(&cluster.resize.as_ref()?.size));
        for (id, (began, size)) in self.resizes.extract_if(|id, (_, size)| wanted(*id) != Some(size)) {
            let outcome = match cluster(id) {
                None => Err("the cluster was dropped".into()),
                Some(cluster) if cluster.size == size => Ok(format!("resized to '{size}'")),
                Some(cluster) => Err(cluster.resize_failure.clone().unwrap_or("a later statement replaced it".into())),
            };
            let duration = Duration::from_millis(seen.time.0.saturating_sub(began.0));
            ended.push(Job { name: "resize", object: Some(id), began, duration, outcome });
        }
        for entry in seen.catalog.members(Namespace::Clusters) {
            if let Some(size) = wanted(entry.id) {
                self.resizes.entry(entry.id).or_insert_with(|| (seen.time, size.clone()));
            }
        }
    }
}
