//! Runs other programs. Ctrl-C and SIGTERM become ordinary errors at the next wait, so that every guard
//! on the stack gets to clean up.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn catch_interrupts() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Tells the user what happens next.
pub fn step(message: impl std::fmt::Display) {
    eprintln!("==> {message}");
}

/// Tries `attempt` until it succeeds, and fails with its last error once `limit` has passed.
pub fn retry<T>(what: &str, limit: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + limit;
    loop {
        ensure!(!interrupted(), "interrupted");
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() > deadline => {
                return Err(error.context(format!("gave up waiting for {what}")));
            }
            Err(_) => thread::sleep(Duration::from_millis(300)),
        }
    }
}

/// A command that runs as root, through sudo if need be.
pub fn as_root(program: &str) -> Command {
    if geteuid().is_root() {
        return Command::new(program);
    }
    static ANNOUNCEMENT: Once = Once::new();
    ANNOUNCEMENT.call_once(|| step("Using sudo: the cluster's namespaces and its kubelet need root"));
    let mut command = Command::new("sudo");
    command.arg(program);
    command
}

/// The status that a shell would report.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}

pub trait Run {
    /// Runs on the user's terminal, whatever the outcome.
    fn finish(&mut self) -> Result<ExitStatus>;
    /// Runs on the user's terminal, and must succeed.
    fn run(&mut self) -> Result<()>;
    /// Runs silently and returns the standard output. A failure carries all the output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn finish(&mut self) -> Result<ExitStatus> {
        wait(&mut start(self)?)
    }

    fn run(&mut self) -> Result<()> {
        let status = self.finish()?;
        ensure!(status.success(), "`{}` failed ({status})", describe(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let mut child = start(self.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let (stdout, stderr) =
            (read_in_background(child.stdout.take()), read_in_background(child.stderr.take()));
        let status = wait(&mut child)?;
        let [stdout, stderr] = [stdout, stderr].map(|reader| reader.join().unwrap_or_default());
        ensure!(status.success(), "`{}` failed ({status})\n{stdout}{}", describe(self), stderr.trim_end());
        Ok(stdout)
    }
}

fn start(command: &mut Command) -> Result<Child> {
    ensure!(!interrupted(), "interrupted");
    command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
}

fn wait(child: &mut Child) -> Result<ExitStatus> {
    loop {
        if interrupted() {
            // The child may be gone already: a terminal signals the whole foreground group.
            if child.try_wait()?.is_none() && kill_process(Pid::from_child(child), Signal::TERM).is_ok() {
                child.wait()?;
            }
            bail!("interrupted");
        }
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn read_in_background(pipe: Option<impl Read + Send + 'static>) -> thread::JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            let _ = pipe.read_to_end(&mut bytes);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

/// The command line, without the wrappers that carry it into the cluster.
fn describe(command: &Command) -> String {
    let words: Vec<_> = std::iter::once(command.get_program())
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    let first = words.iter().position(|word| word.starts_with("PATH=")).map_or(0, |at| at + 1);
    words[first..].join(" ")
}
