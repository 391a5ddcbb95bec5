//! What every Sluice service needs and none should write twice. [`run`] sets up logs, traces, the admin
//! endpoints and signals, and hands the service a [`Runtime`] from which it takes API clients, a leader
//! lease and a TLS server. Nothing here knows what a ConfigMapSet is.

mod admin;
mod args;
pub mod cache;
pub mod client;
pub mod lease;
pub mod metrics;
mod otlp;
mod process;
pub mod ready;
pub mod server;
pub mod shutdown;
mod telemetry;
pub mod tls;
pub mod trace;
pub mod watch;

pub use args::{Args, LogFormat};
pub use process::{Runtime, run};
