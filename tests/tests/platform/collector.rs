//! An OTLP receiver that takes spans by gRPC and by HTTP on one port, with or without TLS.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value},
    trace::v1,
};
use parking_lot::Mutex;
use prost::Message;
use sluice_tests::{NODE_ADDRESS, api::RUNTIME, block_on};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

const GRPC_PATH: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
/// A gRPC message follows a flag and its length.
const GRPC_PREFIX: usize = 5;

#[derive(Clone, Debug)]
pub struct Span {
    pub service: String,
    pub by_grpc: bool,
    pub data: v1::Span,
}

impl Span {
    pub fn attribute(&self, key: &str) -> Option<&str> {
        text(&self.data.attributes, key)
    }

    pub fn is_child_of(&self, parent: &Span) -> bool {
        self.data.trace_id == parent.data.trace_id && self.data.parent_span_id == parent.data.span_id
    }
}

type Spans = Arc<Mutex<Vec<Span>>>;

pub struct Collector {
    pub endpoint: String,
    spans: Spans,
    task: JoinHandle<()>,
}

impl Collector {
    pub fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = block_on(TcpListener::bind((NODE_ADDRESS, 0))).unwrap();
        let endpoint =
            format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let spans = Spans::default();
        let sink = spans.clone();
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, sink) = (tls.clone(), sink.clone());
                connections.spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(stream).await.unwrap(), sink).await,
                        None => serve(stream, sink).await,
                    }
                });
            }
        });
        Self { endpoint, spans, task }
    }

    pub fn named(&self, name: &str) -> Vec<Span> {
        self.spans.lock().iter().filter(|span| span.data.name == name).cloned().collect()
    }

    /// A line of descent through spans of these names, from one about `namespace`.
    pub fn chain(&self, namespace: &str, names: &[&str]) -> Option<Vec<Span>> {
        let roots =
            self.named(names[0]).into_iter().filter(|span| span.attribute("namespace") == Some(namespace));
        let mut chains: Vec<_> = roots.map(|root| vec![root]).collect();
        for name in &names[1..] {
            let children = self.named(name);
            let longer = chains.iter().flat_map(|chain| {
                let own = children.iter().filter(|child| child.is_child_of(&chain[chain.len() - 1]));
                own.map(|child| [chain.clone(), vec![child.clone()]].concat())
            });
            chains = longer.collect();
        }
        chains.pop()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.task.abort();
        if std::thread::panicking() {
            for Span { service, data, .. } in self.spans.lock().iter() {
                eprintln!("{service} {} {:02x?} under {:02x?}", data.name, data.span_id, data.parent_span_id);
            }
        }
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, spans: Spans) {
    let service = service_fn(move |request: Request<Incoming>| {
        let spans = spans.clone();
        async move {
            let by_grpc = request.uri().path() == GRPC_PATH;
            assert!(by_grpc || request.uri().path() == "/v1/traces", "{}", request.uri());
            let skip = if by_grpc { GRPC_PREFIX } else { 0 };
            record(&request.collect().await?.to_bytes()[skip..], by_grpc, &spans);
            let ok = HeaderMap::from_iter([("grpc-status".parse().unwrap(), HeaderValue::from(0))]);
            let trailers = std::future::ready(by_grpc.then_some(Ok::<_, Infallible>(ok)));
            Ok::<_, hyper::Error>(Response::new(
                Full::new(Bytes::from(vec![0; skip])).with_trailers(trailers),
            ))
        }
    });
    // A service that is stopped drops its connection.
    let _ = auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
}

fn record(message: &[u8], by_grpc: bool, spans: &Spans) {
    for batch in ExportTraceServiceRequest::decode(message).unwrap().resource_spans {
        let resource = batch.resource.unwrap_or_default();
        let service = text(&resource.attributes, "service.name").unwrap_or_default();
        let all = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
        spans.lock().extend(all.map(|data| Span { service: service.to_owned(), by_grpc, data }));
    }
}

fn text<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    match attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some(text),
        _ => None,
    }
}
