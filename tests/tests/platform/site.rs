//! A private control plane with Sluice's charts installed under unusual names. It has no node, so the
//! services run as processes, each with the flags and the service account of its chart's Deployment.

use std::{fs, net::TcpStream, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::{CertificateDer, ServerName, pem::PemObject};
use sluice_tests::*;
use tempfile::NamedTempFile;

pub const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/00-sluice";
pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/00-sluice";

pub struct Site {
    /// Sluice's namespace, which enforces Pod Security `restricted`.
    pub home: Namespace,
    /// `NAME=value` for the services that are started from now on.
    pub environment: Vec<String>,
    plane: ControlPlane,
}

/// A running service.
pub struct Replica {
    pub daemon: Daemon,
    admin: String,
    _kubeconfig: NamedTempFile,
}

impl Site {
    pub fn empty() -> Self {
        let plane = ControlPlane::start();
        Self {
            home: Namespace::labelled("ops", json!({"pod-security.kubernetes.io/enforce": "restricted"})),
            environment: Vec::new(),
            plane,
        }
    }

    /// With the CRDs, and these services' charts.
    pub fn with(services: &[(&str, Value)]) -> Self {
        let site = Self::empty();
        site.install("crds", json!({}));
        for (chart, values) in services {
            site.install(chart, values.clone());
        }
        until("the CRDs are served", || api::get("/apis/sluice.dev/v1alpha1/configmapsets").is_ok());
        site
    }

    /// Installs or upgrades `sluice-<chart>` as the release `my-<chart>`.
    pub fn install(&self, chart: &str, values: Value) {
        let (release, path) = (format!("my-{chart}"), format!("charts/sluice-{chart}"));
        self.home.helm(&["upgrade", "--install", &release, &path, "--values=-"]).stdin(values).succeeds();
    }

    pub fn uninstall(&self, chart: &str) {
        self.home.helm(&["uninstall", &format!("my-{chart}")]).succeeds();
    }

    /// The API server's `host:port`.
    pub fn api_address(&self) -> String {
        let server = self.kubeconfig()["clusters"][0]["cluster"]["server"].take();
        server.as_str().unwrap().trim_start_matches("https://").to_owned()
    }

    fn kubeconfig(&self) -> Value {
        api::documents(&fs::read_to_string(&self.plane.kubeconfig).unwrap()).remove(0)
    }

    pub fn start(&self, service: &str, flags: &[&str]) -> Replica {
        self.start_through(&self.api_address(), service, flags)
    }

    /// Starts `sluice-<service>`, which reaches the API server at `address`.
    pub fn start_through(&self, address: &str, service: &str, flags: &[&str]) -> Replica {
        let (name, namespace) = (format!("sluice-{service}"), &self.home.name);
        let mut config = self.kubeconfig();
        config["users"][0]["user"] = json!({"token": self.token(&name)});
        config["clusters"][0]["cluster"]["server"] = json!(format!("https://{address}"));
        config["clusters"][0]["cluster"]["tls-server-name"] = json!("kubernetes");
        let kubeconfig = NamedTempFile::new().unwrap();
        fs::write(&kubeconfig, config.to_string()).unwrap();

        let admin = format!("127.0.0.1:{}", free_port());
        let deployment =
            api::get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}")).unwrap().body;
        let own = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
        let start = [
            format!("KUBECONFIG={}", kubeconfig.path().display()),
            name,
            format!("--namespace={namespace}"),
            format!("--admin-address={admin}"),
        ];
        let own = own.iter().filter_map(Value::as_str);
        let words: Vec<_> = self
            .environment
            .iter()
            .chain(&start)
            .map(String::as_str)
            .chain(own)
            .chain(flags.iter().copied())
            .collect();
        Replica { daemon: Daemon::start("env", &words), admin, _kubeconfig: kubeconfig }
    }

    fn token(&self, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{}/serviceaccounts/{account}/token", self.home.name);
        let reply = api::post(&path, &json!({"spec": {}})).unwrap();
        reply.body["status"]["token"].as_str().unwrap().to_owned()
    }

    /// A webhook on a port of its own, with no hub to ask. Returns its address too.
    pub fn start_webhook(&self) -> (Replica, String) {
        let address = format!("127.0.0.1:{}", free_port());
        let flags = [&format!("--address={address}"), &format!("--hub=127.0.0.1:{}", free_port())];
        (self.start("webhook", &flags.map(String::as_str)), address)
    }

    pub fn secret_path(&self, name: &str) -> String {
        format!("/api/v1/namespaces/{}/secrets/{name}", self.home.name)
    }

    pub fn secret(&self, name: &str, key: &str) -> Option<String> {
        decoded(&api::get(&self.secret_path(name)).ok()?.body["data"][key])
    }
}

impl Replica {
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
            eprintln!("--- the service at {}\n{}", self.admin, self.daemon.output());
        }
    }
}

fn decoded(base64: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64.as_str()?).ok()?).ok()
}

/// The CAs that the API server trusts for the first entry of a webhook configuration.
pub fn registered_bundle(configuration: &str) -> Option<String> {
    decoded(&api::get(configuration).ok()?.body["webhooks"][0]["clientConfig"]["caBundle"])
}

pub fn published_bundle(namespace: &Namespace) -> Option<String> {
    let path = format!("/api/v1/namespaces/{}/configmaps/sluice-ca-bundle", namespace.name);
    Some(api::get(&path).ok()?.body["data"]["ca.crt"].as_str()?.to_owned())
}

/// Asks for a set in a dry run, which passes through both webhook configurations.
pub fn admit_set(namespace: &Namespace, spec: Value) -> api::Result {
    let path = format!("/apis/sluice.dev/v1alpha1/namespaces/{}/configmapsets?dryRun=All", namespace.name);
    api::post(&path, &Set::manifest("probe", spec))
}

/// A new TLS handshake with the server at `address`, by a client that trusts `bundle`.
pub fn handshake(address: &str, bundle: &str) -> std::io::Result<()> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
    let config =
        rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
    let name = ServerName::try_from("127.0.0.1").unwrap();
    let mut client = rustls::ClientConnection::new(Arc::new(config), name).unwrap();
    client.complete_io(&mut TcpStream::connect(address)?).map(drop)
}
