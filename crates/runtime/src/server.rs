//! Serves a hyper service over TLS, by HTTP/2 or HTTP/1.1, within [`Limits`]. Each connection is a task
//! that holds a slot, and ends when its peer leaves, when it has been idle too long, or in the drain.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{HeaderValue, Request, Response, Version, header::CONNECTION};
use http_body_util::BodyExt;
use hyper::{
    body::{Body, Incoming},
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tower::BoxError;

use crate::{shutdown::Shutdown, tls::Identity};

#[cfg(test)]
mod tests;

/// The kernel's queue of connections not yet accepted, sized for a failed replica's clients arriving at once.
const BACKLOG: u32 = 4096;
const MAX_HEADER_BYTES: u32 = 32 * 1024;
/// How long a connection that was told to close has to finish its requests.
const FAREWELL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Open connections. Further ones wait in the kernel's queue.
    pub connections: usize,
    /// Concurrent HTTP/2 requests on one connection.
    pub streams: u32,
    pub handshake: Duration,
    /// How long a connection may go with no request in progress. Unfinished headers are no request.
    pub idle: Duration,
    /// How often a silent HTTP/2 peer is pinged, and how long it has to answer.
    pub keepalive: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 4096,
            streams: 256,
            handshake: Duration::from_secs(10),
            // The API server drops its idle connections after 90 s. Closing first could cross a request.
            idle: Duration::from_secs(120),
            keepalive: Duration::from_secs(20),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}: {1}")]
    Bind(SocketAddr, io::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

/// A server that is bound and not yet serving.
pub struct Server {
    listener: Listener,
    tls: TlsAcceptor,
    limits: Limits,
}

impl Server {
    pub fn bind(address: SocketAddr, identity: &Identity, limits: Limits) -> Result<Self, Error> {
        let listener =
            Listener::bind(address, limits.connections).map_err(|error| Error::Bind(address, error))?;
        Ok(Self { listener, tls: Arc::new(identity.server_config()?).into(), limits })
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.socket.local_addr()
    }

    /// Accepts connections until the drain begins. The drain waits for those that are open.
    pub async fn serve<S, B>(self, shutdown: Shutdown, service: S)
    where
        S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
        S::Future: Send + 'static,
        S::Error: Into<BoxError>,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new()).header_read_timeout(self.limits.idle);
        http.http2()
            .timer(TokioTimer::new())
            .max_concurrent_streams(self.limits.streams)
            .max_header_list_size(MAX_HEADER_BYTES)
            .keep_alive_interval(self.limits.keepalive)
            .keep_alive_timeout(self.limits.keepalive);
        let settings =
            Arc::new(Settings { tls: self.tls, http, limits: self.limits, shutdown: shutdown.clone() });
        let mut draining = pin!(shutdown.draining());
        loop {
            let (stream, slot) = tokio::select! {
                accepted = self.listener.accept() => accepted,
                () = &mut draining => return,
            };
            // The connection's future is made inside the task, which would otherwise have room for it twice.
            let (settings, service) = (settings.clone(), service.clone());
            tokio::spawn(shutdown.track(async move {
                if let Err(error) = settings.serve_connection(stream, service).await {
                    tracing::debug!(%error, "a connection failed");
                }
                drop(slot);
            }));
        }
    }
}

/// What all of a server's connections share.
struct Settings {
    tls: TlsAcceptor,
    http: auto::Builder<TokioExecutor>,
    limits: Limits,
    shutdown: Shutdown,
}

impl Settings {
    async fn serve_connection<S, B>(self: Arc<Self>, stream: TcpStream, service: S) -> Result<(), BoxError>
    where
        S: Service<Request<Incoming>, Response = Response<B>> + Send + 'static,
        S::Future: Send + 'static,
        S::Error: Into<BoxError>,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        stream.set_nodelay(true)?;
        // Boxed, so that the task of a long stream does not keep the handshake's space.
        let stream = Box::pin(timeout(self.limits.handshake, self.tls.accept(stream)))
            .await
            .map(|tls| tls.map(Box::new))??;
        let activity = Arc::new(Activity::default());
        let (requests, shutdown) = (activity.clone(), self.shutdown.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let in_progress = requests.begin();
            // An HTTP/1 client told this now is not surprised by the drain later.
            let last = request.version() < Version::HTTP_2 && shutdown.is_signalled();
            let response = service.call(request);
            async move {
                let mut response = response.await.map_err(io::Error::other)?;
                if last {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, io::Error>(response.map(|body| holding(body, in_progress)))
            }
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            outcome = &mut connection => return outcome,
            () = activity.idle_for(self.limits.idle) => {}
            () = self.shutdown.draining() => {}
        }
        connection.as_mut().graceful_shutdown();
        timeout(FAREWELL, connection).await?
    }
}

/// The requests of one connection. Each holds a clone of `in_progress` until its response has ended.
#[derive(Default)]
struct Activity {
    in_progress: Arc<()>,
    recent: AtomicBool,
}

impl Activity {
    fn begin(&self) -> Arc<()> {
        self.recent.store(true, Ordering::Relaxed);
        self.in_progress.clone()
    }

    async fn idle_for(&self, period: Duration) {
        loop {
            sleep(period).await;
            if !self.recent.swap(false, Ordering::Relaxed) && Arc::strong_count(&self.in_progress) == 1 {
                return;
            }
        }
    }
}

/// `body`, keeping `token` alive for as long as it is.
fn holding<B: Body<Error: Into<BoxError>>>(
    body: B,
    token: Arc<()>,
) -> impl Body<Data = B::Data, Error = io::Error> {
    body.map_err(move |error| {
        let _held = &token;
        io::Error::other(error)
    })
}

/// A socket that accepts only while it has a free slot.
pub(crate) struct Listener {
    socket: TcpListener,
    slots: Arc<Semaphore>,
}

impl Listener {
    /// `0.0.0.0` stands for both families where the host has IPv6, so one default serves any cluster.
    pub(crate) fn bind(address: SocketAddr, connections: usize) -> io::Result<Self> {
        let listen = |address: SocketAddr| {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        let dual_stack =
            || std::fs::read("/proc/sys/net/ipv6/bindv6only").is_ok_and(|flag| flag.starts_with(b"0"));
        let socket = if address.ip() == Ipv4Addr::UNSPECIFIED && dual_stack() {
            listen((Ipv6Addr::UNSPECIFIED, address.port()).into()).or_else(|_| listen(address))
        } else {
            listen(address)
        }?;
        Ok(Self { socket, slots: Arc::new(Semaphore::new(connections)) })
    }

    pub(crate) async fn accept(&self) -> (TcpStream, OwnedSemaphorePermit) {
        let slot = self.slots.clone().acquire_owned().await.expect("the semaphore is never closed");
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => return (stream, slot),
                Err(error) => {
                    // Usually out of file descriptors, which an immediate retry would only spin on.
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}
