//! The syncer's own CA, as the Secret `sluice-ca` holds it, and the serving certificates that follow from
//! it. The whole state of a rotation is in that Secret, so any replica can carry one on. Nothing here
//! calls the API.

use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::ResourceExt;

use crate::{
    pki::{self, Certificate, Pair},
    rotation::{self, Policy, Request, Stage, State, Step},
};

/// An operator's annotation: `immediate`, or anything else for a staged rotation.
const ROTATE: &str = "sluice.dev/rotate";
const STAGE: &str = "sluice.dev/rotation-stage";
const PUBLISHED: &str = "sluice.dev/rotation-published";

#[cfg(test)]
mod tests;

#[derive(Clone)]
pub struct Authority {
    pub stage: Stage,
    pub newest: Pair,
    pub published: Option<Timestamp>,
    /// Older CAs that are still trusted.
    old: Vec<Certificate>,
    /// The old CA's key, kept until the switch unless it was lost.
    outgoing: Option<Pair>,
    request: Option<Request>,
}

/// A serving Secret, as far as it could be read, and the names that it must cover.
pub struct Serving {
    pub pair: Option<Pair>,
    pub roots: Vec<Certificate>,
    pub names: Vec<String>,
}

impl Serving {
    pub fn read(secret: Option<&Secret>, names: Vec<String>) -> Self {
        Self {
            pair: secret.and_then(|secret| pair(secret, "tls")),
            roots: secret.map(|secret| Certificate::all(entry(secret, "ca.crt"))).unwrap_or_default(),
            names,
        }
    }
}

impl Authority {
    /// The authority as it should be at `now`, and when it next has to change.
    pub fn advance(
        stored: Option<&Secret>,
        serving: &[Serving],
        policy: Policy,
        now: Timestamp,
    ) -> Result<(Self, Timestamp), rcgen::Error> {
        let fresh = || Pair::new_ca(now, policy.ca_validity);
        let mut authority = match stored.and_then(|secret| Self::read(secret, now)) {
            Some(authority) => authority,
            None => Self::succeeding(fresh()?, in_service(serving, now), None),
        };
        loop {
            authority = match rotation::next(authority.state(), policy.wait, now) {
                Step::Hold { until } => return Ok((authority, until)),
                Step::Begin => Self::succeeding(
                    fresh()?,
                    vec![authority.newest.certificate.clone()],
                    Some(authority.newest),
                ),
                Step::Switch => Self { stage: Stage::Switched, outgoing: None, published: None, ..authority },
                Step::Finish => Self { stage: Stage::Steady, old: Vec::new(), published: None, ..authority },
                Step::Replace => Self::succeeding(fresh()?, Vec::new(), None),
            };
        }
    }

    fn succeeding(newest: Pair, old: Vec<Certificate>, outgoing: Option<Pair>) -> Self {
        let stage = if old.is_empty() { Stage::Steady } else { Stage::Trusting };
        Self { stage, newest, published: None, old, outgoing, request: None }
    }

    fn state(&self) -> State {
        State {
            stage: self.stage,
            life: self.newest.certificate.life,
            old_expires: self.old.iter().map(|old| old.life.expires).max(),
            published: self.published,
            request: self.request,
        }
    }

    pub fn roots(&self) -> Vec<Certificate> {
        self.old.iter().chain([&self.newest.certificate]).cloned().collect()
    }

    /// The certificate that `serving` should hold at `now`, and when it next has to change.
    pub fn certify(
        &self,
        serving: &Serving,
        policy: Policy,
        now: Timestamp,
    ) -> Result<(Pair, Timestamp), rcgen::Error> {
        let (roots, signer) = match self.stage {
            Stage::Trusting => (self.roots(), self.outgoing.as_ref()),
            Stage::Steady | Stage::Switched => (vec![self.newest.certificate.clone()], Some(&self.newest)),
        };
        // Renewal has to gain time, and must not bring in a CA that clients may not have yet.
        let due = |pair: &Pair| {
            let life = pair.certificate.life;
            let can_extend = signer.is_some_and(|signer| signer.certificate.life.expires > life.expires);
            if can_extend { life.renew_at() } else { life.expires }
        };
        let pair = match &serving.pair {
            Some(pair) if pair.certificate.is_trusted(&roots, &serving.names, now) && now < due(pair) => {
                pair.clone()
            }
            _ => signer.unwrap_or(&self.newest).issue(&serving.names, now, policy.serving_validity)?,
        };
        let due = due(&pair);
        Ok((pair, due))
    }

    /// `None` when the Secret holds no CA that can still sign.
    fn read(secret: &Secret, now: Timestamp) -> Option<Self> {
        let can_sign = |pair: &Pair| pair.certificate.is_ca && now < pair.certificate.life.expires;
        let newest = pair(secret, "tls").filter(can_sign)?;
        let annotation = |key| secret.annotations().get(key).map(String::as_str);
        let mut old = Certificate::all(entry(secret, "ca.crt"));
        old.retain(|certificate| *certificate != newest.certificate);
        let stage = match annotation(STAGE) {
            _ if old.is_empty() => Stage::Steady,
            Some("Switched") => Stage::Switched,
            _ => Stage::Trusting,
        };
        let outgoing =
            pair(secret, "outgoing").filter(|pair| can_sign(pair) && old.contains(&pair.certificate));
        let published = annotation(PUBLISHED).and_then(|time| time.parse().ok());
        let request = annotation(ROTATE)
            .map(|how| if how == "immediate" { Request::Immediate } else { Request::Staged });
        Some(Self { stage, newest, published, old, outgoing, request })
    }

    pub fn store(&self, secret: &mut Secret) {
        store(secret, &self.newest, &self.roots());
        put_pair(secret, "outgoing", self.outgoing.as_ref());
        let annotations = secret.annotations_mut();
        annotations.insert(STAGE.into(), format!("{:?}", self.stage));
        match self.published {
            Some(time) => annotations.insert(PUBLISHED.into(), time.to_string()),
            None => annotations.remove(PUBLISHED),
        };
        if self.request.is_none() {
            annotations.remove(ROTATE);
        }
    }
}

/// The CAs that the servers' present certificates depend on. When the CA's key is lost these stay trusted,
/// which turns the recovery into an ordinary rotation.
fn in_service(serving: &[Serving], now: Timestamp) -> Vec<Certificate> {
    let mut roots = Vec::new();
    for Serving { pair, roots: claimed, names } in serving {
        let Some(Pair { certificate, .. }) = pair else { continue };
        let signer =
            claimed.iter().find(|root| certificate.is_trusted(std::slice::from_ref(root), &names[..1], now));
        if let Some(signer) = signer.filter(|signer| !roots.contains(*signer)) {
            roots.push(signer.clone());
        }
    }
    roots
}

/// Fills `secret` in the layout that cert-manager uses too.
pub fn store(secret: &mut Secret, pair: &Pair, roots: &[Certificate]) {
    secret.type_.get_or_insert_with(|| "kubernetes.io/tls".into());
    put_pair(secret, "tls", Some(pair));
    secret.data.get_or_insert_default().insert("ca.crt".into(), ByteString(pki::bundle(roots).into()));
}

pub fn entry<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |bytes| &bytes.0)
}

fn pair(secret: &Secret, stem: &str) -> Option<Pair> {
    Pair::parse(entry(secret, &format!("{stem}.crt")), entry(secret, &format!("{stem}.key")))
}

fn put_pair(secret: &mut Secret, stem: &str, pair: Option<&Pair>) {
    let data = secret.data.get_or_insert_default();
    for (extension, text) in
        [("crt", pair.map(|pair| &pair.certificate.pem)), ("key", pair.map(|pair| &pair.key))]
    {
        let key = format!("{stem}.{extension}");
        match text {
            Some(text) => data.insert(key, ByteString(text.clone().into())),
            None => data.remove(&key),
        };
    }
}
