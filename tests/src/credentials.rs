//! What a client of Sluice's services shows, and whom it trusts.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::json;

use crate::{PodExt, api};

/// A token of a service account, bound to `pod` if there is one. With no audience it is for the API server.
#[track_caller]
pub fn token(namespace: &str, account: &str, audiences: &[&str], pod: Option<&Pod>) -> String {
    let bound =
        pod.map(|pod| json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()}));
    let spec = json!({"audiences": audiences, "boundObjectRef": bound, "expirationSeconds": 86_400});
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
    api::decode(api::post(&path, &json!({"spec": spec})).unwrap().body["status"]["token"].take())
}

/// TLS that trusts the CAs of a PEM bundle.
pub fn trusting(bundle: &str) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth()
}
