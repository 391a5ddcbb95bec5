//! The three Secrets. They are read afresh for every pass, never from a cache: a stale CA would publish a
//! bundle that takes back trust.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use sluice_api::names::{HUB_TLS, WEBHOOK_TLS};

use crate::{
    authority::{self, Authority, Serving},
    flags::Source,
    pki::{self, Certificate},
    rotation::{Policy, Stage},
    webhooks,
    writer::{Error, Writer},
};

const CA: &str = "sluice-ca";
/// Each serving Secret, and the Service that it is for.
const SERVING: [(&str, &str); 2] = [(WEBHOOK_TLS, webhooks::SERVICE), (HUB_TLS, "sluice-hub")];

pub struct Certificates {
    pub api: Api<Secret>,
    pub writer: Writer,
    pub source: Source,
    pub policy: Policy,
    pub namespace: String,
    /// A further name for the webhook's certificate.
    pub webhook_host: Option<String>,
}

/// What clients should trust now.
pub struct Trust {
    pub bundle: String,
    /// Why the bundle lacks the hub's CA. It then serves the API server, but would cut agents off.
    pub incomplete: Option<Error>,
    own: Option<Own>,
}

/// The syncer's own CA, already stored, and the serving Secrets as they were found.
struct Own {
    authority: Authority,
    until: Timestamp,
    secret: Secret,
    found: Vec<Option<Secret>>,
    serving: Vec<Serving>,
}

impl Certificates {
    pub fn secret_names(&self) -> impl Iterator<Item = &'static str> {
        SERVING.into_iter().map(|(secret, _)| secret).chain((self.source == Source::SelfSigned).then_some(CA))
    }

    /// Takes the CA a step further if one is due, and says what to publish.
    pub async fn trust(&self, now: Timestamp) -> Result<Trust, Error> {
        let found = futures::future::try_join_all(SERVING.map(|(name, _)| self.api.get_opt(name))).await?;
        if self.source == Source::External {
            return self.follow(&found);
        }
        let serving = SERVING.iter().zip(&found);
        let serving: Vec<_> =
            serving.map(|((_, service), found)| Serving::read(found.as_ref(), self.names(service))).collect();
        let stored = self.api.get_opt(CA).await?;
        let (authority, until) = Authority::advance(stored.as_ref(), &serving, self.policy, now)?;
        let secret = self.writer.ensure(&self.api, CA, stored, |secret| authority.store(secret)).await?;
        self.writer.metrics.expires(CA, authority.newest.certificate.life.expires);
        self.writer.metrics.reached(authority.stage);
        let bundle = pki::bundle(&authority.roots());
        Ok(Trust { bundle, incomplete: None, own: Some(Own { authority, until, secret, found, serving }) })
    }

    /// Brings the serving Secrets in line, and says when a certificate is next due.
    pub async fn issue(&self, trust: &Trust, now: Timestamp) -> Result<Timestamp, Error> {
        let Some(own) = &trust.own else { return Ok(Timestamp::MAX) };
        let mut next = own.until;
        for (((name, _), found), serving) in SERVING.iter().zip(&own.found).zip(&own.serving) {
            let (pair, due) = own.authority.certify(serving, self.policy, now)?;
            let fill = |secret: &mut Secret| authority::store(secret, &pair, &own.authority.roots());
            self.writer.ensure(&self.api, name, found.clone(), fill).await?;
            self.writer.metrics.expires(name, pair.certificate.life.expires);
            next = next.min(due);
        }
        Ok(next)
    }

    /// Starts the wait of a rotation's stage, now that `trust` has reached everyone.
    pub async fn mark_published(&self, trust: Trust, now: Timestamp) -> Result<(), Error> {
        let Some(Own { mut authority, secret, .. }) = trust.own else { return Ok(()) };
        if authority.stage != Stage::Steady && authority.published.is_none() {
            authority.published = Some(now);
            self.writer.ensure(&self.api, CA, Some(secret), |secret| authority.store(secret)).await?;
            tracing::info!(stage = ?authority.stage, wait = %self.policy.wait, "a stage of the CA's rotation is published");
        }
        Ok(())
    }

    /// The CAs of Secrets that something else keeps.
    fn follow(&self, found: &[Option<Secret>]) -> Result<Trust, Error> {
        let (mut roots, mut incomplete) = (Vec::new(), None);
        for ((name, _), secret) in SERVING.iter().zip(found) {
            let read = |key| {
                secret
                    .iter()
                    .flat_map(|secret| Certificate::all(authority::entry(secret, key)))
                    .collect::<Vec<_>>()
            };
            if let Some(leaf) = read("tls.crt").first() {
                self.writer.metrics.expires(name, leaf.life.expires);
            }
            let claimed = read("ca.crt");
            if claimed.is_empty() && *name == WEBHOOK_TLS {
                return Err(Error::NoRoots(name));
            } else if claimed.is_empty() {
                incomplete = Some(Error::NoRoots(name));
            }
            for root in claimed {
                if !roots.contains(&root) {
                    roots.push(root);
                }
            }
        }
        Ok(Trust { bundle: pki::bundle(&roots), incomplete, own: None })
    }

    fn names(&self, service: &str) -> Vec<String> {
        let host = if service == webhooks::SERVICE { self.webhook_host.clone() } else { None };
        [format!("{service}.{}.svc", self.namespace)].into_iter().chain(host).collect()
    }
}
