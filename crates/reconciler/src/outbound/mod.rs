//! Requests to servers other than Kubernetes: Prometheus, and the receivers of notifications.

mod access;

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use rustls::{ClientConfig, ConfigBuilder, WantsVerifier};

pub use self::access::{Access, one_line};

pub fn tls() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
}

/// Each request has a connection of its own, as the CAs that it trusts are its own. No redirect is followed.
pub async fn send(
    mut request: Request<Full<Bytes>>,
    tls: ClientConfig,
    access: &Access,
) -> Result<Response<Incoming>, legacy::Error> {
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
    request.headers_mut().extend(access.headers.clone());
    legacy::Client::builder(TokioExecutor::new()).build(connector).request(request).await
}
