//! A steady stream of pod creations, as dry runs, that shows when admission fails.

use std::fmt;
use std::iter::Sum;
use std::thread::sleep;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use sluice_api::pod::Injection;
use sluice_tests::{Namespace, api, until};

use crate::run::Run;
use crate::stage;

const EVERY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub tried: u32,
    pub failed: u32,
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, it| Self {
            tried: sum.tried + it.tried,
            failed: sum.failed + it.failed,
        })
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.failed, self.tried)
    }
}

#[derive(Default)]
pub struct Tally {
    /// During a rotation or an upgrade.
    pub protected: Count,
    pub other: Count,
}

/// Whether the pod would be injected.
pub fn attempt(namespace: &str) -> api::Result<bool> {
    let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
    let admitted = api::post(&path, &stage::pair().pod("admission"))?;
    Ok(Injection::read(&admitted.decode::<Pod>().metadata).is_some())
}

/// Waits until the Service no longer leads to a dead replica, so that the next fault is not blamed for it.
pub fn await_steady(namespace: &Namespace) {
    until("admission works again", || (0..5).all(|_| attempt(&namespace.name).is_ok()));
}

pub fn keep_trying(run: &Run) -> Tally {
    let mut tally = Tally::default();
    let protected = || run.running.lock().iter().any(|fault| fault.must_not_fail_admissions());
    while !run.is_ending() {
        let turn = run.admitting.lock();
        let (began_protected, outcome) = (protected(), attempt(&run.namespace.name));
        drop(turn);
        let count = if began_protected { &mut tally.protected } else { &mut tally.other };
        count.tried += 1;
        if !matches!(outcome, Ok(true)) {
            count.failed += 1;
            if began_protected {
                run.observer.log(format_args!("FAILED ADMISSION: {outcome:?}"));
            }
        }
        sleep(EVERY);
    }
    tally
}
