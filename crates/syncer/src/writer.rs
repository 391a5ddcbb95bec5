//! Every write that the syncer makes. Each is made only while leading, and only if it changes something.

use std::fmt::Debug;

use jiff::Timestamp;
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use sluice_runtime::lease::Leader;

use crate::metrics::Metrics;

const MANAGER: &str = "sluice-syncer";
/// With no `app.kubernetes.io/instance`, by which GitOps tools would claim and prune the object.
const LABELS: [(&str, &str); 2] =
    [("app.kubernetes.io/managed-by", MANAGER), ("app.kubernetes.io/part-of", "sluice")];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", brief(.0))]
    Api(#[from] kube::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("Secret {0} is missing or has no certificate in ca.crt; its issuer must put the CA there")]
    NoRoots(&'static str),
    #[error("this replica no longer leads")]
    NotLeading,
}

impl Error {
    /// Whether someone else got there first, so that looking again is all it takes.
    pub fn is_race(&self) -> bool {
        matches!(self, Self::NotLeading)
            || matches!(self, Self::Api(kube::Error::Api(status)) if status.code == 409)
    }
}

fn brief(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

pub trait Object:
    Resource<DynamicType = ()> + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned>
    Object for K
{
}

#[derive(Clone)]
pub struct Writer {
    pub leader: Leader,
    pub metrics: Metrics,
}

impl Writer {
    /// Makes the object what `edit` leaves of `found`. It fails if `found` is out of date.
    pub async fn ensure<K: Object>(
        &self,
        api: &Api<K>,
        name: &str,
        found: Option<K>,
        edit: impl FnOnce(&mut K),
    ) -> Result<K, Error> {
        let mut wanted = found.clone().unwrap_or_default();
        edit(&mut wanted);
        mark(&mut wanted, name);
        match found {
            Some(found) if found == wanted => Ok(found),
            Some(_) => {
                self.write::<K, _>("updated", name, api.replace(name, &PostParams::default(), &wanted)).await
            }
            None => {
                // RBAC can limit an apply to a name, and cannot limit a POST. A manager never used before
                // makes the apply conflict, as a POST would, with an object that has appeared meanwhile.
                let params = PatchParams::apply(&format!("{MANAGER}-{}", Timestamp::now().as_nanosecond()));
                self.write::<K, _>("created", name, api.patch(name, &params, &Patch::Apply(&wanted))).await
            }
        }
    }

    /// Sets the fields of `wanted`, whatever is there.
    pub async fn apply<K: Object>(&self, api: &Api<K>, name: &str, mut wanted: K) -> Result<K, Error> {
        mark(&mut wanted, name);
        let params = PatchParams::apply(MANAGER).force();
        self.write::<K, _>("applied", name, api.patch(name, &params, &Patch::Apply(&wanted))).await
    }

    pub async fn delete<K: Object>(&self, api: &Api<K>, name: &str) -> Result<(), Error> {
        match self.write::<K, _>("deleted", name, api.delete(name, &DeleteParams::default())).await {
            Err(Error::Api(kube::Error::Api(status))) if status.is_not_found() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn write<K: Object, T>(
        &self,
        done: &str,
        name: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        if !self.leader.is_held() {
            return Err(Error::NotLeading);
        }
        let answer = request.await?;
        let kind = K::kind(&());
        tracing::info!("{done} {kind} {name}");
        self.metrics.wrote(&kind);
        Ok(answer)
    }
}

fn mark(object: &mut impl Object, name: &str) {
    object.meta_mut().name = Some(name.to_owned());
    object.labels_mut().extend(LABELS.map(|(key, value)| (key.to_owned(), value.to_owned())));
}
