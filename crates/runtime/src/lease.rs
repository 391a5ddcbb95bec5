//! Leader election on a Lease, by compare-and-swap. No two clocks are ever compared: the holder stops
//! leading a fixed time after it *sent* its last successful renewal, and a rival waits a longer time after
//! it last *saw* the Lease change. So a leader that is cut off or frozen knows that it has lost.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::{Api, api::PostParams};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use crate::{Runtime, client::Options};

/// How long rivals wait for a silent holder.
const LEASE_SECONDS: u16 = 15;
/// How long a renewal lets the holder lead. The rest of the lease is for its last writes to land.
const TENURE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// At shutdown, how long writes already sent get to land before a successor is let in.
const HANDOVER: Duration = Duration::from_millis(500);

/// Whether this replica leads. Ask where the write is made, not where it is planned.
#[derive(Clone, Debug)]
pub struct Leader(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    tenure: Mutex<Tenure>,
    terms: watch::Sender<Option<u64>>,
    gauge: Gauge,
}

impl Leader {
    /// Campaigns for the Lease `name` in Sluice's namespace until shutdown, and then releases it.
    pub fn elect(runtime: &Runtime, name: &str) -> kube::Result<Self> {
        let options = Options { retries: false, concurrency: 1, deadline: Duration::from_secs(3) };
        let gauge =
            runtime.metrics.register("leader", "1 on the replica that holds the lease", Gauge::default());
        let leader = Self(Arc::new(Shared { gauge, ..Shared::default() }));
        let campaign = Campaign {
            api: Api::namespaced(runtime.client(options)?, &runtime.namespace),
            name: name.to_owned(),
            identity: runtime.pod_name.clone(),
            leader: leader.clone(),
            seen: None,
        };
        runtime.spawn("lease", runtime.shutdown.track(campaign.run(runtime.shutdown.signalled())));
        Ok(leader)
    }

    /// Checked against the clock now, so it is right even just after the process was frozen.
    pub fn is_held(&self) -> bool {
        self.term().is_some()
    }

    /// The current term, while leading. It rises at every acquisition: what was learned in an earlier
    /// term may have been overtaken by another leader.
    pub fn term(&self) -> Option<u64> {
        self.0.tenure.lock().term(Instant::now())
    }

    /// Follows [`Leader::term`].
    pub fn terms(&self) -> watch::Receiver<Option<u64>> {
        self.0.terms.subscribe()
    }

    fn update(&self, edit: impl FnOnce(&mut Tenure)) {
        edit(&mut self.0.tenure.lock());
        let term = self.term();
        if self.0.terms.send_if_modified(|told| std::mem::replace(told, term) != term) {
            self.0.gauge.set(term.is_some().into());
            match term {
                Some(term) => tracing::info!(term, "leading"),
                None => tracing::info!("no longer leading"),
            }
        }
    }

    /// Announces the end of each tenure that runs out, even while a renewal hangs.
    async fn announce_lapses(&self) {
        loop {
            let until = self.0.tenure.lock().until.filter(|until| *until > Instant::now());
            self.update(|_| {});
            sleep_until(until.unwrap_or_else(|| Instant::now() + RETRY_EVERY)).await;
        }
    }
}

#[derive(Debug, Default)]
struct Tenure {
    number: u64,
    until: Option<Instant>,
}

impl Tenure {
    fn term(&self, now: Instant) -> Option<u64> {
        self.until.filter(|until| now < *until).map(|_| self.number)
    }

    fn renew(&mut self, sent: Instant, now: Instant) {
        if self.term(now).is_none() {
            self.number += 1;
        }
        self.until = Some(sent + TENURE);
    }
}

struct Campaign {
    api: Api<Lease>,
    name: String,
    identity: String,
    leader: Leader,
    /// The Lease as last read or written, and when it was first seen like that.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Campaign {
    async fn run(mut self, stop: impl Future<Output = ()>) {
        let leader = self.leader.clone();
        tokio::select! {
            () = self.contend() => {}
            () = leader.announce_lapses() => {}
            () = stop => {}
        }
        leader.update(|tenure| tenure.until = None);
        if let Err(error) = self.release().await {
            tracing::warn!(%error, "the lease was not released, so a successor waits for it to expire");
        }
    }

    async fn contend(&mut self) {
        loop {
            let pause = match self.attempt().await {
                Ok(true) => RENEW_EVERY,
                Ok(false) => RETRY_EVERY,
                Err(kube::Error::Api(status)) if status.code == 409 => RETRY_EVERY,
                Err(error) => {
                    tracing::warn!(lease = self.name, %error, "cannot take or renew the lease");
                    RETRY_EVERY
                }
            };
            sleep(pause).await;
        }
    }

    /// Takes or renews the Lease if it may, and says whether it did.
    async fn attempt(&mut self) -> kube::Result<bool> {
        let found = self.api.get_opt(&self.name).await?;
        let now = Instant::now();
        // A deleted Lease changes nothing here: its holder may not know yet, and has the right to remake it.
        if let Some(spec) = found.as_ref().map(|lease| lease.spec.clone().unwrap_or_default())
            && self.seen.as_ref().is_none_or(|(seen, _)| *seen != spec)
        {
            self.seen = Some((spec, now));
        }
        let (last, since) = self.seen.clone().unwrap_or((LeaseSpec::default(), now));
        let ours = last.holder_identity.as_ref() == Some(&self.identity);
        if !ours {
            self.leader.update(|tenure| tenure.until = None);
            if !is_free(&last, now - since) {
                return Ok(false);
            }
        }
        let time = Some(MicroTime(jiff::Timestamp::now()));
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS.into()),
            acquire_time: if ours { last.acquire_time } else { time.clone() },
            lease_transitions: Some(last.lease_transitions.unwrap_or(0).saturating_add((!ours).into())),
            renew_time: time,
            ..LeaseSpec::default()
        });
        let written = match found {
            Some(lease) => {
                self.api.replace(&self.name, &PostParams::default(), &Lease { spec, ..lease }).await?
            }
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                self.api.create(&PostParams::default(), &Lease { metadata, spec }).await?
            }
        };
        self.seen = written.spec.map(|spec| (spec, now));
        self.leader.update(|tenure| tenure.renew(now, Instant::now()));
        Ok(true)
    }

    async fn release(&self) -> kube::Result<()> {
        sleep(HANDOVER).await;
        let Some(mut lease) = self.api.get_opt(&self.name).await? else { return Ok(()) };
        let holder = &mut lease.spec.get_or_insert_default().holder_identity;
        if holder.take().as_ref() == Some(&self.identity) {
            self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

fn is_free(lease: &LeaseSpec, unchanged_for: Duration) -> bool {
    let seconds = lease.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
    lease.holder_identity.as_ref().is_none_or(String::is_empty)
        || unchanged_for >= Duration::from_secs(seconds.unwrap_or(LEASE_SECONDS.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renewal_after_a_lapse_starts_a_new_term() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut tenure = Tenure::default();
        assert_eq!(tenure.term(at(0)), None);
        tenure.renew(at(0), at(1));
        tenure.renew(at(3), at(4));
        assert_eq!(tenure.term(at(12)), Some(1));
        assert_eq!(tenure.term(at(13)), None, "counted from the sending, not the answer");
        tenure.renew(at(12), at(14));
        assert_eq!(tenure.term(at(14)), Some(2));
    }

    #[test]
    fn rival_waits_past_the_holders_tenure_unless_released() {
        let held = LeaseSpec {
            holder_identity: Some("other".into()),
            lease_duration_seconds: Some(LEASE_SECONDS.into()),
            ..LeaseSpec::default()
        };
        assert!(!is_free(&held, TENURE));
        assert!(is_free(&held, Duration::from_secs(LEASE_SECONDS.into())));
        assert!(is_free(&LeaseSpec { holder_identity: None, ..held }, Duration::ZERO));
    }
}
