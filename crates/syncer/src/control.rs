//! The control loop. Every replica watches; the leader makes one pass over everything whenever a watched
//! object changes or a deadline comes.

use std::time::Duration;

use futures::{
    FutureExt, StreamExt,
    stream::{BoxStream, SelectAll},
};
use jiff::Timestamp;
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::{ConfigMap, Service},
};
use kube::Api;
use sluice_api::names::CA_BUNDLE;
use sluice_runtime::{
    Runtime,
    client::Options,
    lease::Leader,
    watch::{self, Backoff, Config},
};
use tokio::time::{Instant, sleep_until};

use crate::{
    Flags,
    bundles::Bundles,
    certificates::Certificates,
    metrics::Metrics,
    namespaces::{self, Holding},
    registration::{self, Registration},
    webhooks,
    writer::{Error, Object, Writer},
};

/// Certificates go by the wall clock and timers do not, so no sleep is trusted for longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

pub async fn run(runtime: Runtime, flags: Flags) -> anyhow::Result<()> {
    let mut unready = Some(runtime.ready.guard("the list of CA bundles"));
    let mut syncer = Syncer::new(&runtime, flags)?;
    let client = syncer.registration.client.clone();

    let (sender, mut holding) = tokio::sync::watch::channel(None);
    runtime.spawn("sets", namespaces::follow(client.clone(), sender));
    let named = Config::default().fields(&format!("metadata.name={CA_BUNDLE}"));
    let mut bundles = watch::events(Api::<ConfigMap>::all(client), named);
    let mut changes = syncer.changes();
    let mut terms = syncer.writer.leader.terms();

    let mut backoff = Backoff::default();
    let mut next = Instant::now();
    loop {
        tokio::select! {
            Some(event) = bundles.next() => syncer.bundles.observe(event),
            Some(()) = changes.next() => {}
            Ok(()) = holding.changed() => {}
            Ok(()) = terms.changed() => {}
            () = sleep_until(next) => {}
        }
        // One pass answers for everything that has already happened.
        while let Some(Some(event)) = bundles.next().now_or_never() {
            syncer.bundles.observe(event);
        }
        while let Some(Some(())) = changes.next().now_or_never() {}
        if syncer.bundles.is_listed() {
            drop(unready.take());
        }
        next = Instant::now() + LONGEST_SLEEP;
        if !syncer.writer.leader.is_held() {
            syncer.writer.metrics.stand_by();
            continue;
        }
        let holding = holding.borrow_and_update().clone();
        if let Err(error) = syncer.pass(&holding, &mut next).await {
            if !error.is_race() {
                syncer.writer.metrics.failures.inc();
                tracing::warn!(%error, "cannot sync; trying again");
            }
            next = next.min(Instant::now() + backoff.after_failure(Instant::now()));
        }
    }
}

struct Syncer {
    writer: Writer,
    certificates: Certificates,
    registration: Registration,
    bundles: Bundles,
}

impl Syncer {
    fn new(runtime: &Runtime, flags: Flags) -> anyhow::Result<Self> {
        let policy = flags.policy()?;
        let client = runtime.client(Options { deadline: Duration::from_secs(10), ..Options::PATIENT })?;
        let writer = Writer {
            leader: Leader::elect(runtime, "sluice-syncer")?,
            metrics: Metrics::new(&runtime.metrics),
        };
        let namespace = &runtime.namespace;
        Ok(Self {
            certificates: Certificates {
                api: Api::namespaced(client.clone(), namespace),
                writer: writer.clone(),
                source: flags.certificates,
                policy,
                namespace: namespace.clone(),
                webhook_host: flags.webhook_url.as_ref().map(|url| url.host.clone()),
            },
            registration: Registration {
                client: client.clone(),
                writer: writer.clone(),
                namespace: namespace.clone(),
                url: flags.webhook_url.map(|url| url.base),
                excluded: flags
                    .exclude_namespace
                    .into_iter()
                    .chain([namespace.clone()])
                    .chain((!flags.adopt_kube_system).then(|| webhooks::KUBE_SYSTEM.into()))
                    .collect(),
            },
            bundles: Bundles::new(client, writer.clone(), namespace.clone()),
            writer,
        })
    }

    /// Ticks when one of the objects that a pass reads afresh has changed.
    fn changes(&self) -> SelectAll<BoxStream<'static, ()>> {
        fn of<K: Object + Send + 'static>(api: Api<K>, name: &str) -> BoxStream<'static, ()> {
            watch::object(api, name).map(drop).boxed()
        }
        let Registration { client, namespace, .. } = &self.registration;
        let secrets = self.certificates.secret_names().map(|name| of(self.certificates.api.clone(), name));
        let others = [
            of(Api::<Service>::namespaced(client.clone(), namespace), webhooks::SERVICE),
            of(Api::<MutatingWebhookConfiguration>::all(client.clone()), registration::NAME),
            of(Api::<ValidatingWebhookConfiguration>::all(client.clone()), registration::NAME),
        ];
        secrets.chain(others).collect()
    }

    /// Does all that is due, each part whatever becomes of the others, and brings `next` forward to the
    /// nearest deadline.
    async fn pass(&mut self, holding: &Holding, next: &mut Instant) -> Result<(), Error> {
        let (started, now) = (Instant::now(), Timestamp::now());
        let (withdrawn, trust) =
            tokio::join!(self.registration.withdraw_if_uninstalled(), self.certificates.trust(now));
        let mut trust = trust?;
        let incomplete = trust.incomplete.take();
        let register = async {
            match (withdrawn?, holding) {
                (true, _) => Ok(true),
                (false, Some(holding)) => {
                    self.registration.sync(&trust.bundle, &holding.written).await.map(|()| true)
                }
                (false, None) => Ok(false),
            }
        };
        if let Some(error) = incomplete {
            return register.await.and(Err(error));
        }
        let (registered, renewal, (distributed, retry)) = tokio::join!(
            register,
            self.certificates.issue(&trust, now),
            self.bundles.publish(&trust.bundle, holding.as_ref().map(|it| &it.all)),
        );
        let recheck = match holding {
            Some(holding) => self.bundles.collect(&holding.all).await,
            None => None,
        };
        *next = retry.into_iter().chain(recheck).fold(*next, Instant::min);
        let renewal = Duration::try_from(renewal?.duration_since(now)).unwrap_or_default();
        *next = (started + renewal.min(LONGEST_SLEEP)).min(*next);
        if registered? && distributed {
            self.certificates.mark_published(trust, Timestamp::now()).await?;
        }
        Ok(())
    }
}
