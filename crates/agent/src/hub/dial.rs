//! Opens a stream. The kubelet replaces the token and the CA bundle while the pod runs, and the bundle may be
//! missing at first, so both are read at each dial.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use sluice_proto::layout::{CA_FILE, HUB_DIR, TOKEN_FILE};
use sluice_proto::pieces::MESSAGE_BYTES;
use sluice_proto::v1::revision_hub_client::RevisionHubClient;
use sluice_proto::v1::{AgentMessage, HubMessage};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;
use tonic::metadata::AsciiMetadataValue;

use crate::Config;

/// Long enough for the resolver to pass over a name server that is down.
const LOOKUP: Duration = Duration::from_secs(20);
/// A Service's address that leads to a dead replica swallows packets, and the next dial may fare better.
const CONNECT: Duration = Duration::from_secs(3);
/// A hub may have thousands of handshakes and token reviews before ours.
const ANSWER: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    #[error("the token is not text")]
    Token,
    #[error("the CA bundle has no certificate")]
    Bundle,
    #[error("the hub's address {0:?} is not HOST:PORT")]
    Address(String),
    #[error("cannot look up the hub's name")]
    Lookup(#[source] io::Error),
    #[error("cannot connect")]
    Connect(#[source] io::Error),
    #[error("the TLS handshake failed")]
    Handshake(#[source] io::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error("the hub did not take the stream: {:?}: {}", .0.code(), .0.message())]
    Refused(#[from] tonic::Status),
    #[error("the hub did not answer")]
    Silent,
}

pub struct Connection {
    sender: http2::SendRequest<tonic::body::Body>,
    origin: http::Uri,
    bearer: AsciiMetadataValue,
}

pub async fn connect(config: &Config) -> Result<Connection, Error> {
    let read = |name| {
        let path = config.root.join(HUB_DIR).join(name);
        std::fs::read(&path).map_err(|cause| Error::Read(path, cause))
    };
    let mut bearer = AsciiMetadataValue::try_from([b"Bearer ", read(TOKEN_FILE)?.trim_ascii()].concat())
        .map_err(|_| Error::Token)?;
    bearer.set_sensitive(true);
    let tls = trusting(&read(CA_FILE)?)?;

    let hub = &config.layout.hub;
    let malformed = || Error::Address(hub.clone());
    let origin = format!("https://{hub}").parse::<http::Uri>().map_err(|_| malformed())?;
    let host = origin.host().ok_or_else(malformed)?.trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned()).map_err(|_| malformed())?;

    let addresses: Vec<_> = match config.hub_address {
        Some(address) => vec![address],
        None => within(LOOKUP, tokio::net::lookup_host(hub)).await.map_err(Error::Lookup)?.collect(),
    };
    let tcp = within(CONNECT, TcpStream::connect(&addresses[..])).await.map_err(Error::Connect)?;
    tcp.set_nodelay(true).map_err(Error::Connect)?;
    let stream = within(ANSWER, tls.connect(name, tcp)).await.map_err(Error::Handshake)?;

    let mut http = http2::Builder::new(TokioExecutor::new());
    let keepalive = config.patience.keepalive;
    http.timer(TokioTimer::new()).keep_alive_interval(keepalive).keep_alive_timeout(keepalive);
    let handshake = timeout(ANSWER, http.handshake(TokioIo::new(stream)));
    let (sender, connection) = handshake.await.map_err(|_| Error::Silent)??;
    // It ends once the sender and the stream are dropped.
    tokio::spawn(connection);
    Ok(Connection { sender, origin, bearer })
}

impl Connection {
    pub async fn attach(
        self,
        outgoing: mpsc::Receiver<AgentMessage>,
    ) -> Result<Streaming<HubMessage>, Error> {
        let Self { mut sender, origin, bearer } = self;
        let service = tower::service_fn(move |request| sender.send_request(request));
        let mut client =
            RevisionHubClient::with_origin(service, origin).max_decoding_message_size(MESSAGE_BYTES);
        let mut request = tonic::Request::new(ReceiverStream::new(outgoing));
        request.metadata_mut().insert("authorization", bearer);
        Ok(timeout(ANSWER, client.attach(request)).await.map_err(|_| Error::Silent)??.into_inner())
    }
}

fn trusting(bundle: &[u8]) -> Result<TlsConnector, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).flatten());
    if roots.is_empty() {
        return Err(Error::Bundle);
    }
    let mut tls =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec()];
    tls.resumption = rustls::client::Resumption::disabled();
    Ok(TlsConnector::from(Arc::new(tls)))
}

async fn within<T>(limit: Duration, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, step).await?
}
