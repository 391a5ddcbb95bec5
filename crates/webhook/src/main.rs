use std::process::ExitCode;

use clap::Parser;
use sluice_webhook::Flags;

fn main() -> ExitCode {
    let flags = Flags::parse();
    sluice_runtime::run("sluice-webhook", flags.runtime.clone(), |runtime| {
        sluice_webhook::run(runtime, flags)
    })
}
