//! Installing and running Sluice: the charts, the syncer, the shared runtime and telemetry. Whatever is
//! cluster-wide runs on a control plane of its own, where it disturbs no other test.

mod certificates;
mod charts;
mod collector;
mod faults;
mod issuer;
mod kubeconfigs;
mod metrics;
mod oldest;
mod proxy;
mod registration;
mod site;
mod socks;
mod traces;
