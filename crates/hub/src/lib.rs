//! The `RevisionHub` gRPC service. Every reconciler replica serves it from its own index, and writes the status
//! objects of its own agents.

mod adoption;
mod assignment;
mod auth;
mod copies;
mod credentials;
mod lookup;
mod metrics;
mod outbound;
mod register;
mod release;
mod reports;
mod service;
mod session;
mod steps;

pub use reports::empty_status;
pub use service::Hub;
