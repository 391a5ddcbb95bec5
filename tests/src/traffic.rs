//! Constant requests to a Service, one after another, each on a new connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::{http, until};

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

impl Traffic {
    /// Begins once the Service answers.
    #[track_caller]
    pub fn start(address: String, path: &'static str) -> Self {
        until("the Service answers", || http::get(&address, path).is_ok());
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let sender = thread::spawn(move || {
            let mut answers = Answers::default();
            while !stopped.load(Ordering::Relaxed) {
                match http::get(&address, path) {
                    Ok(answer) if answer.status == 200 => answers.bodies.push(answer.body),
                    other => answers.failures.push(format!("{other:?}")),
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
