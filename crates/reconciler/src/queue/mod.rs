//! Which set is looked at when.
//!
//! A set gets a pass when something that bears on it has changed, or at the time that its last pass asked
//! for. It has one pass at a time; changes during a pass make one more. What the leader keeps about it travels with the pass.
//!
//! An abort is only as quick as the API server, which the other passes keep busy. So it begins a short lull, in which
//! none of those starts.

mod order;
mod throttle;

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
use self::throttle::Throttle;
use crate::context::Term;
use crate::pass::{self, Next, SetState};

/// Sets whose pods are going back are not throttled, up to so many passes in all.
const MOST_PASSES: usize = 24;
/// So many sets that change at one moment are a crowd for a while, and share a line apart from the rest of their namespace.
const CROWD: (usize, Duration) = (16, Duration::from_secs(30));
/// The longest lull. As long again passes before the next, so that aborts cannot stop everything else.
const LULL: Duration = Duration::from_millis(500);
/// The timer wheel holds about two years.
const LONGEST_TIMER: Duration = Duration::from_secs(86_400);

struct Slot {
    /// Absent during a pass.
    state: Option<Box<SetState>>,
    changed: bool,
    crowded_at: Option<Instant>,
    timer: Option<delay_queue::Key>,
    backoff: Backoff,
}

struct Queue {
    index: Arc<Index>,
    slots: HashMap<SetKey, Slot>,
    order: Order,
    throttle: Throttle,
    timers: DelayQueue<SetKey>,
    /// When the last lull began, and for which set if it still lasts.
    lull: Option<(Instant, Option<SetKey>)>,
}

pub async fn run(term: &Arc<Term>) {
    let (slots, order, throttle, timers, lull) = Default::default();
    let mut queue = Queue { index: term.index.clone(), slots, order, throttle, timers, lull };
    let mut passes = JoinSet::new();
    loop {
        let (now, lull_ends) = (Instant::now(), queue.lull_ends());
        while let Some((key, mut state)) = queue.start(lull_ends.is_some(), now) {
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
        let room = lull_ends.or(queue.throttle.full_until(now)).filter(|_| !queue.order.is_empty());
        tokio::select! {
            changed = term.index.changes.take() => {
                let crowded_at = (changed.len() >= CROWD.0).then(Instant::now);
                changed.into_iter().for_each(|key| queue.change(key, crowded_at));
            }
            () = tokio::time::sleep_until(room.unwrap_or_else(Instant::now)), if room.is_some() => {}
            Some(expired) = queue.timers.next() => {
                let key = expired.into_inner();
                queue.slots.entry(key.clone()).and_modify(|slot| slot.timer = None);
                queue.change(key, None);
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

    fn change(&mut self, key: SetKey, crowded_at: Option<Instant>) {
        let urgency = self.urgency(&key);
        if urgency == Urgency::Ordered
            && self.lull.as_ref().is_none_or(|(began, _)| began.elapsed() > LULL * 2)
        {
            self.lull = Some((Instant::now(), Some(key.clone())));
        }
        let slot = self.slots.entry(key.clone()).or_insert_with(|| Slot {
            state: Some(Box::default()),
            changed: false,
            crowded_at: None,
            timer: None,
            backoff: Backoff::default(),
        });
        (slot.changed, slot.crowded_at) = (true, crowded_at.or(slot.crowded_at));
        if slot.state.is_some() {
            self.order.add(key, urgency, slot.crowded_at.is_some_and(|at| at.elapsed() < CROWD.1));
        }
    }

    fn start(&mut self, is_lull: bool, now: Instant) -> Option<(SetKey, Box<SetState>)> {
        let urgent = if self.throttle.running() < MOST_PASSES { self.order.next_urgent() } else { None };
        let key = match urgent {
            None if !is_lull && self.throttle.has_room(now) => self.order.next_usual()?,
            urgent => urgent?,
        };
        let slot = self.slots.get_mut(&key)?;
        slot.changed = false;
        if let Some(timer) = slot.timer.take() {
            self.timers.remove(&timer);
        }
        let state = slot.state.take()?;
        self.throttle.begin(key.clone(), now);
        Some((key, state))
    }

    fn finish(&mut self, key: SetKey, mut state: Box<SetState>, result: anyhow::Result<Next>) {
        self.throttle.end(&key, state.take_write_time());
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
            self.change(key, None);
        } else if let Some(delay) = delay {
            slot.timer = Some(self.timers.insert(key, delay.min(LONGEST_TIMER)));
        }
    }
}
