//! One run of the benchmarks, in parts. A part that panics is noted, and the others are still measured.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Instant;

use crate::report::{self, Unit};

pub struct Run {
    began: Instant,
    parts: Mutex<Vec<Part>>,
}

struct Part {
    name: &'static str,
    seconds: f64,
    has_failed: bool,
}

impl Run {
    pub fn begin() -> Self {
        Self { began: Instant::now(), parts: Mutex::default() }
    }

    /// `None` if it has panicked. What it had started is removed as the panic unwinds.
    pub fn part<T>(&self, name: &'static str, measure: impl FnOnce() -> T) -> Option<T> {
        report::progress(format_args!("measuring {name}"));
        let began = Instant::now();
        let result = catch_unwind(AssertUnwindSafe(measure)).ok();
        let part = Part { name, seconds: began.elapsed().as_secs_f64(), has_failed: result.is_none() };
        self.parts.lock().unwrap().push(part);
        result
    }

    pub fn finish(self) -> ExitCode {
        let parts = self.parts.into_inner().unwrap();
        report::heading("how long each part took");
        for Part { name, seconds, has_failed } in &parts {
            let outcome = if *has_failed { ", and FAILED" } else { "" };
            report::figure(name, format_args!("{}{outcome}", Unit::Seconds.show(*seconds)));
        }
        report::figure("the whole run", Unit::Seconds.show(self.began.elapsed().as_secs_f64()));
        if parts.iter().any(|part| part.has_failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panic_fails_the_run_and_spares_the_next_part() {
        let run = Run::begin();
        assert_eq!(run.part("broken", || -> u8 { panic!("on purpose") }), None);
        assert_eq!(run.part("sound", || 7), Some(7));
        assert_eq!(run.finish(), ExitCode::FAILURE);
    }
}
