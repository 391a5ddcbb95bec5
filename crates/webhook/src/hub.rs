//! The webhook's client of the hub. It dials lazily, trusts the CA bundle that the syncer publishes, and
//! shows a service account token. Every call has a deadline, and callers go on without an answer.

use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use http::uri::Authority;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use parking_lot::{Mutex, RwLock};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use sluice_api::names;
use sluice_proto::v1::probe_response::Answer;
use sluice_proto::v1::revision_hub_client::RevisionHubClient;
use sluice_proto::v1::{
    AdoptsRequest, AdoptsResponse, CopyRequest, CopyResponse, LookupRequest, LookupResponse,
    MarkDrainingRequest, ProbeRequest, ProbeResponse, ReadSourcesRequest, ReadSourcesResponse,
};
use sluice_runtime::{trace, watch};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{ConnectError, Request, Response, Status};

/// The kubelet renews a token minutes before it expires.
const TOKEN_REREAD: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How soon a connection to a replica that has frozen or vanished is given up.
const KEEPALIVE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("the hub's address {0:?} is not HOST:PORT")]
pub struct InvalidAddress(String);

#[derive(Clone)]
struct Dialer {
    endpoint: Endpoint,
    name: ServerName<'static>,
    port: u16,
    tls: Arc<RwLock<Option<TlsConnector>>>,
}

impl Dialer {
    /// A channel to `host`, which must show the hub's name whatever its own is.
    fn client(&self, host: String) -> RevisionHubClient<Channel> {
        let dialer = self.clone();
        let connector = tower::service_fn(move |_| {
            let (tls, name, address) =
                (dialer.tls.read().clone(), dialer.name.clone(), (host.clone(), dialer.port));
            let dial = async move {
                let tls = tls.ok_or_else(|| io::Error::other("there is no CA bundle yet"))?;
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                tls.connect(name, stream).await.map(TokioIo::new)
            };
            // The endpoint's own timeout would not come back as a `ConnectError`.
            async move { tokio::time::timeout(CONNECT_TIMEOUT, dial).await? }
        });
        RevisionHubClient::new(self.endpoint.connect_with_connector_lazy(connector))
    }
}

pub struct Hub {
    dialer: Dialer,
    client: RevisionHubClient<Channel>,
    token_file: PathBuf,
    token: Mutex<Option<(Instant, AsciiMetadataValue)>>,
}

impl Hub {
    pub fn new(address: &str, token_file: PathBuf) -> Result<Self, InvalidAddress> {
        let dialer = || {
            let authority: Authority = address.parse().ok()?;
            // The connector adds TLS, so that the trusted CAs can change.
            let endpoint = Endpoint::from_shared(format!("http://{authority}"))
                .ok()?
                .http2_keep_alive_interval(KEEPALIVE)
                .keep_alive_timeout(KEEPALIVE)
                .keep_alive_while_idle(true);
            let name = ServerName::try_from(authority.host().trim_matches(['[', ']']).to_owned()).ok()?;
            Some(Dialer { endpoint, name, port: authority.port_u16()?, tls: Arc::default() })
        };
        let dialer = dialer().ok_or_else(|| InvalidAddress(address.to_owned()))?;
        let client = dialer.client(dialer.name.to_str().into_owned());
        Ok(Self { dialer, client, token_file, token: Mutex::default() })
    }

    /// Trusts the bundle in `namespace` for as long as the future runs. A bundle that goes missing stays
    /// trusted.
    pub fn follow_bundle(&self, client: kube::Client, namespace: &str) -> impl Future<Output = ()> + use<> {
        let tls = self.dialer.tls.clone();
        let mut bundles = watch::object(Api::<ConfigMap>::namespaced(client, namespace), names::CA_BUNDLE);
        async move {
            while let Some(bundle) = bundles.next().await {
                let pem = bundle.and_then(|bundle| bundle.data?.remove(names::CA_BUNDLE_KEY));
                match pem.as_deref().and_then(connector) {
                    Some(connector) => *tls.write() = Some(connector),
                    None => {
                        tracing::warn!(name = names::CA_BUNDLE, "no CA bundle; is sluice-syncer running?")
                    }
                }
            }
        }
    }

    pub(crate) async fn lookup(
        &self,
        lookup: LookupRequest,
        limit: Duration,
    ) -> Result<LookupResponse, Status> {
        within(limit, self.send(lookup, |mut hub, request| async move { hub.lookup(request).await })).await
    }

    pub(crate) async fn copy(&self, copy: CopyRequest, limit: Duration) -> Result<CopyResponse, Status> {
        within(limit, self.send(copy, |mut hub, request| async move { hub.copy(request).await })).await
    }

    pub(crate) async fn adopts(
        &self,
        adopts: AdoptsRequest,
        limit: Duration,
    ) -> Result<AdoptsResponse, Status> {
        within(limit, self.send(adopts, |mut hub, request| async move { hub.adopts(request).await })).await
    }

    pub(crate) async fn read_sources(
        &self,
        read: ReadSourcesRequest,
        limit: Duration,
    ) -> Result<ReadSourcesResponse, Status> {
        within(limit, self.send(read, |mut hub, request| async move { hub.read_sources(request).await }))
            .await
    }

    /// Asks the replica that holds the pod's stream.
    pub(crate) async fn probe(&self, probe: ProbeRequest, limit: Duration) -> Result<ProbeResponse, Status> {
        within(limit, async {
            let response =
                self.send(probe.clone(), |mut hub, request| async move { hub.probe(request).await }).await?;
            match &response.get_ref().answer {
                Some(Answer::Redirect(replica)) => {
                    let replica: IpAddr = replica.parse().map_err(|_| Status::internal("a bad redirect"))?;
                    self.dialer.client(replica.to_string()).probe(self.request(probe)?).await
                }
                _ => Ok(response),
            }
        })
        .await
    }

    pub(crate) async fn mark_draining(
        &self,
        mark: MarkDrainingRequest,
        limit: Duration,
    ) -> Result<(), Status> {
        within(limit, self.send(mark, |mut hub, request| async move { hub.mark_draining(request).await }))
            .await
            .map(drop)
    }

    /// The hub's name and address, for pods that do not use the cluster's DNS.
    pub(crate) async fn resolve(&self, limit: Duration) -> Option<(String, IpAddr)> {
        let name = self.dialer.name.to_str().into_owned();
        let found =
            tokio::time::timeout(limit, tokio::net::lookup_host((name.clone(), self.dialer.port))).await;
        Some((name, found.ok()?.ok()?.next()?.ip()))
    }

    /// Tries once more if there was no connection, since the hub has then seen nothing. A channel keeps the
    /// dial of a call that timed out and hands its failure to the next call, however much later that comes.
    async fn send<T: Clone, R, F: Future<Output = Result<R, Status>>>(
        &self,
        message: T,
        method: impl Fn(RevisionHubClient<Channel>, Request<T>) -> F,
    ) -> Result<R, Status> {
        match method(self.client.clone(), self.request(message.clone())?).await {
            Err(status) if is_unsent(&status) => method(self.client.clone(), self.request(message)?).await,
            answer => answer,
        }
    }

    fn request<T>(&self, message: T) -> Result<Request<T>, Status> {
        let mut request = Request::new(message);
        let token = self.token().map_err(|error| {
            Status::unauthenticated(format!("cannot read {}: {error}", self.token_file.display()))
        })?;
        request.metadata_mut().insert("authorization", token);
        if let Some(parent) = trace::current().and_then(|parent| parent.parse().ok()) {
            request.metadata_mut().insert(trace::TRACEPARENT, parent);
        }
        Ok(request)
    }

    fn token(&self) -> io::Result<AsciiMetadataValue> {
        let mut cached = self.token.lock();
        if let Some((_, token)) = cached.as_ref().filter(|(read_at, _)| read_at.elapsed() < TOKEN_REREAD) {
            return Ok(token.clone());
        }
        let text = std::fs::read_to_string(&self.token_file)?;
        let mut token: AsciiMetadataValue =
            format!("Bearer {}", text.trim()).parse().map_err(io::Error::other)?;
        token.set_sensitive(true);
        *cached = Some((Instant::now(), token.clone()));
        Ok(token)
    }
}

fn is_unsent(status: &Status) -> bool {
    std::iter::successors(status.source(), |&error| error.source()).any(|error| error.is::<ConnectError>())
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Status> {
    match tokio::time::timeout(limit, call).await {
        Ok(response) => response.map(Response::into_inner),
        Err(_) => Err(Status::deadline_exceeded(format!("no answer within {limit:?}"))),
    }
}

fn connector(bundle: &str) -> Option<TlsConnector> {
    let mut roots = RootCertStore::empty();
    let (added, _) =
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let mut config = builder
        .with_safe_default_protocol_versions()
        .ok()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    (added > 0).then(|| Arc::new(config).into())
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    /// A client of a hub that accepts connections and says nothing.
    async fn mute_hub() -> (Hub, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let hub = Hub::new(&listener.local_addr().unwrap().to_string(), "/dev/null".into()).unwrap();
        let config =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(RootCertStore::empty())
                .with_no_client_auth();
        *hub.dialer.tls.write() = Some(Arc::new(config).into());
        (hub, listener)
    }

    /// Makes a call and abandons it once it has dialled. It fails if the call ends first.
    async fn dial(hub: &Hub, listener: &TcpListener) -> TcpStream {
        tokio::select! {
            accepted = listener.accept() => accepted.unwrap().0,
            answer = hub.lookup(LookupRequest::default(), Duration::from_secs(60)) => {
                panic!("the call ended without a dial of its own: {answer:?}")
            }
        }
    }

    #[tokio::test]
    async fn call_dials_anew_when_an_abandoned_dial_was_cut_off() {
        let (hub, listener) = mute_hub().await;
        drop(dial(&hub, &listener).await);
        dial(&hub, &listener).await;
    }

    #[tokio::test]
    async fn call_dials_anew_when_an_abandoned_dial_times_out() {
        let (hub, listener) = mute_hub().await;
        let abandoned = dial(&hub, &listener).await;
        let own = dial(&hub, &listener).await;
        assert_ne!(own.peer_addr().unwrap(), abandoned.peer_addr().unwrap());
    }

    #[tokio::test]
    async fn call_gives_up_after_two_failed_dials() {
        let (hub, listener) = mute_hub().await;
        let mut dials = 0;
        let hang_up = async {
            while listener.accept().await.is_ok() {
                dials += 1;
            }
        };
        let answer = tokio::select! {
            answer = hub.lookup(LookupRequest::default(), Duration::from_secs(60)) => answer,
            () = hang_up => panic!("the listener failed"),
        };
        assert_eq!((answer.unwrap_err().code(), dials), (tonic::Code::Unavailable, 2));
    }

    #[test]
    fn call_that_may_have_reached_the_hub_is_not_sent_again() {
        let reset = io::Error::from(io::ErrorKind::ConnectionReset);
        assert!(!is_unsent(&Status::from_error(reset.into())));
        assert!(!is_unsent(&Status::unavailable("the hub is shutting down")));
    }
}
