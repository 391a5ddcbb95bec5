//! One reader-writer lock over the cluster, shared by all test processes and by `cluster up`. Everyone
//! passes a gate first and a writer keeps it shut, so that readers cannot starve a writer.

use std::cell::RefCell;
use std::fs::File;
use std::sync::{Arc, Weak};

pub struct Hold {
    _use: File,
    gate: Option<File>,
}

thread_local! {
    /// A test that asked again while a writer waits would wait for itself, so it gets the hold it has.
    static HELD: RefCell<Weak<Hold>> = const { RefCell::new(Weak::new()) };
}

pub fn shared() -> Arc<Hold> {
    take(false)
}

pub fn exclusive() -> Arc<Hold> {
    let hold = take(true);
    assert!(hold.gate.is_some(), "begin the Disruption before creating a Namespace");
    hold
}

fn take(exclusive: bool) -> Arc<Hold> {
    HELD.with_borrow(Weak::upgrade).unwrap_or_else(|| {
        let (gate, usage) = (named("gate"), open("use"));
        if exclusive { usage.lock() } else { usage.lock_shared() }.unwrap();
        let hold = Arc::new(Hold { _use: usage, gate: exclusive.then_some(gate) });
        HELD.set(Arc::downgrade(&hold));
        hold
    })
}

/// A plain lock, held until the file is dropped.
pub fn named(name: &str) -> File {
    let file = open(name);
    file.lock().unwrap();
    file
}

fn open(name: &str) -> File {
    File::create(crate::cluster_state().join(format!("{name}.lock"))).unwrap()
}
