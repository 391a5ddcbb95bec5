//! The one stream to the hub. Each set's worker has a [`Port`], on which it keeps its latest report, and an
//! inbox of assignments. The [`Link`] dials for ever, and sends only what differs from what the hub was told.

mod backoff;
mod dial;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use sluice_proto::pieces::{self, Assembler};
use sluice_proto::v1::agent_message::Message as Outgoing;
use sluice_proto::v1::hub_message::Message as Incoming;
use sluice_proto::v1::{AgentMessage, Assignment, BusyAnswer, BusyQuestion, Hello, Report, busy_answer};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use self::backoff::Backoff;
use crate::effect::busy;
use crate::{Config, log};

/// Further questions go unanswered until the application has answered some.
const QUESTIONS: usize = 32;

#[derive(Debug, thiserror::Error)]
enum Broken {
    #[error(transparent)]
    Dial(#[from] dial::Error),
    #[error("the stream failed: {}", .0.message())]
    Stream(#[from] tonic::Status),
    #[error(transparent)]
    Pieces(#[from] pieces::Error),
    #[error("the files of revision {0} do not match their digest")]
    Digest(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Connected,
    GoneSince(Instant),
}

/// One set's side of the link.
pub struct Port {
    index: usize,
    reports: watch::Sender<Vec<Report>>,
    presence: watch::Receiver<Presence>,
}

impl Port {
    /// Replaces the set's report, and says whether it differs.
    pub fn publish(&self, report: &Report) -> bool {
        self.reports.send_if_modified(|reports| {
            let differs = reports[self.index] != *report;
            reports[self.index].clone_from(report);
            differs
        })
    }

    pub fn is_connected(&self) -> bool {
        *self.presence.borrow() == Presence::Connected
    }

    pub async fn connected(&self) {
        if self.presence.clone().wait_for(|now| *now == Presence::Connected).await.is_err() {
            std::future::pending().await
        }
    }

    /// Resolves once there has been no stream for `limit`.
    pub async fn gone(&self, limit: Duration) {
        let mut presence = self.presence.clone();
        loop {
            let now = *presence.borrow_and_update();
            let expired = async {
                match now {
                    Presence::Connected => std::future::pending().await,
                    Presence::GoneSince(since) => sleep_until(since + limit).await,
                }
            };
            tokio::select! {
                () = expired => return,
                changed = presence.changed() => if changed.is_err() { return },
            }
        }
    }
}

pub struct Link {
    config: Arc<Config>,
    inboxes: Vec<(String, mpsc::Sender<Assignment>)>,
    reports: watch::Sender<Vec<Report>>,
    presence: watch::Sender<Presence>,
}

impl Link {
    pub fn new(config: Arc<Config>) -> Self {
        let presence = watch::Sender::new(Presence::GoneSince(Instant::now()));
        Self { config, inboxes: Vec::new(), reports: watch::Sender::default(), presence }
    }

    /// Adds a set, which must publish a report before the link runs.
    pub fn port(&mut self, set: &str) -> (Port, mpsc::Receiver<Assignment>) {
        let (inbox, assignments) = mpsc::channel(1);
        let index = self.inboxes.len();
        self.inboxes.push((set.to_owned(), inbox));
        self.reports.send_modify(|reports| reports.push(Report::default()));
        (Port { index, reports: self.reports.clone(), presence: self.presence.subscribe() }, assignments)
    }

    pub async fn run(self) -> Infallible {
        let (mut backoff, mut last_error) = (Backoff::default(), String::new());
        loop {
            let mut attached = None;
            let outcome = self.stream(&mut attached).await;
            if let Some(since) = attached {
                self.presence.send_replace(Presence::GoneSince(Instant::now()));
                backoff.lasted(since.elapsed());
                last_error.clear();
            }
            if let Err(error) = outcome.map_err(|error| log::chain(&error))
                && error != last_error
            {
                log::warn("no stream to the hub; the files stay as they are", &[("error", &error)]);
                last_error = error;
            }
            sleep(backoff.next(fastrand::f64())).await;
        }
    }

    /// One stream, from the dial to its end.
    async fn stream(&self, attached: &mut Option<Instant>) -> Result<(), Broken> {
        let connection = dial::connect(&self.config).await?;
        let mut reports = self.reports.subscribe();
        let mut told = reports.borrow_and_update().clone();
        let (outbox, outgoing) = mpsc::channel(8);
        let send = async |message| {
            // If the stream has closed, its other half says why.
            let _ = outbox.send(AgentMessage { message: Some(message) }).await;
        };
        let agent_version = env!("CARGO_PKG_VERSION").into();
        send(Outgoing::Hello(Hello {
            agent_version,
            reports: told.clone(),
            takes_pieces: true,
            sends_bodies: true,
        }))
        .await;
        let mut incoming = connection.attach(outgoing).await?;
        *attached = Some(Instant::now());
        self.presence.send_replace(Presence::Connected);
        log::info("connected to the hub", &[("hub", &self.config.layout.hub)]);

        let (mut answers, mut assembler) = (JoinSet::new(), Assembler::default());
        loop {
            tokio::select! {
                message = incoming.message() => {
                    let Some(message) = message? else { return Ok(()) };
                    match assembler.push(message)?.and_then(|whole| whole.message) {
                        Some(Incoming::Assignment(assignment)) => self.deliver(assignment).await?,
                        Some(Incoming::Busy(question)) if answers.len() < QUESTIONS => {
                            answers.spawn(answer(self.config.clone(), question));
                        }
                        // Also what a later hub may send.
                        _ => {}
                    }
                }
                Ok(()) = reports.changed() => {
                    let latest = reports.borrow_and_update().clone();
                    for (report, _) in latest.iter().zip(&told).filter(|(latest, told)| latest != told) {
                        send(Outgoing::Report(report.clone())).await;
                    }
                    told = latest;
                }
                Some(Ok(answer)) = answers.join_next() => send(Outgoing::Busy(answer)).await,
            }
        }
    }

    async fn deliver(&self, assignment: Assignment) -> Result<(), Broken> {
        // Only a new stream gets the payload again.
        if assignment.payload.as_ref().is_some_and(|payload| !payload.is_intact()) {
            return Err(Broken::Digest(assignment.revision));
        }
        match self.inboxes.iter().find(|(set, _)| *set == assignment.set) {
            Some((_, inbox)) => drop(inbox.send(assignment).await),
            None => log::warn("ignored a set that this pod does not have", &[("set", &assignment.set)]),
        }
        Ok(())
    }
}

async fn answer(config: Arc<Config>, question: BusyQuestion) -> BusyAnswer {
    let jobs = match &question.probe {
        Some(probe) => busy::jobs(config.pod_ip, probe, question.confidential).await,
        None => Ok(0),
    };
    let answer = jobs.map_or_else(busy_answer::Answer::Error, busy_answer::Answer::Jobs);
    BusyAnswer { id: question.id, answer: Some(answer) }
}
