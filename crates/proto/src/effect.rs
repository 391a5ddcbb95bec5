//! Effects' names, by which an agent notices an effect that is newer than itself.

use crate::v1::Assignment;
use crate::v1::assignment::Effect;

impl Effect {
    /// The value of `effect_name`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::PostHook(_) => "PostHook",
            Self::Signal(_) => "Signal",
            Self::Restart(_) => "ReStart",
        }
    }
}

impl Assignment {
    /// Whether the hub sent an effect that this version cannot decode.
    pub fn has_unknown_effect(&self) -> bool {
        self.effect.is_none() && !self.effect_name.is_empty()
    }
}
