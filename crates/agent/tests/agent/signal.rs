//! `Signal`, sent to shells that the test starts under a name that nothing else has.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use sluice_proto::v1::assignment::Effect;
use sluice_proto::v1::{Assignment, Phase, Signal};

use crate::pod::{NEVER, Pod, assignment};
use crate::until;

/// It ends when its input closes.
struct Shell(Child);

impl Shell {
    fn start(pod: &Pod, name: &str, script: &str) -> Self {
        let mut command = Command::new("bash");
        command.arg0(format!("/bin/{name}")).args(["-c", script]).env("FILE", pod.path("web"));
        Self(command.current_dir(&pod.config.root).stdin(Stdio::piped()).spawn().unwrap())
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

/// Reads until the input closes, and lets traps run meanwhile.
const IDLE: &str = "while read -t 0.05 || [ $? -gt 128 ]; do :; done";

fn unique() -> String {
    format!("app-{:08x}", fastrand::u32(..))
}

fn signalling(process: &str) -> Assignment {
    assignment(1, "B", Some(Effect::Signal(Signal { name: "SIGUSR1".into(), process: process.into() })))
}

#[tokio::test]
async fn signal_waits_for_the_process_and_its_handler_and_spares_its_children() {
    let (mut pod, name) = (Pod::new().await, unique());
    let mut stream = pod.connect().await;
    stream.assign(&signalling(&name));
    assert_eq!(stream.report().await.reason, "ProcessNotFound");

    let worker = format!("(trap 'echo worker >>log' USR1; {IDLE}) <&0 &");
    let script = format!("read; {worker} trap 'cat $FILE >>log' USR1; {IDLE}; wait");
    let mut shell = Shell::start(&pod, &name, &script);
    assert_eq!(stream.report().await.reason, "SignalNotHandled");

    shell.0.stdin.as_mut().unwrap().write_all(b"go\n").unwrap();
    stream.phase(Phase::Accepted).await;
    let log = || fs::read_to_string(pod.config.root.join("log")).unwrap_or_default();
    until("the handler has run", || !log().is_empty()).await;
    drop(shell);
    assert_eq!(log(), "B");
}

#[tokio::test]
async fn process_that_exits_on_the_signal_refuses() {
    let (mut pod, name) = (Pod::new().await, unique());
    pod.config.patience.survival = NEVER;
    let _shell = Shell::start(&pod, &name, &format!("trap 'exit 1' USR1; {IDLE}"));
    let mut stream = pod.connect().await;
    stream.assign(&signalling(&name));
    let report = stream.until(|report| report.phase() != Phase::Applying).await;
    assert_eq!((report.phase(), &*report.reason, &*pod.file()), (Phase::Refused, "ProcessExited", "A"));
}
