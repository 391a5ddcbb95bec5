//! `Signal`: signals the topmost process of a name in each listed container. A program that is still starting has
//! no handler yet and would die of the signal, so none is sent until the process is seen to expect it.

use rustix::io::Errno;
use rustix::process::geteuid;
use sluice_proto::layout::view_volume;
use sluice_proto::v1::Signal;
use sluice_proto::v1::assignment::Effect;
use tokio::time::{Instant, sleep, sleep_until};

use super::observe::Family;
use super::{Cause, Context, POLL};
use crate::Config;
use crate::process::{self, Disposition, Process};
use crate::runner::wire::{self, Outcome, Task};

/// Returns the processes, with the children that they had before.
pub async fn run(set: &impl Context) -> Result<Vec<Family>, Cause> {
    let mut blocking = Vec::new();
    loop {
        let Some(Effect::Signal(settings)) = set.assignment().effect else { return Ok(Vec::new()) };
        match send(set, &settings, &mut blocking).await {
            Ok(families) => {
                let survived = Instant::now() + set.config().patience.survival;
                while families.iter().all(|family| family.parent.is_alive()) {
                    if Instant::now() >= survived {
                        return Ok(families);
                    }
                    sleep_until(survived.min(Instant::now() + POLL)).await;
                }
                let Signal { name, process } = settings;
                return Err(Cause::new(
                    "ProcessExited",
                    format!("the process {process:?} exited after {name}"),
                ));
            }
            Err(cause) => set.wait(cause),
        }
        sleep(POLL).await;
    }
}

/// `blocking` are the processes that had the signal blocked at the last attempt.
async fn send(
    set: &impl Context,
    settings: &Signal,
    blocking: &mut Vec<Process>,
) -> Result<Vec<Family>, Cause> {
    let (Signal { name, process: program }, layout) = (settings, set.layout());
    let signal = process::signal(name)
        .ok_or_else(|| Cause::new("SignalUnknown", format!("this pod's agent cannot send {name:?}")))?;
    let missing = || Cause::new("ProcessNotFound", format!("waiting for a process named {program:?}"));
    let volumes: Vec<_> =
        (0..layout.views.len()).map(|it| view_volume(&set.config().root, &layout.name, it)).collect();
    let (targets, blocked_before) = (Process::find(program, &volumes), std::mem::take(blocking));
    let mut is_expected = true;
    for target in &targets {
        let disposition = target.disposition(signal.as_raw());
        blocking.extend((disposition == Disposition::Blocked).then(|| target.clone()));
        is_expected &= match disposition {
            Disposition::Handled => true,
            Disposition::Blocked => blocked_before.contains(target),
            Disposition::Unhandled => false,
        };
    }
    if targets.is_empty() {
        return Err(missing());
    }
    if !is_expected {
        let message = format!("waiting for the process {program:?} to set up a handler for {name}");
        return Err(Cause::new("SignalNotHandled", message));
    }
    let families: Vec<_> = targets.into_iter().map(Family::of).collect();
    for Family { parent, .. } in &families {
        match process::send(parent.pid, name) {
            Ok(()) => {}
            Err(Errno::SRCH) => return Err(missing()),
            Err(_) if by_runner(set.config(), parent, name).await => {}
            Err(_) => {
                let message = format!(
                    "user {} may not signal the process {program:?}: set effectPolicy.signal.runAsUser to that \
                     process's user, and replace the pod",
                    geteuid().as_raw()
                );
                return Err(Cause::new("SignalNotPermitted", message));
            }
        }
    }
    Ok(families)
}

/// A runner has its container's user, even one that only the image knows.
async fn by_runner(config: &Config, target: &Process, name: &str) -> bool {
    for runner in 0..config.layout.runners.len() {
        let task = Task::Signal(wire::Signal { pid: target.pid, name: name.into() });
        if let Ok(stream) = wire::connect(&config.root, runner).await
            && wire::ask(stream, task).await.is_ok_and(|reply| reply.outcome() == Outcome::Passed)
        {
            return true;
        }
    }
    false
}
