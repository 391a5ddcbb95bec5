//! One JSON object a line on standard error. A logging framework would be a large part of the agent.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Map, Value};

static SILENT: AtomicBool = AtomicBool::new(false);

/// Turns the log off for every agent in this process.
pub fn silence() {
    SILENT.store(true, Ordering::Relaxed);
}

pub(crate) fn info(message: &str, fields: &[(&str, &str)]) {
    write("INFO", message, fields);
}

pub(crate) fn warn(message: &str, fields: &[(&str, &str)]) {
    write("WARN", message, fields);
}

pub(crate) fn error(message: &str, fields: &[(&str, &str)]) {
    write("ERROR", message, fields);
}

fn write(level: &str, message: &str, fields: &[(&str, &str)]) {
    if SILENT.load(Ordering::Relaxed) {
        return;
    }
    let now = format!("{:.3}", jiff::Timestamp::now());
    let fixed = [("timestamp", now.as_str()), ("level", level), ("message", message)];
    let filled = fixed.iter().chain(fields).filter(|(_, value)| !value.is_empty());
    let line: Map<_, _> = filled.map(|&(key, value)| (key.to_owned(), value.into())).collect();
    // There is nowhere to report that the log is closed.
    let _ = std::io::stderr().write_all(format!("{}\n", Value::Object(line)).as_bytes());
}

/// An error with its causes, which is where hyper and rustls put the useful part.
pub(crate) fn chain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
