//! Carries out the decisions of `sluice_rollout`, and serves `sluice_hub`. Every replica keeps the
//! index and serves agents; the one that holds the lease also reconciles.

mod adopter;
mod catalog;
mod context;
mod events;
mod flags;
mod fleet;
mod governor;
mod metrics;
mod notify;
mod outbound;
mod pass;
mod prometheus;
mod queue;
mod turns;

use std::sync::Arc;

pub use flags::Flags;
use hyper_util::service::TowerToHyperService;
use sluice_hub::Hub;
use sluice_index::Index;
use sluice_index::contents::Contents;
use sluice_runtime::client::Options;
use sluice_runtime::lease::Leader;
use sluice_runtime::server::{Limits, Server};
use sluice_runtime::{Runtime, tls};

use crate::context::{Context, Term};

/// Agents on one replica. Each has a connection of its own.
const MAX_CONNECTIONS: usize = 60_000;

pub async fn run(runtime: Runtime, flags: Flags) -> anyhow::Result<()> {
    let unlisted = runtime.ready.guard("the lists of sets, pods and revisions");
    let identity = tls::Identity::from_secret(&runtime, &flags.tls_secret)?;
    let server = Server::bind(
        flags.hub_address,
        &identity,
        Limits { connections: MAX_CONNECTIONS, ..Limits::default() },
    )?;
    let client = runtime.client(Options::PATIENT)?;
    let index = Arc::new(Index::new(&runtime.namespace, &runtime.pod_name));
    let contents = Contents::new(client.clone());
    let hub = Hub::new(&runtime, index.clone(), contents.clone(), flags.adoption())?;
    let prometheus = flags.prometheus_url.as_ref().map(prometheus::Client::new).transpose()?;
    runtime.spawn("index", {
        let (index, client) = (index.clone(), client.clone());
        async move { index.follow(client).await }
    });
    index.listed().await;
    runtime.spawn("old claims", hub.clone().release_old_claims());
    let routes = TowerToHyperService::new(hub.routes().await?);
    runtime.spawn("hub", server.serve(runtime.shutdown.clone(), routes));
    drop(unlisted);

    let context = Arc::new(Context {
        unretried: runtime.client(Options { retries: false, ..Options::PATIENT })?,
        leader: Leader::elect(&runtime, sluice_api::names::RECONCILER)?,
        metrics: metrics::Metrics::new(&runtime.metrics, flags.set_metrics),
        policy_news: Default::default(),
        pod_name: runtime.pod_name.clone(),
        namespace: runtime.namespace.clone(),
        client,
        index,
        contents,
        prometheus,
        flags,
    });
    let mut terms = context.leader.terms();
    loop {
        let term = *terms.borrow_and_update();
        let lead = async {
            match term {
                Some(number) => Term::lead(context.clone(), number).await,
                // Nobody acts on the changes here, but they must not pile up.
                None => loop {
                    context.index.changes.take().await;
                },
            }
        };
        tokio::select! {
            () = lead => {}
            changed = terms.changed() => changed?,
        }
    }
}
