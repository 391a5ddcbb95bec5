//! The ways in which the plugin reaches an API server and logs in.

use std::fs;

use sluice_tests::*;
use tempfile::NamedTempFile;

use crate::issuer::{self, Issuer};
use crate::socks::{self, Socks};

/// A copy of the administrator's kubeconfig, with patches merged into its cluster and its user.
struct Kubeconfig(NamedTempFile);

impl Kubeconfig {
    fn new(plane: &ControlPlane, cluster: Value, user: Value) -> Self {
        let mut config = read(&plane.kubeconfig);
        api::merge(&mut config["clusters"][0]["cluster"], cluster);
        api::merge(&mut config["users"][0]["user"], user);
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, config.to_string()).unwrap();
        Self(file)
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    /// Lists the sets.
    fn status(&self) -> Program {
        let plugin = Program::new("kubectl-sluice").env("NO_PROXY", "").env("no_proxy", "");
        plugin.env("KUBECONFIG", self.path()).args(&["status", "--all-namespaces"])
    }
}

fn read(path: &str) -> Value {
    api::documents(&fs::read_to_string(path).unwrap()).remove(0)
}

#[track_caller]
fn assert_has(output: String, phrase: &str) {
    assert!(output.contains(phrase), "{phrase:?} is not in: {output}");
}

#[test]
fn plugin_works_through_socks5_and_with_an_oidc_login() {
    let (issuer, ca) = (Issuer::start(), NamedTempFile::new().unwrap());
    fs::write(&ca, &issuer.server.certificate).unwrap();
    let ca = ca.path().to_str().unwrap();
    let plane = ControlPlane::api_server(&format!(
        "kube-apiserver --oidc-issuer-url {} --oidc-client-id {} --oidc-ca-file {ca}
            --oidc-signing-algs ES256 --oidc-username-claim email",
        issuer.url(),
        issuer::CLIENT
    ));
    let ns = Namespace::new("login");
    ns.helm(&["install", "crds", "charts/sluice-crds"]).succeeds();
    ns.kubectl(&["create", "clusterrolebinding", "ann", "--clusterrole=sluice-view", "--user", issuer::USER])
        .succeeds();
    eventually("the CRDs are served", || ns.try_apply(Set::manifest("the-set", json!({}))).ok());

    let server = read(&plane.kubeconfig)["clusters"][0]["cluster"]["server"].take();
    let backend = server.as_str().unwrap().trim_start_matches("https://");
    through_socks5(&plane, backend);
    with_oidc(&plane, backend, &issuer, ca);
}

fn behind(proxy_url: Option<String>) -> Value {
    json!({"server": format!("https://{}", socks::NAME), "proxy-url": proxy_url})
}

fn through_socks5(plane: &ControlPlane, backend: &str) {
    let (open, guarded) = (Socks::start(backend, None), Socks::start(backend, Some(["ann", "p@ss"])));
    let via = |url: String| Kubeconfig::new(plane, behind(Some(url)), json!({}));
    let url = format!("socks5://{}", open.address);
    assert_has(via(url.clone()).status().succeeds(), "the-set");
    assert_has(via(url.clone()).status().env("NO_PROXY", socks::NAME).succeeds(), "the-set");
    assert_has(via(url.clone()).status().args(&["--as=nobody"]).fails(), "User \"nobody\" cannot list");
    let unproxied = Kubeconfig::new(plane, behind(None), json!({}));
    assert_has(unproxied.status().env("HTTPS_PROXY", &url).succeeds(), "the-set");
    assert_has(via(format!("socks5h://ann:p%40ss@{}", guarded.address)).status().succeeds(), "the-set");

    for (url, phrase) in [
        (
            format!("socks5://ann:hunter2@{}", guarded.address),
            format!("the SOCKS5 proxy {}", guarded.address),
        ),
        (format!("socks4://ann:hunter2@{}", guarded.address), "proxy-url, or else HTTPS_PROXY".into()),
    ] {
        let error = via(url).status().fails();
        assert!(error.contains(&phrase) && !error.contains("hunter2"), "{error}");
    }
}

fn with_oidc(plane: &ControlPlane, backend: &str, issuer: &Issuer, ca: &str) {
    let user = |id_token: &str, refresh_token: &str| {
        let config = json!({
            "idp-issuer-url": issuer.url(), "idp-certificate-authority": ca, "client-id": issuer::CLIENT,
            "id-token": id_token, "refresh-token": refresh_token,
        });
        let provider = json!({"name": "oidc", "config": config});
        json!({"client-certificate-data": null, "client-key-data": null, "auth-provider": provider})
    };
    let login = |id_token: &str| Kubeconfig::new(plane, json!({}), user(id_token, &issuer.refresh_token()));

    let valid = login(&issuer.id_token(3600));
    until("the API server takes the issuer's tokens", || valid.status().output().stdout.contains("the-set"));
    assert_has(valid.status().args(&["--as=nobody"]).fails(), issuer::USER);
    assert_eq!(issuer.renewals(), 0);

    // The next refresh token is saved, without which the user would be logged out.
    let expired = login(&issuer.id_token(-60));
    for _ in 0..2 {
        let status = expired.status().env("KUBECONFIG", &plane.kubeconfig);
        assert_has(status.args(&["--kubeconfig", expired.path()]).succeeds(), "the-set");
        assert_eq!(issuer.renewals(), 1);
    }
    let saved = read(expired.path())["users"][0]["user"]["auth-provider"]["config"].take();
    assert_eq!(saved["refresh-token"], issuer.refresh_token());

    let proxy = Socks::start(backend, None);
    let cluster = behind(Some(format!("socks5://{}", proxy.address)));
    let tokenless = Kubeconfig::new(plane, cluster, user("", &issuer.refresh_token()));
    assert_has(tokenless.status().succeeds(), "the-set");
    assert_eq!(issuer.renewals(), 2);

    let spent = Kubeconfig::new(plane, json!({}), user(&issuer.id_token(-60), "refresh-0"));
    let error = spent.status().fails();
    assert!(error.contains("log in again") && error.contains("invalid_grant"), "{error}");
    assert_has(login("garbage").status().fails(), "id-token is not a JWT");
}
