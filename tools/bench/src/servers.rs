//! Two servers to compare the webhook with. Each is this program in a process of its own, with the webhook's
//! flags, runtime, TLS and HTTP server. One is the webhook's own code with no hub to ask. The other reads each
//! request and answers with bytes that it was given, so no webhook could be faster.

use std::convert::Infallible;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use bytes::Bytes;
use clap::Parser;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use prometheus_client::metrics::counter::Counter;
use sluice_api::ConfigMapSet;
use sluice_runtime::Runtime;
use sluice_runtime::client::Options;
use sluice_runtime::server::{Limits, Server};
use sluice_runtime::tls::Identity;
use sluice_webhook::Webhook;

/// The first argument that makes the benchmarks' program one of these servers.
pub const COMMAND: &str = "serve";

/// The metric that counts the requests which the fixed reply has begun to read.
pub const STREAMS: &str = "sluice_requests_total";

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    webhook: sluice_webhook::Flags,
    /// A file with an answer of the real webhook, to give to every request.
    #[arg(long)]
    reply: Option<PathBuf>,
}

pub fn serve() -> ExitCode {
    let Command { webhook: flags, reply } = Command::parse_from(std::env::args().skip(1));
    sluice_runtime::run("bench", flags.runtime.clone(), async |runtime| {
        let unready = runtime.ready.guard("the start");
        let identity = Identity::from_secret(&runtime, &flags.tls_secret)?;
        let server =
            Server::bind(flags.address, &identity, Limits { connections: 60_000, ..Limits::default() })?;
        if let Some(reply) = reply {
            let reply = Bytes::from(std::fs::read(reply)?);
            let begun: Counter = runtime.metrics.register("requests", "Requests begun", Counter::default());
            drop(unready);
            let service = service_fn(move |request| {
                begun.inc();
                answer(request, reply.clone())
            });
            server.serve(runtime.shutdown.clone(), service).await;
        } else {
            let webhook = Arc::new(alone(&runtime, &flags).await?);
            drop(unready);
            let service = service_fn(move |request| {
                let webhook = webhook.clone();
                async move { Ok::<_, Infallible>(webhook.answer(request).await) }
            });
            server.serve(runtime.shutdown.clone(), service).await;
        }
        Ok(())
    })
}

async fn alone(runtime: &Runtime, flags: &sluice_webhook::Flags) -> kube::Result<Webhook> {
    let client = runtime.client(Options::PATIENT)?;
    let webhook = Webhook::new(client.clone(), None, flags.settings(&runtime.namespace), &runtime.metrics);
    let sets = kube::Api::<ConfigMapSet>::all(client).list(&Default::default()).await?;
    sets.into_iter().for_each(|set| webhook.sets.insert(set));
    Ok(webhook)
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
