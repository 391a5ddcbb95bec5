//! Caches of Kubernetes objects that keep only what their owner needs of each.

pub mod feed;
pub mod table;
