//! The edits that were just allowed. Each time a set's status is written during an edit, the API server
//! starts the edit again, admission included. Unless the second answer is quicker than the gap between two
//! status writes, the fix for a busy rollout never lands.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::review::Request;

/// About as long as the API server keeps trying.
const KEPT_FOR: Duration = Duration::from_secs(30);
const KEPT: usize = 256;

/// One user's change of one generation of a set to one spec.
#[derive(Clone, PartialEq)]
pub struct Edit(String);

impl Edit {
    pub fn of(request: &Request<Value>) -> Option<Self> {
        let (old, new) = (&request.old_object.as_ref()?["metadata"], request.object.as_ref()?);
        let edit =
            json!([request.user_info, request.dry_run, old["uid"].as_str()?, old["generation"], new["spec"]]);
        Some(Self(sluice_api::names::short_hash(&edit.to_string(), 64)))
    }
}

#[derive(Default)]
pub struct Retries(Mutex<VecDeque<(Edit, Instant, Vec<String>)>>);

impl Retries {
    pub fn allow(&self, edit: Edit, warnings: Vec<String>, now: Instant) {
        let mut allowed = self.0.lock();
        allowed.truncate(KEPT - 1);
        allowed.push_front((edit, now, warnings));
    }

    /// The warnings that the edit was allowed with.
    pub fn allowed(&self, edit: &Edit, now: Instant) -> Option<Vec<String>> {
        let allowed = self.0.lock();
        let found = allowed.iter().find(|(other, at, _)| other == edit && now.duration_since(*at) < KEPT_FOR);
        found.map(|(.., warnings)| warnings.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(user: &str, generation: u32, data: &str, updated: u32) -> Edit {
        let object = |data| {
            let metadata =
                json!({"uid": "u", "generation": generation, "resourceVersion": updated.to_string()});
            json!({"metadata": metadata, "spec": {"data": data}, "status": {"updatedReplicas": updated}})
        };
        let request = json!({
            "uid": "r", "operation": "UPDATE", "userInfo": {"username": user},
            "object": object(data), "oldObject": object("old"),
        });
        Edit::of(&serde_json::from_value(request).unwrap()).unwrap()
    }

    #[test]
    fn only_the_same_users_same_edit_is_remembered_and_not_for_long() {
        let (retries, now) = (Retries::default(), Instant::now());
        retries.allow(edit("ann", 1, "new", 0), vec!["careful".into()], now);
        assert_eq!(retries.allowed(&edit("ann", 1, "new", 5), now), Some(vec!["careful".into()]));
        for other in [edit("bob", 1, "new", 0), edit("ann", 2, "new", 0), edit("ann", 1, "newer", 0)] {
            assert_eq!(retries.allowed(&other, now), None);
        }
        assert_eq!(retries.allowed(&edit("ann", 1, "new", 0), now + KEPT_FOR), None);
    }
}
