//! Plain HTTP to pods, Services and servers, on a new connection each time.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::block_on;

#[derive(Debug, PartialEq)]
pub struct Response {
    pub status: u16,
    pub body: String,
}

pub fn get(address: &str, path: &str) -> Result<Response> {
    request(Method::GET, address, path, "")
}

pub fn request(method: Method, address: &str, path: &str, body: &str) -> Result<Response> {
    let request = Request::builder().method(method).uri(path).header("host", address);
    let request = request.body(Full::new(Bytes::from(body.to_owned())))?;
    let exchange = async {
        let stream = TokioIo::new(TcpStream::connect(address).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
        Ok(Response { status: head.status.as_u16(), body })
    };
    block_on(async { tokio::time::timeout(Duration::from_secs(15), exchange).await? })
}
