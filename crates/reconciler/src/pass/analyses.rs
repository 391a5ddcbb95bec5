//! Running a set's analyses beside its passes, so that a slow Prometheus holds up no abort.

use std::sync::Arc;

use futures::future::join_all;
use parking_lot::Mutex;
use sluice_rollout::analysis::{Query, Sample};

use super::scope::Scope;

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
            let samples = queries.into_iter().map(async |Query { name, promql }| {
                let values = match &term.prometheus {
                    Some(prometheus) => prometheus.query(&promql).await.map_err(|error| format!("{error:#}")),
                    None => {
                        Err("the reconciler has no Prometheus: set its chart's value prometheusUrl".into())
                    }
                };
                Sample { name, at, values }
            });
            let samples = join_all(samples).await;
            *state.lock() = State { running: false, samples };
            term.index.changes.mark(&key.namespace, &key.name);
        });
    }
}
