//! A revision's files in a pod. A [`Tree`] is one view's files with paths that are safe to write, and
//! [`swap`] puts trees into their directories as the kubelet does for a ConfigMap volume.

mod stage;
mod swap;
#[cfg(test)]
mod tests;
mod tree;

pub use stage::stage;
pub use swap::{DATA, create_dir, swap};
pub use tree::Tree;
