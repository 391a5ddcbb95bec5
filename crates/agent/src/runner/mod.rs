//! The runner: this program in a container with the application's image, user, variables and mounts, but with the
//! staged files in place of the served ones. It does one thing at a time for the agent, which asks over a socket
//! and cancels by hanging up.

mod child;
pub mod wire;

use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::{getpid, set_child_subreaper};
use sluice_proto::layout::{SOCKET, Secrets};
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};

use self::wire::{Outcome, Reply, Request, Task};
use crate::{log, process};

pub async fn serve(directory: &Path, secrets: &Secrets) -> io::Result<Infallible> {
    // What a command leaves behind then stays within reach, even if it has left its process group.
    set_child_subreaper(Some(getpid()))?;
    // An earlier run may have left one. Only the agent mounts this directory, as a user that may be another.
    let socket = directory.join(SOCKET);
    let _ = fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket)?;
    fs::set_permissions(&socket, Permissions::from_mode(0o666))?;
    loop {
        let (stream, _) = listener.accept().await?;
        if let Err(error) = answer(stream, secrets).await {
            log::warn("a request was not answered", &[("error", &error.to_string())]);
        }
    }
}

async fn answer(mut stream: UnixStream, secrets: &Secrets) -> io::Result<()> {
    let request: Request = wire::receive(&mut stream).await?;
    let reply = match request.task {
        Some(Task::Run(command)) => {
            let hung_up = async { drop(stream.read_u8().await) };
            child::run(&command, secrets, hung_up).await
        }
        Some(Task::Signal(signal)) => match process::send(signal.pid, &signal.name) {
            Ok(()) => Reply::new(Outcome::Passed, ""),
            Err(error) => Reply::new(Outcome::Failed, error.to_string()),
        },
        None => Reply::new(Outcome::NotStarted, "is no task"),
    };
    wire::send(&mut stream, &reply).await
}
