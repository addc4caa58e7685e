//! A stand-in for every node's kubelet. It runs a pod's command as a process, on a host of its own in its node's zone.
//!
//! It pulls no image, mounts nothing, runs no probe, and enforces neither limits nor network policies. A volume is a
//! directory, whose path replaces the mount's in the arguments.

use std::collections::HashMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::control_plane::{CORE, ControlPlane};
use crate::support::{Daemon, Freshet, Host, Network};

pub struct Kubelet<'a> {
    control: &'a ControlPlane,
    network: &'a Network,
    /// By uid.
    pods: HashMap<String, Pod>,
}

struct Pod {
    container: Daemon,
    command: Command,
    host: Host,
    restarts: u32,
    volumes: TempDir,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl<'a> Kubelet<'a> {
    pub fn new(control: &'a ControlPlane, network: &'a Network) -> Self {
        Self { control, network, pods: HashMap::new() }
    }

    /// Starts, restarts and ends processes, so that they agree with the pods.
    pub fn step(&mut self) {
        for pod in self.control.list(&format!("{CORE}/pods?fieldSelector=spec.nodeName!%3D")) {
            let (uid, path) =
                (text(&pod["metadata"]["uid"]), format!("{CORE}/pods/{}", text(&pod["metadata"]["name"])));
            let last_state = if !pod["metadata"]["deletionTimestamp"].is_null() {
                self.pods.remove(uid);
                self.control.request("DELETE", &path, &json!({ "gracePeriodSeconds": 0 })).ok();
                continue;
            } else if let Some(running) = self.pods.get_mut(uid) {
                let Some(exit) = running.container.process.try_wait().unwrap() else { continue };
                running.container = start(&running.host, &mut running.command, &running.volumes);
                running.restarts += 1;
                // Here, whoever sends SIGKILL plays the kernel that has run out of memory.
                let reason = if exit.signal() == Some(9) { "OOMKilled" } else { "Error" };
                json!({ "terminated": { "reason": reason, "exitCode": exit.code().unwrap_or(137) } })
            } else {
                let started = self.admit(&pod);
                self.pods.insert(uid.into(), started);
                json!({})
            };
            let (running, container) = (&self.pods[uid], &pod["spec"]["containers"][0]);
            let status = json!({
                "phase": "Running", "podIP": running.host.address.to_string(),
                "conditions": [{ "type": "Ready", "status": "True" }],
                "containerStatuses": [{
                    "name": container["name"], "image": container["image"], "imageID": "", "ready": true,
                    "containerID": running.container.process.id().to_string(), "restartCount": running.restarts,
                    "state": { "running": {} }, "lastState": last_state,
                }],
            });
            self.control.request("PATCH", &format!("{path}/status"), &json!({ "status": status })).unwrap();
        }
    }

    fn admit(&self, pod: &Value) -> Pod {
        let (spec, volumes, mut command) = (&pod["spec"], TempDir::new().unwrap(), Command::new(Freshet::binary()));
        let get = |kind: &str, name: &Value| {
            self.control.request("GET", &format!("{CORE}/{kind}/{}", text(name)), &Value::Null)
        };
        let container = &spec["containers"][0];
        command.env_clear();
        for variable in items(&container["env"]) {
            let secret = &variable["valueFrom"]["secretKeyRef"];
            let value = variable["value"].as_str().map(String::from).unwrap_or_else(|| {
                let encoded = &get("secrets", &secret["name"]).unwrap()["data"][text(&secret["key"])];
                String::from_utf8(openssl::base64::decode_block(text(encoded)).unwrap()).unwrap()
            });
            command.env(text(&variable["name"]), value);
        }
        let mut arguments: Vec<String> = items(&container["args"]).map(|argument| text(argument).into()).collect();
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&spec["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
            let directory = volumes.path().join(text(&mount["name"]));
            fs::create_dir(&directory).unwrap();
            if volume["projected"].is_object() {
                command.env("FRESHET_KUBECONFIG", self.control.kubeconfig_of(text(&spec["serviceAccountName"])));
            } else if volume["configMap"].is_object() {
                for (name, contents) in
                    get("configmaps", &volume["configMap"]["name"]).unwrap()["data"].as_object().unwrap()
                {
                    fs::write(directory.join(name), text(contents)).unwrap();
                }
            }
            arguments
                .iter_mut()
                .for_each(|it| *it = it.replacen(text(&mount["mountPath"]), directory.to_str().unwrap(), 1));
        }
        let host = self.network.add_host(zone_number(text(&spec["nodeName"])));
        Pod { container: start(&host, command.args(arguments), &volumes), command, host, restarts: 0, volumes }
    }
}

/// A node is named for its zone, such as `zone-2`.
pub fn zone_number(zone: &str) -> u8 {
    zone.strip_prefix("zone-").unwrap().parse().unwrap()
}

fn start(host: &Host, command: &mut Command, home: &TempDir) -> Daemon {
    host.run(|| Daemon::start(command, home.path().join("log")))
}
