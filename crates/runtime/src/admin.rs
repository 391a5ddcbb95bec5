//! The plain HTTP server for the kubelet's probes and for Prometheus. It keeps answering during shutdown,
//! and takes one request per connection so that a slow client holds a slot for seconds at most.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::timeout;

use crate::{Runtime, server::Listener};

pub(crate) const MAX_CONNECTIONS: usize = 256;
const CONNECTION_LIFE: Duration = Duration::from_secs(10);
const TEXT: &str = "text/plain; charset=utf-8";
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn serve(listener: Listener, runtime: Runtime) {
    let ready = runtime.metrics.register("ready", "Whether /readyz answers 200", Gauge::default());
    loop {
        let (stream, slot) = listener.accept().await;
        let (runtime, ready) = (runtime.clone(), ready.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &runtime, &ready)))
        });
        tokio::spawn(async move {
            let connection =
                http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            if let Ok(Err(error)) = timeout(CONNECTION_LIFE, connection).await {
                tracing::debug!(%error, "an admin connection failed");
            }
            drop(slot);
        });
    }
}

fn answer(path: &str, runtime: &Runtime, ready: &Gauge) -> Response<Full<Bytes>> {
    let unready = why_unready(runtime);
    ready.set(unready.is_none().into());
    match path {
        "/healthz" => page(StatusCode::OK, TEXT, "ok\n"),
        "/readyz" => match unready {
            None => page(StatusCode::OK, TEXT, "ready\n"),
            Some(why) => page(StatusCode::SERVICE_UNAVAILABLE, TEXT, why + "\n"),
        },
        "/metrics" => match runtime.metrics.encode() {
            Ok(metrics) => page(StatusCode::OK, OPENMETRICS, metrics),
            Err(_) => page(StatusCode::INTERNAL_SERVER_ERROR, TEXT, "a metric could not be encoded\n"),
        },
        _ => page(StatusCode::NOT_FOUND, TEXT, "try /healthz, /readyz or /metrics\n"),
    }
}

fn why_unready(runtime: &Runtime) -> Option<String> {
    match runtime.ready.waiting_for().as_slice() {
        _ if runtime.shutdown.is_signalled() => Some("shutting down".into()),
        [] => None,
        names => Some(format!("waiting for {}", names.join(", "))),
    }
}

fn page(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
