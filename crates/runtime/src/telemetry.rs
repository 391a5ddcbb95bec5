//! Logs go to standard error. Spans go to an OTLP collector when the standard `OTEL_*` variables name
//! one. A mistake in those variables costs the traces and is logged; it never stops the service.

use std::{io::IsTerminal, time::Duration};

use opentelemetry::{Key, KeyValue, trace::TracerProvider};
use opentelemetry_sdk::{
    Resource,
    resource::{EnvResourceDetector, ResourceDetector},
    runtime::Tokio,
    trace::{SdkTracerProvider, span_processor_with_async_runtime::BatchSpanProcessor},
};
use tracing::Level;
use tracing_subscriber::{EnvFilter, filter::Targets, fmt, prelude::*};

use crate::{Args, LogFormat, otlp::Collector};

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

fn provider(service: &'static str, args: &Args) -> anyhow::Result<Option<SdkTracerProvider>> {
    let Some(collector) = Collector::named_by(variable)? else { return Ok(None) };
    let exporter = collector.exporter()?;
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

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
