//! An application that notes each request together with the file that it found at that moment.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use http::Response;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use sluice_proto::v1::{Call, Method};
use tokio::net::TcpSocket;
use tokio_rustls::TlsAcceptor;

use crate::pod::{POD_IP, Pod};

/// A status that is never sent: the request hangs.
pub const HANG: u16 = 0;

pub struct App {
    pub port: u16,
    pub tls: Option<TlsAcceptor>,
    /// The port at each address that the agent may try, held from the start so that it is closed and ours.
    sockets: Vec<TcpSocket>,
    file: PathBuf,
    seen: Arc<Mutex<Vec<String>>>,
}

impl App {
    /// Listens, once started, on the pod's address.
    pub fn closed(pod: &Pod) -> Self {
        let bind = |address: String| {
            let address: SocketAddr = address.parse().unwrap();
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.bind(address).map(|()| socket)
        };
        loop {
            let loopback = bind("127.0.0.1:0".into()).unwrap();
            let port = loopback.local_addr().unwrap().port();
            let (v6, own) = (bind(format!("[::1]:{port}")), bind(format!("{POD_IP}:{port}")));
            let taken = v6.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse);
            if let (Ok(own), false) = (own, taken) {
                let sockets = [own, loopback].into_iter().chain(v6).collect();
                return Self { port, tls: None, sockets, file: pod.path("web"), seen: Arc::default() };
            }
        }
    }

    pub fn on_loopback_only(mut self) -> Self {
        self.sockets.swap(0, 1);
        self
    }

    /// `answer` maps the request's path and the file's content to a status and a body.
    pub fn start(&mut self, answer: impl Fn(&str, &str) -> (u16, String) + Send + Sync + 'static) {
        let listener = self.sockets.remove(0).listen(16).unwrap();
        let (answer, file, seen, tls) =
            (Arc::new(answer), self.file.clone(), self.seen.clone(), self.tls.clone());
        let service = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
            let content = std::fs::read_to_string(&file).unwrap();
            let key = request.headers().get("x-key").map(|key| format!(" {key:?}")).unwrap_or_default();
            seen.lock().unwrap().push(format!("{} {}{key} {content}", request.method(), request.uri()));
            let (status, body) = answer(request.uri().path(), &content);
            async move {
                if status == HANG {
                    std::future::pending::<()>().await;
                }
                let response = Response::builder().status(status).header("location", "/elsewhere");
                Ok::<_, Infallible>(response.body(body).unwrap())
            }
        });
        tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                let (service, tls, server) = (service.clone(), tls.clone(), http1::Builder::new());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => {
                            server
                                .serve_connection(TokioIo::new(tls.accept(tcp).await.unwrap()), service)
                                .await
                        }
                        None => server.serve_connection(TokioIo::new(tcp), service).await,
                    }
                });
            }
        });
    }

    pub fn get(&self, path: &str) -> Call {
        Call { method: Method::Get.into(), port: self.port.into(), path: path.into(), ..Call::default() }
    }

    /// `METHOD PATH CONTENT` for each request so far.
    pub fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}
