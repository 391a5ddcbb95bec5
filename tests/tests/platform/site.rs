//! A private control plane with Sluice's charts installed under unusual names.

use std::{fs, net::TcpStream, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::ServerName;
use sluice_tests::*;

pub struct Site {
    /// Sluice's namespace, which enforces Pod Security `restricted`.
    pub home: Namespace,
    /// `NAME=value` for the services that are started from now on.
    pub environment: Vec<String>,
    plane: ControlPlane,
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

    pub fn install(&self, chart: &str, values: Value) {
        self.installing(chart, values).succeeds();
    }

    /// The command that installs or upgrades `sluice-<chart>` as the release `my-<chart>`.
    pub fn installing(&self, chart: &str, values: Value) -> Program {
        let (release, path) = (format!("my-{chart}"), format!("charts/sluice-{chart}"));
        self.home.helm(&["upgrade", "--install", &release, &path, "--values=-"]).stdin(values)
    }

    pub fn uninstall(&self, chart: &str) {
        self.home.helm(&["uninstall", &format!("my-{chart}")]).succeeds();
    }

    /// The API server's `host:port`.
    pub fn api_address(&self) -> String {
        let kubeconfig = api::documents(&fs::read_to_string(&self.plane.kubeconfig).unwrap()).remove(0);
        let server = kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap();
        server.trim_start_matches("https://").to_owned()
    }

    pub fn start(&self, service: &str, flags: &[&str]) -> Replica {
        self.start_through(&self.api_address(), service, flags)
    }

    /// Starts `sluice-<service>`, which reaches the API server at `address`.
    pub fn start_through(&self, address: &str, service: &str, flags: &[&str]) -> Replica {
        let mut launch = Launch::of(&self.home.name, &format!("sluice-{service}")).through(address);
        launch.environment.clone_from(&self.environment);
        launch.start(flags)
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
    let config = credentials::trusting(bundle);
    let name = ServerName::try_from("127.0.0.1").unwrap();
    let mut client = rustls::ClientConnection::new(Arc::new(config), name).unwrap();
    client.complete_io(&mut TcpStream::connect(address)?).map(drop)
}
