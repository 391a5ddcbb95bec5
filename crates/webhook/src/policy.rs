//! Admission of policies: an invalid spec is refused with all its errors, and a freeze is recorded with its user.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use sluice_api::author::Verb;
use sluice_revision::check;

use crate::commands::{self, Annotated};
use crate::review::{Allowed, Refusal, Request, Ruling};

pub fn admit(request: Request<Value>) -> Ruling {
    let [mut old, mut new] = [request.old_object, request.object].map(Option::unwrap_or_default);
    let found = check::policy::written(&new, Timestamp::now());
    // A policy that was stored while the webhook was down can still be frozen.
    let [was_frozen, is_frozen] = [&mut old, &mut new].map(|it| {
        let spec = it.get_mut("spec").and_then(Value::as_object_mut);
        spec.and_then(|spec| spec.remove("frozen")) == Some(true.into())
    });
    if !found.errors.is_empty() && (old.is_null() || old["spec"] != new["spec"]) {
        let name = new["metadata"]["name"].as_str().unwrap_or_default();
        return Err(Refusal::invalid_object("RolloutPolicy", name, found.errors));
    }
    let verb = if is_frozen { Verb::Freeze } else { Verb::Unfreeze };
    let given = (was_frozen != is_frozen).then_some((verb, None)).into_iter().collect();
    let [old, new] = [old, new].map(|it| Annotated::deserialize(it).unwrap_or_default().metadata);
    let user = request.user_info.username.unwrap_or_default();
    Ok(Allowed {
        patch: commands::record(&old, new, given, &user, Timestamp::now()),
        warnings: found.warnings.iter().map(ToString::to_string).collect(),
    })
}
