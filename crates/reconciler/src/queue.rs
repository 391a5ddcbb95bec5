//! Which set is looked at when.
//!
//! A set gets a pass when something that bears on it has changed, or at the time that its last pass asked
//! for. It has one pass at a time; changes during a pass make one more. What the leader keeps about it travels with the pass.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use sluice_index::SetKey;
use sluice_runtime::watch::Backoff;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::time::{DelayQueue, delay_queue};

use crate::context::Term;
use crate::pass::{self, Next, SetState};

const PASSES_AT_ONCE: usize = 16;
/// The timer wheel holds about two years.
const LONGEST_TIMER: Duration = Duration::from_secs(86_400);

struct Slot {
    /// Absent during a pass.
    state: Option<Box<SetState>>,
    changed: bool,
    queued: bool,
    timer: Option<delay_queue::Key>,
    backoff: Backoff,
}

#[derive(Default)]
struct Queue {
    slots: HashMap<SetKey, Slot>,
    due: VecDeque<SetKey>,
    timers: DelayQueue<SetKey>,
}

pub async fn run(term: &Arc<Term>) {
    let mut queue = Queue::default();
    let mut passes = JoinSet::new();
    loop {
        while passes.len() < PASSES_AT_ONCE
            && let Some((key, mut state)) = queue.start()
        {
            let term = term.clone();
            passes.spawn(async move {
                let started = Instant::now();
                let result = pass::run(&term, &key, &mut state).await;
                term.metrics.pass_seconds.observe(started.elapsed().as_secs_f64());
                term.metrics
                    .passes
                    .get_or_create(&[("result", if result.is_ok() { "ok" } else { "error" })])
                    .inc();
                tokio::time::sleep_until(state.rests_until(started)).await;
                (key, state, result)
            });
        }
        tokio::select! {
            changed = term.index.changes.take() => changed.into_iter().for_each(|key| queue.change(key)),
            Some(expired) = queue.timers.next() => {
                let key = expired.into_inner();
                queue.slots.entry(key.clone()).and_modify(|slot| slot.timer = None);
                queue.change(key);
            }
            Some(done) = passes.join_next() => {
                let (key, state, result) = done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                queue.finish(key, state, result);
            }
        }
    }
}

impl Queue {
    fn change(&mut self, key: SetKey) {
        let slot = self.slots.entry(key.clone()).or_insert_with(|| Slot {
            state: Some(Box::default()),
            changed: false,
            queued: false,
            timer: None,
            backoff: Backoff::default(),
        });
        slot.changed = true;
        if slot.state.is_some() && !std::mem::replace(&mut slot.queued, true) {
            self.due.push_back(key);
        }
    }

    fn start(&mut self) -> Option<(SetKey, Box<SetState>)> {
        let key = self.due.pop_front()?;
        let slot = self.slots.get_mut(&key)?;
        (slot.changed, slot.queued) = (false, false);
        if let Some(timer) = slot.timer.take() {
            self.timers.remove(&timer);
        }
        Some((key, slot.state.take()?))
    }

    fn finish(&mut self, key: SetKey, state: Box<SetState>, result: anyhow::Result<Next>) {
        let Some(slot) = self.slots.get_mut(&key) else { return };
        slot.state = Some(state);
        let delay = match result {
            Ok(Next::Forget) if !slot.changed => return drop(self.slots.remove(&key)),
            Ok(Next::Forget | Next::OnChange) => None,
            Ok(Next::At(time)) => {
                Some(jiff::Timestamp::now().duration_until(time).try_into().unwrap_or_default())
            }
            Err(error)
                if error.downcast_ref().is_some_and(sluice_runtime::client::is_namespace_terminating) =>
            {
                None
            }
            Err(error) => {
                tracing::warn!(
                    namespace = key.namespace,
                    set = key.name,
                    error = format!("{error:#}"),
                    "a pass failed"
                );
                // Its own writes may have marked the set, and must not make a failing pass spin.
                slot.changed = false;
                Some(slot.backoff.after_failure(Instant::now()))
            }
        };
        if slot.changed {
            self.change(key);
        } else if let Some(delay) = delay {
            slot.timer = Some(self.timers.insert(key, delay.min(LONGEST_TIMER)));
        }
    }
}
