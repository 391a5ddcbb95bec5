//! `PostHook`: each call in turn must be answered with 2xx, and then each command must pass. One that has succeeded
//! is not repeated.

use sluice_proto::v1::assignment::Effect;
use tokio::time::sleep;

use super::{Cause, Context, Miss, POLL, call, command};

/// Failures of one step that make a refusal.
const ATTEMPTS: u32 = 3;
/// Enough of an answer to quote from.
const ANSWER_BYTES: usize = 1024;

pub async fn run(set: &impl Context) -> Result<(), Cause> {
    let (mut steps, mut done, mut failures) = ((Vec::new(), Vec::new()), 0, 0);
    loop {
        let Some(Effect::PostHook(hook)) = set.assignment().effect else { return Ok(()) };
        if (&hook.calls, &hook.commands) != (&steps.0, &steps.1) {
            (steps, done, failures) = ((hook.calls, hook.commands), 0, 0);
        }
        let (calls, commands) = &steps;
        let outcome = if let Some(call) = calls.get(done) {
            call::succeed(set, call, hook.timeout_seconds, ANSWER_BYTES).await.map(drop)
        } else if let Some(command) = commands.get(done - calls.len()) {
            command::run(set, command).await.map_err(|miss| miss.unless_unready(set))
        } else {
            return Ok(());
        };
        match outcome {
            Ok(()) => (done, failures) = (done + 1, 0),
            Err(Miss::Wrong(how)) if failures + 1 == ATTEMPTS => return Err(Cause::new("HookFailed", how)),
            Err(Miss::Wrong(_)) => {
                failures += 1;
                sleep(set.config().patience.retry).await;
            }
            Err(Miss::Wait(cause)) => {
                set.wait(cause);
                sleep(if done < calls.len() { POLL } else { set.config().patience.retry }).await;
            }
        }
    }
}
