//! `PostHook`: each call in turn must be answered with 2xx. A call that has succeeded is not repeated.

use std::time::Duration;

use sluice_proto::v1::assignment::Effect;
use tokio::time::sleep;

use super::{Cause, Context, Miss, POLL, call};

/// Failures of one call that make a refusal.
const ATTEMPTS: u32 = 3;
/// Enough of an answer to quote from.
const ANSWER_BYTES: usize = 1024;

pub async fn run(set: &impl Context) -> Result<(), Cause> {
    let (mut calls, mut done, mut failures) = (Vec::new(), 0, 0);
    loop {
        let assignment = set.assignment();
        let Some(Effect::PostHook(hook)) = assignment.effect else { return Ok(()) };
        if hook.calls != calls {
            (calls, done, failures) = (hook.calls, 0, 0);
        }
        let Some(call) = calls.get(done) else { return Ok(()) };
        let time = Duration::from_secs(hook.timeout_seconds.max(1).into());
        let failure = match call::make(set.config().pod_ip, call, time, ANSWER_BYTES).await {
            Ok(answer) if answer.status.is_success() => {
                (done, failures) = (done + 1, 0);
                continue;
            }
            Ok(answer) => Miss::Wrong(format!("answered {}", answer.summary(assignment.confidential))),
            Err(failure) => Miss::of(call, failure),
        };
        match failure {
            Miss::Wrong(how) if failures + 1 == ATTEMPTS => {
                return Err(Cause::new("HookFailed", format!("{} {how}", call::describe(call))));
            }
            Miss::Wrong(_) => {
                failures += 1;
                sleep(set.config().patience.retry).await;
            }
            Miss::Wait(cause) => {
                set.wait(cause);
                sleep(POLL).await;
            }
        }
    }
}
