//! The embedded cluster, the harness and the packages.

mod harness;
