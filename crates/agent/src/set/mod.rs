//! One set's worker, which alone changes that set's files and [`Record`]. The work on an assignment is a
//! future that derives its next step from the record. So a newer assignment simply drops it and starts
//! another, and an agent that was killed starts one in the same way.

mod apply;
mod check;
mod restart;
mod state;

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use sluice_proto::layout;
use sluice_proto::v1::Assignment;
use tokio::sync::mpsc;

use self::state::State;
use crate::effect::{Cause, Context};
use crate::hub::Port;
use crate::readiness::Drain;
use crate::store::{Record, Store};
use crate::{Config, log, secrets};

pub struct Worker {
    config: Arc<Config>,
    layout: layout::Set,
    store: Store,
    drain: Drain,
    hub: Port,
    /// Never contended: the work and the inbox are polled by one task.
    state: Mutex<State>,
}

impl Worker {
    pub fn open(config: Arc<Config>, layout: layout::Set, hub: Port) -> io::Result<Self> {
        let (store, drain) = (Store::new(&config.root, &layout.name), Drain::new(&config.root, &layout.name));
        let state = Mutex::new(State::new(store.record()?));
        let worker = Self { config, layout, store, drain, hub, state };
        worker.publish();
        Ok(worker)
    }

    pub async fn run(self, mut inbox: mpsc::Receiver<Assignment>) -> Infallible {
        loop {
            let superseded = async {
                while let Some(assignment) = inbox.recv().await {
                    if self.receive(assignment) {
                        return;
                    }
                }
                std::future::pending().await
            };
            // Boxed, so that an idle worker does not carry the state of its largest step.
            let work = async {
                Box::pin(self.apply()).await;
                std::future::pending::<Infallible>().await
            };
            tokio::select! {
                biased;
                () = superseded => {}
                never = work => match never {},
                never = self.expire_drains() => match never {},
            }
        }
    }

    /// Takes in an assignment, and says whether the work must start again.
    fn receive(&self, assignment: Assignment) -> bool {
        let mut state = self.state();
        let before = state.record.clone();
        let news = state.receive(assignment);
        if state.record != before {
            self.save(&state.record);
        }
        news
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&self) -> Record {
        self.state().record.clone()
    }

    /// Changes the record and saves it. The hub is not told.
    fn update(&self, change: impl FnOnce(&mut Record)) {
        let mut state = self.state();
        let before = state.record.clone();
        change(&mut state.record);
        if state.record != before {
            state.waiting = None;
            self.save(&state.record);
        }
    }

    /// A record that cannot be saved matters only if the agent is then killed, so the work goes on.
    fn save(&self, record: &Record) {
        if let Err(error) = self.store.save(record).and_then(|()| self.store.prune(record)) {
            log::error("cannot save the state", &[("set", &self.layout.name), ("error", &error.to_string())]);
        }
    }

    fn publish(&self) {
        let report = self.state().report();
        if self.hub.publish(&report) {
            let fields = [
                ("set", report.set.as_str()),
                ("assignment", &report.assignment.to_string()),
                ("revision", &report.assigned_revision),
                ("reason", &report.reason),
                ("detail", &report.message),
            ];
            log::info(&format!("{:?}", report.phase()), &fields);
        }
    }
}

impl Context for Worker {
    fn config(&self) -> &Config {
        &self.config
    }

    fn layout(&self) -> &layout::Set {
        &self.layout
    }

    fn secrets(&self) -> Vec<Bytes> {
        let Record { assignment, accepted_files, assigned_files, accepted_secrets, .. } = self.record();
        let payloads =
            [accepted_files, assigned_files].into_iter().filter_map(|it| self.store.payload(&it).ok());
        let lists = [accepted_secrets, assignment.secret_files];
        payloads
            .flat_map(|payload| lists.iter().flat_map(|it| secrets::of(&payload, it)).collect::<Vec<_>>())
            .collect()
    }

    fn swapped_at(&self) -> i64 {
        self.state().record.swapped_at
    }

    fn assignment(&self) -> Assignment {
        self.state().record.assignment.clone()
    }

    fn wait(&self, cause: Cause) {
        self.state().waiting = Some(cause);
        self.publish();
    }
}
