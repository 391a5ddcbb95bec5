//! How long to wait before the next dial. The first retries are quick, since another replica is usually
//! there. The next ones come often enough to be back before a drain expires, and then they thin out.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(250);
const SHORT_OUTAGE_CAP: Duration = Duration::from_secs(3);
/// About a minute's worth.
const SHORT_OUTAGE_DIALS: u32 = 30;
const CAP: Duration = Duration::from_secs(15);
/// A stream that ends sooner counts as a failed dial.
const SOUND: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn lasted(&mut self, stream: Duration) {
        if stream >= SOUND {
            self.failures = 0;
        }
    }

    /// `chance` is from 0 to 1, and spreads out the agents of a hub that has died.
    pub fn next(&mut self, chance: f64) -> Duration {
        let cap = if self.failures < SHORT_OUTAGE_DIALS { SHORT_OUTAGE_CAP } else { CAP };
        let longest = (FIRST * 2u32.pow(self.failures.min(8))).min(cap);
        self.failures = self.failures.saturating_add(1);
        longest.mul_f64(0.25 + 0.75 * chance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_the_cap_until_a_stream_lasts() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = (0..100).map(|_| backoff.next(1.0).as_millis()).collect();
        assert_eq!(waits[..6], [250, 500, 1000, 2000, 3000, 3000]);
        assert_eq!(waits[99], 15_000);
        backoff.lasted(Duration::from_millis(10));
        assert_eq!(backoff.next(0.0).as_millis(), 3750);
        backoff.lasted(Duration::from_secs(60));
        assert_eq!(backoff.next(1.0).as_millis(), 250);
    }
}
