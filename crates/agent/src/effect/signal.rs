//! `Signal`: signals the topmost process of a name. A program that is still starting has no handler yet and
//! would die of the signal, so none is sent until the process is seen to expect it.

use rustix::io::Errno;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use sluice_proto::v1::assignment::Effect;
use tokio::time::{Instant, sleep, sleep_until};

use super::process::{Disposition, Process};
use super::{Cause, Context, POLL};

pub async fn run(set: &impl Context) -> Result<(), Cause> {
    let mut blocking = None;
    loop {
        let Some(Effect::Signal(settings)) = set.assignment().effect else { return Ok(()) };
        let (name, program) = (&settings.name, &settings.process);
        match send(name, program, &mut blocking) {
            Ok(process) => {
                let survived = Instant::now() + set.config().patience.survival;
                while process.is_alive() {
                    if Instant::now() >= survived {
                        return Ok(());
                    }
                    sleep_until(survived.min(Instant::now() + POLL)).await;
                }
                return Err(Cause::new(
                    "ProcessExited",
                    format!("the process {program:?} exited after {name}"),
                ));
            }
            Err(cause) => set.wait(cause),
        }
        sleep(POLL).await;
    }
}

/// `blocking` is the process that had the signal blocked at the last attempt.
fn send(name: &str, program: &str, blocking: &mut Option<Process>) -> Result<Process, Cause> {
    let signal = match name {
        "SIGHUP" => Signal::HUP,
        "SIGUSR1" => Signal::USR1,
        "SIGUSR2" => Signal::USR2,
        "SIGWINCH" => Signal::WINCH,
        _ => return Err(Cause::new("SignalUnknown", format!("this pod's agent cannot send {name:?}"))),
    };
    let missing = || Cause::new("ProcessNotFound", format!("waiting for a process named {program:?}"));
    let blocked_before = blocking.take();
    let process = Process::find(program).ok_or_else(missing)?;
    match process.disposition(signal.as_raw()) {
        Disposition::Handled => {}
        Disposition::Blocked if blocked_before.as_ref() == Some(&process) => {}
        disposition => {
            *blocking = (disposition == Disposition::Blocked).then_some(process);
            let message = format!("waiting for the process {program:?} to set up a handler for {name}");
            return Err(Cause::new("SignalNotHandled", message));
        }
    }
    match kill_process(Pid::from_raw(process.pid).ok_or_else(missing)?, signal) {
        Ok(()) => Ok(process),
        Err(Errno::SRCH) => Err(missing()),
        Err(_) => Err(Cause::new(
            "SignalNotPermitted",
            format!(
                "user {} may not signal the process {program:?}: set effectPolicy.signal.runAsUser to that \
                 process's user, and replace the pod",
                geteuid().as_raw()
            ),
        )),
    }
}
