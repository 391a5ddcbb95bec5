//! Constant requests to a Service, one after another, each on a new connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::{Program, http, until};

const PAUSE: Duration = Duration::from_millis(20);

pub struct Traffic {
    stop: Arc<AtomicBool>,
    sender: Option<JoinHandle<Answers>>,
}

#[derive(Debug, Default)]
pub struct Answers {
    pub bodies: Vec<String>,
    pub failures: Vec<String>,
}

/// Waits until a Service answers.
#[track_caller]
pub fn wait_served(address: &str, path: &str) {
    // For two minutes the kernel would remember an earlier connection as one to nowhere, and fail the next from its port.
    let rule = format!("-d {}/32", address.split(':').next().unwrap());
    let rules = || Program::new("iptables").args(&["--wait", "--table=nat", "--list-rules"]).succeeds();
    until("the proxy knows the Service", || rules().contains(&rule));
    until("the Service answers", || http::get(address, path).is_ok());
}

impl Traffic {
    /// Begins once the Service answers.
    #[track_caller]
    pub fn start(address: String, path: &'static str) -> Self {
        wait_served(&address, path);
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let sender = thread::spawn(move || {
            let mut answers = Answers::default();
            while !stopped.load(Ordering::Relaxed) {
                match http::get(&address, path) {
                    Ok(answer) if answer.status == 200 => answers.bodies.push(answer.body),
                    Ok(answer) => answers.failures.push(format!("status {}", answer.status)),
                    Err(error) => answers.failures.push(error.to_string()),
                }
                thread::sleep(PAUSE);
            }
            answers
        });
        Self { stop, sender: Some(sender) }
    }

    pub fn finish(mut self) -> Answers {
        self.stop.store(true, Ordering::Relaxed);
        self.sender.take().unwrap().join().unwrap()
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}
