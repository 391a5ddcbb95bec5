//! The webhook's baseline: the same runtime, TLS and HTTP server in a process of its own, which reads each
//! request and answers with bytes that it was given. It does no work, so no webhook could be faster.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use bytes::Bytes;
use clap::Parser;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use sluice_runtime::server::{Limits, Server};
use sluice_runtime::tls::Identity;

/// The first argument that makes the benchmarks' program this server.
pub const COMMAND: &str = "serve-fixed-reply";

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    runtime: sluice_runtime::Args,
    #[arg(long)]
    address: SocketAddr,
    /// A file with an answer of the real webhook.
    #[arg(long)]
    reply: PathBuf,
}

pub fn serve() -> ExitCode {
    let flags = Flags::parse_from(std::env::args().skip(1));
    sluice_runtime::run("fixed-reply", flags.runtime, async |runtime| {
        let identity = Identity::from_secret(&runtime, "sluice-webhook-tls")?;
        let server = Server::bind(flags.address, &identity, Limits::default())?;
        let reply = Bytes::from(std::fs::read(flags.reply)?);
        let service = service_fn(move |request| answer(request, reply.clone()));
        server.serve(runtime.shutdown.clone(), service).await;
        Ok(())
    })
}

async fn answer(request: Request<Incoming>, reply: Bytes) -> anyhow::Result<Response<Full<Bytes>>> {
    let request = request.into_body().collect().await?.to_bytes();
    // The API server refuses an answer that does not repeat its request's UID.
    let (from, to) = uid(&request).zip(uid(&reply)).ok_or_else(|| anyhow::anyhow!("no UID"))?;
    let mut reply = reply.to_vec();
    reply[to].copy_from_slice(&request[from]);
    Ok(Response::builder().header(CONTENT_TYPE, "application/json").body(reply.into())?)
}

/// Where the first UID of a review is.
fn uid(review: &[u8]) -> Option<std::ops::Range<usize>> {
    const KEY: &[u8] = br#""uid":""#;
    const LENGTH: usize = 36;
    let start = review.windows(KEY.len() + LENGTH).position(|window| window.starts_with(KEY))? + KEY.len();
    Some(start..start + LENGTH)
}
