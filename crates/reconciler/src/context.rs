//! What a pass over a set works with: things that last as long as the process, and as long as one term
//! as leader. Nothing that a term has learnt outlives it.

use std::ops::Deref;
use std::sync::Arc;

use kube::Client;
use sluice_index::Index;
use sluice_index::contents::Contents;
use sluice_runtime::lease::Leader;

use crate::catalog::Catalog;
use crate::metrics::Metrics;
use crate::turns::Turns;
use crate::{Flags, adopter, prometheus, queue};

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
}

pub struct Term {
    context: Arc<Context>,
    number: u64,
    pub catalog: Catalog,
    pub turns: Turns,
}

#[derive(Debug, thiserror::Error)]
#[error("this replica no longer holds the lease")]
pub struct Deposed;

impl Term {
    /// Reconciles until it is dropped.
    pub async fn lead(context: Arc<Context>, number: u64) {
        let catalog = Catalog::new(context.clone());
        let turns = Turns::new(context.index.changes.clone());
        let term = Arc::new(Self { context, number, catalog, turns });
        let reconcile = async {
            tokio::join!(term.catalog.listed(), term.index.refresh());
            tracing::info!("reconciling");
            tokio::join!(queue::run(&term), adopter::run(&term));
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
