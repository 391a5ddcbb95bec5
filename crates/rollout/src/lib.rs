//! Sluice's decisions about a rollout, as pure functions of plain values. Nothing here talks to a cluster or
//! reads a clock: time is an argument. Start at [`decide`].

mod aftermath;
pub mod analysis;
mod attempt;
mod blame;
pub mod budget;
mod clock;
pub mod conditions;
mod coverage;
mod decide;
pub mod disruption;
pub mod events;
mod fates;
mod fit;
pub mod fleet;
pub mod guard;
mod health;
mod hindrance;
pub mod history;
pub mod image;
mod member;
pub mod mounts;
pub mod notes;
pub mod notices;
mod outlook;
mod pace;
mod plan;
pub mod pod;
mod probation;
pub mod release;
pub mod replacement;
pub mod restart;
pub mod rotation;
pub mod settle;
pub mod siblings;
mod sizes;
pub mod stage;
mod steps;
mod summary;
pub mod surge;
pub mod template;
mod trouble;
mod watch;
mod way;
pub mod workload;

pub use clock::Clock;
pub use decide::{Decision, Input, decide};
pub use history::History;
pub use outlook::Outlook;

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    items.count().try_into().unwrap_or(u32::MAX)
}
