//! The beginning and end of this replica's sessions. A pod has one at most: a new stream takes the place
//! of the old. The register and the index's waker for the pod change under one lock.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use sluice_api::pod_status::PodReport;
use sluice_rollout::pod::{Life, Pod};
use sluice_runtime::watch::Backoff;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::auth::Agent;
use crate::outbound::Outbound;
use crate::service::Shared;
use crate::session::{Inbound, Session};

/// Streams end after one to two of these, so that tokens are checked again and load evens out.
const STREAM_LIFE: Duration = Duration::from_secs(3 * 3600);
/// How long an agent has to come back before its status objects say that it is disconnected.
const RECONNECT: Duration = Duration::from_secs(3);
/// The same, for the agents of this replica's previous process.
const RECONNECT_AFTER_RESTART: Duration = Duration::from_secs(20);

impl Shared {
    pub async fn serve(self: Arc<Self>, agent: Agent, mut inbound: Box<Inbound>, outbound: Outbound) {
        let Agent { namespace, pod, uid } = &agent;
        let session = Arc::new(Session::new(agent.clone(), outbound.clone()));
        let woken = self.open(&agent, session.clone());
        let ending = tokio::select! {
            Err(status) = session.run(&self, &mut inbound, woken) => Some(status),
            () = outbound.closed() => None,
            () = self.shutdown.draining() => None,
            _ = timeout(STREAM_LIFE.mul_f64(1.0 + fastrand::f64()), session.oversized()) => None,
        };
        drop(inbound);
        self.close(&agent, &session);
        if let Some(status) = ending {
            tracing::debug!(namespace, pod, reason = status.message(), "a stream has ended");
            outbound.fail(status);
        }
        drop((session, outbound));
        sleep(RECONNECT).await;
        Box::pin(self.release(namespace, pod, uid)).await;
    }

    /// A container that restarts keeps its pod's name, and with it the claims of its previous process.
    pub async fn release_old_claims(&self) {
        sleep(RECONNECT_AFTER_RESTART).await;
        let abandoned = self.index.abandoned();
        join_all(abandoned.iter().map(|(namespace, pod)| self.release(namespace, &pod.name, &pod.uid))).await;
    }

    /// Returns the channel on which the index says that it has news for the pod.
    fn open(&self, agent: &Agent, session: Arc<Session>) -> watch::Receiver<()> {
        let (wake, woken) = watch::channel(());
        let mut sessions = self.sessions.lock();
        if sessions.insert(agent.uid.clone(), session).is_none() {
            self.metrics.streams.inc();
        }
        self.index.set_session(&agent.namespace, &agent.pod, &agent.uid, Some(wake));
        woken
    }

    fn close(&self, agent: &Agent, session: &Arc<Session>) {
        let mut sessions = self.sessions.lock();
        if sessions.get(&agent.uid).is_some_and(|latest| Arc::ptr_eq(latest, session)) {
            sessions.remove(&agent.uid);
            self.metrics.streams.dec();
            self.index.set_session(&agent.namespace, &agent.pod, &agent.uid, None);
        }
    }

    /// Records that a pod is disconnected, unless it has come back here or elsewhere. Nothing else would
    /// correct the record while this replica is Ready, so a write that fails is tried again.
    async fn release(&self, namespace: &str, name: &str, uid: &str) {
        let mut backoff = Backoff::default();
        while !self.shutdown.is_signalled()
            && let Some(pod) = self.index.pod(namespace, name, uid)
            && matches!(pod.life, Life::Serving | Life::Detached)
            && let Err(error) = self.try_release(namespace, &pod).await
        {
            tracing::warn!(%error, namespace, pod = name, "a disconnection was not recorded");
            sleep(backoff.after_failure(Instant::now())).await;
        }
    }

    async fn try_release(&self, namespace: &str, pod: &Pod) -> kube::Result<()> {
        let is_over = |hub: &String| *hub == self.name && !self.sessions.lock().contains_key(&pod.uid);
        let mut result = Ok(());
        for membership in &pod.sets {
            let object = self.status_object(namespace, pod, &membership.injected.name);
            let released = object.update(|report| PodReport {
                hub: report.hub.clone().filter(|hub| !is_over(hub)),
                ..report.clone()
            });
            result = result.and(released.await.map(drop));
        }
        result
    }
}
