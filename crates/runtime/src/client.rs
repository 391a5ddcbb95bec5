//! API clients with the bounds that kube leaves off: a deadline for each request, a limit on how many are
//! in flight, and a read timeout. Watches are exempt from the first two, since they stay open.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use http::{HeaderValue, Method, Request, Response, header::USER_AGENT};
use kube::client::ClientBuilder;
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family},
};
use tokio::sync::Semaphore;
use tower::{BoxError, Service, layer::layer_fn};

use crate::{metrics::Metrics, watch};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether 429, 503 and 504 are retried, within the deadline.
    pub retries: bool,
    /// Requests in flight at once. Further ones queue.
    pub concurrency: usize,
    /// How long a request may take, once it has left the queue, until its answer begins.
    pub deadline: Duration,
}

impl Options {
    /// For control loops, which would rather wait than fail.
    pub const PATIENT: Self = Self { retries: true, concurrency: 32, deadline: Duration::from_secs(30) };
    /// For callers that are themselves being waited for.
    pub const PROMPT: Self = Self { retries: false, concurrency: 64, deadline: Duration::from_secs(5) };
}

/// Whether the API server answered with this status code.
pub fn is_status(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Outcome {
    verb: &'static str,
    /// Zero when no answer came.
    code: u16,
}

#[derive(Clone)]
pub(crate) struct Clients {
    config: Arc<kube::Config>,
    requests: Family<Outcome, Counter>,
}

impl Clients {
    pub(crate) fn new(service: &str, mut config: kube::Config, metrics: &Metrics) -> Self {
        config.connect_timeout = Some(Duration::from_secs(5));
        config.write_timeout = Some(Duration::from_secs(30));
        // Longer than a healthy watch can stay silent.
        config.read_timeout = Some(Duration::from_secs(u64::from(watch::RENEW_SECONDS) + 10));
        config.reset_reader_on_write = true;
        // The API server names the field manager after this, and audit logs show it.
        if let Ok(agent) = HeaderValue::try_from(format!("{service}/{}", env!("CARGO_PKG_VERSION"))) {
            config.headers.push((USER_AGENT, agent));
        }
        let help = "Requests to the API server, by verb and status code (0: no answer)";
        Self { config: Arc::new(config), requests: metrics.register("api_requests", help, Family::default()) }
    }

    pub(crate) fn build(&self, options: Options) -> kube::Result<kube::Client> {
        let mut config = kube::Config::clone(&self.config);
        config.default_retry = options.retries;
        let bounds = layer_fn(|inner| Bounded {
            inner,
            slots: Arc::new(Semaphore::new(options.concurrency)),
            deadline: options.deadline,
            requests: self.requests.clone(),
        });
        Ok(ClientBuilder::try_from(config)?.with_layer(&bounds).build())
    }
}

struct Bounded<S> {
    inner: S,
    slots: Arc<Semaphore>,
    deadline: Duration,
    requests: Family<Outcome, Counter>,
}

impl<S, In, Out> Service<Request<In>> for Bounded<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error = BoxError, Future: Send + 'static>,
{
    type Response = Response<Out>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let verb = verb(&request);
        let (slots, deadline, requests) = (self.slots.clone(), self.deadline, self.requests.clone());
        // Nothing is sent until this future is polled.
        let answer = self.inner.call(request);
        Box::pin(async move {
            let _slot = if verb == "watch" { None } else { Some(slots.acquire().await?) };
            let answer = tokio::time::timeout(deadline, answer)
                .await
                .unwrap_or_else(|_| Err(format!("the API server did not answer within {deadline:?}").into()));
            let code = answer.as_ref().map_or(0, |response| response.status().as_u16());
            requests.get_or_create(&Outcome { verb, code }).inc();
            answer
        })
    }
}

fn verb<B>(request: &Request<B>) -> &'static str {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    match *request.method() {
        Method::GET if parameters.any(|parameter| parameter == "watch=true") => "watch",
        Method::GET => "get",
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ => "other",
    }
}

/// Whether an object was refused because its namespace is being deleted. That is no fault, and no
/// reason to try again.
pub fn is_namespace_terminating(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return false };
    status
        .details
        .iter()
        .flat_map(|details| &details.causes)
        .any(|cause| cause.reason == "NamespaceTerminating")
}
