//! The `RevisionHub` gRPC service, with health and reflection.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use sluice_api::ConfigMapSet;
use sluice_api::pod_status::PodReport;
use sluice_api::words;
use sluice_index::Index;
use sluice_index::contents::Contents;
use sluice_proto::v1::revision_hub_server::{RevisionHub, RevisionHubServer};
use sluice_proto::v1::{self, busy_answer, probe_response::Answer};
use sluice_rollout::pod::Pod;
use sluice_rollout::{Clock, guard};
use sluice_runtime::shutdown::Shutdown;
use sluice_runtime::{Runtime, trace};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::auth::Authenticator;
use crate::metrics::Metrics;
use crate::outbound::{self, Outbound};
use crate::session::Session;
use crate::{assignment, credentials, lookup, reports};

/// What a caller may send in one message. Reports are small.
const MAX_MESSAGE_BYTES: usize = 64 << 10;
const PROBE_TIME: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Hub(Arc<Shared>);

pub(crate) struct Shared {
    /// This replica's pod.
    pub name: String,
    pub client: Client,
    pub index: Arc<Index>,
    pub contents: Contents,
    pub credentials: credentials::Cache,
    pub adoption: sluice_adoption::Settings,
    pub metrics: Metrics,
    writers: Semaphore,
    auth: Authenticator,
    pub shutdown: Shutdown,
    /// One for each pod, by UID.
    pub sessions: Mutex<HashMap<String, Arc<Session>>>,
}

impl Hub {
    pub fn new(
        runtime: &Runtime,
        index: Arc<Index>,
        contents: Contents,
        adoption: sluice_adoption::Settings,
    ) -> kube::Result<Self> {
        use sluice_runtime::client::Options;
        Ok(Self(Arc::new(Shared {
            name: runtime.pod_name.clone(),
            client: runtime.client(Options::PATIENT)?,
            index,
            contents,
            credentials: credentials::Cache::new(credentials::KEEP),
            adoption,
            metrics: Metrics::new(&runtime.metrics),
            writers: Semaphore::new(Options::PATIENT.concurrency),
            auth: Authenticator::new(runtime.client(Options::PROMPT)?, &runtime.namespace),
            shutdown: runtime.shutdown.clone(),
            sessions: Mutex::default(),
        })))
    }

    pub async fn routes(self) -> Result<Routes, tonic_reflection::server::Error> {
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_serving::<RevisionHubServer<Self>>().await;
        let reflection = || {
            (tonic_reflection::server::Builder::configure())
                .register_encoded_file_descriptor_set(sluice_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = Routes::new(RevisionHubServer::new(self).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(health_service.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(reflection().build_v1()?.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(reflection().build_v1alpha()?.max_decoding_message_size(MAX_MESSAGE_BYTES));
        Ok(routes.prepare())
    }

    pub async fn release_old_claims(self) {
        self.0.release_old_claims().await;
    }
}

impl Shared {
    pub fn status_object<'a>(
        &'a self,
        namespace: &'a str,
        pod: &'a Pod,
        set: &'a str,
    ) -> reports::Object<'a> {
        reports::Object {
            client: &self.client,
            index: &self.index,
            writers: &self.writers,
            namespace,
            pod,
            set,
        }
    }

    fn guarded(
        &self,
        namespace: &str,
        pod_uid: &str,
        set: &str,
    ) -> tonic::Result<(Arc<Pod>, Arc<ConfigMapSet>)> {
        let pod = self.index.pod_by_uid(namespace, pod_uid).filter(|pod| pod.membership(set).is_some());
        pod.zip(self.index.set(namespace, set)).ok_or_else(|| Status::not_found("no such pod in that set"))
    }

    async fn busy(&self, pod: &Pod, set: &ConfigMapSet, holder: Option<&str>) -> Answer {
        let Some(probe) = assignment::busy_probe(&set.spec, pod) else { return Answer::Jobs(0) };
        let Some(session) = self.sessions.lock().get(&pod.uid).cloned() else {
            let address =
                holder.filter(|holder| *holder != self.name).and_then(|hub| self.index.replica_address(hub));
            return address
                .map_or_else(|| Answer::Error("its agent is not connected".into()), Answer::Redirect);
        };
        let answer = timeout(PROBE_TIME, session.ask(probe, set.spec.has_secrets())).await;
        match answer.ok().flatten().and_then(|answer| answer.answer) {
            Some(busy_answer::Answer::Jobs(jobs)) => Answer::Jobs(jobs),
            Some(busy_answer::Answer::Error(error)) => Answer::Error(words::excerpt(&error, 300)),
            None => Answer::Error("its agent did not answer".into()),
        }
    }
}

fn draining_since(report: &PodReport, set: &ConfigMapSet) -> Option<Timestamp> {
    guard::marked_since(report, set.spec.deletion_guard.as_ref()?, &Clock::at(Timestamp::now()))
}

/// Makes `span` a child of the caller's.
fn traced<T>(span: tracing::Span, request: &Request<T>) -> tracing::Span {
    if let Some(parent) = request.metadata().get(trace::TRACEPARENT).and_then(|value| value.to_str().ok()) {
        trace::set_parent(&span, parent);
    }
    span
}

#[tonic::async_trait]
impl RevisionHub for Hub {
    type AttachStream = outbound::Messages;

    async fn attach(
        &self,
        request: Request<Streaming<v1::AgentMessage>>,
    ) -> tonic::Result<Response<Self::AttachStream>> {
        let (metadata, _, inbound) = request.into_parts();
        let agent = self.0.auth.agent(&metadata, &self.0.metrics).await?;
        let (outbound, messages) = Outbound::open();
        tokio::spawn(self.0.clone().serve(agent, inbound.into(), outbound));
        Ok(Response::new(messages))
    }

    async fn lookup(
        &self,
        request: Request<v1::LookupRequest>,
    ) -> tonic::Result<Response<v1::LookupResponse>> {
        self.0.auth.webhook(request.metadata(), &self.0.metrics).await?;
        let v1::LookupRequest { namespace, set, .. } = request.get_ref();
        let span = traced(tracing::info_span!("hub.lookup", namespace, set), &request);
        let result = lookup::start(&self.0, request.get_ref()).instrument(span).await;
        self.0.metrics.lookup(&result);
        result.map(Response::new)
    }

    async fn copy(&self, request: Request<v1::CopyRequest>) -> tonic::Result<Response<v1::CopyResponse>> {
        self.0.auth.webhook(request.metadata(), &self.0.metrics).await?;
        crate::copies::make(&self.0, request.get_ref()).await.map(Response::new)
    }

    async fn adopts(
        &self,
        request: Request<v1::AdoptsRequest>,
    ) -> tonic::Result<Response<v1::AdoptsResponse>> {
        self.0.auth.webhook(request.metadata(), &self.0.metrics).await?;
        crate::adoption::adopts(&self.0, request.get_ref()).await.map(Response::new)
    }

    async fn read_sources(
        &self,
        request: Request<v1::ReadSourcesRequest>,
    ) -> tonic::Result<Response<v1::ReadSourcesResponse>> {
        self.0.auth.webhook(request.metadata(), &self.0.metrics).await?;
        crate::release::read_sources(&self.0, request.get_ref()).await.map(Response::new)
    }

    async fn probe(&self, request: Request<v1::ProbeRequest>) -> tonic::Result<Response<v1::ProbeResponse>> {
        self.0.auth.webhook(request.metadata(), &self.0.metrics).await?;
        let v1::ProbeRequest { namespace, pod_uid, set: name } = request.get_ref();
        let (pod, set) = self.0.guarded(namespace, pod_uid, name)?;
        let report =
            self.0.index.pod_status(namespace, pod_uid, name).and_then(|object| object.status.clone());
        let report = report.unwrap_or_default();
        let span = traced(tracing::info_span!("hub.probe", namespace, pod = pod.name), &request);
        Ok(Response::new(v1::ProbeResponse {
            answer: Some(self.0.busy(&pod, &set, report.hub.as_deref()).instrument(span).await),
            draining_since_ms: draining_since(&report, &set).map_or(0, Timestamp::as_millisecond),
        }))
    }

    async fn mark_draining(
        &self,
        request: Request<v1::MarkDrainingRequest>,
    ) -> tonic::Result<Response<v1::MarkDrainingResponse>> {
        self.0.auth.webhook(request.metadata(), &self.0.metrics).await?;
        let v1::MarkDrainingRequest { namespace, pod_uid, set: name } = request.get_ref();
        let (pod, set) = self.0.guarded(namespace, pod_uid, name)?;
        let object = self.0.status_object(namespace, &pod, name);
        let marked = object.update_at_once(|report| PodReport {
            draining_since: draining_since(report, &set).or(Some(Timestamp::now())),
            deletion_refused: true,
            ..report.clone()
        });
        marked.await.map_err(|error| Status::unavailable(format!("the mark was not stored: {error}")))?;
        Ok(Response::new(v1::MarkDrainingResponse {}))
    }
}
