//! Logs go to standard error. Spans go to an OTLP collector when the standard `OTEL_*` variables name
//! one. A mistake in those variables costs the traces and is logged; it never stops the service.

use std::{io::IsTerminal, time::Duration};

use anyhow::bail;
use opentelemetry::{Key, KeyValue, trace::TracerProvider};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{
    Resource,
    resource::{EnvResourceDetector, ResourceDetector},
    runtime::Tokio,
    trace::{SdkTracerProvider, span_processor_with_async_runtime::BatchSpanProcessor},
};
use tracing::Level;
use tracing_subscriber::{EnvFilter, filter::Targets, fmt, prelude::*};

use crate::{Args, LogFormat};

const FLUSH_DEADLINE: Duration = Duration::from_secs(2);

pub(crate) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub(crate) fn install(service: &'static str, args: &Args) -> Self {
        let logs = fmt::layer().with_writer(std::io::stderr);
        let logs = match args.log_format {
            LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).boxed(),
            LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).boxed(),
        };
        let (provider, mistake) = match provider(service, args) {
            Ok(provider) => (provider, None),
            Err(mistake) => (None, Some(mistake)),
        };
        // Only our own spans: the exporter's libraries would otherwise trace each export.
        let spans = provider.as_ref().map(|provider| {
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("sluice"))
                .with_threads(false)
                .with_location(false)
                .with_filter(Targets::new().with_target("sluice", Level::INFO))
        });
        tracing_subscriber::registry()
            .with(logs.with_filter(EnvFilter::new(&args.log_level)))
            .with(spans)
            .init();
        if let Some(mistake) = mistake {
            tracing::error!("traces are off: {mistake:#}");
        }
        Self(provider)
    }

    pub(crate) async fn flush(self) {
        let Some(provider) = self.0 else { return };
        let flush = tokio::task::spawn_blocking(move || provider.shutdown());
        if !matches!(tokio::time::timeout(FLUSH_DEADLINE, flush).await, Ok(Ok(Ok(())))) {
            tracing::warn!("the last spans were not exported");
        }
    }
}

#[derive(Debug, PartialEq)]
enum Transport {
    Grpc,
    Http,
}

/// How the environment asks for spans to be sent, if it does.
fn transport(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Transport>> {
    let otlp = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is = |name, value: &str| variable(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
    let Some(endpoint) = otlp("ENDPOINT") else { return Ok(None) };
    if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return Ok(None);
    }
    if !endpoint.starts_with("http://") {
        bail!("the OTLP endpoint must start with http://; send to a collector in the cluster to add TLS");
    }
    match otlp("PROTOCOL").as_deref() {
        Some("grpc") => Ok(Some(Transport::Grpc)),
        Some("http/protobuf") | None => Ok(Some(Transport::Http)),
        Some(other) => bail!("the OTLP protocol must be grpc or http/protobuf, not {other:?}"),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn provider(service: &'static str, args: &Args) -> anyhow::Result<Option<SdkTracerProvider>> {
    let exporter = match transport(variable)? {
        None => return Ok(None),
        Some(Transport::Grpc) => SpanExporter::builder().with_tonic().build()?,
        Some(Transport::Http) => SpanExporter::builder().with_http().build()?,
    };
    let name = variable("OTEL_SERVICE_NAME")
        .or_else(|| Some(EnvResourceDetector::new().detect().get(&Key::new("service.name"))?.to_string()))
        .unwrap_or_else(|| service.to_owned());
    let resource = Resource::builder()
        .with_service_name(name)
        .with_attributes([
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
            KeyValue::new("k8s.namespace.name", args.namespace.clone()),
            KeyValue::new("k8s.pod.name", args.pod_name.clone()),
        ])
        .build();
    let batches = BatchSpanProcessor::builder(exporter, Tokio).build();
    Ok(Some(SdkTracerProvider::builder().with_resource(resource).with_span_processor(batches).build()))
}

#[cfg(test)]
mod tests {
    use super::{Transport, transport};

    fn chosen(environment: &[(&str, &str)]) -> anyhow::Result<Option<Transport>> {
        transport(|name| environment.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into()))
    }

    #[test]
    fn variables_choose_the_transport() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector:4318");
        let grpc = ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
        let traces_by_http = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf");
        assert_eq!(chosen(&[grpc]).unwrap(), None);
        assert_eq!(chosen(&[endpoint]).unwrap(), Some(Transport::Http));
        assert_eq!(chosen(&[endpoint, grpc]).unwrap(), Some(Transport::Grpc));
        assert_eq!(chosen(&[endpoint, grpc, traces_by_http]).unwrap(), Some(Transport::Http));
        assert_eq!(chosen(&[endpoint, ("OTEL_SDK_DISABLED", "TRUE")]).unwrap(), None);
        assert_eq!(chosen(&[endpoint, ("OTEL_TRACES_EXPORTER", "none")]).unwrap(), None);
        assert!(chosen(&[endpoint, ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")]).is_err());
        assert!(chosen(&[("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318")]).is_err());
    }
}
