//! What a pod's status means for its replica.

use std::net::SocketAddr;

use freshet_cluster::Exit;
use freshet_protocol::OUT_OF_MEMORY_STATUS;
use serde_json::Value;

use crate::api;
use crate::manifests::{PORT, REVISION_ANNOTATION};

/// The reasons to wait that pass by themselves. A container in a crash loop has been reported as it ended.
const USUAL_WAITS: [&str; 3] = ["ContainerCreating", "PodInitializing", "CrashLoopBackOff"];

pub struct Pod(pub Value);

impl Pod {
    pub fn name(&self) -> &str {
        api::name(&self.0)
    }

    pub fn revision(&self) -> Option<&str> {
        self.0["metadata"]["annotations"][REVISION_ANNOTATION].as_str()
    }

    /// The status of the replica's own container, and not of any beside it.
    fn container(&self) -> &Value {
        let mut statuses = self.0["status"]["containerStatuses"].as_array().into_iter().flatten();
        statuses.find(|status| status["name"] == self.0["spec"]["containers"][0]["name"]).unwrap_or(&Value::Null)
    }

    /// The condition, if it is known not to hold.
    fn lacks(&self, condition: &str) -> Option<&Value> {
        let mut conditions = self.0["status"]["conditions"].as_array().into_iter().flatten();
        conditions.find(|it| it["type"] == condition && it["status"] == "False")
    }

    pub fn is_deleted(&self) -> bool {
        !self.0["metadata"]["deletionTimestamp"].is_null()
    }

    fn is_leaving(&self) -> bool {
        self.is_deleted() || self.0["status"]["phase"] == "Failed"
    }

    /// Nothing unless it is running, on a node that has been heard from.
    pub fn address(&self) -> Option<SocketAddr> {
        let is_running = self.container()["state"]["running"].is_object() && self.lacks("Ready").is_none();
        let host = self.0["status"]["podIP"].as_str().filter(|_| is_running && !self.is_leaving())?;
        Some(SocketAddr::new(host.parse().ok()?, PORT))
    }

    /// Why it will not run until something changes.
    pub fn obstacle(&self) -> Option<(Exit, String)> {
        let waiting = &self.container()["state"]["waiting"];
        let (exit, cause) = match self.lacks("PodScheduled") {
            Some(condition) => (Exit::Unschedulable, condition),
            None if !USUAL_WAITS.contains(&waiting["reason"].as_str()?) => (Exit::FailedToStart, waiting),
            None => return None,
        };
        let [reason, message] = ["reason", "message"].map(|field| cause[field].as_str().unwrap_or_default());
        Some((exit, format!("pod {}: {reason}: {message}", self.name())))
    }

    /// How its container has ended, judging by the replica's pods as they are `now`.
    pub fn exit(&self, now: &[Self]) -> Option<Exit> {
        let same = now.iter().find(|pod| pod.0["metadata"]["uid"] == self.0["metadata"]["uid"]);
        let Some(container) = same.filter(|pod| !pod.is_leaving()).map(Self::container) else {
            return Some(Exit::Evicted);
        };
        let has_moved_on = container["restartCount"] != self.container()["restartCount"];
        let has_ended = has_moved_on || container["state"]["waiting"].is_object();
        let end =
            if container["state"]["terminated"].is_object() { "state" } else { has_ended.then_some("lastState")? };
        let end = &container[end]["terminated"];
        let ran_out = end["reason"] == "OOMKilled" || end["exitCode"] == OUT_OF_MEMORY_STATUS;
        Some(if ran_out { Exit::OutOfMemory } else { Exit::Crashed })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(uid: &str, restarts: u32, state: &Value, last_state: &Value) -> Pod {
        let own = json!({ "name": "replica", "restartCount": restarts, "state": state, "lastState": last_state });
        let beside = json!({ "name": "proxy", "state": { "running": {} } });
        Pod(json!({
            "metadata": { "name": "pod", "uid": uid },
            "spec": { "containers": [{ "name": "replica" }] },
            "status": { "podIP": "10.0.0.1", "containerStatuses": [beside, own] },
        }))
    }

    #[test]
    fn only_an_end_during_the_incarnation_explains_it() {
        let (running, looping) = (json!({ "running": {} }), json!({ "waiting": { "reason": "CrashLoopBackOff" } }));
        let [killed, full, failed] = [("OOMKilled", 137), ("Error", OUT_OF_MEMORY_STATUS), ("Error", 1)]
            .map(|(reason, code)| json!({ "terminated": { "reason": reason, "exitCode": code } }));
        let before = pod("a", 1, &running, &killed);
        for (now, exit) in [
            (pod("a", 1, &running, &killed), None),
            (pod("a", 2, &running, &killed), Some(Exit::OutOfMemory)),
            (pod("a", 1, &looping, &full), Some(Exit::OutOfMemory)),
            (pod("a", 1, &failed, &killed), Some(Exit::Crashed)),
            (pod("b", 0, &running, &Value::Null), Some(Exit::Evicted)),
        ] {
            assert_eq!(before.exit(&[now]), exit);
        }
    }

    #[test]
    fn a_pod_that_waits_has_no_address_and_may_have_an_obstacle() {
        let waiting = |reason| pod("a", 0, &json!({ "waiting": { "reason": reason, "message": "why" } }), &Value::Null);
        assert_eq!((waiting("ContainerCreating").address(), waiting("ContainerCreating").obstacle()), (None, None));
        assert_eq!(
            waiting("ErrImagePull").obstacle(),
            Some((Exit::FailedToStart, "pod pod: ErrImagePull: why".into()))
        );
    }
}
