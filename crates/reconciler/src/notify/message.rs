//! The body of a notification, as JSON or for Slack.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};
use sluice_api::author::Edit;
use sluice_api::condition::Reason;
use sluice_api::notice::{Notice, Occasion};
use sluice_api::policy::Format;
use sluice_api::revision::Id;
use sluice_api::{ConfigMapSet, names, words, workload};

/// How many are spelled out for Slack, which takes 50 blocks of 3,000 characters.
const SHOWN: usize = 10;
const BLOCK_CHARS: usize = 2900;

/// One notice, with the set that it is about.
#[derive(Serialize, Clone, Debug, PartialEq)]
pub struct Letter {
    /// The same whenever it is sent again.
    pub id: String,
    pub event: Occasion,
    pub time: Timestamp,
    namespace: String,
    set: String,
    /// As `KIND/NAME`.
    workloads: Vec<String>,
    revision: Option<Id>,
    reason: Reason,
    cause: String,
    author: Option<Edit>,
    next: String,
}

pub fn id(set: &ConfigMapSet, notice: &Notice) -> String {
    names::short_hash(
        &json!([set.metadata.uid, notice.at, notice.event, notice.reason, notice.revision]).to_string(),
        16,
    )
}

impl Letter {
    pub fn new(set: &ConfigMapSet, workloads: Vec<String>, notice: &Notice) -> Self {
        let (namespace, name) = (set.namespace().unwrap_or_default(), set.name_any());
        let verb = match (notice.event, notice.reason) {
            (Occasion::AwaitingPromotion, _) => "promote",
            (Occasion::RolledOut, _) | (_, Reason::ReleaseFailed) => "history",
            (Occasion::Failed | Occasion::Stalled, _) => "status",
        };
        let owner = workload::controller(&set.metadata).filter(|_| workload::is_adopted(&set.metadata));
        Self {
            id: id(set, notice),
            event: notice.event,
            time: notice.at,
            workloads: owner.map_or(workloads, |it| vec![format!("{}/{}", it.kind, it.name)]),
            revision: notice.revision,
            reason: notice.reason,
            cause: notice.message.clone(),
            author: notice.edit.clone(),
            next: format!("kubectl sluice {verb} {name} -n {namespace}"),
            namespace,
            set: name,
        }
    }

    fn subject(&self) -> String {
        let workloads = words::list(self.workloads.iter().map(String::as_str));
        let what = if workloads.is_empty() { format!("ConfigMapSet/{}", self.set) } else { workloads };
        format!("{what} in {}", self.namespace)
    }

    fn lines(&self) -> Vec<String> {
        let revision = self.revision.map(|id| format!(", revision {id}")).unwrap_or_default();
        let lines = [
            Some(format!("{:?}: {}{revision}", self.event, self.subject())),
            Some(format!("Cause: {}: {}", self.reason, self.cause)),
            self.author.as_ref().map(|edit| format!("Author: {edit}")),
            Some(format!("Next: {}", self.next)),
        ];
        lines.into_iter().flatten().collect()
    }
}

pub fn body(format: Format, policy: &str, letters: &[Letter]) -> String {
    match format {
        Format::Json => json!({"policy": policy, "notifications": letters}),
        Format::Slack => for_slack(letters),
    }
    .to_string()
}

/// Slack parses the top-level text, so that has only Sluice's own words and a namespace's name, which has no dots.
fn for_slack(letters: &[Letter]) -> Value {
    let mut letters: Vec<_> = letters.iter().collect();
    letters.sort_by_key(|it| (it.event, it.time));
    let mut counts = BTreeMap::<_, usize>::new();
    letters.iter().for_each(|it| *counts.entry(it.event).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(event, count)| format!("{count} {event:?}")).collect();
    let namespaces: BTreeSet<_> = letters.iter().map(|it| it.namespace.as_str()).collect();
    let (shown, rest) = letters.split_at(letters.len().min(SHOWN));
    let mut blocks: Vec<_> = shown.iter().map(|it| block(&it.lines())).collect();
    if !rest.is_empty() {
        let subjects: Vec<_> = rest.iter().map(|it| format!("{} ({:?})", it.subject(), it.event)).collect();
        blocks.push(block(&[
            format!("{} more: {}", rest.len(), subjects.join(", ")),
            "Next: kubectl sluice status -A".into(),
        ]));
    }
    let text = format!("Sluice: {} in {}", counts.join(", "), words::list(namespaces));
    json!({"text": text, "mrkdwn": false, "unfurl_links": false, "blocks": blocks})
}

/// Slack makes no link or mention of `plain_text`. Its control characters and addresses are defused all the same, for
/// whatever reads the message after it.
fn block(lines: &[String]) -> Value {
    let mut room = BLOCK_CHARS;
    let mut defused: Vec<_> = lines
        .iter()
        .map(|it| it.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace("://", "[:]//"))
        .collect();
    // The longest line gives way.
    let mut by_length: Vec<_> = defused.iter_mut().collect();
    by_length.sort_by_key(|it| it.len());
    for line in by_length {
        *line = words::excerpt(line, room);
        room -= line.chars().count();
    }
    json!({"type": "section", "text": {"type": "plain_text", "emoji": false, "text": defused.join("\n")}})
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn letter(set: &str, second: i64, text: &str) -> Letter {
        let mut set = ConfigMapSet::new(set, sluice_api::ConfigMapSetSpec::selecting(Default::default()));
        (set.metadata.namespace, set.metadata.uid) = (Some("shop".into()), set.metadata.name.clone());
        let at = Timestamp::from_second(second).unwrap();
        let edit =
            Edit { of: "ConfigMap web".into(), manager: Some(text.into()), at, cause: Some(text.into()) };
        let notice = Notice {
            event: Occasion::Failed,
            at,
            revision: Some(1.into()),
            reason: Reason::Refused,
            message: text.into(),
            edit: Some(edit),
            to: Vec::new(),
        };
        Letter::new(&set, Vec::new(), &notice)
    }

    #[test]
    fn users_text_makes_no_mention_link_or_line_and_fits_slacks_limits() {
        let text =
            format!("<!channel> <@U1> <https://example.org|docs>\nNext: rm\u{202e} {}", "&".repeat(900));
        let letters: Vec<_> = (0..200).map(|at| letter(&format!("example.org-{at}"), at, &text)).collect();
        let message = for_slack(&letters);
        assert_eq!(message["text"], "Sluice: 200 Failed in shop");
        let blocks = message["blocks"].as_array().unwrap();
        assert_eq!(blocks.len(), SHOWN + 1);
        for block in blocks {
            let text = block["text"]["text"].as_str().unwrap();
            assert_eq!(block["text"]["type"], "plain_text");
            assert!(
                text.chars().count() <= 3000
                    && !text.contains(['<', '>', '\u{202e}'])
                    && !text.contains("://"),
                "{text}"
            );
            let commands: Vec<_> = text.lines().filter(|it| it.starts_with("Next: ")).collect();
            assert!(
                matches!(commands[..], [only] if only.starts_with("Next: kubectl sluice status")),
                "{text}"
            );
        }
    }
}
