//! Why a set cannot go on.

use crate::condition::Reason;

/// A reason for the `Stalled` condition. The message never holds a Secret's content.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Stall {
    pub reason: Reason,
    pub message: String,
}

impl Stall {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}
