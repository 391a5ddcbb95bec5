//! Rollouts on real pods: pacing, groups, history, and which pods count.

mod history;
mod membership;
mod pacing;
