//! The index of sets, pods and revisions that every reconciler replica keeps, and the `RevisionHub`
//! service that answers from it. Every replica serves, and writes the status objects of its own agents.

mod assignment;
mod auth;
pub mod contents;
pub mod index;
mod lookup;
mod metrics;
mod outbound;
mod register;
mod reports;
mod service;
mod session;

pub use service::Hub;

/// Whether an object was refused because its namespace is being deleted. That is no fault, and no
/// reason to try again.
pub fn is_namespace_terminating(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return false };
    status
        .details
        .iter()
        .flat_map(|details| &details.causes)
        .any(|cause| cause.reason == "NamespaceTerminating")
}
