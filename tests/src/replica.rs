//! One of Sluice's services as a process, for a control plane that has no node. It gets the flags and the
//! service account of its chart's Deployment.

use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{Daemon, api, control_plane, credentials, free_port, http, until};

/// How to start a [`Replica`].
pub struct Launch {
    /// `NAME=value`.
    pub environment: Vec<String>,
    /// The program and its arguments.
    pub command: Vec<String>,
    kubeconfig: Value,
}

pub struct Replica {
    pub daemon: Daemon,
    admin: String,
    _kubeconfig: NamedTempFile,
}

impl Launch {
    /// As the Deployment `service` in `namespace` of this thread's control plane would.
    pub fn of(namespace: &str, service: &str) -> Self {
        let (path, _) = control_plane::entered().expect("a private control plane");
        let mut kubeconfig = api::documents(&fs::read_to_string(path).unwrap()).remove(0);
        kubeconfig["users"][0]["user"] = json!({"token": credentials::token(namespace, service, &[], None)});
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{service}");
        let mut deployment = api::get(&path).unwrap().body;
        let flags: Vec<String> =
            api::decode(deployment["spec"]["template"]["spec"]["containers"][0]["args"].take());
        let command = [service.to_owned(), format!("--namespace={namespace}")].into_iter().chain(flags);
        Self { environment: Vec::new(), command: command.collect(), kubeconfig }
    }

    /// Has it reach the API server at `address`.
    pub fn through(mut self, address: &str) -> Self {
        let cluster = &mut self.kubeconfig["clusters"][0]["cluster"];
        cluster["server"] = json!(format!("https://{address}"));
        cluster["tls-server-name"] = json!("kubernetes");
        self
    }

    pub fn start(self, flags: &[impl AsRef<str>]) -> Replica {
        let (kubeconfig, admin) = (NamedTempFile::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        fs::write(&kubeconfig, self.kubeconfig.to_string()).unwrap();
        let (first, last) =
            (format!("KUBECONFIG={}", kubeconfig.path().display()), format!("--admin-address={admin}"));
        let words = self.environment.iter().chain([&first]).chain(&self.command).chain([&last]);
        let words: Vec<_> = words.map(String::as_str).chain(flags.iter().map(AsRef::as_ref)).collect();
        Replica { daemon: Daemon::start("env", &words), admin, _kubeconfig: kubeconfig }
    }
}

impl Replica {
    /// A page of its admin server, if that answers.
    pub fn get(&self, path: &str) -> Option<http::Response> {
        http::get(&self.admin, path).ok()
    }

    #[track_caller]
    pub fn wait_ready(&self) {
        until("the replica is ready", || self.get("/readyz").is_some_and(|response| response.status == 200));
    }

    /// The sum of the samples that begin with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        let page = self.get("/metrics").map(|response| response.body).unwrap_or_default();
        let samples = page.lines().filter(|line| line.starts_with(prefix));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub fn leads(&self) -> bool {
        self.metric("sluice_leader ") == 1.0
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.daemon.output();
            let lines: Vec<_> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(100)..].join("\n");
            eprintln!("--- the service at {}\n{tail}", self.admin);
        }
    }
}
