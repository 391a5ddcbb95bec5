use std::process::ExitCode;

use clap::Parser;
use sluice_reconciler::Flags;

fn main() -> ExitCode {
    let flags = Flags::parse();
    sluice_runtime::run("sluice-reconciler", flags.runtime.clone(), |runtime| {
        sluice_reconciler::run(runtime, flags)
    })
}
