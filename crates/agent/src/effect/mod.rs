//! What makes an application use new files, and the checks that it did. Each runs until it succeeds or fails
//! for good, and is cancelled by being dropped. Whatever is not the revision's fault, such as a closed port,
//! is waited out. Settings are read anew for each attempt, so that an edit takes effect at once.

pub mod busy;
mod call;
pub mod command;
pub mod hook;
mod metric;
mod observe;
pub mod signal;
mod unverified;
pub mod verify;

use std::time::Duration;

use bytes::Bytes;
use sluice_proto::layout;
use sluice_proto::v1::{Assignment, Call};

use self::call::Failure;
use crate::Config;

/// How often something that is waited for is looked at.
const POLL: Duration = Duration::from_millis(200);

/// Why a pod waits or refuses: a CamelCase word, and a sentence.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: &'static str,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// Why a call or a command did not succeed.
pub enum Miss {
    /// A sentence on what the application did, which counts against the revision.
    Wrong(String),
    Wait(Cause),
}

impl Miss {
    fn of(call: &Call, failure: Failure) -> Self {
        match failure {
            Failure::Unanswered(how) => Self::by(call, how),
            Failure::Closed => Self::Wait(call::closed(call)),
            Failure::Unusable(cause) => Self::Wait(cause),
        }
    }

    fn by(call: &Call, how: String) -> Self {
        Self::Wrong(format!("{} {how}", call::describe(call)))
    }

    /// For what has no closed port to show that the application is down.
    fn unless_unready(self, set: &impl Context) -> Self {
        match self {
            Self::Wrong(how) if set.assignment().application.is_some_and(|it| it.unready) => {
                Self::Wait(Cause::new("NotReady", format!("waiting for the application to be ready: {how}")))
            }
            other => other,
        }
    }
}

/// What an effect knows of the set that it runs for.
pub trait Context: Sync {
    fn config(&self) -> &Config;
    fn layout(&self) -> &layout::Set;
    /// The content of its Secret files, in the accepted and the assigned revision.
    fn secrets(&self) -> Vec<Bytes>;
    /// When its files were last swapped, in microseconds since 1970.
    fn swapped_at(&self) -> i64;
    /// The latest settings.
    fn assignment(&self) -> Assignment;
    /// Reports what is being waited for.
    fn wait(&self, cause: Cause);
}
