//! From a replica to its StatefulSet and Service. No I/O, once the pattern has been read.

use std::path::Path;

use freshet_cluster::ReplicaSpec;
use freshet_protocol::Tokens;
use freshet_value::{Error, Id, Result, SqlState};
use serde_json::{Value, json};

use crate::api;

pub const PORT: u16 = 6877;
pub const REPLICA_LABEL: &str = "freshet-replica";
pub const REVISION_ANNOTATION: &str = "freshet-revision";
const DEPLOYMENT_LABEL: &str = "freshet-deployment";
const CLUSTER_LABEL: &str = "freshet-cluster";
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
const SCRATCH_DIRECTORY: &str = "/scratch";
/// With an id and a revision's hash after it, it has to fit in a label.
const MAX_NAME_BYTES: usize = 40;

/// A pod, whose first container has the server's image. Its name starts the names of all that is made from it.
pub struct Pattern(Value);

pub struct Manifests {
    pub stateful_set: Value,
    pub service: Value,
    /// What the pods of this very StatefulSet are annotated with, and not those of an earlier server's.
    pub revision: String,
}

/// Adds to a list, which may be absent.
fn append(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

impl Pattern {
    /// The file is YAML or JSON.
    pub fn read(path: &Path) -> Result<Self> {
        let unusable = |why: String| {
            Error::new(SqlState::CONFIG_FILE_ERROR, format!("cannot use {} as a replica's pod: {why}", path.display()))
        };
        let text = std::fs::read_to_string(path).map_err(|cause| unusable(cause.to_string()))?;
        let pod = serde_saphyr::from_str(text.trim_start_matches('\u{feff}')).map_err(|it| unusable(it.to_string()))?;
        Self::new(pod).map_err(unusable)
    }

    fn new(pod: Value) -> Result<Self, String> {
        let name = api::name(&pod);
        let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if !name.starts_with(char::is_alphabetic) || !name.bytes().all(is_allowed) || name.len() > MAX_NAME_BYTES {
            return Err(format!(
                "metadata.name must be a letter and then a-z, 0-9 or -, {MAX_NAME_BYTES} in all at most"
            ));
        }
        let container = &pod["spec"]["containers"][0];
        if !container["image"].is_string() {
            return Err("it has no container with an image".into());
        }
        if let Some(field) = ["args", "resources"].into_iter().find(|field| !container[field].is_null()) {
            return Err(format!("its first container has {field}, which the server sets itself"));
        }
        let maps = [&pod["metadata"]["labels"], &pod["metadata"]["annotations"], &pod["spec"]["nodeSelector"]];
        let lists =
            [&pod["metadata"]["ownerReferences"], &pod["spec"]["volumes"], &pod["spec"]["topologySpreadConstraints"]];
        let lists = lists.into_iter().chain(["env", "ports", "volumeMounts"].map(|field| &container[field]));
        if maps.iter().any(|it| !it.is_object() && !it.is_null())
            || lists.into_iter().any(|it| !it.is_array() && !it.is_null())
        {
            return Err("it has a list where a pod has a map, or the reverse".into());
        }
        Ok(Self(pod))
    }

    pub fn namespace(&self) -> Option<&str> {
        self.0["metadata"]["namespace"].as_str()
    }

    /// The `ownerReferences` that every replica's objects get. A chart cannot know the uid of its own ConfigMap, so
    /// `uid_of` is asked for one that is left out.
    pub fn owners(&self, uid_of: impl Fn(&str) -> Result<String>) -> Result<Vec<Value>> {
        let mut owners = self.0["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
        for owner in owners.iter_mut().filter(|owner| owner["kind"] == "ConfigMap" && owner["uid"].is_null()) {
            owner["uid"] = uid_of(owner["name"].as_str().unwrap_or_default())?.into();
        }
        Ok(owners)
    }

    /// For the objects of one replica, or of all.
    pub fn selector(&self, replica: Option<Id>) -> String {
        let replica = replica.map(|id| format!("={id}")).unwrap_or_default();
        format!("{DEPLOYMENT_LABEL}={},{REPLICA_LABEL}{replica}", api::name(&self.0))
    }

    pub fn manifests(&self, replica: &ReplicaSpec, owners: &[Value], tokens: &Tokens) -> Manifests {
        let (deployment, id) = (api::name(&self.0), replica.id.to_string());
        let (name, selector) =
            (format!("{deployment}-{id}"), json!({ DEPLOYMENT_LABEL: deployment, REPLICA_LABEL: id }));
        let mut labels = self.0["metadata"]["labels"].clone();
        for (label, value) in
            [(DEPLOYMENT_LABEL, deployment), (REPLICA_LABEL, &id), (CLUSTER_LABEL, &replica.cluster.to_string())]
        {
            labels[label] = value.into();
        }
        let metadata = json!({ "name": name, "labels": labels, "ownerReferences": owners });
        let mut pod = json!({
            "metadata": { "labels": labels, "annotations": self.0["metadata"]["annotations"] },
            "spec": self.pod_spec(replica),
        });
        // A pod keeps the key that it started with, and its image's tag may have been moved.
        let identity = format!("{pod} {} {}", tokens.replica, env!("CARGO_PKG_VERSION"));
        let revision = format!("{:08x}", crc32fast::hash(identity.as_bytes()));
        pod["metadata"]["annotations"][REVISION_ANNOTATION] = revision.clone().into();
        let stateful_set = json!({
            "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata,
            "spec": {
                "replicas": replica.size.processes, "podManagementPolicy": "Parallel", "serviceName": name,
                "selector": { "matchLabels": selector }, "template": pod,
            },
        });
        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": metadata,
            "spec": { "clusterIP": "None", "selector": selector, "ports": [{ "name": "replica", "port": PORT }] },
        });
        Manifests { stateful_set, service, revision }
    }

    fn pod_spec(&self, replica: &ReplicaSpec) -> Value {
        let (ReplicaSpec { size, zone, cluster, .. }, mut spec) = (replica, self.0["spec"].clone());
        let disk = size.disk_bytes.to_string();
        let limits = json!({ "cpu": size.cores.to_string(), "memory": size.memory_bytes.to_string() });
        let mut requests = limits.clone();
        requests["ephemeral-storage"] = disk.clone().into();
        if matches!(cluster, Id::System(_)) {
            // These are idle nearly always, and every deployment has three.
            requests = json!({ "cpu": "50m", "memory": "256Mi" });
        }
        let container = &mut spec["containers"][0];
        container["args"] = json!(["replica", "--listen", format!("[::]:{PORT}"), "--scratch-dir", SCRATCH_DIRECTORY]);
        container["resources"] = json!({ "requests": requests, "limits": limits });
        append(&mut container["ports"], json!({ "name": "replica", "containerPort": PORT }));
        append(&mut container["volumeMounts"], json!({ "name": "scratch", "mountPath": SCRATCH_DIRECTORY }));
        replica
            .environment()
            .for_each(|(name, value)| append(&mut container["env"], json!({ "name": name, "value": value })));
        append(&mut spec["volumes"], json!({ "name": "scratch", "emptyDir": { "sizeLimit": disk } }));
        if zone.is_empty() {
            let fellows = json!({ DEPLOYMENT_LABEL: api::name(&self.0), CLUSTER_LABEL: cluster.to_string() });
            let spread = json!({
                "topologyKey": ZONE_LABEL, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": { "matchLabels": fellows },
            });
            append(&mut spec["topologySpreadConstraints"], spread);
        } else {
            spec["nodeSelector"][ZONE_LABEL] = zone.clone().into();
        }
        spec
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_cannot_be_completed_is_refused() {
        let pod = |metadata, container| json!({ "metadata": metadata, "spec": { "containers": [container] } });
        let (named, plain) = (json!({ "name": "shop" }), json!({ "image": "freshet" }));
        assert!(Pattern::new(pod(&named, &plain)).is_ok());
        for (bad, why) in [
            (json!("text"), "metadata.name"),
            (pod(&json!({ "name": "Shop" }), &plain), "metadata.name"),
            (pod(&named, &json!({})), "an image"),
            (pod(&named, &json!({ "image": "freshet", "resources": {} })), "has resources"),
            (pod(&json!({ "name": "shop", "labels": [] }), &plain), "a list"),
        ] {
            assert!(Pattern::new(bad).err().unwrap().contains(why));
        }
    }
}
