use std::process::ExitCode;

use clap::Parser;
use sluice_syncer::Flags;

fn main() -> ExitCode {
    let flags = Flags::parse();
    sluice_runtime::run("sluice-syncer", flags.runtime.clone(), |runtime| sluice_syncer::run(runtime, flags))
}
