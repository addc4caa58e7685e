//! A real API server with etcd, the controllers of workloads, and the scheduler. They have a network to themselves.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use openssl::rsa::Rsa;
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::tls::{TlsConfig, TlsProvider};

use crate::support::{Daemon, Network, eventually, tool};

const ADMIN_TOKEN: &str = "admin-token";
pub const CORE: &str = "/api/v1/namespaces/default";
pub const APPS: &str = "/apis/apps/v1/namespaces/default";

pub struct ControlPlane {
    _daemons: Vec<Daemon>,
    agent: ureq::Agent,
    pub home: TempDir,
}

fn address() -> String {
    format!("https://{}:6443", Network::ADDRESS)
}

impl ControlPlane {
    pub fn start() -> Self {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("key"), Rsa::generate(2048).unwrap().private_key_to_pem().unwrap()).unwrap();
        fs::write(home.path().join("tokens"), format!("{ADMIN_TOKEN},admin,admin,system:masters\n")).unwrap();
        let start = |program: &str, flags: &str| {
            let mut command = tool(program);
            Daemon::start(command.args(flags.split_whitespace()).current_dir(&home), home.path().join(program))
        };
        let server = format!(
            "--etcd-servers=http://127.0.0.1:2379 --cert-dir=. --bind-address={0} --advertise-address={0}
             --service-cluster-ip-range=10.96.0.0/16 --token-auth-file=tokens --authorization-mode=RBAC
             --service-account-issuer=test --service-account-key-file=key --service-account-signing-key-file=key
             --disable-admission-plugins=TaintNodesByCondition",
            Network::ADDRESS
        );
        let mut daemons = vec![start("etcd", "--data-dir=state"), start("kube-apiserver", &server)];
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).disable_verification(true).build();
        let agent = ureq::Agent::config_builder().tls_config(tls).proxy(None).build().into();
        eventually("the API server is ready", || request(&agent, "GET", "/readyz", &Value::Null).ok());
        write_kubeconfig(home.path(), "admin", ADMIN_TOKEN);
        let client = "--kubeconfig=admin --leader-elect=false --secure-port=0";
        let controllers = "--controllers=statefulset,deployment,replicaset,garbagecollector";
        daemons.extend([
            start("kube-scheduler", client),
            start("kube-controller-manager", &format!("{client} {controllers}")),
        ]);
        Self { _daemons: daemons, agent, home }
    }

    /// As the administrator. A PATCH merges.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Result<Value, ureq::Error> {
        request(&self.agent, method, path, body)
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        self.request("GET", path, &Value::Null).unwrap()["items"].as_array().unwrap().clone()
    }

    pub fn add_node(&self, zone: &str) {
        let room = json!({ "cpu": "16", "memory": "64Gi", "ephemeral-storage": "1Ti", "pods": "100" });
        let node = json!({
            "metadata": { "name": zone, "labels": { "topology.kubernetes.io/zone": zone } },
            "status": { "capacity": room, "allocatable": room },
        });
        self.request("POST", "/api/v1/nodes", &node).unwrap();
    }

    /// A file with which a client has only the account's rights.
    pub fn kubeconfig_of(&self, account: &str) -> PathBuf {
        let issued = self.request("POST", &format!("{CORE}/serviceaccounts/{account}/token"), &json!({})).unwrap();
        write_kubeconfig(self.home.path(), account, issued["status"]["token"].as_str().unwrap())
    }

    pub fn helm(&self) -> Command {
        let mut helm = tool("helm");
        helm.env("HOME", self.home.path()).env("KUBECONFIG", self.home.path().join("admin"));
        helm
    }
}

fn request(agent: &ureq::Agent, method: &str, path: &str, body: &Value) -> Result<Value, ureq::Error> {
    let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", address()));
    let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let request = request.header("Authorization", format!("Bearer {ADMIN_TOKEN}")).header("Content-Type", kind);
    let body = if body.is_null() { String::new() } else { body.to_string() };
    Ok(serde_json::from_str(&agent.run(request.body(body)?)?.body_mut().read_to_string()?).unwrap_or_default())
}

fn write_kubeconfig(home: &Path, name: &str, token: &str) -> PathBuf {
    let cluster = json!({ "server": address(), "certificate-authority": home.join("apiserver.crt") });
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{ "name": "test", "cluster": cluster }],
        "users": [{ "name": "test", "user": { "token": token } }],
        "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
    });
    // Whoever is reading an earlier one must not find it half written.
    fs::write(home.join("unfinished"), config.to_string()).unwrap();
    fs::rename(home.join("unfinished"), home.join(name)).unwrap();
    home.join(name)
}
