//! When edits to sources become a revision: after a quiet spell or, for a source that never rests,
//! at a bounded rate.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sluice_api::words;

use crate::Clock;

/// The edits to one set's sources.
#[derive(Debug, Default)]
pub struct Edits {
    /// The first that has not been taken into a revision.
    first_pending: Option<Timestamp>,
    last: Timestamp,
    /// How often each source has changed since the last quiet spell.
    counts: BTreeMap<String, u32>,
    flapping: Option<String>,
}

impl Edits {
    pub fn add(&mut self, source: String, now: Timestamp) {
        *self.counts.entry(source).or_default() += 1;
        self.first_pending.get_or_insert(now);
        self.last = now;
    }

    /// Whether there are edits that should become a revision now. With `at_once`, none has to wait.
    pub fn take(&mut self, at_once: bool, settle_seconds: u32, clock: &Clock) -> bool {
        if self.counts.is_empty() {
            return false;
        }
        let is_quiet = clock.elapsed(self.last, settle_seconds);
        let longest_wait = settle_seconds.saturating_mul(5).max(10);
        let is_flapping =
            !is_quiet && self.first_pending.is_some_and(|first| clock.elapsed(first, longest_wait));
        if is_quiet {
            (self.counts, self.flapping) = Default::default();
        } else if is_flapping {
            let most = self.counts.values().copied().max().unwrap_or(0);
            let restless = self.counts.iter().filter(|(_, count)| **count * 2 > most);
            self.flapping = Some(words::list(restless.map(|(name, _)| name.as_str())));
        }
        (at_once || is_quiet || is_flapping) && self.first_pending.take().is_some()
    }

    pub fn are_pending(&self) -> bool {
        self.first_pending.is_some()
    }

    /// Names the sources that keep changing.
    pub fn flapping(&self) -> Option<&str> {
        self.flapping.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_wait_for_quiet_but_cannot_starve() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let cases = [
            // settleSeconds, last edit, now; taken, flapping, the next look
            (2, 0, 1, false, None, Some(2)),
            (2, 0, 2, true, None, None),
            (0, 0, 0, true, None, None),
            (2, 9, 9, false, None, Some(10)),
            (2, 10, 10, true, Some("restless"), Some(12)),
            (60, 290, 299, false, None, Some(300)),
        ];
        for (settle, last, now, taken, flapping, next) in cases {
            let (mut edits, clock) = (Edits::default(), Clock::at(at(now)));
            edits.add("calm".into(), at(0));
            (0..3).for_each(|_| edits.add("restless".into(), at(last)));
            assert_eq!((edits.take(false, settle, &clock), edits.flapping()), (taken, flapping));
            assert_eq!(clock.next(), next.map(at));
            assert!(!edits.take(false, settle, &clock), "edits are taken once");
        }
    }
}
