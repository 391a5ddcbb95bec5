use std::convert::Infallible;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, channel::mpsc};
use http_body_util::StreamBody;
use hyper::{body::Frame, client::conn::http2};
use rustls::{ClientConfig, RootCertStore, pki_types::ServerName};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::*;

const BRIEF: Duration = Duration::from_millis(200);
const HANG: Duration = Duration::from_secs(60);

/// A server that echoes each request's body as it arrives.
struct Echo {
    address: SocketAddr,
    identity: Identity,
    roots: RootCertStore,
    shutdown: Shutdown,
}

impl Echo {
    fn start(limits: Limits) -> Self {
        let (identity, shutdown) = (Identity::default(), Shutdown::default());
        let server = Server::bind(([127, 0, 0, 1], 0).into(), &identity, limits).unwrap();
        let mut echo =
            Self { address: server.local_addr().unwrap(), identity, roots: RootCertStore::empty(), shutdown };
        echo.renew();
        let service = service_fn(|request: Request<Incoming>| async {
            Ok::<_, Infallible>(Response::new(request.into_body()))
        });
        tokio::spawn(server.serve(echo.shutdown.clone(), service));
        echo
    }

    /// Serves a new certificate, and has clients trust that one alone.
    fn renew(&mut self) {
        let issued = rcgen::generate_simple_self_signed(["echo".to_owned()]).unwrap();
        self.identity
            .load(issued.cert.pem().as_bytes(), issued.signing_key.serialize_pem().as_bytes())
            .unwrap();
        self.roots = RootCertStore::empty();
        self.roots.add(issued.cert.der().clone()).unwrap();
    }

    async fn connect(&self) -> io::Result<TlsStream<TcpStream>> {
        let config =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(self.roots.clone())
                .with_no_client_auth();
        let stream = TcpStream::connect(self.address).await?;
        TlsConnector::from(Arc::new(config)).connect(ServerName::try_from("echo").unwrap(), stream).await
    }

    /// An HTTP/2 request that stays open: what goes into the sender comes out of the body.
    async fn stream(&self) -> (mpsc::UnboundedSender<Bytes>, Incoming) {
        let stream = TokioIo::new(self.connect().await.unwrap());
        let (mut client, connection) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        let (sender, chunks) = mpsc::unbounded();
        let body = StreamBody::new(chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk))));
        (
            sender,
            client
                .send_request(Request::post("https://echo/").body(body).unwrap())
                .await
                .unwrap()
                .into_body(),
        )
    }
}

async fn assert_echoes(sender: mpsc::UnboundedSender<Bytes>, body: Incoming) {
    sender.unbounded_send("hello".into()).unwrap();
    drop(sender);
    assert_eq!(body.collect().await.unwrap().to_bytes(), "hello");
}

#[tokio::test]
async fn new_certificate_is_served_and_an_unusable_one_is_not() {
    let mut echo = Echo::start(Limits::default());
    let (sender, body) = echo.stream().await;
    echo.renew();
    let [a, b] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["echo".to_owned()]).unwrap());
    assert!(echo.identity.load(a.cert.pem().as_bytes(), b.signing_key.serialize_pem().as_bytes()).is_err());
    assert!(echo.identity.load(b"junk", b"junk").is_err());
    echo.connect().await.unwrap();
    assert_echoes(sender, body).await;
}

#[tokio::test]
async fn silent_client_loses_the_only_slot_to_the_next() {
    let echo = Echo::start(Limits { connections: 1, handshake: BRIEF * 5, ..Limits::default() });
    let mut silent = TcpStream::connect(echo.address).await.unwrap();
    timeout(HANG, echo.connect()).await.unwrap().unwrap();
    assert!(matches!(silent.read(&mut [0]).now_or_never(), Some(Ok(0))), "both were served at once");
}

#[tokio::test]
async fn unfinished_headers_are_cut_off_and_a_quiet_stream_is_not() {
    let echo = Echo::start(Limits { idle: BRIEF * 5, ..Limits::default() });
    let (sender, body) = echo.stream().await;
    for sent in ["", "PRI * HTTP/2", "GET / HTTP/1.1\r\nhost: ec"] {
        let mut slow = echo.connect().await.unwrap();
        slow.write_all(sent.as_bytes()).await.unwrap();
        assert!(timeout(HANG, slow.read_to_end(&mut Vec::new())).await.is_ok(), "{sent:?}");
    }
    assert_echoes(sender, body).await;
}

#[tokio::test]
async fn drain_refuses_new_connections_and_waits_for_a_request_in_progress() {
    let echo = Echo::start(Limits::default());
    let (sender, body) = echo.stream().await;
    let shutdown = echo.shutdown.clone();
    let mut stop = tokio::spawn(async move { shutdown.stop(Duration::ZERO, HANG * 2).await });
    while echo.connect().await.is_ok() {}
    assert!(timeout(BRIEF, &mut stop).await.is_err());
    assert_echoes(sender, body).await;
    timeout(HANG, stop).await.unwrap().unwrap();
}
