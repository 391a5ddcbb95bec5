//! The benchmarks. Each row is measured beside its baseline in the same run, and printed when it is known.
//! They run inside the embedded cluster, where `cargo xtask bench` has installed the binaries under test.

mod gauge;
mod options;
mod plot;
mod report;
mod rows;
mod run;
mod servers;
mod stage;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some(servers::COMMAND) {
        return servers::serve();
    }
    let options = options::Options::parse();
    if options.check {
        return ExitCode::SUCCESS;
    }
    let run = run::Run::begin();
    rows::measure(&run, &options);
    run.finish()
}
