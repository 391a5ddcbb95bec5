//! The busy probe, whose answer is the number of jobs that the application still holds.

use std::net::IpAddr;
use std::time::Duration;

use sluice_proto::v1::Call;

use super::call::{self, Failure};

/// The hub wants its answer within 3 seconds.
const TIME: Duration = Duration::from_millis(1500);
const ANSWER_BYTES: usize = 1024;

/// The number of jobs, or a sentence on why it is unknown. An application that is not listening has none.
pub async fn jobs(pod_ip: Option<IpAddr>, probe: &Call, confidential: bool) -> Result<u64, String> {
    let how = match call::make(pod_ip, probe, TIME, ANSWER_BYTES).await {
        Ok(answer) if answer.status.is_success() => {
            match String::from_utf8_lossy(&answer.body).trim().parse() {
                Ok(jobs) => return Ok(jobs),
                Err(_) => format!("gave no whole number; it answered {}", answer.summary(confidential)),
            }
        }
        Ok(answer) => format!("answered {}", answer.summary(confidential)),
        Err(Failure::Unanswered(how)) => how,
        Err(Failure::Closed) => return Ok(0),
        Err(Failure::Unusable(cause)) => return Err(cause.message),
    };
    Err(format!("{} {how}", call::describe(probe)))
}
