//! Records who gives a command to a set or a policy. The record is made from the stored one, so what a request
//! itself writes there is undone. Only an object that is created with a record, as from a backup, keeps that.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use sluice_api::author::{CHANGE_CAUSE, COMMANDS, COMMANDS_KEPT, Command, Verb};
use sluice_api::revision::Id;
use sluice_api::{command, json, words};

use crate::inject::patch::Patch;
use crate::review::{Allowed, Request};

const ANNOTATIONS: &str = "/metadata/annotations";

#[derive(Deserialize, Default)]
pub struct Annotated {
    #[serde(default)]
    pub metadata: ObjectMeta,
}

pub fn admit(request: Request<Annotated>) -> Allowed {
    let [old, new] = [request.old_object, request.object].map(|it| it.unwrap_or_default().metadata);
    let given = command::given(
        &old.annotations.clone().unwrap_or_default(),
        &new.annotations.clone().unwrap_or_default(),
    );
    let user = request.user_info.username.unwrap_or_default();
    Allowed { patch: record(&old, new, given, &user, Timestamp::now()), warnings: Vec::new() }
}

/// The patch that makes the record of `new` that of `old`, with the commands `given`.
pub fn record(
    old: &ObjectMeta,
    mut new: ObjectMeta,
    given: Vec<(Verb, Option<Id>)>,
    user: &str,
    now: Timestamp,
) -> Option<Vec<u8>> {
    if old.uid.is_none() && !Command::all(&new).is_empty() {
        return None;
    }
    let (mut all, mut patch) = (Command::all(old), Patch::default());
    for (verb, revision) in given {
        // Replicas' clocks differ, and the reconciler tells new commands by their time.
        let later = all.last().and_then(|it| it.at.checked_add(SignedDuration::from_millis(1)).ok());
        let cause =
            new.annotations.as_ref().and_then(|all| all.get(CHANGE_CAUSE)).filter(|_| verb == Verb::Freeze);
        all.push(Command {
            cause: cause.map(|it| words::excerpt(it, 200)),
            verb,
            user: words::excerpt(user, 256),
            at: now.max(later.unwrap_or(now)),
            revision,
        });
    }
    match &all[all.len().saturating_sub(COMMANDS_KEPT)..] {
        [] => patch.remove_keys(ANNOTATIONS, &mut new.annotations, |key| key == COMMANDS),
        kept => patch.put(ANNOTATIONS, &mut new.annotations, COMMANDS.into(), json(&kept)),
    }
    patch.finish()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use sluice_api::command::{ABORT, OVERRIDE, PAUSE, PROMOTE, RETRY};

    use super::*;

    const LINE: &str = "0000000000000001";

    /// The set after a user's merge patch of its annotations, and admission.
    fn edit(old: &Value, user: &str, annotations: Value) -> Value {
        let mut new = old.clone();
        json_patch::merge(&mut new, &json!({"metadata": {"annotations": annotations}}));
        let request = json!({"uid": "r", "operation": "UPDATE", "userInfo": {"username": user}, "object": new, "oldObject": old});
        if let Some(patch) = admit(serde_json::from_value(request).unwrap()).patch {
            json_patch::patch(&mut new, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap())
                .unwrap();
        }
        new
    }

    #[test]
    fn each_command_is_recorded_once_and_the_record_cannot_be_edited() {
        let forged = json!([{"verb": "abort", "user": "bob", "at": "2027-01-01T00:00:00Z"}]).to_string();
        let edits = [
            (json!({COMMANDS: forged}), ""),
            (json!({PAUSE: LINE}), "pause"),
            (json!({PAUSE: null}), "resume"),
            (json!({PROMOTE: format!("{LINE}:1")}), "promote"),
            (json!({PROMOTE: format!("{LINE}:full")}), "promote --full"),
            (json!({OVERRIDE: LINE}), "promote past a wait"),
            (json!({ABORT: LINE, COMMANDS: forged}), "abort"),
            (json!({ABORT: null, PROMOTE: null, RETRY: format!("{LINE}:1")}), "retry"),
            (json!({COMMANDS: null, "note": "x"}), ""),
            (json!({OVERRIDE: null}), "withdraw"),
        ];
        let (mut set, mut expected) = (json!({"metadata": {"uid": "u"}}), Vec::new());
        for (annotations, verb) in edits {
            set = edit(&set, "ann", annotations);
            expected.extend((!verb.is_empty()).then(|| format!("ann {verb} {LINE}")));
            let all = Command::all(&serde_json::from_value(set["metadata"].clone()).unwrap());
            let said: Vec<_> =
                all.iter().map(|it| format!("{} {} {}", it.user, it.verb, it.revision.unwrap())).collect();
            assert_eq!(said, expected);
            assert!(all.is_sorted_by(|a, b| a.at < b.at));
        }
        let backup = set["metadata"]["annotations"].clone();
        assert_eq!(
            edit(&json!({"metadata": {}}), "restorer", backup.clone())["metadata"]["annotations"],
            backup
        );
        let set =
            (0..50).fold(set, |set, attempt| edit(&set, "ann", json!({RETRY: format!("{LINE}:{attempt}")})));
        assert_eq!(
            Command::all(&serde_json::from_value(set["metadata"].clone()).unwrap()).len(),
            COMMANDS_KEPT
        );
    }
}
