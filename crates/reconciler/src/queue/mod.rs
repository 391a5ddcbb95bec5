//! Which set is looked at when.
//!
//! A set gets a pass when something that bears on it has changed, or at the time that its last pass asked
//! for. It has one pass at a time; changes during a pass make one more. What the leader keeps about it travels with the pass.
//!
//! An abort is only as quick as the API server, which the other passes keep busy. So it begins a short lull, in which
//! none of those starts.

mod order;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use sluice_index::{Index, SetKey};
use sluice_runtime::watch::Backoff;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::time::{DelayQueue, delay_queue};

use self::order::{Order, Urgency};
use crate::context::Term;
use crate::pass::{self, Next, SetState};

const PASSES_AT_ONCE: usize = 16;
/// Further ones, for sets whose pods are going back.
const URGENT_PASSES: usize = 8;
/// The longest lull. As long again passes before the next, so that aborts cannot stop everything else.
const LULL: Duration = Duration::from_millis(500);
/// The timer wheel holds about two years.
const LONGEST_TIMER: Duration = Duration::from_secs(86_400);

struct Slot {
    /// Absent during a pass.
    state: Option<Box<SetState>>,
    changed: bool,
    timer: Option<delay_queue::Key>,
    backoff: Backoff,
}

struct Queue {
    index: Arc<Index>,
    slots: HashMap<SetKey, Slot>,
    order: Order,
    timers: DelayQueue<SetKey>,
    /// When the last lull began, and for which set if it still lasts.
    lull: Option<(Instant, Option<SetKey>)>,
}

pub async fn run(term: &Arc<Term>) {
    let (slots, order, timers, lull) = Default::default();
    let mut queue = Queue { index: term.index.clone(), slots, order, timers, lull };
    let mut passes = JoinSet::new();
    loop {
        let lull_ends = queue.lull_ends();
        while let Some((key, mut state)) = queue.start(passes.len(), lull_ends.is_some()) {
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
            () = tokio::time::sleep_until(lull_ends.unwrap_or_else(Instant::now)), if lull_ends.is_some() => {}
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
    fn urgency(&self, key: &SetKey) -> Urgency {
        self.index.set(&key.namespace, &key.name).map_or(Urgency::Usual, |set| Urgency::of(&set))
    }

    /// A lull is over once its set's pods are back.
    fn lull_ends(&mut self) -> Option<Instant> {
        let (began, key) = self.lull.take()?;
        let key = key.filter(|key| began.elapsed() < LULL && self.urgency(key) > Urgency::Usual);
        let ends = key.is_some().then(|| began + LULL);
        self.lull = Some((began, key));
        ends
    }

    fn change(&mut self, key: SetKey) {
        let urgency = self.urgency(&key);
        if urgency == Urgency::Ordered
            && self.lull.as_ref().is_none_or(|(began, _)| began.elapsed() > LULL * 2)
        {
            self.lull = Some((Instant::now(), Some(key.clone())));
        }
        let slot = self.slots.entry(key.clone()).or_insert_with(|| Slot {
            state: Some(Box::default()),
            changed: false,
            timer: None,
            backoff: Backoff::default(),
        });
        slot.changed = true;
        if slot.state.is_some() {
            self.order.add(key, urgency);
        }
    }

    fn start(&mut self, running: usize, is_lull: bool) -> Option<(SetKey, Box<SetState>)> {
        let urgent = if running < PASSES_AT_ONCE + URGENT_PASSES { self.order.next_urgent() } else { None };
        let key = match urgent {
            None if running < PASSES_AT_ONCE && !is_lull => self.order.next_usual()?,
            urgent => urgent?,
        };
        let slot = self.slots.get_mut(&key)?;
        slot.changed = false;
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
