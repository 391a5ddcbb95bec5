//! Which pods are draining for the deletion guard.

use jiff::Timestamp;
use sluice_api::pod_status::PodReport;
use sluice_api::spec::DeletionGuard;

use crate::Clock;

/// How long a mark outlives its hold. Controllers retry a deletion at least every 1,000 seconds, so by
/// then whoever wanted the pod gone has given up, and it may be given work again.
const LAPSE_SECONDS: u32 = 1200;

/// When the pod began to drain, unless that mark has lapsed.
pub fn since(report: &PodReport, guard: &DeletionGuard, clock: &Clock) -> Option<Timestamp> {
    report
        .draining_since
        .filter(|since| !clock.elapsed(*since, guard.max_hold_seconds.saturating_add(LAPSE_SECONDS)))
}
