//! A blocking gRPC client of the hub, and tokens for it from the API server.

use std::sync::Arc;

use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use rustls::pki_types::ServerName;
use sluice_api::names::{CA_BUNDLE, CA_BUNDLE_KEY, HUB_AUDIENCE};
use sluice_proto::v1::revision_hub_client::RevisionHubClient;
use sluice_proto::v1::{self, agent_message, hub_message};
use sluice_tests::*;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_rustls::TlsConnector;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status, Streaming};

/// A token of a namespace's service account, bound to `pod` if there is one.
pub fn token_for(namespace: &str, account: &str, audience: &str, pod: Option<&Pod>) -> String {
    credentials::token(namespace, account, &[audience], pod)
}

/// What the kubelet would give the pod's agent.
pub fn token(pod: &Pod) -> String {
    token_for(pod.metadata.namespace.as_ref().unwrap(), "default", HUB_AUDIENCE, Some(pod))
}

pub fn bearing<T>(token: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    request
}

/// Always the same replica's.
pub fn address() -> String {
    let is_serving = |pod: &Pod| pod.is_ready() && !pod.is_terminating();
    format!("{}:8443", eventually("a hub", || Service::Reconciler.pods().into_iter().find(is_serving)).ip())
}

/// A new connection. Its window is small, so that a stream that is not read soon holds the hub up.
pub fn connect() -> Channel {
    let bundle = api::get(&format!("/api/v1/namespaces/{SYSTEM}/configmaps/{CA_BUNDLE}")).unwrap().body;
    let mut tls = credentials::trusting(bundle["data"][CA_BUNDLE_KEY].as_str().unwrap());
    tls.alpn_protocols = vec![b"h2".to_vec()];
    let (tls, address) = (TlsConnector::from(Arc::new(tls)), address());
    let endpoint =
        Endpoint::from_shared(format!("http://{address}")).unwrap().initial_stream_window_size(4096);
    let dial = tower::service_fn(move |_| {
        let (tls, address) = (tls.clone(), address.clone());
        let name = ServerName::try_from(format!("sluice-hub.{SYSTEM}.svc")).unwrap();
        async move { tls.connect(name, TcpStream::connect(address).await?).await.map(TokioIo::new) }
    });
    block_on(endpoint.connect_with_connector(dial)).unwrap()
}

/// A report that makes the hub send the files of the set's assignment.
pub fn wanting(set: &str) -> v1::Report {
    v1::Report { set: set.into(), phase: v1::Phase::Applying.into(), ..v1::Report::default() }
}

#[derive(Debug)]
pub struct Stream {
    outbound: mpsc::UnboundedSender<v1::AgentMessage>,
    inbound: Streaming<v1::HubMessage>,
}

impl Stream {
    /// A stream on which nothing has been said.
    pub fn open(token: &str) -> Result<Self, Status> {
        let (outbound, messages) = mpsc::unbounded_channel();
        let mut client = RevisionHubClient::new(connect());
        let answer = block_on(client.attach(bearing(token, UnboundedReceiverStream::new(messages))))?;
        Ok(Self { outbound, inbound: answer.into_inner() })
    }

    /// The stream of a pod that has said Hello and asked for a set's files.
    pub fn greeting(pod: &Pod, set: &str) -> Self {
        Self::saying(pod, v1::Hello { reports: vec![wanting(set)], ..Default::default() })
    }

    pub fn saying(pod: &Pod, hello: v1::Hello) -> Self {
        let stream = Self::open(&token(pod)).unwrap();
        stream.say(agent_message::Message::Hello(hello));
        stream
    }

    pub fn report(&self, report: v1::Report) {
        self.say(agent_message::Message::Report(report));
    }

    fn say(&self, message: agent_message::Message) {
        self.outbound.send(v1::AgentMessage { message: Some(message) }).unwrap();
    }

    pub fn next(&mut self) -> Result<Option<v1::HubMessage>, Status> {
        block_on(async { tokio::time::timeout(wait::LIMIT, self.inbound.message()).await })
            .expect("an answer")
    }

    /// The set and the one file of the next message.
    #[track_caller]
    pub fn delivery(&mut self) -> (String, String) {
        match self.next().unwrap().and_then(|message| message.message) {
            Some(hub_message::Message::Assignment(v1::Assignment {
                set, payload: Some(payload), ..
            })) => (set, String::from_utf8(payload.contents.concat()).unwrap()),
            other => panic!("{other:?} is not a delivery"),
        }
    }

    /// Why the stream ends. No other message may come first.
    #[track_caller]
    pub fn ending(mut self) -> Status {
        self.next().expect_err("the stream ends with an error")
    }
}
