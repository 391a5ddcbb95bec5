//! The benchmarks. Each row is measured beside its baseline in the same run, and printed when it is known.
//! They run inside the embedded cluster, where `cargo xtask bench` has installed the binaries under test.

mod fixed_reply;
mod gauge;
mod options;
mod plot;
mod report;
mod rows;
mod stage;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some(fixed_reply::COMMAND) {
        return fixed_reply::serve();
    }
    let options = options::Options::parse();
    if !options.check {
        rows::measure(&options);
    }
    ExitCode::SUCCESS
}
