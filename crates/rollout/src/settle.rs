//! When edits to sources become a revision: after a quiet spell or, for a source that never rests,
//! at a bounded rate.

use jiff::Timestamp;

use crate::Clock;

/// Edits that have not become a revision yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Burst {
    pub first: Timestamp,
    pub last: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Wait,
    Settled,
    /// The edits go on, but have waited long enough.
    Flapping,
}

impl Burst {
    pub fn judge(&self, settle_seconds: u32, clock: &Clock) -> Verdict {
        if clock.elapsed(self.last, settle_seconds) {
            Verdict::Settled
        } else if clock.elapsed(self.first, longest_wait(settle_seconds)) {
            Verdict::Flapping
        } else {
            Verdict::Wait
        }
    }
}

fn longest_wait(settle_seconds: u32) -> u32 {
    settle_seconds.saturating_mul(5).max(10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_wait_for_quiet_but_cannot_starve() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let cases = [
            // settleSeconds, last edit, now
            (2, 0, 1, Verdict::Wait, Some(2)),
            (2, 0, 2, Verdict::Settled, None),
            (0, 0, 0, Verdict::Settled, None),
            (2, 9, 9, Verdict::Wait, Some(10)),
            (2, 10, 10, Verdict::Flapping, Some(12)),
            (60, 290, 299, Verdict::Wait, Some(300)),
        ];
        for (settle, last, now, verdict, next) in cases {
            let clock = Clock::at(at(now));
            assert_eq!(Burst { first: at(0), last: at(last) }.judge(settle, &clock), verdict);
            assert_eq!(clock.next(), next.map(at));
        }
    }
}
