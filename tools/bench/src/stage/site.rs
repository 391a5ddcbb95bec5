//! A private control plane with Sluice's chart installed, and its services as processes.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use sluice_api::names;
use sluice_tests::{App, ControlPlane, Launch, Program, SYSTEM, Set, api, credentials, free_port, until};
use tempfile::TempDir;

use super::process::Process;
use super::route::Route;
use crate::servers;

/// Namespaces whose pods the API server never sends to Sluice's webhook.
pub const EXCLUDED: [&str; 3] = ["unhooked", "fixed-patch", "no-patch"];

pub struct Site {
    /// The CA of every server here, as PEM.
    pub ca: String,
    pub webhook_address: String,
    pub webhook: Process,
    pub syncer: Process,
    hub: Route,
    replicas: usize,
    directory: TempDir,
    // Last, so that it outlives the services.
    _plane: ControlPlane,
}

/// A replica of the reconciler.
pub struct Reconciler {
    pub process: Process,
    port: u16,
}

impl Site {
    /// With a webhook and a syncer, and as yet no reconciler.
    pub fn start() -> Self {
        let plane = ControlPlane::start();
        let directory = TempDir::new_in("/run").unwrap();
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

        let syncer = service("sluice-syncer", "syncer", &[]);
        let token = directory.path().join("hub-token");
        fs::write(&token, credentials::token(SYSTEM, "sluice-webhook", &[names::HUB_AUDIENCE], None))
            .unwrap();
        let flags = [
            format!("--address={webhook_address}"),
            format!("--hub={}", hub.address()),
            format!("--hub-token-file={}", token.display()),
        ];
        let webhook = service("sluice-webhook", "webhook", &flags);
        until("the API server asks the webhook", || {
            let overlapping = json!({"containers": [{"name": "main", "mountPath": "/a"}, {"name": "main", "mountPath": "/a"}]});
            let path = "/apis/sluice.dev/v1alpha1/namespaces/default/configmapsets?dryRun=All";
            api::post(path, &Set::manifest("probe", overlapping))
                .is_err_and(|refusal| refusal.message.contains("denied the request"))
        });
        Self { ca, webhook_address, webhook, syncer, hub, replicas: 0, directory, _plane: plane }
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
        Reconciler::start(&name, free_port())
    }

    /// Stops a replica while `work` runs, and then starts it afresh under the same name.
    pub fn without(&self, reconciler: Reconciler, work: impl FnOnce()) -> Reconciler {
        let (name, port) = (reconciler.process.name.clone(), reconciler.port);
        reconciler.process.stop();
        work();
        let reconciler = Reconciler::start(&name, port);
        reconciler.process.wait_reconciling();
        reconciler
    }

    pub fn route_to(&mut self, reconciler: &Reconciler) {
        self.hub.lead_to(reconciler.port);
    }

    /// A server that gives every request this answer, and its address.
    pub fn fixed_reply(&self, reply: &str) -> (Process, String) {
        let file = self.directory.path().join(names::short_hash(reply, 16));
        fs::write(&file, reply).unwrap();
        self.stand_in("fixed-reply", &[format!("--reply={}", file.display())])
    }

    /// The webhook's code with the present sets and no hub, and its address.
    pub fn webhook_alone(&self) -> (Process, String) {
        self.stand_in("webhook-alone", &[])
    }

    fn stand_in(&self, name: &str, flags: &[String]) -> (Process, String) {
        let address = format!("127.0.0.1:{}", free_port());
        let addresses = [format!("--address={address}"), format!("--hub={}", self.hub.address())];
        let mut launch = Launch::of(SYSTEM, "sluice-webhook");
        // This path holds even if a build has replaced the file.
        launch.command.splice(..1, [format!("/proc/{}/exe", std::process::id()), servers::COMMAND.into()]);
        (Process::start(name, launch, &[&addresses, flags].concat()), address)
    }
}

impl Reconciler {
    fn start(name: &str, port: u16) -> Self {
        let flags = [format!("--hub-address=127.0.0.1:{port}"), "--shutdown-delay-seconds=0".into()];
        Self { process: service("sluice-reconciler", name, &flags), port }
    }

    /// SIGKILL, and the end of its pod.
    pub fn kill(self) {
        let path = replica_path(&self.process.name);
        drop(self);
        api::delete(&path).unwrap();
    }
}

/// The binary of the same build as this program.
fn service(service: &str, name: &str, flags: &[String]) -> Process {
    let mut launch = Launch::of(SYSTEM, service);
    launch.command[0] = std::env::current_exe().unwrap().with_file_name(service).display().to_string();
    Process::start(name, launch, flags)
}

pub fn create_namespace(name: &str) {
    api::post("/api/v1/namespaces", &json!({"metadata": {"name": name}})).unwrap();
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
    api::apply(None, name, &account).unwrap();
}

fn replica_path(name: &str) -> String {
    format!("/api/v1/namespaces/{SYSTEM}/pods/{name}")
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
