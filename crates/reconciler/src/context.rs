//! What a pass over a set works with: things that last as long as the process, and as long as one term
//! as leader. Nothing that a term has learnt outlives it.

use std::ops::Deref;
use std::sync::Arc;

use kube::Client;
use sluice_index::Index;
use sluice_index::contents::Contents;
use sluice_runtime::lease::Leader;
use tokio::sync::watch;

use crate::catalog::Catalog;
use crate::fleet::Fleet;
use crate::metrics::Metrics;
use crate::notify::Outbox;
use crate::turns::Turns;
use crate::{Flags, adopter, governor, notify, prometheus, queue};

pub struct Context {
    pub flags: Flags,
    pub pod_name: String,
    /// Sluice's own.
    pub namespace: String,
    pub client: Client,
    /// For evictions, where 429 is an answer and not a reason to try again.
    pub unretried: Client,
    pub index: Arc<Index>,
    pub contents: Contents,
    pub leader: Leader,
    pub metrics: Metrics,
    pub prometheus: Option<prometheus::Client>,
    /// Says that something has changed which a policy's status or receivers go by.
    pub policy_news: watch::Sender<()>,
}

pub struct Term {
    context: Arc<Context>,
    number: u64,
    pub catalog: Catalog,
    pub turns: Turns,
    pub fleet: Fleet,
    pub outbox: Outbox,
}

#[derive(Debug, thiserror::Error)]
#[error("this replica no longer holds the lease")]
pub struct Deposed;

impl Term {
    /// Reconciles until it is dropped.
    pub async fn lead(context: Arc<Context>, number: u64) {
        let catalog = Catalog::new(context.clone());
        let turns = Turns::new(context.index.changes.clone());
        let fleet = Fleet::new(context.index.changes.clone());
        let term = Arc::new(Self { context, number, catalog, turns, fleet, outbox: Outbox::default() });
        let reconcile = async {
            tokio::join!(term.catalog.listed(), term.index.refresh());
            tracing::info!("reconciling");
            term.fleet.begin(&term);
            let govern = async { governor::run(&term).await.ok() };
            tokio::join!(
                queue::run(&term),
                adopter::run(&term),
                notify::run(&term),
                govern,
                term.fleet.end_reading()
            );
        };
        tokio::join!(term.catalog.follow(), reconcile);
    }

    /// The client for a write, if the lease is held at this moment.
    pub fn writer(&self) -> Result<Client, Deposed> {
        (self.leader.term() == Some(self.number)).then(|| self.client.clone()).ok_or(Deposed)
    }
}

impl Deref for Term {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

/// Sleeps until a moment of the wall clock or, with none, for ever.
pub async fn sleep_until(moment: Option<jiff::Timestamp>) {
    match moment {
        Some(it) => {
            tokio::time::sleep(jiff::Timestamp::now().duration_until(it).try_into().unwrap_or_default()).await
        }
        None => std::future::pending().await,
    }
}
