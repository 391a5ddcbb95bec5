//! `verify`: asks the application until it gives the right answer. Its time runs from the first wrong answer,
//! and starts again if the port closes, so a slow start is not held against the revision.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Cause, Context, Miss, POLL, call};

/// How much of an answer is searched.
const ANSWER_BYTES: usize = 1 << 20;

/// Returns whether there was anything to check.
pub async fn run(set: &impl Context) -> Result<bool, Cause> {
    let mut wrong_since = None;
    loop {
        let assignment = set.assignment();
        let Some(verify) = assignment.verify else { return Ok(false) };
        let Some(call) = &verify.call else { return Ok(false) };
        let (asked, time) = (Instant::now(), Duration::from_secs(verify.timeout_seconds.max(1).into()));
        let text = &verify.body_contains;
        let wrong = match call::make(set.config().pod_ip, call, time, ANSWER_BYTES).await {
            Ok(answer) if !answer.status.is_success() => {
                Miss::Wrong(format!("answered {}", answer.summary(assignment.confidential)))
            }
            Ok(answer) if String::from_utf8_lossy(&answer.body).contains(text) => return Ok(true),
            Ok(answer) => Miss::Wrong(format!(
                "lacks {text:?}; it answered {}",
                answer.summary(assignment.confidential)
            )),
            Err(failure) => Miss::of(call, failure),
        };
        match wrong {
            Miss::Wrong(how) if wrong_since.get_or_insert(asked).elapsed() >= time => {
                return Err(Cause::new("VerifyFailed", format!("{} {how}", call::describe(call))));
            }
            Miss::Wrong(_) => {}
            Miss::Wait(cause) => {
                wrong_since = None;
                set.wait(cause);
            }
        }
        sleep(POLL).await;
    }
}
