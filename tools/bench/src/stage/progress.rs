//! Timing sets by a watch, which neither blurs a time nor loads the API server as polling them would.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::{Api, ResourceExt};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};
use sluice_runtime::watch::{self, Config, Event};
use sluice_tests::{block_on, client};

use super::edit::SetName;

const LIMIT: Duration = Duration::from_secs(600);

/// Runs `cause`, and returns the seconds until each of the sets has had the status, with what `cause` returned.
pub fn time<T>(
    sets: &[SetName],
    cause: impl Future<Output = T>,
    has_arrived: impl Fn(&ConfigMapSetStatus) -> bool,
) -> (f64, T) {
    let mut waiting: HashSet<_> = sets.iter().cloned().collect();
    let api = Api::<DeserializeGuard<ConfigMapSet>>::all(client());
    block_on(async {
        let mut events = watch::events(api, Config::default());
        while !matches!(events.next().await, Some(Event::InitDone)) {}
        let start = Instant::now();
        let arrivals = tokio::time::timeout(LIMIT, async {
            while !waiting.is_empty() {
                if let Some(Event::Apply(set) | Event::InitApply(set)) = events.next().await
                    && let Ok(set) = set.0
                    && set.status.as_ref().is_some_and(&has_arrived)
                {
                    waiting.remove(&SetName::new(&set.namespace().unwrap(), &set.name_any()));
                }
            }
        });
        let (result, arrivals) = tokio::join!(cause, arrivals);
        assert!(arrivals.is_ok(), "waited {LIMIT:?} in vain for {} sets", waiting.len());
        (start.elapsed().as_secs_f64(), result)
    })
}
