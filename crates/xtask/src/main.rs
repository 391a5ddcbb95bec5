//! The project's tasks: the embedded cluster, images, generated files, the demo, tests and packages.

mod bench;
mod chaos;
mod cli;
mod cluster;
mod commit;
mod demo;
mod dist;
mod generate;
mod image;
mod install;
mod process;
mod registry;
mod test;
mod tools;
mod upgrade;
mod versions;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    cli::Task::parse().run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
