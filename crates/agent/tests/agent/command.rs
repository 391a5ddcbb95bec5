//! Commands, started by the real runner.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Child;

use sluice_proto::layout::{self, SECRETS_ENV};
use sluice_proto::v1::assignment::Effect;
use sluice_proto::v1::{Application, Assignment, Command, Phase, PostHook, Report, Verify};

use crate::hub::Stream;
use crate::pod::{Pod, assignment};
use crate::until;

struct Runner(Child);

impl Drop for Runner {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Commands start in the pod's root, with the staged file in `$NEW` and the served one in `$OLD`.
async fn start() -> (Pod, Runner, Stream) {
    let mut pod = Pod::with_runners(vec!["main".into()]).await;
    let (root, directory) = (&pod.config.root, layout::runner_dir(&pod.config.root, 0));
    fs::create_dir_all(&directory).unwrap();
    let mut runner = std::process::Command::new(env!("CARGO_BIN_EXE_sluice-agent"));
    runner.arg("serve").arg(&directory).current_dir(root).env(SECRETS_ENV, "{}");
    runner.env("NEW", staged(&pod)).env("OLD", pod.path("web"));
    let runner = Runner(runner.spawn().unwrap());
    until("the runner listens", || directory.join(layout::SOCKET).exists()).await;
    let stream = pod.connect().await;
    (pod, runner, stream)
}

fn staged(pod: &Pod) -> PathBuf {
    layout::stage_dir(&pod.config.root, "web", 0).join("config")
}

fn script(text: &str, timeout_seconds: u32) -> Vec<Command> {
    let words = ["sh", "-c", text].map(String::from).into();
    vec![Command { container: "main".into(), words, timeout_seconds, ..Command::default() }]
}

fn checked(number: u32, revision: &str, checks: Vec<Command>) -> Assignment {
    Assignment { checks, ..assignment(number, revision, None) }
}

async fn outcome(stream: &mut Stream) -> Report {
    stream.until(|report| report.phase() != Phase::Applying).await
}

fn noted(pod: &Pod, file: &str) -> String {
    fs::read_to_string(pod.config.root.join(file)).unwrap_or_default()
}

fn is_running(pid: &str) -> bool {
    Path::new("/proc").join(pid).exists()
}

#[tokio::test]
async fn check_sees_the_new_files_while_the_application_has_the_old() {
    let (pod, _runner, mut stream) = start().await;
    let check = || script("echo $(cat $OLD $NEW) >>log; ! grep B $NEW", 600);
    stream.assign(&checked(1, "B", check()));
    let report = outcome(&mut stream).await;
    assert_eq!(
        (&*report.reason, &*report.message),
        ("CheckFailed", "sh for container main exited with 1: B")
    );
    assert_eq!([pod.file(), fs::read_to_string(staged(&pod)).unwrap()], ["A", "A"]);

    stream.assign(&checked(2, "A", check()));
    stream.phase(Phase::Accepted).await;
    stream.assign(&checked(3, "C", check()));
    stream.until(|report| report.accepted_revision == "C").await;
    assert_eq!(noted(&pod, "log"), "AB\nAA\nAB\nAC\n");
}

#[tokio::test]
async fn timeout_ends_every_child_and_endless_output_is_cut() {
    let (pod, _runner, mut stream) = start().await;
    let hanging =
        "grep -q A $NEW && exit; setsid sleep 600 & echo $! $$ >>pids; yes \"$(printf 'a\\033[2Jb')\"";
    stream.assign(&checked(1, "B", script(hanging, 2)));
    let Report { message, .. } = outcome(&mut stream).await;
    assert!(message.contains("did not end within 2 s: ...") && message.len() < 512, "{message}");
    assert!(!message.contains(char::is_control));
    let pids = noted(&pod, "pids");
    assert_eq!(pids.split_whitespace().map(is_running).collect::<Vec<_>>(), [false; 4]);
}

#[tokio::test]
async fn newer_assignment_ends_the_command() {
    let (pod, _runner, mut stream) = start().await;
    stream.assign(&checked(1, "B", script("echo $$ >pid; sleep 600", 600)));
    until("it has started", || noted(&pod, "pid").ends_with('\n')).await;
    stream.assign(&checked(2, "C", script("true", 600)));
    assert_eq!(outcome(&mut stream).await.accepted_revision, "C");
    assert!(!is_running(noted(&pod, "pid").trim()));
}

#[tokio::test]
async fn failing_hook_counts_only_once_the_application_is_ready() {
    let (pod, _runner, mut stream) = start().await;
    let hook = PostHook { commands: script("! grep B $OLD", 600), ..PostHook::default() };
    let ready = assignment(1, "B", Some(Effect::PostHook(hook)));
    let application = Some(Application { unready: true, ..Application::default() });
    stream.assign(&Assignment { application, ..ready.clone() });
    assert_eq!(stream.report().await.reason, "NotReady");
    stream.assign(&ready);
    assert_eq!((&*outcome(&mut stream).await.reason, &*pod.file()), ("HookFailed", "A"));
}

#[tokio::test]
async fn verify_needs_both_the_exit_code_and_the_text() {
    let (_pod, _runner, mut stream) = start().await;
    let cases =
        [("cat $OLD; false", "exited with 1: B"), ("echo A", "did not print \"B\": A"), ("cat $OLD", "")];
    for ((command, fault), number) in cases.into_iter().zip(1..) {
        let verify =
            Verify { commands: script(command, 600), body_contains: "B".into(), ..Verify::default() };
        stream.assign(&Assignment { verify: Some(verify), ..assignment(number, "B", None) });
        let report = outcome(&mut stream).await;
        assert!(report.message.ends_with(fault) && report.verified == fault.is_empty(), "{report:?}");
    }
}

#[tokio::test]
async fn check_that_cannot_judge_holds_up_no_repair() {
    let (pod, _runner, mut stream) = start().await;
    let serving = checked(1, "B", script("false", 600));
    stream.assign(&serving);
    assert_eq!((&*stream.report().await.reason, &*pod.file()), ("CheckUnusable", "A"));
    let application = Some(Application { unready: true, ..Application::default() });
    stream.assign(&Assignment { application, ..serving });
    assert_eq!(outcome(&mut stream).await.accepted_revision, "B");

    stream.assign(&Assignment { is_proven: true, ..checked(2, "C", script("false", 600)) });
    assert_eq!(outcome(&mut stream).await.accepted_revision, "C");
    stream.assign(&Assignment { is_proven: true, ..checked(3, "D", script("! grep D $NEW", 600)) });
    assert_eq!(outcome(&mut stream).await.reason, "CheckFailed");
}
