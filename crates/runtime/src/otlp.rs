//! The collector that the standard `OTEL_*` variables name. The exporter reads most of them itself; this
//! module decides whether there is a collector at all, and supplies TLS when its endpoint asks for it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::legacy::connect::HttpConnector;
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{SpanExporter, WithHttpConfig, WithTonicConfig};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};
use tonic::transport::Endpoint;

#[derive(Debug)]
pub(crate) struct Collector {
    endpoint: String,
    protocol: Protocol,
    timeout: Duration,
    ca_file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Grpc,
    Http,
}

impl Collector {
    pub(crate) fn named_by(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Self>> {
        let otlp = |name: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is = |name, value: &str| variable(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
        let Some(endpoint) = otlp("ENDPOINT") else { return Ok(None) };
        if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
            return Ok(None);
        }
        if !endpoint.starts_with("http://") && !endpoint.starts_with("https://") {
            bail!("OTEL_EXPORTER_OTLP_ENDPOINT must start with http:// or https://");
        }
        let protocol = match otlp("PROTOCOL").as_deref() {
            Some("grpc") => Protocol::Grpc,
            Some("http/protobuf") | None => Protocol::Http,
            Some(other) => bail!("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf, not {other:?}"),
        };
        let timeout =
            Duration::from_millis(otlp("TIMEOUT").and_then(|text| text.parse().ok()).unwrap_or(10_000));
        Ok(Some(Self { endpoint, protocol, timeout, ca_file: otlp("CERTIFICATE") }))
    }

    pub(crate) fn exporter(&self) -> anyhow::Result<SpanExporter> {
        let builder = SpanExporter::builder();
        Ok(match (self.protocol, self.endpoint.starts_with("https://")) {
            (Protocol::Grpc, false) => builder.with_tonic().build()?,
            (Protocol::Http, false) => builder.with_http().build()?,
            (Protocol::Grpc, true) => {
                let endpoint = Endpoint::from_shared(self.endpoint.clone())?.timeout(self.timeout);
                builder
                    .with_tonic()
                    .with_channel(endpoint.connect_with_connector_lazy(self.tls(b"h2")?))
                    .build()?
            }
            (Protocol::Http, true) => {
                let client = HyperClient::new(self.tls(b"http/1.1")?, self.timeout, None);
                builder.with_http().with_http_client(client).build()?
            }
        })
    }

    fn tls(&self, protocol: &[u8]) -> anyhow::Result<HttpsConnector<HttpConnector>> {
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?;
        let builder = match &self.ca_file {
            Some(path) => {
                let mut roots = RootCertStore::empty();
                let file =
                    CertificateDer::pem_file_iter(path).with_context(|| format!("cannot read {path}"))?;
                roots.add_parsable_certificates(file.flatten());
                anyhow::ensure!(!roots.is_empty(), "{path} holds no PEM certificate");
                builder.with_root_certificates(roots)
            }
            None => {
                builder.with_native_roots().context("no CA to trust: set OTEL_EXPORTER_OTLP_CERTIFICATE")?
            }
        };
        let mut config = builder.with_no_client_auth();
        config.alpn_protocols = vec![protocol.to_vec()];
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_connect_timeout(Some(self.timeout));
        Ok((tcp, config).into())
    }
}

#[cfg(test)]
mod tests {
    use super::{Collector, Protocol};

    fn chosen(environment: &[(&str, &str)]) -> anyhow::Result<Option<Protocol>> {
        let variable =
            |name: &str| environment.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        Ok(Collector::named_by(variable)?.map(|collector| collector.protocol))
    }

    #[test]
    fn variables_choose_the_protocol() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector:4318");
        let grpc = ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
        let traces_by_http = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf");
        assert_eq!(chosen(&[grpc]).unwrap(), None);
        assert_eq!(chosen(&[endpoint]).unwrap(), Some(Protocol::Http));
        assert_eq!(chosen(&[endpoint, grpc]).unwrap(), Some(Protocol::Grpc));
        assert_eq!(chosen(&[endpoint, grpc, traces_by_http]).unwrap(), Some(Protocol::Http));
        assert_eq!(chosen(&[endpoint, ("OTEL_SDK_DISABLED", "TRUE")]).unwrap(), None);
        assert_eq!(chosen(&[endpoint, ("OTEL_TRACES_EXPORTER", "none")]).unwrap(), None);
        assert!(chosen(&[endpoint, ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")]).is_err());
        assert!(chosen(&[("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318")]).is_err());
    }
}
