//! Completions: a script for the shell, and the answers that kubectl asks of `kubectl_complete-sluice`,
//! which is this program under another name.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::CommandFactory;
use kube::ResourceExt;

use crate::args::{Args, Connection};
use crate::cluster::Cluster;
use crate::screen;

/// kubectl's directives: offer files too, or nothing more.
const WITH_FILES: &str = ":0";
const NO_FILES: &str = ":4";

pub fn script(shell: clap_complete::Shell) -> Result<bool> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "kubectl-sluice", &mut script);
    screen::print(&String::from_utf8(script)?)?;
    Ok(true)
}

/// The words typed so far, if kubectl is asking for completions. The last is unfinished.
pub fn request() -> Option<Vec<String>> {
    let mut words = std::env::args_os();
    let is_request = Path::new(&words.next()?).file_stem()? == "kubectl_complete-sluice";
    is_request.then(|| words.map(|word| word.to_string_lossy().into_owned()).collect())
}

pub async fn answer(mut words: Vec<String>) -> Result<bool> {
    let partial = words.pop().unwrap_or_default();
    let mut root = Args::command();
    root.build();
    let verb = words.iter().find_map(|word| root.find_subcommand(word));
    let command = verb.unwrap_or(&root);
    let is_last = |flag: String| words.last() == Some(&flag);
    let awaiting = command.get_arguments().filter(|arg| arg.get_action().takes_values()).find(|arg| {
        arg.get_long().is_some_and(|long| is_last(format!("--{long}")))
            || arg.get_short().is_some_and(|short| is_last(format!("-{short}")))
    });
    let mut candidates: Vec<String> = match awaiting.or(command.get_positionals().next()) {
        _ if partial.starts_with('-') => {
            command.get_arguments().filter_map(|arg| Some(format!("--{}", arg.get_long()?))).collect()
        }
        Some(arg) if arg.get_id() == "set" => set_names(&words).await.unwrap_or_default(),
        Some(arg) => arg.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
        None => command.get_subcommands().map(|verb| verb.get_name().into()).collect(),
    };
    candidates.retain(|candidate| candidate.starts_with(&partial));
    let takes_path = awaiting.is_some_and(|arg| arg.get_value_hint() == clap::ValueHint::AnyPath);
    candidates.push(if takes_path { WITH_FILES } else { NO_FILES }.into());
    screen::print(&(candidates.join("\n") + "\n"))?;
    Ok(true)
}

async fn set_names(words: &[String]) -> Result<Vec<String>> {
    let words: Vec<_> = words.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let flag = |names: &[&str]| {
        words.windows(2).rfind(|pair| names.contains(&pair[0])).map(|pair| pair[1].to_owned())
    };
    let connection = Connection {
        namespace: flag(&["-n", "--namespace"]),
        context: flag(&["--context"]),
        kubeconfig: flag(&["--kubeconfig"]).map(Into::into),
        ..Connection::default()
    };
    let sets = async { Cluster::connect(&connection).await?.sets(false).await };
    Ok(tokio::time::timeout(Duration::from_secs(3), sets).await??.iter().map(ResourceExt::name_any).collect())
}
