//! The main path of adoption and of each effect: a good change reaches every pod, and a bad one is undone.
//! `cargo xtask versions` runs them on every supported Kubernetes.

mod adoption;
mod effects;
