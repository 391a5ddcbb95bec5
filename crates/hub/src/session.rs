//! One agent's stream.
//!
//! Three loops share it: one reads what the agent says, one records the latest of that, and one sends
//! whatever the index wants of the pod. Each works from the latest state, so nothing stale is queued.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use prost::Message;
use sluice_api::pod_status::PodReport;
use sluice_api::revision::Manifest;
use sluice_index::contents;
use sluice_proto::v1::{self, agent_message, hub_message};
use sluice_rollout::pod::{Membership, Pod};
use sluice_rollout::stage::{Observed, Stage};
use sluice_runtime::trace;
use sluice_runtime::watch::Backoff;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Status, Streaming};
use tracing::Instrument;

use crate::assignment::Circumstances;
use crate::auth::Agent;
use crate::credentials::Credentials;
use crate::outbound::{Framing, Outbound};
use crate::service::Shared;
use crate::{assignment, reports};

/// How long an agent may take to say hello, or to make room for a message.
const PATIENCE: Duration = Duration::from_secs(30);
/// An agent's reports are written at this rate at most, after a first burst.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
const REPORT_BURST: u32 = 50;
/// A buffer up to this size is not worth a new handshake and token review.
const KEPT_BUFFER_BYTES: usize = 16 << 10;
/// Agents take a stream that ends sooner for a failed dial, and are slower to dial again.
const SHORTEST_STREAM: Duration = Duration::from_secs(5);

pub struct Session {
    agent: Agent,
    outbound: Outbound,
    /// The latest report of each set.
    said: watch::Sender<BTreeMap<String, Arc<v1::Report>>>,
    questions: Mutex<Questions>,
    /// Notified when a whole message has made the stream's buffer large.
    grown: Notify,
}

#[derive(Default)]
struct Questions {
    asked: u64,
    open: HashMap<u64, oneshot::Sender<v1::BusyAnswer>>,
}

pub type Inbound = Streaming<v1::AgentMessage>;

/// What an agent has said that it can do.
#[derive(Clone, Copy)]
struct Abilities {
    framing: Framing,
    sends_bodies: bool,
}

/// One set of the pod, and what its agent can do.
struct Recipient<'a> {
    pod: &'a Pod,
    membership: &'a Membership,
    sends_bodies: bool,
}

/// A loop runs until it has a reason to end the stream.
type Ending = tonic::Result<Infallible>;

impl Session {
    pub fn new(agent: Agent, outbound: Outbound) -> Self {
        Self {
            agent,
            outbound,
            said: watch::Sender::default(),
            questions: Mutex::default(),
            grown: Notify::new(),
        }
    }

    /// Serves the agent, and returns why it stopped. `wake` says when the index has news for the pod.
    ///
    /// This future lives as long as the stream, and is as large as all that it keeps across an await. So the steps are
    /// boxed, and the loops keep little between them.
    pub async fn run(&self, hub: &Shared, inbound: &mut Inbound, mut wake: watch::Receiver<()>) -> Ending {
        let abilities = Box::pin(self.greet(hub, inbound, &mut wake)).await?;
        tokio::select! {
            ending = self.listen(hub, inbound) => ending,
            ending = self.record(hub, wake.clone()) => ending,
            ending = self.assign(hub, wake, abilities) => ending,
        }
    }

    async fn greet(
        &self,
        hub: &Shared,
        inbound: &mut Inbound,
        wake: &mut watch::Receiver<()>,
    ) -> tonic::Result<Abilities> {
        let greeting = async {
            // A pod can start before the watch shows it.
            while self.pod(hub).is_err() {
                changed(wake).await?;
            }
            inbound.message().await
        };
        let Ok(first) = timeout(PATIENCE, greeting).await else {
            return Err(self.pod(hub).err().unwrap_or_else(|| Status::deadline_exceeded("no Hello arrived")));
        };
        let Some(agent_message::Message::Hello(hello)) = first?.and_then(|first| first.message) else {
            return Err(Status::invalid_argument("the first message must be a Hello"));
        };
        tracing::debug!(pod = self.agent.pod, version = hello.agent_version, "an agent has connected");
        let framing = if hello.takes_pieces { Framing::Pieces } else { Framing::Whole };
        hello.reports.into_iter().try_for_each(|report| self.hear(hub, report))?;
        Ok(Abilities { framing, sends_bodies: hello.sends_bodies })
    }

    /// Resolves when the stream should end so that its buffer is freed, which is the only way to free it.
    /// That waits until the agent has finished its work, since a new stream would be sent the files again.
    pub async fn oversized(&self) {
        self.grown.notified().await;
        Box::pin(async {
            sleep(SHORTEST_STREAM.mul_f64(1.0 + fastrand::f64())).await;
            self.said.subscribe().wait_for(|said| said.values().all(|report| is_finished(report))).await.ok();
        })
        .await;
    }

    /// Asks the agent how busy its pod is.
    pub async fn ask(&self, probe: v1::Call, confidential: bool) -> Option<v1::BusyAnswer> {
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut questions = self.questions.lock();
            questions.open.retain(|_, asker| !asker.is_closed());
            questions.asked += 1;
            let id = questions.asked;
            questions.open.insert(id, sender);
            id
        };
        let question = v1::BusyQuestion { id, probe: Some(probe), confidential };
        self.send(hub_message::Message::Busy(question), Framing::Whole).await.ok()?;
        answer.await.ok()
    }

    fn pod(&self, hub: &Shared) -> tonic::Result<Arc<Pod>> {
        let Agent { namespace, pod, uid } = &self.agent;
        (hub.index.pod(namespace, pod, uid))
            .ok_or_else(|| Status::permission_denied(format!("pod {pod} is gone, or has no sets")))
    }

    async fn listen(&self, hub: &Shared, inbound: &mut Inbound) -> Ending {
        loop {
            match inbound.message().await?.ok_or_else(|| Status::cancelled("the agent has left"))?.message {
                Some(agent_message::Message::Report(report)) => self.hear(hub, report)?,
                Some(agent_message::Message::Busy(answer)) => {
                    if let Some(asker) = self.questions.lock().open.remove(&answer.id) {
                        asker.send(answer).ok();
                    }
                }
                Some(agent_message::Message::Hello(_)) | None => {}
            }
        }
    }

    fn hear(&self, hub: &Shared, report: v1::Report) -> tonic::Result<()> {
        if self.pod(hub)?.membership(&report.set).is_none() {
            return Err(Status::permission_denied("the report is about a set that this pod does not have"));
        }
        self.said.send_modify(|said| drop(said.insert(report.set.clone(), report.into())));
        Ok(())
    }

    async fn record(&self, hub: &Shared, mut wake: watch::Receiver<()>) -> Ending {
        let mut said = self.said.subscribe();
        let mut recorded = HashMap::new();
        let mut backoff = Backoff::default();
        let mut free_from = Instant::now();
        loop {
            let latest = said.borrow_and_update().clone();
            let failed = Box::pin(self.write_all(hub, latest, &mut recorded, &mut free_from)).await?;
            if let Some(excess) = (free_from - Instant::now()).checked_sub(REPORT_INTERVAL * REPORT_BURST) {
                sleep(excess).await;
            }
            if failed {
                sleep(backoff.after_failure(Instant::now())).await;
                continue;
            }
            tokio::select! {
                _ = said.changed() => {}
                woken = changed(&mut wake) => woken?,
            }
        }
    }

    /// Returns whether any write has failed. Each new report puts off `free_from`.
    async fn write_all(
        &self,
        hub: &Shared,
        latest: BTreeMap<String, Arc<v1::Report>>,
        recorded: &mut HashMap<String, Arc<v1::Report>>,
        free_from: &mut Instant,
    ) -> tonic::Result<bool> {
        let pod = self.pod(hub)?;
        let mut failed = false;
        for (set, report) in latest {
            let is_news = recorded.get(&set) != Some(&report);
            let span = match is_news && !report.traceparent.is_empty() {
                true => tracing::info_span!("agent.report", pod = pod.name, set, phase = ?report.phase()),
                false => tracing::Span::none(),
            };
            trace::set_parent(&span, &report.traceparent);
            match self.write(hub, &pod, &report, recorded.contains_key(&set)).instrument(span).await {
                Ok(true) => drop(recorded.insert(set, report)),
                Ok(false) => return Err(Status::aborted("another replica has taken this pod over")),
                Err(error) if sluice_runtime::client::is_namespace_terminating(&error) => {}
                Err(error) => {
                    tracing::warn!(%error, namespace = self.agent.namespace, pod = pod.name, "a report was not stored");
                    failed = true;
                }
            }
            if is_news {
                *free_from = Instant::now().max(*free_from) + REPORT_INTERVAL;
            }
        }
        Ok(failed)
    }

    /// Stores a report, unless this session had `claimed` the object and another replica has since.
    async fn write(&self, hub: &Shared, pod: &Pod, said: &v1::Report, claimed: bool) -> kube::Result<bool> {
        let (namespace, set) = (&self.agent.namespace, &said.set);
        let owner = hub.index.set(namespace, set);
        let guard = owner.as_ref().and_then(|set| set.spec.deletion_guard.as_ref());
        let is_taken = |report: &PodReport| report.hub.as_ref().is_some_and(|holder| *holder != hub.name);
        let object = hub.status_object(namespace, pod, set);
        let stored = object.update(|before| match claimed && is_taken(before) {
            true => before.clone(),
            false => reports::merge(before, said, &hub.name, guard, Timestamp::now()),
        });
        Ok(!is_taken(&stored.await?))
    }

    async fn assign(&self, hub: &Shared, mut wake: watch::Receiver<()>, abilities: Abilities) -> Ending {
        let mut sent = HashMap::new();
        let mut backoff = Backoff::default();
        loop {
            let failed = Box::pin(self.send_all(hub, &mut sent, abilities)).await?;
            tokio::select! {
                woken = changed(&mut wake) => woken?,
                () = sleep(if failed { backoff.after_failure(Instant::now()) } else { Duration::MAX }), if failed => {}
            }
        }
    }

    /// Sends each assignment that differs from the one `sent` before, and returns whether any is to be tried again.
    async fn send_all(
        &self,
        hub: &Shared,
        sent: &mut HashMap<String, Box<v1::Assignment>>,
        Abilities { framing, sends_bodies }: Abilities,
    ) -> tonic::Result<bool> {
        let pod = self.pod(hub)?;
        let served: HashSet<_> = self.said.borrow().keys().cloned().collect();
        let mut failed = false;
        for membership in pod.sets.iter().filter(|membership| served.contains(&membership.injected.name)) {
            let set = &membership.injected.name;
            let (last, recipient) =
                (sent.get(set).map(Box::as_ref), Recipient { pod: &pod, membership, sends_bodies });
            match self.next_assignment(hub, recipient, last, &mut failed).await {
                Ok(None) => {}
                Ok(Some(assignment)) => {
                    sent.insert(set.clone(), v1::Assignment { payload: None, ..assignment.clone() }.into());
                    let span = match assignment.payload {
                        Some(_) => tracing::info_span!(
                            "hub.deliver",
                            pod = pod.name,
                            set,
                            revision = assignment.revision
                        ),
                        None => tracing::Span::none(),
                    };
                    trace::set_parent(&span, &assignment.traceparent);
                    hub.metrics.deliveries.inc_by(assignment.payload.is_some().into());
                    self.send(hub_message::Message::Assignment(assignment), framing).instrument(span).await?;
                }
                Err(error) => {
                    tracing::warn!(%error, namespace = self.agent.namespace, pod = pod.name, "a revision was not sent");
                    failed = true;
                }
            }
        }
        Ok(failed)
    }

    /// The assignment to send, if it differs from the one `sent` before. `is_wanting` is set if it lacks a
    /// Secret's value, whose arrival nothing announces.
    async fn next_assignment(
        &self,
        hub: &Shared,
        Recipient { pod, membership, sends_bodies }: Recipient<'_>,
        sent: Option<&v1::Assignment>,
        is_wanting: &mut bool,
    ) -> Result<Option<v1::Assignment>, contents::Error> {
        let (namespace, name) = (&self.agent.namespace, &membership.injected.name);
        let Some(said) = self.said.borrow().get(name).cloned() else { return Ok(None) };
        // What the agent has said may not be stored yet.
        let stored = hub.index.pod_status(namespace, &pod.uid, name).and_then(|object| object.status.clone());
        let report = reports::merge(&stored.unwrap_or_default(), &said, &hub.name, None, Timestamp::now());
        let seen = Observed { pod, membership, report: Some(&report), connected: true };
        let Some(set) =
            hub.index.set(namespace, name).filter(|set| set.metadata.deletion_timestamp.is_none())
        else {
            return Ok(assignment::of_deleted_set(&seen, &said).filter(|last| Some(last) != sent));
        };
        // Every pod of a node that has rebooted would drain at once. One that is being replaced would get its files
        // without its variables.
        if matches!(seen.stage(), Stage::Reset | Stage::Replacing) {
            return Ok(None);
        }
        let wanted = (membership.assignment.number, &membership.revision.to_string());
        let settled =
            self.said.borrow().get(name).is_some_and(|said| {
                (said.assignment, &said.assigned_revision) == wanted && is_finished(said)
            });
        let credentials = match settled && said.phase() == v1::Phase::Accepted {
            true => Credentials::default(),
            false => Credentials::read(hub, namespace, &assignment::settings(&set.spec, &seen)).await,
        };
        *is_wanting |= !settled && !credentials.is_complete();
        let accepted = report.accepted_revision.filter(|id| *id != membership.revision);
        let accepted = accepted.and_then(|id| hub.index.revision(namespace, name, id));
        let proven =
            set.status.iter().flat_map(|status| [status.current_revision, status.last_good_revision]);
        let is_proven = proven.flatten().any(|id| id == membership.revision);
        let describe = |manifest: &Manifest| {
            let accepted = accepted.as_ref().map(|stored| &stored.manifest);
            assignment::describe(
                &set.spec,
                &seen,
                &Circumstances { manifest, accepted, credentials: &credentials, sends_bodies, is_proven },
            )
        };
        if settled || sent.is_some_and(|sent| (sent.number, &sent.revision) == wanted) {
            let stored = hub.index.revision(namespace, name, membership.revision);
            return Ok(stored.map(|stored| describe(&stored.manifest)).filter(|it| Some(it) != sent));
        }
        let revision = hub.contents.get(namespace, name, membership.revision).await?;
        let payload = Some(assignment::payload(&revision, &membership.injected.views));
        Ok(Some(v1::Assignment { payload, ..describe(&revision.manifest) }))
    }

    async fn send(&self, message: hub_message::Message, framing: Framing) -> tonic::Result<()> {
        let message = v1::HubMessage { message: Some(message) };
        if framing == Framing::Whole && message.encoded_len() > KEPT_BUFFER_BYTES {
            self.grown.notify_one();
        }
        self.outbound.send(message, framing, PATIENCE).await
    }
}

fn is_finished(report: &v1::Report) -> bool {
    matches!(report.phase(), v1::Phase::Accepted | v1::Phase::Refused)
}

async fn changed(wake: &mut watch::Receiver<()>) -> tonic::Result<()> {
    wake.changed().await.map_err(|_| Status::aborted("the pod has opened another stream"))
}
