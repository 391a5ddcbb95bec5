//! Certificates, seen from the API server's side: real webhooks stand behind an external URL.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};
use rustix::process::Signal;
use sluice_tests::*;

use crate::{
    proxy::Proxy,
    site::{Site, admit_set, handshake, published_bundle, registered_bundle},
};

fn site_behind(proxy: &Proxy, certificates: Value) -> Site {
    let syncer = json!({"webhookUrl": format!("https://{}", proxy.address), "certificates": certificates});
    Site::with(&[("webhook", json!({})), ("syncer", syncer)])
}

/// Waits until the webhook itself refuses something, which shows that the API server reaches it.
fn wait_consulted(site: &Site) {
    let broken = json!({"validation": [{"file": "config", "format": "json"}]});
    until("the webhook is consulted", || {
        admit_set(&site.home, broken.clone())
            .is_err_and(|refusal| refusal.message.contains("denied the request"))
    });
}

fn ca(name: &str, last_year: i32) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = date_time_ymd(last_year, 1, 1);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn put_secret(site: &Site, name: &str, certificate: &str, key: &KeyPair, roots: &str) {
    site.home.apply(json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": {"name": name},
        "stringData": {"tls.crt": certificate, "tls.key": key.serialize_pem(), "ca.crt": roots},
    }));
}

#[test]
fn rotation_or_loss_of_the_ca_fails_no_admission_with_two_replicas() {
    let proxy = Proxy::start();
    let site = site_behind(&proxy, json!({"rotationWaitSeconds": 4}));
    let syncers = [site.start("syncer", &[]), site.start("syncer", &[])];
    let webhooks = [site.start_webhook(), site.start_webhook()];
    for (webhook, address) in &webhooks {
        webhook.wait_ready();
        proxy.add_backend(address);
    }
    wait_consulted(&site);

    let rotate = || {
        let request = json!({"metadata": {"annotations": {"sluice.dev/rotate": "staged"}}});
        api::patch(&site.secret_path("sluice-ca"), &request).unwrap();
        syncers.iter().find(|syncer| syncer.leads()).unwrap().daemon.signal(Signal::TERM);
    };
    let lose = || drop(api::delete(&site.secret_path("sluice-ca")).unwrap());
    for fault in [&rotate as &dyn Fn(), &lose] {
        let old = registered_bundle(MUTATING).unwrap();
        fault();
        until("the old CA is dropped", || {
            admit_set(&site.home, json!({})).unwrap();
            // The API server keeps its connections, so new ones are tried here.
            let bundles = [MUTATING, VALIDATING].map(|path| registered_bundle(path).unwrap());
            for ((_, address), bundle) in webhooks.iter().zip(&bundles) {
                handshake(address, bundle).unwrap();
            }
            bundles.iter().all(|bundle| !bundle.contains(&old))
        });
        assert!(handshake(&webhooks[0].1, &old).is_err(), "the certificate did not change");
        wait_consulted(&site);
    }
}

#[test]
fn expired_ca_is_replaced_and_serving_certificates_are_renewed() {
    let proxy = Proxy::start();
    let site = site_behind(&proxy, json!({"servingValiditySeconds": 15}));
    let expired = ca("expired", 2001);
    put_secret(&site, "sluice-ca", &expired.pem(), expired.key(), &expired.pem());
    let (webhook, address) = site.start_webhook();
    proxy.add_backend(&address);
    let unready = eventually("the webhook has started", || webhook.get("/readyz"));
    assert!(unready.status == 503 && unready.body.contains("Secret sluice-webhook-tls"), "{unready:?}");

    let _syncer = site.start("syncer", &[]);
    wait_consulted(&site);
    let bundle = registered_bundle(MUTATING).unwrap();
    assert!(!bundle.contains(&expired.pem()));
    let first = site.secret("sluice-webhook-tls", "tls.crt");
    until("the certificate is renewed", || site.secret("sluice-webhook-tls", "tls.crt") != first);
    handshake(&address, &bundle).unwrap();
}

#[test]
fn secrets_in_cert_managers_format_are_followed_and_left_alone() {
    let proxy = Proxy::start();
    let site = site_behind(&proxy, json!({"source": "external"}));
    let syncer = site.start("syncer", &[]);
    let (webhook, address) = site.start_webhook();
    proxy.add_backend(&address);
    until("the syncer says what is missing", || {
        syncer.daemon.output().contains("sluice-webhook-tls is missing")
    });
    assert_eq!(webhook.metric("sluice_ready "), 0.0);

    for name in ["first", "second"] {
        let issuer = ca(name, 2100);
        for secret in ["sluice-webhook-tls", "sluice-hub-tls"] {
            let key = KeyPair::generate().unwrap();
            let leaf =
                CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &issuer).unwrap();
            put_secret(&site, secret, &leaf.pem(), &key, &issuer.pem());
            if site.secret("sluice-hub-tls", "ca.crt").is_none() {
                wait_consulted(&site);
                assert_eq!(published_bundle(&site.home), None, "agents need the hub's CA");
            }
        }
        let bundle = Some(issuer.pem());
        until("the issuer's CA is published and served", || {
            registered_bundle(VALIDATING) == bundle
                && published_bundle(&site.home) == bundle
                && handshake(&address, &issuer.pem()).is_ok()
        });
        wait_consulted(&site);
    }
    until("the webhook says that it is ready", || webhook.metric("sluice_ready ") == 1.0);
    assert_eq!(site.secret("sluice-ca", "tls.crt"), None);
    assert_eq!(syncer.metric("sluice_syncer_writes_total{kind=\"Secret\"}"), 0.0);
}
