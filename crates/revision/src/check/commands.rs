//! Profiles, and the commands that are run in a set's pods.

use sluice_api::ConfigMapSetSpec;
use sluice_api::profile::Profile;
use sluice_api::spec::EffectPolicy;

use super::effect::{FIELD, has_agent, placeholders};
use super::{Findings, names, quoted};

/// With the most words, an assignment stays far below what a runner takes.
const WORD_BYTES: usize = 8192;

pub fn check(spec: &ConfigMapSetSpec, found: &mut Findings) {
    let policy = &spec.effect_policy;
    profile(policy, found);
    if let Some(check) = &policy.check {
        found.require(format!("{FIELD}.check"), has_agent(policy.kind, "run a check: remove it, or"));
        text(policy, &check.input, &format!("{FIELD}.check.input"), found);
    }
    let commands = [
        ("check", policy.check.as_ref().map(|it| &it.exec)),
        ("postHook", policy.post_hook.as_ref().map(|it| &it.exec)),
        ("verify", policy.verify.as_ref().map(|it| &it.exec)),
    ];
    for (name, words) in commands {
        command(policy, words.map_or(&[], Vec::as_slice), &format!("{FIELD}.{name}.exec"), found);
    }
    if let Some(file) = policy
        .config_file
        .as_ref()
        .filter(|it| !it.starts_with('/') || it.contains(|c: char| c.is_control() || c == '$'))
    {
        let message = format!(
            "{} must be an absolute path that is written out, such as /etc/app/app.conf",
            quoted(file)
        );
        found.error(format!("{FIELD}.configFile"), message);
    }
    for (index, name) in policy.run_in.iter().enumerate().take(8) {
        let field = format!("{FIELD}.runIn[{index}]");
        found.require(&field, names::dns_label(name));
        let may_be_listed =
            spec.containers.iter().any(|it| it.name.as_ref().is_none_or(|listed| listed == name));
        if policy.run_in[..index].contains(name) {
            found.error(field, "is given twice: remove one");
        } else if !may_be_listed && !spec.containers.is_empty() {
            found.error(field, format!("{} gets no files: list it in spec.containers", quoted(name)));
        }
    }
    for (name, is_given) in
        [("configFile", policy.config_file.is_some()), ("runIn", !policy.run_in.is_empty())]
    {
        if is_given && policy.commanding_field().is_none() {
            found.warn(&format!("{FIELD}.{name}"), "does nothing without a profile or a command");
        }
    }
}

fn profile(policy: &EffectPolicy, found: &mut Findings) {
    let (Some(name), field) = (&policy.profile, format!("{FIELD}.profile")) else { return };
    let Some(profile) = policy.known_profile() else {
        return found.error(field, format!("must be one of {}, not {}", Profile::names(), quoted(name)));
    };
    let theirs = profile.effect_policy.kind;
    match has_agent(policy.kind, "run a profile: remove type, or") {
        Err(fault) => found.error(field, fault),
        Ok(()) if policy.kind != theirs => found.warn(
            &format!("{FIELD}.type"),
            format!(
                "is {}, so the profile only checks the files: set it to {theirs} to reload in place",
                policy.kind
            ),
        ),
        Ok(()) => {}
    }
}

fn command(policy: &EffectPolicy, words: &[String], field: &str, found: &mut Findings) {
    match words {
        [program, ..] if program.is_empty() => found.error(format!("{field}[0]"), "must name a program"),
        [line] if line.contains(char::is_whitespace) => found.error(
            format!("{field}[0]"),
            format!(
                "{} would be one program's name, as no shell reads it: write a list such as [nginx, -t]",
                quoted(line)
            ),
        ),
        _ => {}
    }
    for (index, word) in words.iter().enumerate().take(64) {
        let field = format!("{field}[{index}]");
        if word.len() > WORD_BYTES {
            found.error(
                field,
                format!("has {} bytes, and the limit is {WORD_BYTES}: put a script in a file", word.len()),
            );
        } else if word.contains('\0') {
            found.error(field, "cannot have a NUL character");
        } else if word.contains("{{flags}}") && word != "{{flags}}" {
            found.error(field, "{{flags}} stands for several words: make it an entry of its own");
        } else if ["|", "&&", "||", ">", "<", "2>&1"].contains(&word.as_str()) {
            found.warn(
                &field,
                format!(
                    "{word} is an argument like any other, as no shell reads it: use [sh, -c, SCRIPT] for one"
                ),
            );
        } else {
            text(policy, word, &field, found);
        }
    }
}

/// Programs have templates of their own, so a name that Sluice does not know is left as it is.
fn text(policy: &EffectPolicy, text: &str, field: &str, found: &mut Findings) {
    if text.contains("{{config}}") && policy.profile.is_none() && policy.config_file.is_none() {
        found.error(field, "nothing fills in {{config}}: give a profile or configFile, or write the path");
    }
    if let Err(unfilled) = placeholders(text, &["config", "flags", "customVersion", "revision", "swappedAt"])
    {
        found.warn(field, unfilled);
    }
}
