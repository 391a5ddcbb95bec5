//! Whether a reconciler leads, as its Lease tells. Without one, no set follows its sources or its workloads.

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use parking_lot::RwLock;
use sluice_api::names;
use sluice_runtime::watch;

/// How long the Lease lasts without being renewed.
const LEASE: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Copy)]
struct Seen {
    renewed: Timestamp,
    is_held: bool,
}

/// Until the Lease has been read, a reconciler is taken to lead.
#[derive(Default)]
pub struct Leadership(RwLock<Option<Seen>>);

impl Leadership {
    pub async fn follow(&self, client: Client, namespace: &str) {
        let mut leases = watch::object(Api::<Lease>::namespaced(client, namespace), names::RECONCILER);
        let mut stated = None;
        while let Some(lease) = leases.next().await {
            let spec = lease.and_then(|lease| lease.spec).unwrap_or_default();
            let (time, mut seen) = (spec.renew_time.map(|time| time.0), self.0.write());
            // Only the first is taken by the reconciler's clock.
            let renewed = match *seen {
                None => time.unwrap_or_default(),
                Some(_) if time.is_some() && time != stated => Timestamp::now(),
                Some(before) => before.renewed,
            };
            (*seen, stated) = (
                Some(Seen { renewed, is_held: spec.holder_identity.is_some_and(|it| !it.is_empty()) }),
                time,
            );
        }
    }

    pub fn is_led(&self) -> bool {
        self.0.read().is_none_or(|seen| seen.is_held && Timestamp::now().duration_since(seen.renewed) < LEASE)
    }

    pub fn has_lapsed_for(&self, seconds: u32) -> bool {
        let lapse = SignedDuration::from_secs(seconds.into());
        !self.is_led()
            && self.0.read().is_some_and(|seen| Timestamp::now().duration_since(seen.renewed) >= lapse)
    }
}
