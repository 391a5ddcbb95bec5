//! Keeps what the other services need in order to trust each other: a CA, two serving certificates, the
//! CA bundle in namespaces, and the two webhook configurations. Watches wake the leader, which compares
//! what should exist with what does and writes only the difference.

mod authority;
mod bundles;
mod certificates;
mod control;
mod flags;
mod metrics;
mod namespaces;
mod pki;
mod registration;
mod rotation;
mod webhooks;
mod writer;

pub use control::run;
pub use flags::Flags;
