//! A self-signed HTTPS server whose answers a test gives.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_rustls::TlsAcceptor;

use crate::{api, block_on};

type Handler = Arc<dyn Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync>;

/// It serves until it is dropped.
pub struct Https {
    pub address: SocketAddr,
    /// As PEM.
    pub certificate: String,
    task: JoinHandle<()>,
}

impl Https {
    /// On a free port of the IP address `host`. The handler may block.
    pub fn start(
        host: &str,
        handler: impl Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        let listener = block_on(TcpListener::bind((host, 0))).unwrap();
        let made = rcgen::generate_simple_self_signed([host.into()]).unwrap();
        let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let tls =
            tls.unwrap().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        Self {
            address: listener.local_addr().unwrap(),
            certificate: made.cert.pem(),
            task: api::RUNTIME.spawn(serve(listener, Arc::new(tls).into(), Arc::new(handler))),
        }
    }
}

impl Drop for Https {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, handler: Handler) {
    while let Ok((tcp, _)) = listener.accept().await {
        let (tls, handler) = (tls.clone(), handler.clone());
        tokio::spawn(async move {
            let (stream, service) = (tls.accept(tcp).await?, service_fn(|it| answer(it, handler.clone())));
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await?;
            anyhow::Ok(())
        });
    }
}

async fn answer(call: Request<Incoming>, handler: Handler) -> anyhow::Result<Response<Full<Bytes>>> {
    let (head, body) = call.into_parts();
    let request = Request::from_parts(head, body.collect().await?.to_bytes());
    Ok(spawn_blocking(move || handler(request)).await?.map(Full::new))
}
