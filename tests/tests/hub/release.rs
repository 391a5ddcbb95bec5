//! Recording that an agent has gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::client::Stream;
use super::*;

#[test]
fn disconnection_whose_write_fails_is_written_again() {
    let ns = Namespace::new("hub-release");
    let set = set_of(&ns, "web", "v1");
    let stream = Stream::greeting(&idle_pod(&ns, "web", "web"), "web");
    set.wait_report("web", "it is connected", |report| report.hub.is_some());
    let writes = Arc::new(AtomicU32::new(0));
    let counted = writes.clone();
    let _flaky = Admission::start(&ns, "UPDATE", "configmapsetpodstatuses/status", move |_| {
        match counted.fetch_add(1, Ordering::Relaxed) {
            0..3 => Answer::Refuse(500, "the store is down"),
            _ => Answer::Allow,
        }
    });

    drop(stream);
    set.wait_report("web", "it is disconnected", |report| report.hub.is_none());
    assert!(writes.load(Ordering::Relaxed) > 3);
}
