//! One command, which a runner starts.

use std::time::Duration;

use sluice_proto::v1::Command;
use tokio::time::timeout;

use super::call::printable;
use super::{Cause, Context, Miss};
use crate::runner::wire::{self, Outcome, Reply, Task};
use crate::secrets;

pub const RUNNER_ABSENT: &str = "RunnerAbsent";
/// Characters of the output that are quoted. They are its last, which is where programs give their verdict.
const QUOTE: usize = 400;
/// A runner may first have to finish another set's command, and has to end this one's children.
const MARGIN: Duration = Duration::from_secs(610);

/// Passes if it exits with 0 or, if it has an `output_contains`, prints that.
pub async fn run(set: &impl Context, command: &Command) -> Result<(), Miss> {
    let reply = ask(set, command).await?;
    let passed =
        if command.output_contains.is_empty() { reply.outcome() == Outcome::Passed } else { reply.has_text };
    if passed { Ok(()) } else { Err(wrong(set, command, &reply.how, &reply.output)) }
}

/// Passes if it exits with 0 and prints `text`.
pub async fn expect(set: &impl Context, command: &Command, text: &str) -> Result<(), Miss> {
    let reply = ask(set, &Command { output_contains: text.into(), ..command.clone() }).await?;
    match reply.outcome() {
        Outcome::Passed if reply.has_text => Ok(()),
        Outcome::Passed => Err(wrong(set, command, &format!("did not print {text:?}"), &reply.output)),
        Outcome::Failed | Outcome::NotStarted => Err(wrong(set, command, &reply.how, &reply.output)),
    }
}

async fn ask(set: &impl Context, command: &Command) -> Result<Reply, Miss> {
    let (config, container) = (set.config(), &command.container);
    let absent = || {
        let message = format!("waiting for the container that runs commands for container {container}");
        Miss::Wait(Cause::new(RUNNER_ABSENT, message))
    };
    let runner = config.layout.runners.iter().position(|it| it == container).ok_or_else(absent)?;
    let stream = wire::connect(&config.root, runner).await.map_err(|_| absent())?;
    let swapped_at = format!("{}.{:06}", set.swapped_at() / 1_000_000, set.swapped_at() % 1_000_000);
    let words = command.words.iter().map(|word| word.replace("{{swappedAt}}", &swapped_at)).collect();
    let asked = wire::ask(stream, Task::Run(Command { words, ..command.clone() }));
    match timeout(Duration::from_secs(command.timeout_seconds.into()) + MARGIN, asked).await {
        Ok(Ok(reply)) if reply.outcome() == Outcome::NotStarted => {
            Err(Miss::Wait(Cause::new("CommandNotStarted", format!("{} {}", describe(command), reply.how))))
        }
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(_)) | Err(_) => {
            Err(wrong(set, command, "ended with its runner, which may have run out of memory", ""))
        }
    }
}

fn wrong(set: &impl Context, command: &Command, how: &str, output: &str) -> Miss {
    let words: Vec<_> = printable(&secrets::clear(output, set.secrets()), usize::MAX).chars().collect();
    let quote: String = match words.len().checked_sub(QUOTE) {
        _ if words.is_empty() => String::new(),
        Some(cut @ 1..) => format!(": ...{}", String::from_iter(&words[cut..])),
        _ => format!(": {}", String::from_iter(words)),
    };
    Miss::Wrong(format!("{} {how}{quote}", describe(command)))
}

/// Its arguments may hold a credential, and are left out.
fn describe(command: &Command) -> String {
    let program = command.words.first().map_or("", String::as_str);
    format!("{} for container {}", printable(program, 80), command.container)
}
