//! Installing and running Sluice: the charts, the syncer, the shared runtime and telemetry. Whatever is
//! cluster-wide runs on a control plane of its own, so these tests disturb no others.

mod certificates;
mod charts;
mod faults;
mod proxy;
mod registration;
mod site;
