//! `profiles`: the profiles that this build knows.

use anyhow::Result;
use sluice_api::profile::Profile;

use crate::args::Format;
use crate::screen;

pub fn run(one: Option<&Profile>, format: Option<Format>) -> Result<bool> {
    let row = |it: &Profile| {
        let checker = it.effect_policy.check.as_ref().and_then(|check| check.exec.first());
        [
            it.name.into(),
            it.effect_policy.kind.to_string(),
            checker.cloned().unwrap_or_default(),
            it.proves.clone(),
        ]
    };
    match one {
        Some(profile) => screen::show(format, profile, |profile| profile.text.into())?,
        None => screen::show(format, &Profile::all(), |all| {
            screen::table("", ["NAME", "EFFECT", "CHECKED BY", "PROVES"], all.iter().map(row))
        })?,
    }
    Ok(true)
}
