//! How many passes may run at once. More than the API server can serve finish no sooner, and an abort waits behind them
//! all. So there are only as many as leave a status write about as quick as when it is alone.

use std::collections::HashMap;
use std::time::Duration;

use sluice_index::SetKey;
use tokio::time::Instant;

const NARROWEST: f64 = 2.0;
const WIDEST: f64 = 16.0;
/// A pass that takes longer is waiting for something else, such as one namespace's slow webhook.
const YOUTH: Duration = Duration::from_millis(250);
/// How much one write counts in an average.
const WEIGHT: f64 = 0.2;

pub struct Throttle {
    /// When each began, and whether it has been alone since.
    running: HashMap<SetKey, (Instant, bool)>,
    width: f64,
    /// The seconds that a write takes alone, and beside other passes.
    alone: Option<f64>,
    crowded: Option<f64>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { running: HashMap::new(), width: NARROWEST, alone: None, crowded: None }
    }
}

impl Throttle {
    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// When the first of the passes that count stops counting, if they leave no room.
    pub fn full_until(&self, now: Instant) -> Option<Instant> {
        let young = || self.running.values().map(|(began, _)| *began + YOUTH).filter(|end| *end > now);
        young().min().filter(|_| young().count() as f64 >= self.width.floor())
    }

    pub fn has_room(&self, now: Instant) -> bool {
        self.full_until(now).is_none() && (self.running() as f64) < WIDEST
    }

    pub fn begin(&mut self, key: SetKey, now: Instant) {
        self.running.values_mut().for_each(|(_, is_alone)| *is_alone = false);
        self.running.insert(key, (now, self.running.is_empty()));
    }

    pub fn end(&mut self, key: &SetKey, write: Option<Duration>) {
        let Some(((_, was_alone), write)) = self.running.remove(key).zip(write) else { return };
        let average = if was_alone { &mut self.alone } else { &mut self.crowded };
        *average = Some(average.map_or(write.as_secs_f64(), |it| it + (write.as_secs_f64() - it) * WEIGHT));
        self.width = match self.alone.zip(self.crowded) {
            Some((alone, crowded)) if !was_alone => {
                // By Little's law, so many of the passes are only queueing.
                let queueing = self.width * (1.0 - alone / crowded);
                (self.width + (0.25 - queueing).clamp(-1.0, 0.25)).clamp(NARROWEST, WIDEST)
            }
            // The next burst starts narrow, as the last one's end says nothing of it.
            _ => NARROWEST,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u32) -> SetKey {
        SetKey { namespace: String::new(), name: number.to_string() }
    }

    #[test]
    fn as_many_passes_run_as_the_api_server_serves_at_once() {
        for (capacity, expected) in [(1, 2..=2), (2, 2..=3), (8, 7..=10), (100, 16..=16)] {
            let (mut throttle, now) = (Throttle::default(), Instant::now());
            let write = |running: usize| {
                Some(Duration::from_millis(10) * running.max(capacity) as u32 / capacity as u32)
            };
            throttle.begin(key(0), now);
            throttle.end(&key(0), write(1));
            let mut numbers = 1..;
            for oldest in 1..500 {
                while throttle.has_room(now) {
                    throttle.begin(key(numbers.next().unwrap()), now);
                }
                assert!(
                    oldest < 200 || expected.contains(&throttle.running()),
                    "{capacity}: {}",
                    throttle.running()
                );
                throttle.end(&key(oldest), write(throttle.running()));
            }
        }
    }

    #[test]
    fn passes_that_hang_make_room_for_others() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        (0..2).for_each(|number| throttle.begin(key(number), now));
        assert_eq!((throttle.has_room(now), throttle.full_until(now)), (false, Some(now + YOUTH)));
        assert!(throttle.has_room(now + YOUTH));
    }
}
