//! The CA bundle, as a ConfigMap in Sluice's namespace and in each that holds a set. Pods outlive their set,
//! so a bundle stays, and stays current, until its namespace has no pod status object left either. Each
//! namespace fails and is retried by itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use futures::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, api::ListParams};
use sluice_api::{
    ConfigMapSetPodStatus,
    names::{CA_BUNDLE, CA_BUNDLE_KEY},
};
use sluice_runtime::watch::Event;
use tokio::time::Instant;
use tracing::Instrument;

use crate::writer::{Error, Writer};

/// Namespaces per pass, so that a rotation across thousands does not hold up a repair.
const BATCH: usize = 32;
/// How long a bundle outlives the last set before pods are looked for: one may just be starting.
const GRACE: Duration = Duration::from_secs(30);
const RECHECK: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

pub struct Bundles {
    client: Client,
    writer: Writer,
    namespace: String,
    hasher: RandomState,
    /// The hash of each namespace's bundle.
    found: BTreeMap<String, u64>,
    listed: bool,
    /// Namespaces whose last write failed: when to try again, and the delay that led there.
    retries: BTreeMap<String, (Instant, Duration)>,
    /// Namespaces with a bundle and no set: when to look for pods.
    orphans: BTreeMap<String, Instant>,
}

impl Bundles {
    pub fn new(client: Client, writer: Writer, namespace: String) -> Self {
        let (found, retries, orphans) = Default::default();
        Self { client, writer, namespace, hasher: RandomState::new(), found, listed: false, retries, orphans }
    }

    pub fn is_listed(&self) -> bool {
        self.listed
    }

    pub fn observe(&mut self, event: Event<ConfigMap>) {
        match event {
            Event::Init => {
                self.found.clear();
                self.listed = false;
            }
            Event::InitDone => self.listed = true,
            Event::InitApply(map) | Event::Apply(map) => {
                let bundle = map.data.as_ref().and_then(|data| data.get(CA_BUNDLE_KEY));
                let hash = self.hasher.hash_one(bundle.map_or("", String::as_str));
                self.found.insert(map.namespace().unwrap_or_default(), hash);
            }
            Event::Delete(map) => {
                self.found.remove(&map.namespace().unwrap_or_default());
            }
        }
    }

    /// Writes a batch of bundles. Says whether every bundle that exists is now current, and when the next
    /// batch is due. One that cannot be created at all holds up no rotation: nobody relies on it.
    pub async fn publish(
        &mut self,
        bundle: &str,
        holding: Option<&BTreeSet<String>>,
    ) -> (bool, Option<Instant>) {
        if !self.listed {
            return (false, None);
        }
        let (hash, now) = (self.hasher.hash_one(bundle), Instant::now());
        let missing = holding.into_iter().flatten().filter(|name| **name != self.namespace);
        let missing = missing.chain([&self.namespace]).filter(|name| !self.found.contains_key(*name));
        let outdated = self.found.iter().filter(|(_, found)| **found != hash).map(|(name, _)| name);
        let mut stale: Vec<String> = missing.chain(outdated).cloned().collect();
        self.retries.retain(|name, _| stale.contains(name));

        let due = |name: &String| self.retries.get(name).map_or(now, |(at, _)| *at);
        let batch: Vec<_> = stale.iter().filter(|name| due(name) <= now).take(BATCH).collect();
        let outcomes = join_all(batch.iter().map(|name| self.write(name, bundle))).await;
        for (name, outcome) in batch.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => drop(self.found.insert(name.clone(), hash)),
                Err(error) => self.postpone(name, &error),
            }
        }

        stale.retain(|name| self.found.get(name) != Some(&hash));
        self.writer.metrics.stale_bundles.set(stale.len() as i64);
        let next = stale.iter().map(|name| self.retries.get(name).map_or(now, |(at, _)| *at)).min();
        (self.found.values().all(|found| *found == hash), next)
    }

    /// Deletes a batch of the bundles that nothing needs, and says when to look again.
    pub async fn collect(&mut self, holding: &BTreeSet<String>) -> Option<Instant> {
        let now = Instant::now();
        let is_orphan = |name: &String| *name != self.namespace && !holding.contains(name);
        let orphans = self.found.keys().filter(|name| is_orphan(name));
        self.orphans = orphans
            .map(|name| (name.clone(), self.orphans.get(name).map_or(now + GRACE, |at| *at)))
            .collect();

        let batch: Vec<_> = self
            .orphans
            .iter()
            .filter(|(_, at)| **at <= now)
            .map(|(name, _)| name.clone())
            .take(BATCH)
            .collect();
        let outcomes = join_all(batch.iter().map(|name| self.delete_if_unused(name))).await;
        for (name, outcome) in batch.into_iter().zip(outcomes) {
            if let Err(error) = outcome {
                tracing::warn!(namespace = name, %error, "cannot collect an unused CA bundle");
            }
            self.orphans.insert(name, now + RECHECK);
        }
        self.orphans.values().min().copied()
    }

    async fn write(&self, namespace: &str, bundle: &str) -> Result<(), Error> {
        let map =
            ConfigMap { data: Some([(CA_BUNDLE_KEY.into(), bundle.into())].into()), ..ConfigMap::default() };
        let api = Api::namespaced(self.client.clone(), namespace);
        self.writer
            .apply(&api, CA_BUNDLE, map)
            .instrument(tracing::info_span!("bundle", namespace))
            .await
            .map(drop)
    }

    async fn delete_if_unused(&self, namespace: &str) -> Result<(), Error> {
        let statuses = Api::<ConfigMapSetPodStatus>::namespaced(self.client.clone(), namespace);
        if !statuses.list_metadata(&ListParams::default().limit(1)).await?.items.is_empty() {
            return Ok(());
        }
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), namespace);
        self.writer.delete(&api, CA_BUNDLE).instrument(tracing::info_span!("bundle", namespace)).await
    }

    fn postpone(&mut self, namespace: &str, error: &Error) {
        let delay =
            self.retries.get(namespace).map_or(FIRST_RETRY, |(_, last)| (*last * 2).min(LONGEST_RETRY));
        self.retries.insert(namespace.to_owned(), (Instant::now() + delay, delay));
        // A namespace that is being deleted refuses the first attempts, until its sets are gone too.
        if delay > FIRST_RETRY * 2 {
            tracing::warn!(namespace, %error, "cannot publish the CA bundle, which agents need to reach the hub");
        }
    }
}
