//! The time of one decision.

use std::sync::{Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};

/// Answers whether moments have passed, and remembers the first that has not. The decision can
/// change by itself then and no sooner, so nothing has to poll.
#[derive(Debug)]
pub struct Clock {
    pub now: Timestamp,
    next: Mutex<Option<Timestamp>>,
}

impl Clock {
    pub fn at(now: Timestamp) -> Self {
        Self { now, next: Mutex::new(None) }
    }

    /// Whether `seconds` have gone by since `start`. No time at all always has, whatever clock gave `start`.
    pub fn elapsed(&self, start: Timestamp, seconds: u32) -> bool {
        seconds == 0 || self.passed(after(start, seconds))
    }

    pub fn passed(&self, moment: Timestamp) -> bool {
        if moment > self.now {
            let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
            *next = Some(next.map_or(moment, |next| next.min(moment)));
        }
        moment <= self.now
    }

    /// Asks for another decision within `seconds`.
    pub fn wake_in(&self, seconds: u32) {
        self.passed(after(self.now, seconds));
    }

    /// When to decide again if nothing else happens.
    pub fn next(&self) -> Option<Timestamp> {
        *self.next.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn after(start: Timestamp, seconds: u32) -> Timestamp {
    start.checked_add(SignedDuration::from_secs(seconds.into())).unwrap_or(Timestamp::MAX)
}
