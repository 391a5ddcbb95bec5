//! What every step of a pass is given: the set's place in the cluster, and the time.

use std::sync::Arc;

use kube::{Api, Resource};
use sluice_index::SetKey;
use sluice_rollout::notes::{Answer, Rebuff, Rebuffer};
use sluice_rollout::{Clock, History};
use sluice_runtime::client::is_status;

use crate::context::{Deposed, Term};

/// How many pods a pass makes requests about at a time.
pub const PODS_AT_ONCE: usize = 16;

/// It holds nothing about the set. What a step reads or changes of that is in its own signature.
pub struct Scope<'a> {
    pub term: &'a Arc<Term>,
    pub key: &'a SetKey,
    /// When the pass began. It also collects the moments at which another is due.
    pub clock: Clock,
}

pub trait Namespaced: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()> {}
impl<K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>> Namespaced for K {}

impl Scope<'_> {
    pub fn reader<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.term.client.clone(), &self.key.namespace)
    }

    /// Call it for each write: it checks the lease.
    pub fn writer<K: Namespaced>(&self) -> Result<Api<K>, Deposed> {
        Ok(Api::namespaced(self.term.writer()?, &self.key.namespace))
    }

    pub fn history(&self) -> History {
        self.term.index.history(&self.key.namespace, &self.key.name)
    }

    /// Asks for another pass at once.
    pub fn again(&self) {
        self.term.index.changes.mark(&self.key.namespace, &self.key.name);
    }

    /// Asks for another pass within `seconds` from now, however long this one has taken.
    pub fn again_in(&self, seconds: u32) {
        self.clock.elapsed(jiff::Timestamp::now(), seconds);
    }
}

/// `None` if the object has changed or gone since it was read. Its watch then brings another pass.
pub fn unless_stale<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if is_status(&error, 409) || is_status(&error, 404) => Ok(None),
        result => result.map(Some),
    }
}

/// The API server's refusal as an input to the next decision. Any other error stays one.
pub fn refusal(error: kube::Error) -> kube::Result<Answer> {
    let kube::Error::Api(status) = error else { return Err(error) };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    let (by, message) = match (causes.find(|cause| cause.reason == "DisruptionBudget"), status.code) {
        (Some(cause), _) => (Rebuffer::DisruptionBudget, format!("{} {}", status.message, cause.message)),
        (None, 404) => return Ok(Answer::Stale),
        (None, 409 | 429) => (Rebuffer::Delay, status.message),
        (None, _) => (Rebuffer::Fault, status.message),
    };
    Ok(Answer::Rebuffed(Rebuff { by, message }))
}
