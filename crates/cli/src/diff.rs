//! `diff`: a unified diff of two revisions. Secrets are never read, so of their files it can tell only
//! which exist, and whether they may differ.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use similar::{ChangeTag, TextDiff};
use sluice_api::revision::{File, Stored};

use crate::cluster::Cluster;
use crate::revision::Plain;
use crate::screen::{self, BAD, FAINT, GOOD, STRONG, paint};
use crate::{args, revision};

pub async fn run(cluster: &Cluster, args: &args::Diff) -> Result<bool> {
    let name = args.set.target.set(cluster).await?;
    let status = cluster.set(&name).await?.status.unwrap_or_default();
    let history = cluster.history(&name).await?;
    let (old, new) =
        (revision::find(&args.from, &status, &history)?, revision::find(&args.to, &status, &history)?);
    if old.id == new.id {
        eprintln!("Both sides are revision {}. To compare it with another, name that one.", old.id);
        return Ok(true);
    }
    let (old_content, new_content) =
        futures::try_join!(Plain::read(cluster, old), Plain::read(cluster, new))?;
    let by_source = [old, new].iter().any(|stored| !stored.manifest.copies.is_empty());
    screen::print(&diff(&Side::new(old, &old_content, by_source), &Side::new(new, &new_content, by_source)))?;
    Ok(!args.exit_code)
}

struct Side<'a> {
    stored: &'a Stored,
    /// The content of a Secret file is `None`.
    files: BTreeMap<String, (&'a File, Option<&'a [u8]>)>,
}

impl<'a> Side<'a> {
    /// Where sources may have the same keys, files are told apart `by_source`.
    fn new(stored: &'a Stored, plain: &'a Plain<'a>, by_source: bool) -> Self {
        let bytes = |file: &'a File| plain.content(file).unwrap_or_default();
        let name = |file: &File| match &file.source {
            Some(source) if by_source => {
                format!("{}/{}/{}", format!("{:?}", source.kind).to_lowercase(), source.name, file.path)
            }
            _ => file.path.clone(),
        };
        let files = stored.manifest.files.iter();
        Self {
            stored,
            files: files.map(|file| (name(file), (file, (!file.is_secret()).then(|| bytes(file))))).collect(),
        }
    }

    fn label(&self, path: &str) -> String {
        if self.files.contains_key(path) { format!("{}/{path}", self.stored.id) } else { "/dev/null".into() }
    }
}

fn diff(old: &Side, new: &Side) -> String {
    let note = |text: String| paint(&STRONG, &text) + "\n";
    let mut output = String::new();
    let [old_version, new_version] = [old, new].map(|side| &side.stored.manifest.custom_version);
    if old_version != new_version {
        output += &note(format!("customVersion: {old_version:?} -> {new_version:?}"));
    }
    let same_line = old.stored.manifest.line == new.stored.manifest.line;
    let is_same_copy = |file: &File| {
        let [before, after] =
            [old, new].map(|side| file.source.as_ref().and_then(|it| side.stored.manifest.copy_of(it)));
        before.is_some() && before == after
    };
    for path in old.files.keys().chain(new.files.keys()).collect::<BTreeSet<_>>() {
        output += &match (old.files.get(path), new.files.get(path)) {
            (None, Some((_, None))) => note(format!("Secret file {path} is added")),
            (Some((_, None)), None) => note(format!("Secret file {path} is removed")),
            (Some((file, None)), _) if is_same_copy(file) => continue,
            (Some((file, None)), _) if same_line && !file.latest => continue,
            (Some((_, None)), _) | (_, Some((_, None))) => {
                note(format!("Secret file {path} may differ; its values are hidden"))
            }
            (Some((_, before)), Some((_, after))) if before == after => continue,
            (before, after) => {
                let (from, to) = (old.label(path), new.label(path));
                match [before, after]
                    .map(|side| as_text(side.and_then(|(_, bytes)| *bytes).unwrap_or_default()))
                {
                    [Some(before), Some(after)] => {
                        note(format!("--- {from}")) + &note(format!("+++ {to}")) + &hunks(before, after)
                    }
                    _ => note(format!("Binary files {from} and {to} differ")),
                }
            }
        };
    }
    output
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

fn hunks(before: &str, after: &str) -> String {
    let [before, after] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_slices(&before, &after);
    let mut output = String::new();
    for hunk in diff.unified_diff().iter_hunks() {
        output += &(paint(&FAINT, &hunk.header().to_string()) + "\n");
        for change in hunk.iter_changes() {
            let ended = change.value().strip_suffix('\n');
            let line = format!("{}{}", change.tag(), ended.unwrap_or(change.value()));
            output += &match change.tag() {
                ChangeTag::Delete => paint(&BAD, &line),
                ChangeTag::Insert => paint(&GOOD, &line),
                ChangeTag::Equal => screen::text(&line),
            };
            output += if ended.is_some() { "\n" } else { "\n\\ No newline at end of file\n" };
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_endings_and_escapes_show_as_text() {
        let output = hunks("a\nb\r\nc\n", "a\nb\n\u{1b}c");
        let expected = "@@ -1,3 +1,3 @@\n a\n-b\\r\n-c\n+b\n+\\u{1b}c\n\\ No newline at end of file\n";
        assert_eq!(console::strip_ansi_codes(&output), expected);
    }
}
