//! A hub that hands each stream to the test.

use std::net::SocketAddr;
use std::sync::Arc;

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::PrivateKeyDer;
use sluice_proto::v1::revision_hub_server::{RevisionHub, RevisionHubServer};
use sluice_proto::v1::*;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use tower::ServiceExt;

use crate::LIMIT;

pub const NAME: &str = "sluice-hub.test.svc";

/// A self-signed server for [`NAME`], and its certificate.
pub fn identity() -> (TlsAcceptor, String) {
    let rcgen::CertifiedKey { cert, signing_key } =
        rcgen::generate_simple_self_signed([NAME.into()]).unwrap();
    let key = PrivateKeyDer::try_from(signing_key.serialize_der()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let tls = tls.with_no_client_auth().with_single_cert(vec![cert.der().clone()], key).unwrap();
    (Arc::new(tls).into(), cert.pem())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Open,
    /// New streams are refused.
    Closed,
    /// The connections that are open now stay open, and are never read again.
    Swallowing,
}

pub struct Hub {
    pub address: SocketAddr,
    pub ca: String,
    pub mode: watch::Sender<Mode>,
    /// How many connections there have been.
    pub dials: watch::Receiver<usize>,
    streams: mpsc::UnboundedReceiver<Stream>,
}

impl Hub {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (tls, ca)) = (listener.local_addr().unwrap(), identity());
        let ((attached, streams), (dialled, dials)) = (mpsc::unbounded_channel(), watch::channel(0));
        let (mode, modes) = watch::channel(Mode::Open);
        let server = RevisionHubServer::new(Service { attached, mode: modes.clone() });
        tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                dialled.send_modify(|count| *count += 1);
                let (tls, server, mut modes) = (tls.clone(), server.clone(), modes.clone());
                modes.mark_unchanged();
                tokio::spawn(async move {
                    let Ok(stream) = tls.accept(tcp).await else { return };
                    let service = hyper::service::service_fn(move |request| server.clone().oneshot(request));
                    let mut connection = http2::Builder::new(TokioExecutor::new())
                        .serve_connection(TokioIo::new(stream), service);
                    let swallowed = async {
                        while modes.changed().await.is_ok() && *modes.borrow() != Mode::Swallowing {}
                    };
                    tokio::select! {
                        _ = &mut connection => {}
                        () = swallowed => std::future::pending().await,
                    }
                });
            }
        });
        Self { address, ca, mode, dials, streams }
    }

    /// The next stream, after its hello.
    pub async fn accept(&mut self) -> Stream {
        let mut stream = timeout(LIMIT, self.streams.recv()).await.expect("no agent came").unwrap();
        let agent_message::Message::Hello(hello) = stream.next().await else { panic!("no hello") };
        assert!(hello.takes_pieces);
        stream.hello = hello.reports;
        stream
    }
}

pub struct Stream {
    pub authorization: String,
    pub hello: Vec<Report>,
    incoming: Streaming<AgentMessage>,
    outgoing: mpsc::UnboundedSender<Result<HubMessage, Status>>,
}

impl Stream {
    pub fn send(&self, message: hub_message::Message) {
        self.outgoing.send(Ok(HubMessage { message: Some(message) })).unwrap();
    }

    pub fn assign(&self, assignment: &Assignment) {
        self.send(hub_message::Message::Assignment(assignment.clone()));
    }

    pub async fn next(&mut self) -> agent_message::Message {
        let message = timeout(LIMIT, self.incoming.message()).await.expect("the agent said nothing");
        message.unwrap().unwrap().message.unwrap()
    }

    /// The very next message, which must be a report.
    pub async fn report(&mut self) -> Report {
        let agent_message::Message::Report(report) = self.next().await else { panic!("not a report") };
        report
    }

    /// The next report in this phase.
    pub async fn phase(&mut self, phase: Phase) -> Report {
        self.until(|report| report.phase() == phase).await
    }

    pub async fn until(&mut self, wanted: impl Fn(&Report) -> bool) -> Report {
        loop {
            let report = self.report().await;
            if wanted(&report) {
                return report;
            }
        }
    }
}

struct Service {
    attached: mpsc::UnboundedSender<Stream>,
    mode: watch::Receiver<Mode>,
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl RevisionHub for Service {
    type AttachStream = UnboundedReceiverStream<Result<HubMessage, Status>>;

    async fn attach(&self, request: Request<Streaming<AgentMessage>>) -> Reply<Self::AttachStream> {
        if *self.mode.borrow() == Mode::Closed {
            return Err(Status::unauthenticated("closed"));
        }
        let authorization = request.metadata().get("authorization").unwrap().to_str().unwrap().to_owned();
        let (outgoing, messages) = mpsc::unbounded_channel();
        let stream = Stream { authorization, hello: Vec::new(), incoming: request.into_inner(), outgoing };
        self.attached.send(stream).map_err(|_| Status::unavailable("the test is over"))?;
        Ok(Response::new(messages.into()))
    }

    async fn lookup(&self, _: Request<LookupRequest>) -> Reply<LookupResponse> {
        Err(Status::permission_denied("not for agents"))
    }

    async fn copy(&self, _: Request<sluice_proto::v1::CopyRequest>) -> Reply<sluice_proto::v1::CopyResponse> {
        Err(Status::permission_denied("not for agents"))
    }

    async fn adopts(
        &self,
        _: Request<sluice_proto::v1::AdoptsRequest>,
    ) -> Reply<sluice_proto::v1::AdoptsResponse> {
        Err(Status::permission_denied("not for agents"))
    }

    async fn read_sources(
        &self,
        _: Request<sluice_proto::v1::ReadSourcesRequest>,
    ) -> Reply<sluice_proto::v1::ReadSourcesResponse> {
        Err(Status::permission_denied("not for agents"))
    }

    async fn probe(&self, _: Request<ProbeRequest>) -> Reply<ProbeResponse> {
        Err(Status::permission_denied("not for agents"))
    }

    async fn mark_draining(&self, _: Request<MarkDrainingRequest>) -> Reply<MarkDrainingResponse> {
        Err(Status::permission_denied("not for agents"))
    }
}
