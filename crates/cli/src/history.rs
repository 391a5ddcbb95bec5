//! `history`: a set's stored revisions with their authors and commands, oldest first.

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use serde::Serialize;
use sluice_api::author::{Command, Edit};
use sluice_api::revision::{Id, Stored};
use sluice_api::status::Failure;
use sluice_api::trial::Evidence;
use sluice_api::{RolloutPolicy, names};

use crate::args::Format;
use crate::cluster::{Cluster, allowed};
use crate::revision::State;
use crate::screen;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    revision: Id,
    custom_version: &'a str,
    state: State,
    targeted_at: Timestamp,
    files: usize,
    /// Absent if the user may not list pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<&'a Failure>,
    /// The command that shows the failed container's log, while its pod exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    logs: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    last_good: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    edit: Option<&'a Edit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commands: Vec<&'a Command>,
}

pub async fn run(cluster: &Cluster, name: &str, format: Option<Format>) -> Result<bool> {
    let set = cluster.set(name).await?;
    let (commands, status) = (Command::all(&set.metadata), set.status.unwrap_or_default());
    let history = cluster.history(name).await?;
    let label = names::revision(name);
    let pods = allowed(cluster.list::<PartialObjectMeta<Pod>>(&label).await)?;
    let entry = |stored| {
        let Stored { id, manifest, fate, .. }: &Stored = stored;
        let assigned = Some(id.to_string());
        let runs_it = |pod: &&PartialObjectMeta<Pod>| {
            pod.labels().get(&label) == assigned.as_ref() && pod.metadata.deletion_timestamp.is_none()
        };
        let failure = match &status.failure {
            Some(failure) if status.failed_revision == Some(*id) => Some(failure),
            _ => fate.failure.as_ref(),
        };
        let exists =
            |it: &&Evidence| pods.iter().flatten().any(|pod| pod.metadata.uid.as_ref() == Some(&it.uid));
        let is_meant =
            |named: Id| history.get(named).or_else(|| history.head(named)).is_some_and(|it| it.id == *id);
        Entry {
            failure,
            edit: fate.edit.as_ref(),
            commands: commands.iter().filter(|it| it.revision.is_some_and(is_meant)).collect(),
            logs: failure
                .and_then(|it| it.evidence.as_deref())
                .filter(exists)
                .map(|it| it.logs(&cluster.namespace)),
            last_good: status.last_good_revision == Some(*id),
            revision: *id,
            custom_version: &manifest.custom_version,
            state: State::of(*id, &status, &history),
            targeted_at: fate.targeted_at,
            files: manifest.files.len(),
            pods: pods.as_ref().map(|pods| pods.iter().filter(runs_it).count()),
        }
    };
    let mut entries: Vec<_> = history.iter().map(entry).collect();
    entries.sort_by_key(|entry| entry.targeted_at);
    let policies = if format.is_none() { cluster.policies_here().await? } else { Vec::new() };
    screen::show(format, &entries, |entries| table(entries) + &table_of_commands(&commands, &policies))?;
    Ok(true)
}

fn table(entries: &[Entry]) -> String {
    let row = |entry: &Entry| {
        let logs = entry.logs.as_ref().map(|command| format!("; see {command}"));
        [
            entry.revision.to_string(),
            screen::text(entry.custom_version),
            entry.state.painted()
                + if entry.last_good && entry.state != State::Current { ", last good" } else { "" },
            entry.pods.map(|pods| pods.to_string()).unwrap_or_default(),
            entry.files.to_string(),
            screen::age(entry.targeted_at, Timestamp::now()),
            entry.edit.map(|it| screen::text(it.manager.as_deref().unwrap_or("unknown"))).unwrap_or_default(),
            entry
                .edit
                .map(|it| format!("{} at {}", screen::text(&it.of), it.at.strftime("%FT%TZ")))
                .unwrap_or_default(),
            entry.edit.and_then(|it| it.cause.as_deref()).map(screen::text).unwrap_or_default(),
            entry
                .failure
                .map(|why| {
                    screen::text(&format!("{}: {}{}", why.reason, why.message, logs.unwrap_or_default()))
                })
                .unwrap_or_default(),
        ]
    };
    match entries {
        [] => "The set has no revision yet.\n".into(),
        _ => screen::table(
            "",
            [
                "REVISION",
                "VERSION",
                "STATE",
                "PODS",
                "FILES",
                "AGE",
                "BY",
                "EDITED",
                "CHANGE-CAUSE",
                "FAILURE",
            ],
            entries.iter().map(row),
        ),
    }
}

fn table_of_commands(own: &[Command], policies: &[RolloutPolicy]) -> String {
    let freezes = policies.iter().flat_map(|policy| {
        Command::all(&policy.metadata).into_iter().map(|it| (it, format!("RolloutPolicy {}", policy.name())))
    });
    let own = own.iter().map(|it| (it.clone(), it.revision.map(String::from).unwrap_or_default()));
    let mut all: Vec<_> = own.chain(freezes).collect();
    all.sort_by_key(|(it, _)| it.at);
    let row = |(it, about): &(Command, String)| {
        [
            it.at.strftime("%FT%TZ").to_string(),
            screen::text(&it.user),
            it.verb.to_string(),
            about.clone(),
            it.cause.as_deref().map(screen::text).unwrap_or_default(),
        ]
    };
    match all[..] {
        [] => String::new(),
        _ => format!(
            "\n{}",
            screen::table("", ["TIME", "USER", "COMMAND", "ON", "REASON"], all.iter().map(row))
        ),
    }
}
