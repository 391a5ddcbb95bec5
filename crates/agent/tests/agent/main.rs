//! The whole agent, with a temporary directory for a pod, and a scripted hub and application on loopback.

mod app;
mod command;
mod hook;
mod hub;
mod pod;
mod restart;
mod signal;
mod stream;

use std::time::Duration;

/// Only a failing test waits this long.
const LIMIT: Duration = Duration::from_secs(60);

async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(LIMIT, wait).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}
