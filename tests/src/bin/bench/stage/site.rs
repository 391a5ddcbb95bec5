//! A private control plane with Sluice's chart installed. It has no node, so the services run as processes,
//! each with the flags and the service account of its Deployment.

use std::fs;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use sluice_api::names;
use sluice_tests::{App, ControlPlane, Program, SYSTEM, Set, api, free_port, until};
use tempfile::TempDir;

use super::process::Process;
use super::route::Route;
use crate::servers;

/// Namespaces whose pods the API server never sends to Sluice's webhook.
pub const EXCLUDED: [&str; 2] = ["unhooked", "fixed-reply"];

pub struct Site {
    /// The CA of every server here, as PEM.
    pub ca: String,
    pub webhook_address: String,
    pub webhook: Process,
    pub syncer: Process,
    hub: Route,
    replicas: usize,
    launcher: Launcher,
    // Last, so that it outlives the services.
    _plane: ControlPlane,
}

/// A replica of the reconciler.
pub struct Reconciler {
    pub process: Process,
    port: u16,
}

struct Launcher {
    kubeconfig: Value,
    directory: TempDir,
}

impl Site {
    /// With a webhook and a syncer, and as yet no reconciler.
    pub fn start() -> Self {
        let plane = ControlPlane::start();
        let kubeconfig = api::documents(&fs::read_to_string(&plane.kubeconfig).unwrap()).remove(0);
        let launcher = Launcher { kubeconfig, directory: TempDir::new_in("/run").unwrap() };
        let (hub, webhook_address) = (Route::new(), format!("127.0.0.1:{}", free_port()));
        create_namespace(SYSTEM);
        let ca = issue_certificates();
        let values = json!({"sluice-syncer": {
            "certificates": {"source": "external"},
            "webhookUrl": format!("https://{webhook_address}"),
            "excludedNamespaces": EXCLUDED,
        },
        // Its controller would write whenever a replica comes or goes.
        "sluice-reconciler": {"podDisruptionBudget": {"enabled": false}}});
        let install = ["install", "sluice", "charts/sluice", "--namespace", SYSTEM, "--values=-"];
        Program::new("helm").args(&install).stdin(values).succeeds();
        // The route stands in for it, and its controller would keep complaining of replicas that have no node.
        api::delete(&format!("/api/v1/namespaces/{SYSTEM}/services/sluice-hub")).unwrap();
        until("the CRDs are served", || api::get("/apis/sluice.dev/v1alpha1/configmapsets").is_ok());

        let syncer = launcher.service("sluice-syncer", "syncer", &[]);
        let token = launcher.file("hub-token", &token("sluice-webhook", &[names::HUB_AUDIENCE]));
        let flags = [
            format!("--address={webhook_address}"),
            format!("--hub={}", hub.address()),
            format!("--hub-token-file={}", token.display()),
        ];
        let webhook = launcher.service("sluice-webhook", "webhook", &flags);
        until("the API server asks the webhook", || {
            let overlapping = json!({"containers": [{"name": "main", "mountPath": "/a"}, {"name": "main", "mountPath": "/a"}]});
            let path = "/apis/sluice.dev/v1alpha1/namespaces/default/configmapsets?dryRun=All";
            api::post(path, &Set::manifest("probe", overlapping))
                .is_err_and(|refusal| refusal.message.contains("denied the request"))
        });
        Self { ca, webhook_address, webhook, syncer, hub, replicas: 0, launcher, _plane: plane }
    }

    /// A replica that gets the hub's new connections and holds the lease.
    pub fn lead(&mut self) -> Reconciler {
        let reconciler = self.stand_by();
        self.route_to(&reconciler);
        reconciler.process.wait_reconciling();
        reconciler
    }

    /// A replica under a new name, with the pod object by which the others know that it lives.
    pub fn stand_by(&mut self) -> Reconciler {
        self.replicas += 1;
        let name = format!("reconciler-{}", self.replicas);
        let pod = App::new("reconciler", 1).label("app.kubernetes.io/name", "sluice-reconciler").pod(&name);
        api::apply(None, SYSTEM, &pod).unwrap();
        let ready =
            json!({"status": {"podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}});
        api::patch(&format!("{}/status", replica_path(&name)), &ready).unwrap();
        self.launcher.reconciler(&name, free_port())
    }

    /// Stops a replica while `work` runs, and then starts it afresh under the same name.
    pub fn without(&self, reconciler: Reconciler, work: impl FnOnce()) -> Reconciler {
        let (name, port) = (reconciler.process.name.clone(), reconciler.port);
        reconciler.process.stop();
        work();
        let reconciler = self.launcher.reconciler(&name, port);
        reconciler.process.wait_reconciling();
        reconciler
    }

    pub fn route_to(&mut self, reconciler: &Reconciler) {
        self.hub.lead_to(reconciler.port);
    }

    /// A server that gives every request this answer, and its address.
    pub fn fixed_reply(&self, reply: &str) -> (Process, String) {
        self.stand_in("fixed-reply", &[format!("--reply={}", self.launcher.file("reply", reply).display())])
    }

    /// The webhook's code with the present sets and no hub, and its address.
    pub fn webhook_alone(&self) -> (Process, String) {
        self.stand_in("webhook-alone", &[])
    }

    fn stand_in(&self, name: &str, flags: &[String]) -> (Process, String) {
        let address = format!("127.0.0.1:{}", free_port());
        let first = [
            servers::COMMAND.into(),
            format!("--address={address}"),
            format!("--hub={}", self.hub.address()),
        ];
        let arguments = [&first, flags, &chart_flags("sluice-webhook")].concat();
        // This path holds even if a build has replaced the file.
        let program = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
        (Process::start(name, &program, &self.launcher.kubeconfig("sluice-webhook"), &arguments), address)
    }
}

impl Reconciler {
    /// SIGKILL, and the end of its pod.
    pub fn kill(self) {
        let path = replica_path(&self.process.name);
        drop(self);
        api::delete(&path).unwrap();
    }
}

impl Launcher {
    fn reconciler(&self, name: &str, port: u16) -> Reconciler {
        let flags = [format!("--hub-address=127.0.0.1:{port}"), "--shutdown-delay-seconds=0".into()];
        Reconciler { process: self.service("sluice-reconciler", name, &flags), port }
    }

    fn service(&self, service: &str, name: &str, flags: &[String]) -> Process {
        let arguments = [&chart_flags(service), flags].concat();
        let program = std::env::current_exe().unwrap().with_file_name(service);
        Process::start(name, &program, &self.kubeconfig(service), &arguments)
    }

    fn kubeconfig(&self, account: &str) -> PathBuf {
        let mut config = self.kubeconfig.clone();
        config["users"][0]["user"] = json!({"token": token(account, &[])});
        self.file(account, &config.to_string())
    }

    fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }
}

pub fn create_namespace(name: &str) {
    api::post("/api/v1/namespaces", &json!({"metadata": {"name": name}})).unwrap();
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
    api::apply(None, name, &account).unwrap();
}

fn chart_flags(service: &str) -> Vec<String> {
    let mut deployment =
        api::get(&format!("/apis/apps/v1/namespaces/{SYSTEM}/deployments/{service}")).unwrap();
    serde_json::from_value(deployment.body["spec"]["template"]["spec"]["containers"][0]["args"].take())
        .unwrap()
}

fn replica_path(name: &str) -> String {
    format!("/api/v1/namespaces/{SYSTEM}/pods/{name}")
}

fn token(account: &str, audiences: &[&str]) -> String {
    let path = format!("/api/v1/namespaces/{SYSTEM}/serviceaccounts/{account}/token");
    let request = json!({"spec": {"audiences": audiences, "expirationSeconds": 86_400}});
    api::post(&path, &request).unwrap().body["status"]["token"].as_str().unwrap().to_owned()
}

/// The syncer's own certificates name Services, which have no DNS here. Returns the CA.
fn issue_certificates() -> String {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "benchmarks");
    let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    for name in ["sluice-webhook-tls", "sluice-hub-tls"] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ca).unwrap();
        let secret = json!({
            "metadata": {"name": name},
            "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": certificate.pem(), "tls.key": key.serialize_pem(), "ca.crt": ca.pem()},
        });
        api::post(&format!("/api/v1/namespaces/{SYSTEM}/secrets"), &secret).unwrap();
    }
    ca.pem()
}
