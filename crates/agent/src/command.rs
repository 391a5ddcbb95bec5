//! The command line: `seed`, `run`, `serve` and `ready`. Everything else comes from the environment.

use std::convert::Infallible;
use std::env;
use std::path::Path;
use std::process::ExitCode;

use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use sluice_proto::layout;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Config, Error, log, readiness, runner};

const USAGE: &str = "\
Usage: sluice-agent COMMAND

Sluice's webhook adds this program to pods.

  seed       Copy the starting revision, unless the pod has its files already
  run        Keep the files current, run the effect and report to the hub
  serve DIR  Start the commands that the agent asks for, at a socket in DIR
  ready      Fail while the pod is drained for a restart";

pub fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.to_str().unwrap_or_default()).collect();
    let outcome = match arguments[..] {
        ["seed"] => config().and_then(|config| crate::seed(&config.root, &config.layout)),
        ["run"] => config().and_then(run),
        ["serve", directory] => serve(Path::new(directory)),
        ["ready"] if readiness::probe(Path::new(layout::ROOT)) => Ok(()),
        ["ready"] => {
            println!("{}", readiness::DRAINED);
            return ExitCode::FAILURE;
        }
        ["--version"] => return print(concat!("sluice-agent ", env!("CARGO_PKG_VERSION"))),
        ["--help" | "-h"] => return print(USAGE),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::error(&error.to_string(), &[]);
            ExitCode::FAILURE
        }
    }
}

fn print(text: &str) -> ExitCode {
    println!("{text}");
    ExitCode::SUCCESS
}

fn config() -> Result<Config, Error> {
    let text = env::var(layout::ENV).map_err(|_| Error::Unset(layout::ENV))?;
    let pod = serde_json::from_str(&text)
        .map_err(|error| Error::Malformed { variable: layout::ENV, cause: error.to_string() })?;
    let pod_ip = env::var(layout::POD_IP_ENV).ok().and_then(|address| address.parse().ok());
    Ok(Config::new(layout::ROOT, pod, pod_ip))
}

fn run(config: Config) -> Result<(), Error> {
    // A process of the same user could otherwise reach the runners' sockets through /proc.
    if !config.layout.runners.is_empty() {
        set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(|errno| Error::Start(errno.into()))?;
    }
    until_stopped(crate::run(config))
}

fn serve(directory: &Path) -> Result<(), Error> {
    let text = env::var(layout::SECRETS_ENV).map_err(|_| Error::Unset(layout::SECRETS_ENV))?;
    let secrets = serde_json::from_str(&text)
        .map_err(|error| Error::Malformed { variable: layout::SECRETS_ENV, cause: error.to_string() })?;
    until_stopped(async { runner::serve(directory, &secrets).await.map_err(Error::Start) })
}

fn until_stopped(work: impl Future<Output = Result<Infallible, Error>>) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Start)?;
    let outcome = runtime.block_on(async {
        // Process 1 ignores a signal for which it has no handler.
        let mut terminate = signal(SignalKind::terminate()).map_err(Error::Start)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Start)?;
        tokio::select! {
            Err(error) = work => Err(error),
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    // A name lookup cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
