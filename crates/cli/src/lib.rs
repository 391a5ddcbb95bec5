//! `kubectl sluice`. It talks only to the API server, with the user's own rights: it reads what the
//! reconciler has written, and steers by annotations. It never edits a spec or shows a Secret's values.

mod args;
mod cluster;
mod complete;
mod connect;
mod diff;
mod doctor;
mod freeze;
mod history;
mod input;
mod lint;
mod profiles;
mod revision;
mod scan;
mod screen;
mod status;
mod steer;
mod target;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use args::{Args, Command};
use clap::Parser;
use cluster::Cluster;
use steer::Order;

/// Exits with 0 for success, 1 for a failure or a finding, and 2 for a wrong command line.
pub fn main() -> ExitCode {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    screen::choose_colors();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| match complete::request() {
        Some(words) => runtime.block_on(complete::answer(words)),
        None => runtime.block_on(run(Args::parse())),
    });
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
            {
                eprintln!("error: {}", screen::text(&cluster::explain(&error)));
            }
            ExitCode::FAILURE
        }
    }
}

/// Returns whether all is well.
async fn run(Args { connection, command }: Args) -> Result<bool> {
    let connect = || Cluster::connect(&connection);
    let (set, order) = match command {
        Command::Lint(args) => return lint::run(&args, connection.namespace.as_deref()),
        Command::Scan(args) => return scan::run(&connection, &args).await,
        Command::Profiles { name, output } => return profiles::run(name, output.format),
        Command::Completion { shell } => return complete::script(shell),
        Command::Status(args) => return status::run(&connect().await?, &args).await,
        Command::History { set, output } => {
            let cluster = connect().await?;
            return history::run(&cluster, &set.target.set(&cluster).await?, output.format).await;
        }
        Command::Diff(args) => return diff::run(&connect().await?, &args).await,
        Command::Doctor(args) => return doctor::run(&connect().await?, &args).await,
        Command::Freeze { reach, reason } => return freeze::freeze(&connect().await?, &reach, reason).await,
        Command::Unfreeze(reach) => return freeze::unfreeze(&connect().await?, &reach).await,
        Command::Pause(set) => (set, Order::Pause),
        Command::Resume(set) => (set, Order::Resume),
        Command::Promote { set, rotation: true, .. } => (set, Order::PromoteRotation),
        Command::Promote { set, full, .. } => (set, Order::Promote { full }),
        Command::Abort(set) => (set, Order::Abort),
        Command::Retry { set, rotation } => (set, if rotation { Order::RetryRotation } else { Order::Retry }),
        Command::Rollback { set, to } => (set, Order::Rollback { to }),
    };
    let cluster = connect().await?;
    steer::run(&cluster, &set.target.set(&cluster).await?, &order).await
}
