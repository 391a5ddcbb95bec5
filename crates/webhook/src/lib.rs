//! Admission: checks sets, injects pods and guards deletions. A replica keeps only caches of what is in
//! the API, so any replica can answer any request. [`run`] wires a [`Webhook`] to a cluster.

mod commands;
mod flags;
mod guard;
mod http;
pub mod hub;
mod inject;
mod leadership;
mod limit_ranges;
mod metrics;
mod pod;
mod policy;
mod review;
pub mod revisions;
mod set;
pub mod sets;
#[cfg(test)]
mod tests;
mod workload;

use std::convert::Infallible;
use std::sync::Arc;

pub use flags::Flags;
use hyper::service::service_fn;
pub use inject::Settings;
use sluice_runtime::Runtime;
use sluice_runtime::client::Options;
use sluice_runtime::server::{Limits, Server};
use sluice_runtime::tls::Identity;
use tokio::sync::Semaphore;

use crate::hub::Hub;
use crate::leadership::Leadership;
use crate::limit_ranges::LimitRanges;
use crate::metrics::Metrics;
use crate::pod::origin::Origins;
use crate::revisions::Revisions;
use crate::sets::Sets;

/// Sets that are checked at once. Each may hold a decoded megabyte.
const CONCURRENT_CHECKS: usize = 2;

/// Answers admission reviews: see [`Webhook::answer`].
pub struct Webhook {
    pub sets: Sets,
    pub revisions: Revisions,
    limit_ranges: LimitRanges,
    leadership: Leadership,
    origins: Origins,
    client: kube::Client,
    hub: Option<Hub>,
    settings: Settings,
    checks: Arc<Semaphore>,
    retries: set::Retries,
    metrics: Metrics,
}

impl Webhook {
    /// A webhook with empty caches. Without a hub it answers as it does when the hub is silent.
    pub fn new(
        client: kube::Client,
        hub: Option<Hub>,
        settings: Settings,
        registry: &sluice_runtime::metrics::Metrics,
    ) -> Self {
        Self {
            sets: Sets::default(),
            revisions: Revisions::default(),
            limit_ranges: LimitRanges::default(),
            leadership: Leadership::default(),
            origins: Origins::default(),
            client,
            hub,
            settings,
            checks: Arc::new(Semaphore::new(CONCURRENT_CHECKS)),
            retries: set::Retries::default(),
            metrics: Metrics::new(registry),
        }
    }
}

/// Serves admission reviews until the process is told to stop.
pub async fn run(runtime: Runtime, flags: Flags) -> anyhow::Result<()> {
    let listed = runtime.ready.guard("the list of sets");
    let client = runtime.client(Options::PROMPT)?;
    let settings = flags.settings(&runtime.namespace);
    let identity = Identity::from_secret(&runtime, &flags.tls_secret)?;
    let server = Server::bind(flags.address, &identity, Limits::default())?;
    let hub = Hub::new(&settings.hub, flags.hub_token_file)?;
    runtime.spawn("CA bundle", hub.follow_bundle(client.clone(), &runtime.namespace));

    let webhook = Arc::new(Webhook::new(client.clone(), Some(hub), settings, &runtime.metrics));
    let (follower, ranges_client) = (webhook.clone(), client.clone());
    runtime.spawn("limit ranges", async move { follower.limit_ranges.follow(ranges_client).await });
    let (follower, lease_client, namespace) = (webhook.clone(), client.clone(), runtime.namespace.clone());
    runtime.spawn("lease", async move { follower.leadership.follow(lease_client, &namespace).await });
    let follower = webhook.clone();
    runtime.spawn("sets", async move { follower.sets.follow(client).await });
    // An answer from an empty cache would let pods through without their files.
    webhook.sets.listed().await;
    drop(listed);

    let service = service_fn(move |request| {
        let webhook = webhook.clone();
        async move { Ok::<_, Infallible>(webhook.answer(request).await) }
    });
    server.serve(runtime.shutdown.clone(), service).await;
    Ok(())
}
