//! Running a set's analyses beside its passes, so that a slow Prometheus holds up no abort.

use std::sync::Arc;

use anyhow::{Context, ensure};
use futures::future::join_all;
use parking_lot::Mutex;
use sluice_api::revision::SourceKind;
use sluice_rollout::analysis::{Query, Sample};

use super::scope::Scope;
use crate::context::Term;
use crate::outbound::Access;

#[derive(Default)]
pub struct Analyses {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    running: bool,
    /// The latest of each analysis that was last asked for.
    samples: Vec<Sample>,
}

impl Analyses {
    pub fn samples(&self) -> Vec<Sample> {
        self.state.lock().samples.clone()
    }

    pub fn measure(&self, scope: &Scope, queries: Vec<Query>, seen: &[Sample]) {
        let mut state = self.state.lock();
        // Samples that arrived after the decision was made bring another pass.
        let is_unseen =
            |sample: &Sample| !seen.iter().any(|seen| (&seen.name, seen.at) == (&sample.name, sample.at));
        if queries.is_empty() || state.running || state.samples.iter().any(is_unseen) {
            return;
        }
        state.running = true;
        let (term, key, state, at) =
            (scope.term.clone(), scope.key.clone(), self.state.clone(), scope.clock.now);
        tokio::spawn(async move {
            let samples = queries.into_iter().map(async |query| Sample {
                values: ask(&term, &key.namespace, &query).await,
                name: query.name,
                at,
            });
            let samples = join_all(samples).await;
            *state.lock() = State { running: false, samples };
            term.index.changes.mark(&key.namespace, &key.name);
        });
    }
}

async fn ask(term: &Term, namespace: &str, query: &Query) -> Result<Vec<f64>, String> {
    let prometheus = term
        .prometheus
        .as_ref()
        .ok_or("the reconciler has no Prometheus: set its chart's value prometheusUrl")?;
    let access = access(term, namespace, query).await.map_err(|error| format!("{error:#}"))?;
    prometheus.query(&query.promql, &access).await
}

/// Secrets are read for each query, so that a new token is used at once.
async fn access(term: &Term, namespace: &str, query: &Query) -> anyhow::Result<Access> {
    let read = async |namespace: &str, name: &str| {
        let found = term.contents.read(namespace, SourceKind::Secret, name).await;
        let access =
            found.map_err(Into::into).and_then(|it| Access::read(&it.context("it does not exist")?.entries));
        access.with_context(|| format!("Secret {namespace}/{name}"))
    };
    let shared = match &term.flags.prometheus_secret {
        Some(name) => read(&term.namespace, name).await?,
        None => Access::default(),
    };
    let Some(name) = &query.secret else { return Ok(shared) };
    ensure!(
        term.flags.watch_secrets,
        "the reconciler runs with --watch-secrets=false; turn it on, or remove prometheus.secretName"
    );
    read(namespace, name).await?.instead_of(shared)
}
