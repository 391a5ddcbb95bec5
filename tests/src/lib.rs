//! The harness of the cluster tests, the benchmarks and the chaos run. They run inside the embedded cluster,
//! as root, each test in a [`Namespace`] of its own. Calls block, and panic on what a test does not expect; a
//! namespace that is dropped by a panic first prints everything in it.

mod admission;
pub mod api;
mod app;
pub mod charts;
mod control_plane;
pub mod credentials;
mod disruption;
pub mod fixture;
pub mod http;
mod https;
mod images;
mod lock;
mod namespace;
mod node;
mod pod;
pub mod program;
mod recorder;
mod replica;
mod report;
mod server;
mod set;
pub mod traffic;
pub mod wait;

use std::path::PathBuf;

pub use admission::{Admission, Answer};
pub use api::{Refusal, block_on, client};
pub use app::App;
pub use control_plane::ControlPlane;
pub use disruption::{Disruption, Service};
pub use https::Https;
pub use namespace::{Applied, Kind as ObjectKind, Namespace};
pub use node::{Cordon, Node, PowerCut};
pub use pod::PodExt;
pub use program::{Output, Program};
pub use recorder::{Moment, Recorder};
pub use replica::{Launch, Replica};
pub use serde_json::{Value, json};
pub use server::{Daemon, Prometheus, Registry, free_port};
pub use set::{Set, config_map, holding, message, secret};
pub use wait::{eventually, until};

/// The namespace that Sluice is installed in.
pub const SYSTEM: &str = "sluice-system";
/// The first node's address: where pods reach a server that a test has started.
pub const NODE_ADDRESS: &str = "10.88.0.1";
/// The API paths of Sluice's webhook configurations.
pub const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/00-sluice";
pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/00-sluice";

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// The directory with the cluster's locks, certificates and logs.
pub fn cluster_state() -> PathBuf {
    std::env::var_os("SLUICE_CLUSTER")
        .expect("cluster tests run inside the cluster: use `cargo xtask cluster test SUITE`")
        .into()
}
