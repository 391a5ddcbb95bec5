//! One call to the pod itself. It goes to the pod's address, then to loopback if that port is closed, and
//! nowhere else: a call cannot name a host, and a redirect is an answer like any other.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use sluice_proto::v1::{Call, Method};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Cause, Context, Miss, unverified};
use crate::log;

/// Characters of an answer that are quoted in a report.
const QUOTE: usize = 256;

/// The reason of a wait for a port.
pub const CLOSED: &str = "PortClosed";

pub struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

pub enum Failure {
    /// Nothing listens on the port.
    Closed,
    /// The settings do not describe a call that this pod can take.
    Unusable(Cause),
    /// The application took the connection, or let it hang, and gave no answer. The text ends a sentence.
    Unanswered(String),
}

/// Makes the call, and reads at most `limit` bytes of the answer. An open TCP connection counts as 200.
pub async fn make(
    pod_ip: Option<IpAddr>,
    call: &Call,
    time: Duration,
    limit: usize,
) -> Result<Answer, Failure> {
    if !call.obstacle.is_empty() {
        return Err(Failure::Unusable(Cause::new(
            "InvalidCall",
            format!("a call cannot be made: {}", call.obstacle),
        )));
    }
    let port = u16::try_from(call.port).ok().filter(|port| *port > 0).ok_or_else(|| {
        let message = format!("no container of the pod has a port named {:?}", call.port_name);
        Failure::Unusable(Cause::new("PortUnknown", message))
    })?;
    let exchange = async {
        let (stream, address) = connect(pod_ip, port).await?;
        if call.method() == Method::Tcp {
            return Ok(Answer { status: StatusCode::OK, body: Vec::new() });
        }
        let request = request(call, address).map_err(|error| {
            Failure::Unusable(Cause::new(
                "InvalidCall",
                format!("{} cannot be sent: {error}", describe(call)),
            ))
        })?;
        let answer = if call.tls {
            let stream = unverified::connect(address.ip(), stream).await.map_err(|error| broken(&error))?;
            send(stream, request, limit).await
        } else {
            send(stream, request, limit).await
        };
        answer.map_err(|error| broken(&error))
    };
    let late = |_| Failure::Unanswered(format!("got no answer within {} s", time.as_secs_f32()));
    timeout(time, exchange).await.map_err(late)?
}

fn broken(error: &dyn std::error::Error) -> Failure {
    Failure::Unanswered(format!("failed: {}", log::chain(error)))
}

async fn connect(pod_ip: Option<IpAddr>, port: u16) -> Result<(TcpStream, SocketAddr), Failure> {
    for ip in pod_ip.into_iter().chain([Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]) {
        let address = SocketAddr::new(ip, port);
        match TcpStream::connect(address).await {
            // The kernel connects a socket to itself when it picks the closed port as the source.
            Ok(stream) if stream.local_addr().is_ok_and(|local| local == address) => {}
            Ok(stream) => return Ok((stream, address)),
            Err(error) if is_closed(&error, ip) => {}
            Err(error) => return Err(broken(&error)),
        }
    }
    Err(Failure::Closed)
}

fn is_closed(error: &io::Error, ip: IpAddr) -> bool {
    // A pod may have no network, and a node no IPv6, which shows in several ways.
    ip == Ipv6Addr::LOCALHOST
        || matches!(
            error.kind(),
            ErrorKind::ConnectionRefused
                | ErrorKind::AddrNotAvailable
                | ErrorKind::NetworkUnreachable
                | ErrorKind::HostUnreachable
        )
}

fn request(call: &Call, address: SocketAddr) -> Result<Request<String>, http::Error> {
    let path = PathAndQuery::try_from(format!("/{}", call.path.strip_prefix('/').unwrap_or(&call.path)))?;
    let post = call.method() == Method::Post;
    let mut request = Request::builder().method(if post { "POST" } else { "GET" }).uri(path);
    for header in &call.headers {
        request = request.header(&header.name, &header.value);
    }
    let mut request = request.body(call.body.clone())?;
    let headers = request.headers_mut();
    headers.entry(HOST).or_insert(address.to_string().try_into()?);
    headers.entry(USER_AGENT).or_insert(HeaderValue::from_static("sluice-agent"));
    headers.insert(CONNECTION, HeaderValue::from_static("close"));
    if post {
        headers.insert(CONTENT_LENGTH, call.body.len().into());
    }
    Ok(request)
}

async fn send<S>(stream: S, request: Request<String>, limit: usize) -> hyper::Result<Answer>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let (mut sender, connection) =
        http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    let answer = async {
        let (head, mut stream) = sender.send_request(request).await?.into_parts();
        let mut body = Vec::new();
        // The status stands even if the body is cut off: a program may close its connections as it reloads.
        while body.len() < limit
            && let Some(Ok(frame)) = stream.frame().await
        {
            let data = frame.into_data().unwrap_or_default();
            body.extend_from_slice(&data[..data.len().min(limit - body.len())]);
        }
        Ok(Answer { status: head.status, body })
    };
    tokio::pin!(answer);
    tokio::select! {
        answer = &mut answer => answer,
        _ = connection => answer.await,
    }
}

/// Makes a call that must be answered with 2xx.
pub async fn succeed(set: &impl Context, call: &Call, seconds: u32, limit: usize) -> Result<Answer, Miss> {
    match make(set.config().pod_ip, call, Duration::from_secs(seconds.max(1).into()), limit).await {
        Ok(answer) if answer.status.is_success() => Ok(answer),
        Ok(answer) => {
            Err(Miss::by(call, format!("answered {}", answer.summary(set.assignment().confidential))))
        }
        Err(failure) => Err(Miss::of(call, failure)),
    }
}

/// The call in a few words. The query may hold a credential, and is left out.
pub fn describe(call: &Call) -> String {
    let path = printable(call.path.split('?').next().unwrap_or_default(), QUOTE);
    match call.method() {
        Method::Tcp => format!("the connection to port {}", call.port),
        Method::Post => format!("POST {path} on port {}", call.port),
        Method::Get | Method::Unspecified => format!("GET {path} on port {}", call.port),
    }
}

pub fn closed(call: &Call) -> Cause {
    Cause::new(CLOSED, format!("waiting for the application to listen on port {}", call.port))
}

impl Answer {
    /// The status and, unless it may hold Secret values, the start of the body.
    pub fn summary(&self, confidential: bool) -> String {
        let start = &self.body[..self.body.len().min(4 * QUOTE)];
        match printable(&String::from_utf8_lossy(start), QUOTE) {
            quote if confidential || quote.is_empty() => self.status.as_u16().to_string(),
            quote => format!("{}: {quote}", self.status.as_u16()),
        }
    }
}

/// One line that a terminal shows as it is, cut after `limit` characters.
pub fn printable(text: &str, limit: usize) -> String {
    let reorders =
        |c| matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut characters = words.chars().filter(|c| !c.is_control() && !reorders(*c));
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.push_str("...");
    }
    line
}
