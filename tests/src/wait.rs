//! Waiting for conditions. The limit only tells a hang from a slow machine: no test depends on it.

use std::thread;
use std::time::{Duration, Instant};

pub const LIMIT: Duration = Duration::from_secs(120);

/// Waits until `condition` holds.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}

/// Waits until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    within(LIMIT, what, probe)
}

/// Like [`eventually`], for what is known to take long.
#[track_caller]
pub fn within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} in vain for: {what}");
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_millis(500)));
    }
}

/// Checks again and again, for a while, that `condition` stays true.
#[track_caller]
pub fn holds(duration: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < duration {
        assert!(condition(), "after {:?} this no longer holds: {what}", start.elapsed());
        thread::sleep(Duration::from_millis(250));
    }
}
