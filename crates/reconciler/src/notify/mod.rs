//! Delivers the notices in sets' statuses, beside their passes. Each receiver has one request at a time, so a slow one
//! holds up no other. A notice that a leader has delivered and not yet struck from the status is sent again by the next.

mod address;
mod lane;
mod message;

use std::collections::HashMap;

use anyhow::Context;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use sluice_api::notice::Notice;
use sluice_api::policy::{Format, Receiver, ReceiverStatus};
use sluice_api::revision::SourceKind;
use sluice_api::{ConfigMapSet, RolloutPolicy};
use sluice_index::SetKey;

use self::address::{Address, Rejection};
use self::lane::Lane;
use self::message::Letter;
use crate::context::{Term, sleep_until};

/// How soon a Secret that could not be used is read again, in case no watch tells of it.
const REREAD: SignedDuration = SignedDuration::from_secs(30);

/// By [`Receiver::id`].
#[derive(Default)]
pub struct Outbox(Mutex<HashMap<String, Route>>);

struct Route {
    lane: Lane,
    /// Absent until its Secret has been read.
    secret: Option<SecretState>,
    is_busy: bool,
}

struct SecretState {
    version: Option<u64>,
    read_at: Timestamp,
    fault: Option<String>,
}

/// A look at a receiver's Secret, and a request if there is anything to send.
struct Job {
    id: String,
    policy: String,
    secret: String,
    version: Option<u64>,
    format: Format,
    batch: Vec<Letter>,
}

enum Outcome {
    Unusable(String),
    Checked,
    Sent(Result<(), Rejection>),
}

fn route<'a>(
    routes: &'a mut HashMap<String, Route>,
    policy: &RolloutPolicy,
    receiver: &Receiver,
) -> &'a mut Route {
    routes.entry(receiver.id(policy.name())).or_insert_with(|| {
        let stored = policy
            .status
            .iter()
            .flat_map(|it| &it.receivers)
            .find(|it| it.secret == receiver.secret_ref.name);
        Route { lane: Lane::resume(stored), secret: None, is_busy: false }
    })
}

impl Outbox {
    /// Takes in the notices of a status that has been stored.
    pub fn offer(&self, term: &Term, key: &SetKey, set: &ConfigMapSet, notices: &[Notice]) {
        let letter = |notice| {
            let workloads = term.catalog.workloads.selected(&key.namespace, set);
            let topmost = workloads.iter().filter(|it| it.parent.is_none());
            Letter::new(set, topmost.map(|it| format!("{}/{}", it.kind, it.name)).collect(), notice)
        };
        let letters: Vec<_> = notices.iter().map(|it| (&it.to, letter(it))).collect();
        let (policies, mut routes) = (term.catalog.policies.all(), self.0.lock());
        for (policy, receiver) in policies.iter().flat_map(|it| it.spec.notify.iter().map(move |to| (it, to)))
        {
            let id = receiver.id(policy.name());
            let owed = letters.iter().filter(|(to, _)| to.contains(&id)).map(|(_, it)| it.clone());
            route(&mut routes, policy, receiver).lane.offer(key, Some(owed.collect()));
        }
    }

    pub fn forget(&self, key: &SetKey) {
        self.0.lock().values_mut().for_each(|route| route.lane.offer(key, None));
    }

    pub fn is_delivered(&self, key: &SetKey, set: &ConfigMapSet, notice: &Notice, receiver: &str) -> bool {
        self.0.lock().get(receiver).is_some_and(|it| it.lane.has_accepted(key, &message::id(set, notice)))
    }

    /// `None` until the Secret of each has been looked at.
    pub fn statuses(&self, policy: &RolloutPolicy) -> Option<Vec<ReceiverStatus>> {
        let routes = self.0.lock();
        let status = |receiver: &Receiver| {
            let route = routes.get(&receiver.id(policy.name()))?;
            let status = route.lane.status(&receiver.secret_ref.name);
            Some(ReceiverStatus {
                error: route.secret.as_ref()?.fault.clone().or(status.error.clone()),
                ..status
            })
        };
        policy.spec.notify.iter().map(status).collect()
    }

    /// What is due, and when more will be.
    fn jobs(&self, term: &Term, now: Timestamp) -> (Vec<Job>, Option<Timestamp>) {
        let (policies, mut routes) = (term.catalog.policies.all(), self.0.lock());
        let receivers = || policies.iter().flat_map(|it| it.spec.notify.iter().map(move |to| (it, to)));
        routes
            .retain(|id, route| route.is_busy || receivers().any(|(policy, it)| it.id(policy.name()) == *id));
        let (mut jobs, mut times) = (Vec::new(), Vec::new());
        for (policy, receiver) in receivers() {
            let (route, secret) = (route(&mut routes, policy, receiver), &receiver.secret_ref.name);
            if route.is_busy {
                continue;
            }
            let version = term.catalog.version(&term.namespace, SourceKind::Secret, secret);
            if route.secret.as_ref().is_some_and(|it| it.version != version) {
                route.lane.start_afresh();
            }
            let known = route.secret.as_ref().filter(|it| it.version == version);
            let reread = known.filter(|it| it.fault.is_some()).map(|it| it.read_at + REREAD);
            let batch = if reread.is_some() { Vec::new() } else { route.lane.batch(now) };
            route.is_busy = known.is_none() || reread.is_some_and(|at| at <= now) || !batch.is_empty();
            if route.is_busy {
                let (id, policy) = (receiver.id(policy.name()), policy.name().into());
                jobs.push(Job {
                    id,
                    policy,
                    secret: secret.clone(),
                    version,
                    format: receiver.format,
                    batch,
                });
            } else {
                times.extend(reread.or(route.lane.due()));
            }
        }
        (jobs, times.into_iter().min())
    }

    /// Returns the sets whose statuses owe less now.
    fn finish(&self, job: &Job, outcome: Outcome, now: Timestamp) -> Vec<SetKey> {
        let mut routes = self.0.lock();
        let Some(route) = routes.get_mut(&job.id) else { return Vec::new() };
        let (mut fault, mut sets) = (None, Vec::new());
        match outcome {
            Outcome::Unusable(why) => fault = Some(why),
            Outcome::Checked => {}
            Outcome::Sent(Ok(())) => sets = route.lane.accepted(&job.batch, now),
            Outcome::Sent(Err(rejection)) => {
                tracing::warn!(
                    policy = job.policy,
                    secret = job.secret,
                    error = rejection.why,
                    "a notification was not delivered"
                );
                route.lane.rejected(rejection, now);
            }
        }
        (route.secret, route.is_busy) =
            (Some(SecretState { version: job.version, read_at: now, fault }), false);
        sets
    }
}

pub async fn run(term: &Term) {
    let (mut news, mut running) = (term.policy_news.subscribe(), FuturesUnordered::new());
    loop {
        let (jobs, next) = term.outbox.jobs(term, Timestamp::now());
        running.extend(jobs.into_iter().map(|job| async move { (carry_out(term, &job).await, job) }));
        tokio::select! {
            _ = news.changed() => {}
            () = sleep_until(next) => {}
            Some((outcome, job)) = running.next() => {
                let Some(outcome) = outcome else { return };
                term.outbox.finish(&job, outcome, Timestamp::now()).into_iter().for_each(|key| term.index.changes.add(key));
                term.policy_news.send_replace(());
            }
        }
    }
}

/// `None` if this replica no longer leads.
async fn carry_out(term: &Term, job: &Job) -> Option<Outcome> {
    let found = term.contents.read(&term.namespace, SourceKind::Secret, &job.secret).await;
    let address = match found {
        Err(kube::Error::Api(status)) if status.is_forbidden() => {
            Err(anyhow::anyhow!("the reconciler may not read it: list it in its chart's notifySecrets"))
        }
        Err(error) => Err(error.into()),
        Ok(found) => found
            .context("it does not exist: create it, with the key url")
            .and_then(|it| Address::read(&it.entries)),
    };
    term.writer().ok()?;
    Some(match address {
        Err(error) => Outcome::Unusable(format!("Secret {}/{}: {error:#}", term.namespace, job.secret)),
        Ok(_) if job.batch.is_empty() => Outcome::Checked,
        Ok(address) => Outcome::Sent(address.post(message::body(job.format, &job.policy, &job.batch)).await),
    })
}
