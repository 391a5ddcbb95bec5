//! Sluice's decisions, as pure functions of plain values. Nothing here talks to a cluster or reads a
//! clock: time is an argument.

pub mod check;
pub mod guard;
pub mod syntax;

pub mod analysis;
mod attempt;
mod clock;
pub mod conditions;
mod decide;
pub mod draining;
pub mod events;
pub mod history;
pub mod image;
pub mod member;
pub mod plan;
pub mod pod;
mod replacement;
pub mod restart;
pub mod revision;
pub mod settle;
pub mod source;
mod stall;
mod steps;
pub mod template;
pub mod words;

pub use clock::Clock;
pub use decide::{Decision, Input, decide};
pub use history::History;
pub use stall::Stall;

/// The JSON of one of the records that Sluice keeps in annotations.
pub fn json(record: &impl serde::Serialize) -> String {
    serde_json::to_string(record).expect("records have only text keys")
}

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    items.count().try_into().unwrap_or(u32::MAX)
}
