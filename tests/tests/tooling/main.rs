//! The embedded cluster and the harness.

mod harness;
