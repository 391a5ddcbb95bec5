//! One command, from its start until nothing of it is left.

use std::collections::VecDeque;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use sluice_proto::layout::{SECRETS_ENV, Secrets};
use sluice_proto::v1::{Command, Variable};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use super::wire::{Outcome, Reply};
use crate::process::Process;
use crate::secrets;

/// The end of the output that is kept and searched.
const OUTPUT_BYTES: usize = 64 << 10;
/// The end of that which the agent gets.
const REPLY_BYTES: usize = 2048;
/// For killed processes to go. One that has changed its user may be out of reach.
const CLEAN_UP: Duration = Duration::from_secs(2);

pub async fn run(command: &Command, known: &Secrets, cancelled: impl Future<Output = ()>) -> Reply {
    let (mut child, mut pipe) = match start(command) {
        Ok(started) => started,
        Err(error) => return Reply::new(Outcome::NotStarted, format!("cannot be started: {error}")),
    };
    let (mut output, seconds) = (VecDeque::new(), command.timeout_seconds.max(1));
    let reading = async {
        read(&mut pipe, &mut output).await;
        std::future::pending::<()>().await;
    };
    let status = tokio::select! {
        status = child.wait() => status.ok(),
        () = sleep(Duration::from_secs(seconds.into())) => None,
        () = cancelled => None,
        () = reading => None,
    };
    let _ = timeout(CLEAN_UP, async {
        let _ = child.kill().await;
        end_descendants().await;
        read(&mut pipe, &mut output).await;
    })
    .await;

    let output = String::from_utf8_lossy(output.make_contiguous()).into_owned();
    let reply = match status.map(|status| (status.code(), status.signal())) {
        Some((Some(0), _)) => Reply::new(Outcome::Passed, "exited with 0"),
        Some((Some(code), _)) => Reply::new(Outcome::Failed, format!("exited with {code}")),
        Some((None, signal)) => {
            Reply::new(Outcome::Failed, format!("was ended by signal {}", signal.unwrap_or(0)))
        }
        None => Reply::new(Outcome::Failed, format!("did not end within {seconds} s")),
    };
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(REPLY_BYTES))..];
    Reply {
        has_text: status.is_some() && output.contains(&command.output_contains),
        output: secrets::clear(end, values(known)),
        ..reply
    }
}

fn start(command: &Command) -> io::Result<(Child, Receiver)> {
    let (program, arguments) = command.words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let own = env::var_os("PATH").unwrap_or_default();
    let path = (command.first_directories.iter().map(PathBuf::from))
        .chain(env::split_paths(&own))
        .chain(command.last_directories.iter().map(PathBuf::from));
    // A file and not a pipe, for programs that open /dev/stdin and ask for its size.
    let mut input = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
    input.write_all(command.input.as_bytes())?;
    input.rewind()?;
    let (reader, writer) = io::pipe()?;
    let child = tokio::process::Command::new(program)
        .args(arguments)
        .env_remove(SECRETS_ENV)
        .env("PATH", env::join_paths(path).map_err(io::Error::other)?)
        .envs(command.variables.iter().filter_map(|variable| Some((&variable.name, value(variable)?))))
        .stdin(Stdio::from(input))
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;
    Ok((child, Receiver::from_owned_fd(reader.into())?))
}

fn value(variable: &Variable) -> Option<OsString> {
    let given = |name: &String| env::var_os(name).filter(|value| !value.is_empty());
    let in_file = |name| Some(OsString::from_vec(fs::read(given(name)?).ok()?.trim_ascii_end().into()));
    (std::iter::once(&variable.name).chain(&variable.from).find_map(given))
        .or_else(|| variable.from_file.iter().find_map(in_file))
        .or_else(|| (!variable.default.is_empty()).then(|| variable.default.clone().into()))
}

async fn read(pipe: &mut Receiver, output: &mut VecDeque<u8>) {
    let mut chunk = [0; 4096];
    while let Ok(count @ 1..) = pipe.read(&mut chunk).await {
        output.extend(&chunk[..count]);
        output.drain(..output.len().saturating_sub(OUTPUT_BYTES));
    }
}

/// Each that dies hands its children to this process.
async fn end_descendants() {
    while let Ok(reaped) = wait(WaitOptions::NOHANG) {
        if reaped.is_none() {
            for child in Process::children_of(std::process::id().cast_signed()) {
                let _ = Pid::from_raw(child.pid).map(|pid| kill_process(pid, Signal::KILL));
            }
            sleep(Duration::from_millis(2)).await;
        }
    }
}

fn values(known: &Secrets) -> impl Iterator<Item = Vec<u8>> {
    let variables = env::vars_os().filter(|(name, value)| {
        let may_be_one = value.len() >= 4 && !Path::new(value).exists() && name != SECRETS_ENV;
        known.variables.iter().any(|it| name == it.as_str()) || (known.any_variable && may_be_one)
    });
    let files = known.paths.iter().flat_map(|path| files_below(path));
    variables.map(|(_, value)| value.into_vec()).chain(files.filter_map(|file| fs::read(file).ok()))
}

/// As the application sees them: through the kubelet's links, without its hidden entries.
fn files_below(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.into()] };
    let shown = entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".."));
    shown.flat_map(|entry| files_below(&entry.path())).collect()
}
