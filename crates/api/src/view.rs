//! A view is one directory that a pod sees: a choice of a revision's files, and their names there.
//! The webhook fixes a pod's views at admission. It has the kubelet project the starting revision
//! through them, and the hub projects every later one in the same way.

use serde::{Deserialize, Serialize};

use crate::revision::{File, Manifest, SourceRef};
use crate::spec::Item;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct View {
    /// Only the files with these paths. Empty means all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// For a mount that was taken over: only the files from its sources. Empty means any file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<TakenOver>,
    /// Files or directories of the view that every revision must have, such as `subPath` mounts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<String>,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct TakenOver {
    #[serde(flatten)]
    pub source: SourceRef,
    /// The volume's own `items`. Empty means every file from the source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
}

/// A file of a revision, and its path in a view.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shown<'a> {
    pub file: &'a File,
    pub path: &'a str,
}

impl View {
    /// The files that this view shows of a revision, in the order of their paths in the view.
    pub fn project<'a>(&'a self, manifest: &'a Manifest) -> Vec<Shown<'a>> {
        let mut shown = Vec::new();
        for file in
            manifest.files.iter().filter(|file| self.files.is_empty() || self.files.contains(&file.path))
        {
            let mut taken = self.sources.iter().filter(|taken| file.source.as_ref() == Some(&taken.source));
            if self.sources.is_empty() || taken.clone().any(|taken| taken.items.is_empty()) {
                shown.push(Shown { file, path: &file.path });
            }
            let items =
                taken.by_ref().flat_map(|taken| &taken.items).filter(|item| item.key == file.source_key());
            shown.extend(items.map(|item| Shown { file, path: &item.path }));
        }
        shown.sort_by_key(|shown| shown.path);
        shown.dedup_by_key(|shown| shown.path);
        shown
    }

    /// A required path that the revision lacks.
    pub fn missing(&self, manifest: &Manifest) -> Option<&str> {
        if self.required.is_empty() {
            return None;
        }
        let shown = self.project(manifest);
        self.required
            .iter()
            .map(String::as_str)
            .find(|path| !shown.iter().any(|shown| is_within(shown.path, path)))
    }
}

/// Whether `path` is `other` or lies below it.
pub fn is_within(path: &str, other: &str) -> bool {
    std::path::Path::new(path).starts_with(other)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn views_choose_and_rename_files() {
        let source = json!({"kind": "ConfigMap", "name": "web"});
        let manifest: Manifest = from_value(json!({"line": "0000000000000001", "files": [
            {"path": "a"}, {"path": "b", "source": source}, {"path": "dir/c", "key": "c", "source": source},
        ]}))
        .unwrap();
        let renamed = json!({"kind": "ConfigMap", "name": "web", "items": [{"key": "c", "path": "x/y"}]});
        let cases = [
            (json!({"required": ["dir", "a"]}), vec!["a", "b", "dir/c"], None),
            (json!({"files": ["a"], "required": ["b"]}), vec!["a"], Some("b")),
            (json!({"sources": [source], "required": ["di"]}), vec!["b", "dir/c"], Some("di")),
            (json!({"sources": [renamed]}), vec!["x/y"], None),
        ];
        for (view, paths, missing) in cases {
            let view: View = from_value(view).unwrap();
            assert_eq!(view.project(&manifest).iter().map(|shown| shown.path).collect::<Vec<_>>(), paths);
            assert_eq!(view.missing(&manifest), missing);
        }
    }
}
